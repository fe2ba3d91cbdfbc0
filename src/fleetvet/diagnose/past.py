"""What the store remembers before a run. `check` has no store, and an empty past."""

from dataclasses import dataclass, field
from datetime import datetime
from typing import NamedTuple

import numpy as np

from fleetvet.diagnose.scores import Tracks
from fleetvet.model.baseline import GroupBaseline
from fleetvet.records import Finding, Verdict
from fleetvet.support.arrays import Floats

REMEMBERED_RUNS = 30
# Checks of computed results. Wrong arithmetic comes and goes, so their failures stay open.
CORRECTNESS_CHECKS = ("matmul", "soak", "bundle", "memory", "transfer", "all-reduce", "correctness")


class PastRun(NamedTuple):
    as_of: datetime
    verdicts: dict[str, Verdict]
    tracks: Tracks
    scores: Floats


class OpenFailure(NamedTuple):
    as_of: datetime
    finding: Finding
    uuid: str | None  # of its device


@dataclass(frozen=True)
class Past:
    runs: list[PastRun] = field(default_factory=list)  # oldest first
    baselines: dict[str, GroupBaseline] = field(default_factory=dict)  # in force, by peer group
    open_failures: list[OpenFailure] = field(default_factory=list)
    findings: list[Finding] = field(default_factory=list)  # about what could not be recalled

    def verdicts_of(self, node: str) -> list[Verdict]:
        return [run.verdicts[node] for run in self.runs if node in run.verdicts]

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
