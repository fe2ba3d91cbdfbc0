"""What the store's JSON files must hold. One that holds less is damaged; more is allowed."""

from typing import Any

from msgspec import Struct

from fleetvet.model.actions import Actions
from fleetvet.model.incidents import Event, Time
from fleetvet.records import Finding

Document = dict[str, Any]


class Failure(Struct):
    finding: Finding
    uuid: str | None  # of its device
    at: Time


class Manifest(Struct):
    format: int
    kind: str
    ended: Time
    attendance: str | None  # of a run that holds all that it carried over
    config: Document = {}
    parts: int | None = None  # the number of its files of measurements
    carried_from: list[str] | None = None  # the runs whose evidence it took over; in format 1, all before it
    correctness_failures: list[Failure] = []  # in format 1


class Counts(Struct):
    """In a manifest: the highest number in each folder of records, so that the loss of the last one shows."""

    records: dict[str, int] = {}


class Baseline(Struct):
    number: int
    run: str
    as_of: Time
    groups: dict[str, int]


class Promotion(Struct):
    baseline: int
    group: str
    how: str
    together: list[str] = []  # all the groups that were promoted at once


EVENTS = ("change", "clearance", "retirement", "release", "failure")  # each has a folder, named in the plural
RECORDS: dict[str, type[Struct]] = {"baselines": Baseline, "promotions": Promotion, "actions": Actions}
RECORDS |= {f"{kind}s": Event for kind in EVENTS}
