"""Incidents, the events that bear on them, and the state of a fleet, as the store holds them."""

from collections import defaultdict
from collections.abc import Iterable
from datetime import UTC, date, datetime, timedelta
from hashlib import blake2b
from typing import Annotated, Any, Literal, get_args

from msgspec import Meta, Struct
from msgspec.structs import replace

from fleetvet.model.faults import FaultKind
from fleetvet.model.keys import FABRIC
from fleetvet.model.parts import NOUNS, Depth, Part, whole_part
from fleetvet.records import Finding, Verdict, name_device
from fleetvet.support.advice import command

Time = Annotated[datetime, Meta(tz=True)]
Fault = tuple[str | None, str | None, int | None, FaultKind, str]  # node, kind and number of the device, kind, part
RECURRING_FROM, RECURRING_WITHIN = 3, timedelta(days=30)
NEVER = datetime.fromtimestamp(0, UTC)


class Sign(Struct, frozen=True, omit_defaults=True):
    """One way in which a fault showed. An incident closes when each of its signs has passed."""

    finding: Finding  # the latest
    at: Time  # of that finding's evidence, and never in the future
    stamp: float  # the time that the evidence itself states
    reader: str
    retest: str = ""  # how the name of the benchmark that can pass it begins
    reset_at: Time | None = None  # for an error: when a reset or reboot was seen
    passed_at: Time | None = None

    @property
    def key(self) -> tuple[str | None, ...]:
        finding = self.finding
        if finding.check == "health" and finding.metric:  # several tools may read one counter
            return finding.check, finding.metric.rpartition("/")[2]
        return finding.check, finding.benchmark


class Incident(Struct, frozen=True, omit_defaults=True):
    """One fault, from its first sight to its end."""

    id: str
    node: str | None  # None while its device is in no node
    device_kind: str | None
    device: int | None
    kind: FaultKind
    part: str
    opened_at: Time
    opened_by: Finding
    signs: list[Sign]
    identities: dict[str, str] = {}  # its device's uuid and serial
    rack: str | None = None
    drain: Literal["undecided", "withheld", "proposed"] = "undecided"
    waiver: str | None = None  # that covered all of it when its node was last judged
    recurring: bool = False
    device_left: bool = False  # it went on in another incident, and this one is of the place that it left
    follows: str | None = None  # the incident in which its device first failed
    moved_at: Time | None = None
    closed_at: Time | None = None
    closed_by: str = ""

    @property
    def fault(self) -> Fault:
        return self.node or self.switch, self.device_kind, self.device, self.kind, self.part

    @property
    def switch(self) -> str | None:
        """A switch's incident is in no node. Where the runs cannot tell two leaves apart, it names both."""
        return ",".join(self.opened_by.switches) or None

    @property
    def names(self) -> list[str]:
        """What a person can call it by: its node or switch, and its device's UUID and serial."""
        return [*filter(None, [self.node]), *self.opened_by.switches, *self.identities.values()]

    @property
    def last_seen(self) -> datetime:
        return max(sign.at for sign in self.signs)

    def with_signs(self, signs: list[Sign], closed_by: str) -> "Incident":
        if all(times := [sign.passed_at for sign in signs]):
            return replace(self, signs=signs, closed_at=max(filter(None, times)), closed_by=closed_by)
        return replace(self, signs=signs)


class Event(Struct, frozen=True, omit_defaults=True):
    """A change, clearance, retirement, release or failure, as the store records it; or a swap or a rename."""

    nodes: list[str]
    reason: str
    at: Time
    by: str
    kind: str = ""
    number: int = 0  # among the store's records of its kind
    part: Part = "other"
    depth: Depth = "standard"
    run: str = ""
    faults: list[Fault] | None = None  # those that a clearance closes. Format 1 closed all wrong results.
    failures: list[Incident] = []
    identities: list[str] = []  # of the devices in a swap


class Identity(Struct, frozen=True, array_like=True):
    name: str
    value: str
    device_kind: str | None
    device: int | None
    at: Time  # when it was last seen there


class Doubt(Struct, frozen=True, array_like=True):
    """A loss that fails its node only if further tests show it too."""

    benchmark: str
    part: str
    device_kind: str | None
    device: int | None
    metrics: list[str]  # the odd ones among healthy siblings; empty where the whole device is slow
    reading: tuple[float, float]  # the value and the loss, by which a copy of its file is known
    measured_at: float
    tests: int  # that have shown it, one after the other
    tests_needed: int
    loss_before: float = 0  # in the test before


class Covered(Struct, frozen=True, array_like=True):
    """Parts of a node that were checked, at one time and against the same references."""

    parts: tuple[str, ...]
    references: tuple[str, ...]  # empty where the figures had none
    measured_at: Time

    def as_row(self) -> dict[str, Any]:
        return {"parts": self.parts, "references": self.references, "measured_at": self.measured_at.isoformat()}


class Node(Struct, frozen=True, omit_defaults=True):
    verdict: Verdict | None = None  # in the last run that judged it
    why: str = ""  # its worst finding then, if it was `unknown` or `warn`
    since: Time = NEVER
    judged_at: Time = NEVER
    tests: dict[str, Time] = {}  # by benchmark, when it was last measured
    verified_at: Time = NEVER  # when the verifier was last sent to it
    failed_lately: str = ""  # 1 or 0 for each of its last tests
    counts_from: Time = NEVER  # its last change, swap or clearance; older evidence is not carried over
    untested: list[tuple[Part | Literal["swap"], Time]] = []  # changes that no test has covered yet
    identities: list[Identity] = []
    former_names: list[str] = []
    retired_at: Time | None = None
    coverage: list[Covered] = []  # the last check of each part
    doubts: list[Doubt] = []

    @property
    def tested_at(self) -> datetime:
        return max(self.tests.values(), default=NEVER)


class PastRun(Struct, frozen=True, array_like=True):
    id: str
    after_change: bool
    carried_on: bool = False  # a later run holds what is left of its evidence


class Waived(Struct, frozen=True, omit_defaults=True):
    nodes: list[str]  # node sets
    check: str
    reason: str
    expires: date


class State(Struct, frozen=True, omit_defaults=True):
    as_of: Time = NEVER  # of the newest nightly run, as are the two settings
    max_age_days: float = 7
    waivers: list[Waived] = []
    nodes: dict[str, Node] = {}
    incidents: list[Incident] = []
    events: list[Event] = []
    runs: list[PastRun] = []  # those that it takes in
    lost_runs: list[str] = []
    records: dict[str, set[int]] = {}  # by kind of event, the numbers of those that it takes in

    @property
    def open_incidents(self) -> list[Incident]:
        return [incident for incident in self.incidents if not incident.closed_at]

    def node(self, name: str) -> Node:
        return self.nodes.get(name) or Node()

    def events_by_name(self, *kinds: str) -> defaultdict[str | None, list[Event]]:
        found = defaultdict[str | None, list[Event]](list)
        for event in self.events:
            for name in event.nodes if event.kind in kinds else ():
                found[name].append(event)
        return found


def waiver_note(reason: str, expires: date) -> str:
    """What a waived finding or incident carries."""
    return f"{reason} (until {expires})"


def time_at(seconds: float) -> datetime:
    return datetime.fromtimestamp(max(seconds, 0), UTC)


def incident_id(*facts: object) -> str:
    return blake2b(repr(facts).encode(), digest_size=4).hexdigest()


def identities_in(identities: Iterable[Identity], kind: str | None, device: int | None) -> dict[str, str]:
    """Those of one device. A node's own serial is left out, since a node's incident stays with its name."""
    return {one.name: one.value for one in identities if kind and (one.device_kind, one.device) == (kind, device)}


def as_identity(text: str) -> str:
    """Tools differ in the case of a UUID, and in whether it begins with GPU-."""
    return text.lower().removeprefix("gpu-") if text.count("-") >= 4 or text.lower().startswith("gpu-") else text


def what_closes(incident: Incident, sign: Sign) -> str:
    """What the operator must do about one sign."""
    device = name_device(incident.device_kind, incident.device) or "the node"
    if incident.switch:
        return f"Repair {incident.switch}, then run {command('fabric')} or the same benchmark again."
    if incident.node is None:
        return f"Its device is in no node; when it is scrapped or mended, run {_clear(incident)}."
    part = whole_part(incident.part, incident.device_kind)
    about_part = ["--part", part] if part in get_args(Part) else []
    test = command("after-change", "--nodes", incident.node, *about_part, "--reason", f"incident {incident.id}")
    if incident.recurring and not incident.device_left:
        often = f"{RECURRING_FROM} times or more in {RECURRING_WITHIN.days} days"
        return f"It has failed {often}: repair {device}, then run {test}."
    if incident.kind == "wrong result":
        repair = f"Check what {device} computes" if incident.device_left else f"Repair or replace {device}"
        return f"{repair}, then run {test}."
    if incident.kind == "error" and incident.device is None and incident.part != "gpu":
        again = f"Test {NOUNS.get(incident.part, 'the node')}."
        return again if sign.reset_at else f"Repair or reboot the node, and gather its kernel log. {again}"
    if incident.kind == "error":
        return f"Test {device} again." if sign.reset_at else f"Reset {device} or reboot, then test it again."
    if (sign.finding.benchmark or "").startswith(f"{FABRIC}:"):
        return f"Run {command('fabric')} again while it is idle, or after a repair {test}."
    return f"Run {sign.finding.benchmark or 'the test'} on {device} again, or after a repair {test}."


def _clear(incident: Incident) -> str:
    return command("clear", *incident.names[:1], "--reason", f"incident {incident.id}")
