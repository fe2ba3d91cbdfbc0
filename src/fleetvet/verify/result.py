"""verify-result.json: all that one verification found. Standard library only."""

import json
import math
from dataclasses import asdict, dataclass, field, replace
from typing import Any

from fleetvet.logs.output import Output
from fleetvet.records import SEVERITIES, Attribute, Finding
from fleetvet.verify.events import Event, Measurement, Outcome, Settings

FILE_NAME = "verify-result.json"
KIND = "fleetvet-verify-result"
FORMAT = 1
PASSIVE = "verify-passive"  # the name of a passive result as evidence, so that it never counts as a verification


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

    def add(self, event: Event | Output) -> None:
        match event:
            case Finding():
                if (finding := replace(event, node=self.node)) not in self.findings:
                    self.findings.append(finding)
            case Attribute():  # a later reading replaces an earlier one
                named = event._replace(node=self.node)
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

    def to_json(self) -> str:
        document = {"kind": KIND, "format": FORMAT, **asdict(self)}
        document["outcomes"] = [outcome._asdict() for outcome in self.outcomes]
        document["attributes"] = [attribute._asdict() for attribute in self.attributes]
        document["outputs"] = [output._asdict() for output in self.outputs]
        return json.dumps(document, indent=1, allow_nan=False) + "\n"

    @classmethod
    def from_json(cls, text: str | bytes) -> "Result":
        """Raises ValueError for anything but a whole result of this format."""
        document = json.loads(text)
        try:
            if document["format"] != FORMAT:
                raise ValueError(f"a verify result of format {document['format']}; this fleetvet reads format {FORMAT}")
            result = cls(
                node=_typed(document["node"], str),
                measured_at=_typed(document["measured_at"], int, float),
                seed=document["seed"],
                proves_correct=_typed(document["proves_correct"], bool),
                settings=document["settings"],
                outcomes=[Outcome(**outcome) for outcome in document["outcomes"]],
                measurements={key: _typed(value, int, float) for key, value in document["measurements"].items()},
                passive=_typed(document.get("passive", False), bool),
                since=_typed(document.get("since"), float, int, type(None)),
                outputs=[_output(Output(**fields)) for fields in document.get("outputs", ())],
            )
            result.attributes = [Attribute(**{**fact, "node": result.node}) for fact in document["attributes"]]
            result.findings = [Finding(**{**finding, "node": result.node}) for finding in document["findings"]]
        except (KeyError, TypeError, AttributeError) as error:
            raise ValueError(f"a damaged verify result: {type(error).__name__} {error}") from error
        if not result.node or not math.isfinite(result.measured_at):
            raise ValueError("a damaged verify result: it lacks its node or its time")
        if unknown := [finding.severity for finding in result.findings if finding.severity not in SEVERITIES]:
            raise ValueError(f"a damaged verify result: {unknown[0]!r} is not a severity")
        return result


def _output(output: Output) -> Output:
    for text in (output.name, output.command, output.text, output.trouble, output.expected or ""):
        _typed(text, str)
    return output


def _typed(value: Any, *types: type) -> Any:
    if type(value) not in types:
        raise TypeError(f"{value!r} where {types[0].__name__} belongs")
    return value
