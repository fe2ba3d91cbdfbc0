"""A baseline: what the healthy nodes of one peer group reached. SuperBench's baseline.json is {metric: value}."""

import json
import math
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from statistics import median
from typing import NamedTuple

from fleetvet.model.keys import check_keys, without_rank
from fleetvet.support.advice import command
from fleetvet.support.errors import InputError, as_input_error
from fleetvet.support.limits import JSON_DEPTH, JSON_FILE, read_file


@dataclass(frozen=True)
class GroupBaseline:
    name: str  # for messages: "baseline 3"
    values: dict[str, float]  # SuperBench's baseline.json, for rules
    # For peer diagnosis, by key without the run: the centre, and the relative spread or NaN.
    normals: dict[str, tuple[float, float]] = field(default_factory=dict)
    versions: dict[str, str] = field(default_factory=dict)  # driver, firmware and torch at the time
    nodes: int = 0
    # By version, such as "driver 570.1": the share of the speed that its nodes lose. A person's promotion accepts it.
    accepted: dict[str, float] = field(default_factory=dict)
    suite: frozenset[str] = frozenset()  # the series that each node must have; not those that were taken in later
    is_provisional: bool = False  # no person has chosen it
    is_inherited: bool = False  # it is of the peer group that the nodes were in before
    is_behind: bool = False  # a proposal that is slower than the baseline which its group inherited

    def normal_of(self, key: str) -> tuple[float, float]:
        return self.normals.get(key) or (look_up(self.values, key) or math.nan, math.nan)


Proposal = dict[str, GroupBaseline]  # by peer group, largest first


def read_baseline(path: Path | None) -> dict[str, float]:
    if path is None:
        return {}
    try:
        document = json.loads(read_file(path, JSON_FILE))
    except ValueError as error:
        raise InputError(f"{path}: not valid JSON: {error}") from error
    except RecursionError:
        raise InputError(f"{path}: {JSON_DEPTH.refusal()}") from None
    if not isinstance(document, dict):
        raise InputError(f"{path}: a baseline is one JSON object of metrics and their values")
    with as_input_error(path):
        check_keys(document)
    baseline = {}
    for metric, value in document.items():
        try:
            # SuperBench writes 5.5e-05 as a string, and "nan" for a metric that no node had.
            if value is not None and math.isfinite(number := float(value)):
                baseline[metric] = value if type(value) is int else number
        except (TypeError, ValueError, OverflowError):
            raise InputError(f"{path}: the value of {metric} is not a number: {value!r:.40}") from None
    return baseline


def baseline_json(baseline: Mapping[str, float]) -> str:
    return json.dumps(baseline, indent=2, sort_keys=True) + "\n"


def look_up(baseline: Mapping[str, float], key: str) -> float | None:
    return baseline[key] if key in baseline else baseline.get(without_rank(key))


class Shift(NamedTuple):
    metric: str
    before: float | None
    after: float | None

    @property
    def size(self) -> float:
        """The relative change; infinite for a metric that only one of the baselines has."""
        return self.after / self.before - 1 if self.before and self.after is not None else float("inf")


def levels_of(baseline: GroupBaseline) -> dict[str, float]:
    """Each metric's centre, over its ranks."""
    centres = defaultdict(list)
    for key, (centre, _) in baseline.normals.items():
        centres[without_rank(key)].append(centre)
    return {metric: median(ranks) for metric, ranks in centres.items()}


def shifts_between(old: GroupBaseline, new: GroupBaseline) -> list[Shift]:
    """How far each metric moved between two baselines, largest shift first."""
    before, after = levels_of(old), levels_of(new)
    found = [Shift(metric, before.get(metric), after.get(metric)) for metric in before | after]
    return sorted(found, key=lambda shift: -abs(shift.size))


def stays_within(old: GroupBaseline, new: GroupBaseline, limit: float) -> bool:
    """No metric is gone, and none has moved further than `limit`. New metrics may come."""
    return all(abs(shift.size) <= limit for shift in shifts_between(old, new) if shift.before is not None)


def promotion_of(group: str) -> str:
    """The command that puts a group's newest proposal in force."""
    return command("baseline", "promote", "--group", group)
