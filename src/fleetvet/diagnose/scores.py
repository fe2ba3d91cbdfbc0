"""A run in a few numbers per node: the typical loss of each device in each benchmark. History reads only these."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from hashlib import blake2b
from itertools import pairwise, starmap
from typing import NamedTuple

import numpy as np
import numpy.typing as npt

from fleetvet.diagnose.peers.compare import Comparison
from fleetvet.diagnose.peers.normal import as_share
from fleetvet.model.faults import LIFETIME_ERRORS
from fleetvet.model.fleet import Fleet
from fleetvet.support.arrays import Floats, Indices

Tracks = npt.NDArray[np.int64]


class Subject(NamedTuple):
    """What a score is of, on each node of a peer group."""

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
    score: Floats  # the share of the speed that is lost; for LIFETIME_ERRORS, the count
    track: Tracks  # equal across runs for one benchmark on one piece of hardware, which follows its UUID

    @cached_property
    def spans(self) -> list[slice]:
        """Per subject, since its scores lie together."""
        return list(starmap(slice, pairwise(np.searchsorted(self.subject, range(len(self.subjects) + 1)).tolist())))


def tabulate_scores(fleet: Fleet, comparisons: Sequence[Comparison]) -> Scores:
    parts: dict[Subject, list[tuple[Indices, Floats]]] = defaultdict(list)
    for one in comparisons:
        for device, losses in one.scores.items() if not one.siblings.warn_only else ():
            subject = Subject(one.group.name, one.siblings.benchmark, one.siblings.topic, *device, one.against)
            if (known := ~np.isnan(losses)).any():
                parts[subject].append((one.group.rows[known], as_share(losses[known].astype(np.float64))))
    for column in fleet.columns_where(LIFETIME_ERRORS).tolist():
        subject = Subject("", LIFETIME_ERRORS, "device memory", "gpu", fleet.parsed[column].device, "")
        if len((cells := fleet.matrix.cells([column])).rows):
            parts[subject].append((cells.rows, cells.values))
    found = {subject: _worst_of(own) if len(own) > 1 else own[0] for subject, own in parts.items()}

    uuids = {(it.node, it.device_kind, it.device): it.value for it in fleet.attributes if it.name == "uuid"}
    of_node = np.array([_digest(node) for node in fleet.nodes])
    hardware: dict[tuple[str | None, int | None], Tracks] = {}
    for device in {(subject.device_kind, subject.device) for subject in found}:
        hardware[device] = of_node ^ _digest(device)
    for (node, kind, number), uuid in uuids.items():
        if (tracks := hardware.get((kind, number))) is not None:
            tracks[fleet.row_of[node]] = _digest(uuid.lower().removeprefix("gpu-"))
    none = np.empty(0, dtype=np.intp)
    return Scores(
        fleet.nodes,
        list(found),
        np.concatenate([none, *(rows for rows, _ in found.values())]),
        np.repeat(np.arange(len(found)), [len(rows) for rows, _ in found.values()]),
        np.concatenate([np.empty(0), *(own for _, own in found.values())]),
        np.concatenate(
            [
                none,
                *(
                    hardware[it.device_kind, it.device][rows] ^ _digest((it.benchmark, it.part, it.reference))
                    for it, (rows, _) in found.items()
                ),
            ]
        ),
    )


def _worst_of(parts: list[tuple[Indices, Floats]]) -> tuple[Indices, Floats]:
    """Per row."""
    rows, places = np.unique(np.concatenate([rows for rows, _ in parts]), return_inverse=True)
    worst = np.full(len(rows), -np.inf)
    np.maximum.at(worst, places, np.concatenate([scores for _, scores in parts]))
    return rows, worst


def _digest(thing: object) -> int:
    return int.from_bytes(blake2b(str(thing).encode(), digest_size=8).digest(), signed=True)
