"""A short probe of this host's caches, whose figures are compared with those of the node's peers."""

import mmap

from fleetvet.cache.geometry import format_bytes
from fleetvet.cache.timing import (
    Pages,
    allocate,
    as_matrix,
    every_line,
    one_line_per_page,
    time_chase,
    time_reduction,
)
from fleetvet.model.keys import CACHE_PROBE, spell_key

SAMPLES = 5

# Fixed, not taken from the host, so that a node with less cache is measured at the same sizes as its peers.
MEMORY_BYTES = 256 << 20
CHASED_BYTES = (16 << 10, 256 << 10, 1 << 20, 4 << 20, 16 << 20, 64 << 20, MEMORY_BYTES)
PAGED_BYTES = 64 << 20  # far more small pages than a TLB holds, and far fewer huge ones
LINE = 64
COLUMNS = 4096


def host_measurements() -> dict[str, float]:
    """`_time` is nanoseconds per load and `_bw` is GB/s, both of one thread. Repeats are samples."""
    samples = _memory_samples()
    # Transparent huge pages set to "always" back both kinds, "madvise" only the first, "never" neither.
    kinds: tuple[Pages, ...] = ("huge", "default")
    for pages in kinds:
        offsets = one_line_per_page(PAGED_BYTES // mmap.PAGESIZE, mmap.PAGESIZE, LINE)
        samples[f"{pages}_pages_time"] = time_chase(allocate(PAGED_BYTES, pages), offsets, SAMPLES)
    return {
        spell_key(CACHE_PROBE, metric, sample=sample): value
        for metric, values in samples.items()
        for sample, value in enumerate(values)
    }


def _memory_samples() -> dict[str, list[float]]:
    buffer = allocate(MEMORY_BYTES, "huge")
    samples = {
        f"chase_{format_bytes(size).replace(' ', '').lower()}_time": time_chase(buffer, every_line(size, LINE), SAMPLES)
        for size in CHASED_BYTES
    }
    matrix = as_matrix(buffer, COLUMNS)
    return samples | {f"reduce_dim{dim}_bw": time_reduction(matrix, dim, SAMPLES) for dim in (0, 1)}
