"""verify-result.json: all that one verification found. Standard library only."""

import json
from dataclasses import dataclass, field, fields, replace
from typing import Literal, NamedTuple

from fleetvet.records import Attribute, Finding, Hardware
from fleetvet.support.typed_json import as_document, builder

FILE_NAME = "verify-result.json"
KIND = "fleetvet-verify-result"
FORMAT = 1
VERIFIED, PASSIVE = "verify", "verify-passive"  # the names of the two kinds of result as evidence

_OPTIONAL = ("passive", "since", "outputs", "hardware")  # a file that lacks another field is damaged
# Only a reader of the file sets these. They stay out of it, since release 0.1.0 refuses a field that it does not know.
_NOT_WRITTEN = {
    "findings": ("pci_address", "group", "still_open", "switches"),
    "attributes": ("hardware", "measured_at"),
}
_YEAR_9999 = 253_370_764_800  # seconds since the epoch; a datetime ends soon after


class Measurement(NamedTuple):
    key: str
    value: float


class Outcome(NamedTuple):
    """One check on one device, clean ones too."""

    device: str
    check: str
    name: str
    status: Literal["passed", "failed", "not run", "not compared"]
    digest: int | None = None  # of a rounded result, which devices of one model must agree on


class Settings(NamedTuple):
    """The switches that decide how torch rounds."""

    values: dict[str, str]


class Output(NamedTuple):
    name: str
    command: str
    text: str  # standard output, then standard error
    exit_status: int | None  # None: it did not come to an end
    trouble: str = ""  # why not: it was not found, or it timed out
    expected: str | None = None  # the parser, where the command is one of our own choice


@dataclass
class Result:
    node: str
    measured_at: float  # seconds since the epoch
    seed: int
    proves_correct: bool = False
    settings: dict[str, str] = field(default_factory=dict)
    findings: list[Finding] = field(default_factory=list)
    outcomes: list[Outcome] = field(default_factory=list)
    attributes: list[Attribute] = field(default_factory=list)
    measurements: dict[str, float] = field(default_factory=dict)
    passive: bool = False
    since: float | None = None  # errors in the kernel log before this do not count
    outputs: list[Output] = field(default_factory=list)
    hardware: Hardware | None = None  # what its `sku` is made of

    def add(self, event: object) -> None:
        match event:
            case Finding():
                if (finding := replace(event, node=self.node)) not in self.findings:
                    self.findings.append(finding)
            case Attribute():  # a later reading replaces an earlier one
                named, self.hardware = event._replace(node=self.node, hardware=None), event.hardware or self.hardware
                self.attributes = [old for old in self.attributes if old._replace(value=named.value) != named]
                self.attributes.append(named)
            case Measurement():
                self.measurements[event.key] = event.value
            case Outcome():
                self.outcomes.append(event)
            case Output():
                self.outputs.append(event)
            case Settings():
                self.settings |= event.values

    def to_json(self, indent: int | None = 1) -> str:
        document = {"kind": KIND, "format": FORMAT, **as_document(self)}
        for name, left_out in _NOT_WRITTEN.items():
            document[name] = [{key: one[key] for key in one if key not in left_out} for one in document[name]]
        return json.dumps(document, indent=indent, allow_nan=False) + "\n"

    @classmethod
    def from_json(cls, text: str | bytes) -> "Result":
        """Raises ValueError for anything but a whole result of this format."""
        try:
            document = json.loads(text)
            if document["format"] != FORMAT:
                raise ValueError(f"a verify result of format {document['format']}; this fleetvet reads format {FORMAT}")
            for name in ("findings", "attributes"):  # one node's file says nothing of another
                document[name] = [{**record, "node": document["node"]} for record in document[name]]
            names = [it.name for it in fields(cls) if it.name in document or it.name not in _OPTIONAL]
            result: Result = builder(Result)({name: document[name] for name in names})
        except (KeyError, TypeError, RecursionError) as error:
            raise ValueError(f"a damaged verify result: {type(error).__name__} {error}") from error
        if not result.node or not 0 <= result.measured_at < _YEAR_9999:
            raise ValueError("a damaged verify result: it lacks its node or its time")
        return result
