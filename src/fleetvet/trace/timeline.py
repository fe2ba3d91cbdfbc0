"""One device's events, gathered batch by batch, and the breakdown of its time."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import numpy.typing as npt

from fleetvet.intervals import Intervals, intersect, merge, total
from fleetvet.trace.events import DeviceEvents, Kind, decode_name

MOST_NAMES = 10_000  # per device; kernels with generated names must not fill the memory
WINDOW_INTERVALS = 1 << 17

_OTHER_NAMES = b'"(kernels past the first %d names)"' % MOST_NAMES
_NOTHING = np.empty((0, 2), dtype=np.int64)


class Kernel(NamedTuple):
    name: str
    kind: str
    calls: int
    total_ns: int  # the sum over its calls, which may overlap


@dataclass
class Timeline:
    events: int = 0
    # Each piece is the merged intervals of one batch: 16 bytes an event at most.
    pieces: dict[Kind, list[Intervals]] = field(default_factory=lambda: {kind: [] for kind in Kind})
    calls: Counter[tuple[bytes, int]] = field(default_factory=Counter)
    time_ns: Counter[tuple[bytes, int]] = field(default_factory=Counter)

    def add(self, batch: DeviceEvents, chosen: npt.NDArray[np.bool_]) -> None:
        times, kinds = batch.times[chosen], batch.kinds[chosen]
        self.events += len(times)
        for kind in set(kinds.tolist()):
            self.pieces[kind].append(merge(times[kinds == kind]))
        lengths = times[:, 1] - times[:, 0]
        for index, kind, length in zip(np.flatnonzero(chosen).tolist(), kinds.tolist(), lengths.tolist(), strict=True):
            key = batch.names[index], kind
            if len(self.calls) >= MOST_NAMES and key not in self.calls:
                key = _OTHER_NAMES, kind
            self.calls[key] += 1
            self.time_ns[key] += length

    def absorb(self, other: "Timeline") -> None:
        self.events += other.events
        for kind in Kind:
            self.pieces[kind] += other.pieces[kind]
        self.calls.update(other.calls)
        self.time_ns.update(other.time_ns)

    def bounds(self) -> tuple[int, int]:
        pieces = self._all_pieces()
        return min(int(piece[0, 0]) for piece in pieces), max(int(piece[-1, 1]) for piece in pieces)

    def top_kernels(self, count: int) -> tuple[Kernel, ...]:
        longest = [key for key, _ in self.time_ns.most_common() if key[1] != Kind.MEMORY][:count]
        return tuple(
            Kernel(decode_name(key[0]), Kind(key[1]).name.lower(), self.calls[key], self.time_ns[key])
            for key in longest
        )

    def figures(self, window_intervals: int = WINDOW_INTERVALS) -> dict[str, int]:
        busy = compute = comm = memory = overlap = 0
        for computing, communicating, copying in self._windows(window_intervals):
            busy += total(merge(np.concatenate((computing, communicating, copying))))
            compute += total(computing)
            comm += total(communicating)
            memory += total(copying)
            overlap += total(intersect(communicating, computing))
        start, end = self.bounds()
        return {
            "span_ns": end - start,
            "busy_ns": busy,
            "idle_ns": end - start - busy,
            "compute_ns": compute,
            "comm_ns": comm,
            "memory_ns": memory,
            "overlap_ns": overlap,
            "exposed_comm_ns": comm - overlap,
        }

    def _all_pieces(self) -> list[Intervals]:
        return [piece for pieces in self.pieces.values() for piece in pieces]

    def _windows(self, size: int) -> Iterator[list[Intervals]]:
        """Each kind's merged intervals, one time window at a time: sorting them all at once would double the memory."""
        thinning = min(size, 64)
        sample = np.sort(np.concatenate([piece[::thinning, 0] for piece in self._all_pieces()]))
        edges = [*sample[:: size // thinning].tolist(), self.bounds()[1]]
        for start, end in pairwise(edges):
            yield [_within(self.pieces[kind], start, end) for kind in Kind]


def _within(pieces: list[Intervals], start: int, end: int) -> Intervals:
    parts = [
        piece[piece[:, 1].searchsorted(start, side="right") : piece[:, 0].searchsorted(end)]
        for piece in pieces
        if piece[0, 0] < end and piece[-1, 1] > start
    ]
    return merge(np.concatenate([_NOTHING, *parts]).clip(start, end))
