"""What diagnosis needs of earlier runs. `check` has no store, and an empty past."""

from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass, field, replace
from datetime import datetime
from typing import NamedTuple

import numpy as np

from fleetvet.diagnose.tracks import Tracks
from fleetvet.model.baseline import GroupBaseline
from fleetvet.model.incidents import Doubt
from fleetvet.records import Verdict
from fleetvet.support.arrays import Floats

REMEMBERED_RUNS = 30


class Night(NamedTuple):
    as_of: datetime
    verdicts: dict[str, Verdict]
    tracks: Tracks
    scores: Floats
    peer_groups: dict[str, str | None]  # by node


@dataclass(frozen=True)
class Past:
    runs: list[Night] = field(default_factory=list)  # oldest first
    baselines: dict[str, GroupBaseline] = field(default_factory=dict)  # in force, by peer group
    failing: Collection[str | None] = ()  # the nodes with an open incident
    doubts: dict[str, list[Doubt]] = field(default_factory=dict)  # by node, from its last test
    changed_at: dict[str, datetime] = field(default_factory=dict)  # by node, its last change, swap or clearance
    is_stored: bool = False

    def baseline_of(self, group: str, nodes: Collection[str]) -> GroupBaseline | None:
        """A new peer group keeps the baseline that most of its nodes last passed against, until it has its own."""
        if group in self.baselines:
            return self.baselines[group]
        for run in reversed(self.runs):
            passed = (node for node in nodes if run.verdicts.get(node) == "pass")
            unchanged = (node for node in passed if self.changed_at.get(node, run.as_of) <= run.as_of)
            for former, members in Counter(run.peer_groups[node] for node in unchanged).most_common(1):
                if 2 * members > len(nodes) and (baseline := self.baselines.get(former or "")):
                    return replace(baseline, is_inherited=True, suite=frozenset())
        return None

    def scores_of(self, tracks: Tracks) -> Floats:
        """[track, run]; NaN where a run has none."""
        found = np.full((len(self.runs), len(tracks)), np.nan)
        order = np.argsort(tracks)
        known, places = None, np.empty(0, dtype=np.intp)
        for scores, run in zip(found, self.runs, strict=True):
            if not len(run.tracks):
                continue
            if known is None or not np.array_equal(known, run.tracks):  # a steady fleet is looked up once
                known, ascending, places = run.tracks, np.argsort(run.tracks), np.empty_like(order)
                places[order] = ascending[np.searchsorted(known[ascending], tracks[order]).clip(max=len(known) - 1)]
            np.copyto(scores, run.scores[places], where=known[places] == tracks)
        return found.T
