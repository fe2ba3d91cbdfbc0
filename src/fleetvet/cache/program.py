"""A loop nest flattened into the arrays that `compiled.expand` runs."""

from collections.abc import Iterator
from operator import index
from typing import NamedTuple

import numpy as np
import numpy.typing as npt

from fleetvet.cache.nests import Access, Loop

MOST_ACCESSES = 10**12
ADDRESS_LIMIT = 2**61  # an address, a stride times a count and their sum all fit int64

# The columns of a step. It emits the accesses FIRST to PAST; if it has a COUNT it then ends a round of the loop at
# DEPTH, whose body begins at step BACK and holds the accesses from OWNED to PAST. COLLAPSES: see `expand`.
FIRST, PAST, COUNT, DEPTH, BACK, OWNED, COLLAPSES = range(7)


class Program(NamedTuple):
    steps: npt.NDArray[np.int64]
    strides: npt.NDArray[np.int64]  # by depth, then access
    addresses: npt.NDArray[np.int64]  # the next address of each access
    rounds: npt.NDArray[np.int64]  # done so far by the loop at each depth


def flatten(nest: Loop, fewest_ways: int) -> Program:
    """`fewest_ways` is that of L1 and the TLB: a loop with no more distinct accesses evicts none of its own lines."""
    if nest.accesses > MOST_ACCESSES:
        raise ValueError(f"{nest.accesses:,} accesses are more than the {MOST_ACCESSES:,} that are simulated")
    accesses: list[tuple[int, list[int]]] = []
    steps: list[tuple[int, ...]] = []

    def add(loop: Loop, counts: tuple[int, ...]) -> None:
        back, owned = len(steps), len(accesses)
        first = owned
        for part in loop.body:
            if isinstance(part, Access):
                accesses.append((part.base, list(_checked_strides(part, counts))))
            elif part.accesses:
                if first < len(accesses):
                    steps.append((first, len(accesses), 0, 0, 0, 0, 0))
                add(part, (*counts, part.count))
                first = len(accesses)
        collapses = back == len(steps) and len({(base, *strides) for base, strides in accesses[owned:]}) <= fewest_ways
        steps.append((first, len(accesses), loop.count, len(counts) - 1, back, owned, collapses))

    if nest.accesses:
        add(nest, (nest.count,))
    depth = max((len(strides) for _, strides in accesses), default=0)
    table = np.zeros((depth, len(accesses)), dtype=np.int64)
    for column, (_, strides) in enumerate(accesses):
        table[: len(strides), column] = strides
    bases = np.array([base for base, _ in accesses], dtype=np.int64)
    return Program(np.array(steps, dtype=np.int64), table, bases, np.zeros(depth, dtype=np.int64))


def _checked_strides(access: Access, counts: tuple[int, ...]) -> Iterator[int]:
    if len(access.strides) != len(counts):
        raise ValueError(f"{access} needs one stride for each of the {len(counts)} loops around it")
    reaches = [index(stride) * index(count - 1) for stride, count in zip(access.strides, counts, strict=True)]
    lowest = index(access.base) + sum(reach for reach in reaches if reach < 0)
    highest = access.base + sum(reach for reach in reaches if reach > 0)
    if lowest < 0 or highest >= ADDRESS_LIMIT:
        raise ValueError(f"{access} reaches addresses from {lowest} to {highest}, outside 0 to 2**61")
    return (stride if reach else 0 for stride, reach in zip(access.strides, reaches, strict=True))
