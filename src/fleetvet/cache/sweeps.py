"""Comparing this host with the model: latency over growing pointer chases, and the two reductions."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from statistics import median
from typing import NamedTuple

from fleetvet.cache import timing
from fleetvet.cache.geometry import Geometry
from fleetvet.cache.model import Counters, Simulator, simulate
from fleetvet.cache.nests import reduction
from fleetvet.cache.probe import COLUMNS, MEMORY_BYTES

RISE = 1.3  # a chase counts as missing the cache above this multiple of the first plateau's latency
MOST_MISSES = 0.25  # the model counts a chase as fitting up to this many misses per load
MOST_WAYS = 40
MOST_PAGES = 512
MOST_LINES = 1 << 23

_PASSES = 3


class Point(NamedTuple):
    amount: int  # bytes, lines or pages
    latency_ns: float
    misses: tuple[float, ...]  # the model's, per load, of each structure that the sweep is about


@dataclass(frozen=True)
class Sweep:
    name: str
    unit: str
    structures: tuple[str, ...]  # only the first has a step sharp enough to measure
    points: tuple[Point, ...]

    def model_step(self, structure: int = 0) -> int | None:
        """The largest amount that fits; None where the sweep shows no step."""
        return self._last_to_fit([point.misses[structure] <= MOST_MISSES for point in self.points])

    def measured_step(self) -> int | None:
        plateau = min(point.latency_ns for point in self.points)
        return self._last_to_fit([point.latency_ns <= RISE * plateau for point in self.points])

    def agrees(self) -> bool:
        """True if the measured step is the model's or one point earlier: stack and code use a few lines and entries."""
        amounts = [point.amount for point in self.points]
        measured, model = self.measured_step(), self.model_step()
        if measured is None or model is None:
            return False
        return amounts.index(model) - amounts.index(measured) in (0, 1)

    def _last_to_fit(self, fits: list[bool]) -> int | None:
        # The last, not the first to fail: noise can slow a chase that fits, but cannot speed up one that does not.
        fitting = [point.amount for point, fit in zip(self.points, fits, strict=True) if fit]
        return fitting[-1] if fitting and not fits[-1] else None


class Reduction(NamedTuple):
    rows: int
    columns: int
    dim: int
    gb_per_s: float
    model: Counters


def run_sweeps(geometry: Geometry, largest: int = MEMORY_BYTES) -> list[Sweep]:
    first, page = geometry.levels[0], geometry.page_size
    if first.line < 8 or max(MOST_PAGES * page, MOST_WAYS * first.sets * first.line) > 4 * MEMORY_BYTES:
        raise ValueError("a probe needs lines of 8 bytes or more, pages up to 2 MiB and an L1 way up to 25 MiB")
    levels = tuple(f"L{number}" for number in range(1, len(geometry.levels) + 1))
    sizes = _ladder(max(4096, 2 * first.line), min(largest, MOST_LINES * first.line))
    ways = range(1, min(2 * first.ways + 2, MOST_WAYS) + 1)
    # Use fewer pages than L1 has lines, or L1's step would be mistaken for the TLB's.
    pages = _ladder(8, max(min(MOST_PAGES, first.size // first.line * 3 // 4), 8))

    def points(amounts: Sequence[int], chase: Callable[[int], timing.Offsets], tlb: bool = False) -> tuple[Point, ...]:
        buffer = timing.allocate(int(chase(amounts[-1]).max()) + first.line, "small" if tlb else "huge")
        found = []
        for amount in amounts:
            offsets = chase(amount)
            latency = min(timing.time_chase(buffer, offsets, _PASSES))
            warm = _warm_counters(geometry, offsets)
            misses = (warm.tlb_misses,) if tlb else warm.level_misses
            found.append(Point(amount, latency, tuple(count / warm.accesses for count in misses)))
        return tuple(found)

    by_size = points(sizes, lambda size: timing.every_line(size, first.line))
    by_ways = points(ways, lambda count: timing.lines_of_one_set(count, first.sets, first.line))
    by_pages = points(pages, lambda count: timing.one_line_per_page(count, page, first.line), tlb=True)
    return [
        Sweep("Cache size", "bytes", levels, by_size),
        Sweep("L1 ways", "lines", ("L1",), by_ways),
        Sweep("TLB entries", "pages", ("TLB",), by_pages),
    ]


def run_reductions(geometry: Geometry, size: int = MEMORY_BYTES) -> list[Reduction]:
    """Narrow rows keep the sums of dim 0 in L1; wide ones do not."""
    found = []
    for columns in (COLUMNS // 4, COLUMNS * 64):
        rows = max(size // (4 * columns), 1)
        matrix = timing.as_matrix(timing.allocate(4 * rows * columns, "huge"), columns)
        for dim in (0, 1):
            model = simulate(geometry, reduction(rows, columns, dim, geometry.page_size))
            found.append(Reduction(rows, columns, dim, median(timing.time_reduction(matrix, dim, _PASSES)), model))
    return found


def _warm_counters(geometry: Geometry, offsets: timing.Offsets) -> Counters:
    simulator = Simulator(geometry)
    simulator.run(offsets)
    return simulator.run(offsets)


def _ladder(lowest: int, highest: int) -> list[int]:
    """Powers of two and the points half way between, such as 32, 48, 64, 96."""
    rungs = (factor << power for power in range(highest.bit_length()) for factor in (2, 3))
    return [rung for rung in rungs if lowest <= rung <= highest] or [lowest]
