"""Set-associative LRU caches and a TLB: no prefetching, inclusion or write-back."""

from dataclasses import dataclass
from math import gcd

import numpy as np
import numpy.typing as npt

from fleetvet.cache.geometry import LANES, Geometry
from fleetvet.cache.nests import Loop
from fleetvet.cache.program import flatten

BATCH = 1 << 15  # addresses that go through one level at a time


@dataclass(frozen=True)
class Counters:
    accesses: int
    tlb_misses: int
    level_misses: tuple[int, ...]  # L1 first


class Simulator:
    """Starts cold, and keeps its contents from one `run` to the next."""

    def __init__(self, geometry: Geometry) -> None:
        self._geometry = geometry
        tlb = geometry.tlb
        self._tlb = _empty_cache(tlb.entries // tlb.ways, tlb.ways, geometry.page_size)
        self._levels = [_empty_cache(level.sets, level.ways, level.line) for level in geometry.levels]

    def run(self, work: Loop | npt.ArrayLike) -> Counters:
        """The counters of a loop nest, or of an array of byte addresses."""
        misses = [0] * (1 + len(self._levels))
        if isinstance(work, Loop):
            self._run_nest(work, misses)
            return Counters(work.accesses, misses[0], tuple(misses[1:]))
        addresses = _checked_addresses(work)
        for start in range(0, len(addresses), BATCH):
            self._look_up(addresses[start : start + BATCH].astype(np.uint64), misses)
        return Counters(len(addresses), misses[0], tuple(misses[1:]))

    def _run_nest(self, nest: Loop, misses: list[int]) -> None:
        from fleetvet.cache.compiled import expand

        first = self._geometry.levels[0]
        program = flatten(nest, min(first.ways, self._geometry.tlb.ways))
        granule = gcd(first.line, self._geometry.page_size)
        batch = np.empty(BATCH + len(program.addresses), dtype=np.int64)
        at = 0
        while at < len(program.steps):
            at, filled = expand(*program, at, granule, batch)
            self._look_up(batch[:filled].view(np.uint64), misses)

    def _look_up(self, addresses: npt.NDArray[np.uint64], misses: list[int]) -> None:
        from fleetvet.cache.compiled import keep_misses

        missed = np.empty_like(addresses)
        misses[0] += keep_misses(*self._tlb, addresses, missed)
        # Lower levels never affect a higher one, so each can take the whole batch of misses from the level above.
        for number, level in enumerate(self._levels, 1):
            addresses = missed[: keep_misses(*level, addresses, missed)]
            misses[number] += len(addresses)


def simulate(geometry: Geometry, work: Loop | npt.ArrayLike) -> Counters:
    """The counters of a loop nest, or of an array of byte addresses, from cold."""
    return Simulator(geometry).run(work)


def _empty_cache(sets: int, ways: int, block: int) -> tuple[npt.NDArray[np.uint64], int, int, int]:
    count = sets * -(-ways // LANES) * LANES
    tags = np.zeros(count + LANES, dtype=np.uint64)
    # Aligned, so that a group lies in one line of this machine's own cache.
    return tags[-tags.ctypes.data // 8 % LANES :][:count], sets, ways, block


def _checked_addresses(work: npt.ArrayLike) -> npt.NDArray[np.integer]:
    addresses = np.ravel(work)
    if len(addresses) and (addresses.dtype.kind not in "iu" or addresses.min() < 0 or addresses.max() == 2**64 - 1):
        raise ValueError("addresses must be integers from 0 to 2**64 - 2")
    return addresses
