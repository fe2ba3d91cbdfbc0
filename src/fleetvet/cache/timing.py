"""Pointer chases and reductions, timed on this host."""

import mmap
from collections.abc import Callable
from contextlib import suppress
from time import perf_counter_ns
from typing import Literal

import numpy as np
import numpy.typing as npt

Offsets = npt.NDArray[np.int64]  # bytes from the start of a buffer, in the order of the chase
Pages = Literal["huge", "small", "default"]

LOADS = 20_000  # per timing: long against the clock and the call, short against a time slice
MOST_WARMING_LOADS = 1 << 19

_HUGE_PAGE = 2 << 20
_ADVICE = {"huge": "MADV_HUGEPAGE", "small": "MADV_NOHUGEPAGE"}


def allocate(size: int, pages: Pages) -> npt.NDArray[np.uint8]:
    """Fresh memory that starts on a huge page's boundary. Whether the advice is followed is the host's setting."""
    memory = mmap.mmap(-1, size + _HUGE_PAGE, flags=mmap.MAP_PRIVATE)
    # Only Linux has the advice, and a kernel built without huge pages refuses it.
    with suppress(KeyError, AttributeError, OSError):
        memory.madvise(getattr(mmap, _ADVICE[pages]))
    whole = np.frombuffer(memory, dtype=np.uint8)
    return whole[-whole.ctypes.data % _HUGE_PAGE :][:size]


def every_line(size: int, line: int) -> Offsets:
    return _shuffled(size // line) * line


def lines_of_one_set(count: int, sets: int, line: int) -> Offsets:
    return _shuffled(count) * (sets * line)


def one_line_per_page(pages: int, page_size: int, line: int) -> Offsets:
    """Each load uses a different line offset in its page, so the lines spread over the sets and only the TLB fills."""
    return _shuffled(pages) * page_size + np.arange(pages) % max(page_size // line, 1) * line


def time_chase(buffer: npt.NDArray[np.uint8], offsets: Offsets, samples: int) -> list[float]:
    """Nanoseconds per load around the cycle of `offsets`, once the caches are warm."""
    from fleetvet.cache.compiled import chase

    links, words = buffer[: len(buffer) // 8 * 8].view(np.uint64), offsets // 8
    links[words] = np.roll(words, -1)
    position = chase(links, int(words[0]), min(2 * len(words) + LOADS, MOST_WARMING_LOADS))

    def continue_chase() -> None:
        # Continue where the last timing stopped: repeating the same stretch would hit the cache.
        nonlocal position
        position = chase(links, position, LOADS)

    return [_best_ns(continue_chase, tries=4) / LOADS for _ in range(samples)]


def time_reduction(matrix: npt.NDArray[np.float32], dim: int, samples: int) -> list[float]:
    """GB/s at which `matrix` is summed."""
    from fleetvet.cache.compiled import sum_matrix

    sums = np.empty(matrix.shape[1 - dim], dtype=np.float32)
    sum_matrix(matrix[:1], dim, sums)
    return [matrix.nbytes / _best_ns(lambda: sum_matrix(matrix, dim, sums), tries=2) for _ in range(samples)]


def as_matrix(buffer: npt.NDArray[np.uint8], columns: int) -> npt.NDArray[np.float32]:
    """Filled with ones: pages that were never written all share one page of zeros."""
    matrix = buffer.view(np.float32).reshape(-1, columns)
    matrix.fill(1)
    return matrix


def _shuffled(count: int) -> Offsets:
    """A random order that no prefetcher can follow, and the same on every node."""
    return np.random.default_rng(0).permutation(count)


def _best_ns(work: Callable[[], None], tries: int) -> int:
    """The shortest time, because other processes only ever add time."""
    times = []
    for _ in range(tries):
        start = perf_counter_ns()
        work()
        times.append(perf_counter_ns() - start)
    return min(times)
