"""The inner loops of the model and the probe. numba compiles each on first use and keeps it on disk.

Indices are unsigned where it matters, which spares numba's test for a negative one.
"""

import numpy as np
import numpy.typing as npt
from numba import njit

from fleetvet.cache.program import BACK, COLLAPSES, COUNT, DEPTH, FIRST, OWNED, PAST

Signed = npt.NDArray[np.int64]
Unsigned = npt.NDArray[np.uint64]
Floats = npt.NDArray[np.float32]


@njit(cache=True, nogil=True, error_model="numpy")
def keep_misses(tags: Unsigned, block: int, addresses: Unsigned, missed: Unsigned) -> int:
    """Ask one LRU cache for each address; write those that miss to `missed`, and return how many did.

    A row of `tags` is a set, the most recent first; a tag is the block's number plus 1, and 0 is empty.
    """
    one, sets, size = np.uint64(1), np.uint64(tags.shape[0]), np.uint64(block)
    shift = np.uint64(np.log2(block))
    shifts, masks = one << shift == size, sets & (sets - one) == 0
    count = np.uint64(0)
    for address in addresses:
        number = address >> shift if shifts else address // size
        row = number & (sets - one) if masks else number % sets
        tag = carried = number + one
        # One pass both searches and moves the tags ahead of the hit down a place.
        for way in range(tags.shape[1]):
            tags[row, np.uint64(way)], carried = carried, tags[row, np.uint64(way)]
            if carried == tag:
                break
        else:
            missed[count] = address
            count += one
    return int(count)


@njit(cache=True, nogil=True, error_model="numpy")
def expand(
    steps: Signed, strides: Signed, addresses: Signed, rounds: Signed, at: int, granule: int, out: Signed
) -> tuple[int, int]:
    """Run a `Program` from step `at` until `out` is full; return the step to go on from, and the addresses written.

    Rounds of a collapsing loop that stay within the same granules as the round before are skipped: they hit in L1 and
    the TLB, and leave both as they were.
    """
    filled, room = np.uint64(0), len(out) - len(addresses)
    while at < len(steps) and filled <= room:
        first, past, count = np.uint64(steps[at, FIRST]), np.uint64(steps[at, PAST]), steps[at, COUNT]
        depth, owned, back = np.uint64(steps[at, DEPTH]), np.uint64(steps[at, OWNED]), steps[at, BACK]
        collapses, done = steps[at, COLLAPSES], rounds[depth]
        while True:
            run = count - done if collapses else 1
            for access in range(first, past):
                address, stride = addresses[access], strides[depth, access]
                out[filled] = address
                filled += np.uint64(1)
                if run > 1 and stride:
                    offset = address % granule if granule & (granule - 1) else address & (granule - 1)
                    slack = granule - 1 - offset if stride > 0 else offset
                    if slack < (run - 1) * abs(stride):
                        run = np.int64(np.uint64(slack) // np.uint64(abs(stride))) + 1
            if not count:
                at += 1
                break
            done += run
            ended = done == count
            for access in range(owned, past):
                addresses[access] += (run - count if ended else run) * strides[depth, access]
            if ended or back != at or filled > room:
                rounds[depth] = 0 if ended else done
                at = at + 1 if ended else back
                break
    return at, int(filled)


@njit(cache=True, nogil=True)
def chase(links: Unsigned, start: int, loads: int) -> int:
    """Each load waits for the one before, so the time is the latency."""
    position = np.uint64(start)
    for _ in range(loads):
        position = links[position]
    return int(position)


@njit(cache=True, nogil=True, fastmath=True)
def sum_matrix(x: Floats, dim: int, y: Floats) -> None:
    """The kernel of `nests.reduction`. fastmath lets a row be summed in vectors, so that memory sets the pace."""
    rows, columns = x.shape
    if dim == 0:
        y[:] = 0
        for row in range(rows):
            for column in range(columns):
                y[column] += x[row, column]
    else:
        for row in range(rows):
            total = np.float32(0)
            for column in range(columns):
                total += x[row, column]
            y[row] = total
