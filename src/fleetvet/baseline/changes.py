"""How one baseline differs from another."""

from collections import defaultdict
from statistics import median
from typing import NamedTuple

from fleetvet.baseline.baseline import GroupBaseline
from fleetvet.keys import without_rank


class Change(NamedTuple):
    metric: str
    before: float | None
    after: float | None

    @property
    def size(self) -> float:
        """Relative; infinite for a metric that only one of the two has."""
        return self.after / self.before - 1 if self.before and self.after is not None else float("inf")


def levels_of(baseline: GroupBaseline) -> dict[str, float]:
    """Each metric's centre, over its ranks."""
    centres = defaultdict(list)
    for key, (centre, _) in baseline.normals.items():
        centres[without_rank(key)].append(centre)
    return {metric: median(own) for metric, own in centres.items()}


def changes_between(old: GroupBaseline, new: GroupBaseline) -> list[Change]:
    """Largest first."""
    before, after = levels_of(old), levels_of(new)
    found = [Change(metric, before.get(metric), after.get(metric)) for metric in before | after]
    return sorted(found, key=lambda change: -abs(change.size))


def stays_within(old: GroupBaseline, new: GroupBaseline, limit: float) -> bool:
    """No metric is gone, and none has moved further than `limit`. New metrics may come."""
    return all(abs(change.size) <= limit for change in changes_between(old, new) if change.before is not None)
