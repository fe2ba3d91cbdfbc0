"""What diagnosis needs of earlier runs. `check` has no store, and an empty past."""

from collections.abc import Collection
from dataclasses import dataclass, field
from datetime import datetime
from typing import NamedTuple

import numpy as np

from fleetvet.diagnose.tracks import Tracks
from fleetvet.model.baseline import GroupBaseline
from fleetvet.records import Verdict
from fleetvet.support.arrays import Floats

REMEMBERED_RUNS = 30


class Night(NamedTuple):
    as_of: datetime
    verdicts: dict[str, Verdict]
    tracks: Tracks
    scores: Floats


@dataclass(frozen=True)
class Past:
    runs: list[Night] = field(default_factory=list)  # oldest first
    baselines: dict[str, GroupBaseline] = field(default_factory=dict)  # in force, by peer group
    failing: Collection[str | None] = ()  # the nodes with an open incident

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
