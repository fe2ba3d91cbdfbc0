"""A run in a few numbers per node: the typical loss of each device in each benchmark. History reads only these."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise, starmap
from typing import NamedTuple

import numpy as np

from fleetvet.diagnose.peers.compare import Comparison
from fleetvet.diagnose.peers.normal import as_share
from fleetvet.diagnose.tracks import Tracks, digest, hardware_tracks
from fleetvet.model.fleet import Fleet
from fleetvet.support.arrays import Floats, Indices


class Subject(NamedTuple):
    """What a score measures. Each node of the peer group can have one score per subject."""

    peer_group: str
    benchmark: str
    part: str
    device_kind: str | None
    device: int | None
    reference: str  # what the loss is against; "" for a count


@dataclass(frozen=True)
class Scores:
    nodes: list[str]
    subjects: list[Subject]
    # One item per score.
    node: Indices
    subject: Indices
    score: Floats  # the share of the speed that is lost; without a reference, what diagnose/counters.py stores
    track: Tracks  # identifies one benchmark on one piece of hardware across runs; a device is known by its UUID

    @cached_property
    def spans(self) -> list[slice]:
        """The slice of the score arrays for each subject; they are sorted by subject."""
        return list(starmap(slice, pairwise(np.searchsorted(self.subject, range(len(self.subjects) + 1)).tolist())))


def tabulate_scores(fleet: Fleet, comparisons: Sequence[Comparison]) -> Scores:
    parts: dict[Subject, list[tuple[Indices, Floats]]] = defaultdict(list)
    for comparison in comparisons:
        siblings = comparison.siblings
        for device, losses in comparison.scores_by_device if not siblings.warn_only else ():
            subject = Subject(comparison.group.name, siblings.benchmark, siblings.topic, *device, comparison.against)
            if (known := ~np.isnan(losses)).any():
                parts[subject].append((comparison.group.rows[known], as_share(losses[known].astype(np.float64))))
    found = {subject: _worst_of(pairs) if len(pairs) > 1 else pairs[0] for subject, pairs in parts.items()}

    hardware = hardware_tracks(fleet, {(subject.device_kind, subject.device) for subject in found})
    subject_tracks = [
        hardware[kind, number][rows] ^ digest((benchmark, part, reference))
        for (_, benchmark, part, kind, number, reference), (rows, _) in found.items()
    ]
    none = np.empty(0, dtype=np.intp)
    return Scores(
        fleet.nodes,
        list(found),
        np.concatenate([none, *(rows for rows, _ in found.values())]),
        np.repeat(np.arange(len(found)), [len(rows) for rows, _ in found.values()]),
        np.concatenate([np.empty(0), *(scores for _, scores in found.values())]),
        np.concatenate([none, *subject_tracks]),
    )


def _worst_of(parts: list[tuple[Indices, Floats]]) -> tuple[Indices, Floats]:
    """Merge (rows, scores) pairs, keeping the worst score of each row."""
    rows, places = np.unique(np.concatenate([rows for rows, _ in parts]), return_inverse=True)
    worst = np.full(len(rows), -np.inf)
    np.maximum.at(worst, places, np.concatenate([scores for _, scores in parts]))
    return rows, worst
