"""Interval algebra on int64 arrays of shape (n, 2), with the semantics of Paddle's profiler helpers.

A row is the half-open interval [start, end). Input may be unsorted and overlapping, and is never changed.
"""

import numpy as np
import numpy.typing as npt

__all__ = ["Intervals", "intersect", "merge", "subtract", "total", "union"]

Intervals = npt.NDArray[np.int64]

_INT64 = np.iinfo(np.int64)


def total(intervals: npt.ArrayLike) -> int:
    """The sum of the lengths. Overlaps count twice: merge first to get the time covered."""
    starts, ends = _checked(intervals).view(np.uint64).T
    # Sum the 32-bit halves separately, because a sum of valid lengths can overflow 64 bits.
    lengths = ends - starts
    return (int((lengths >> 32).sum()) << 32) + int((lengths & 0xFFFFFFFF).sum())


def merge(intervals: npt.ArrayLike) -> Intervals:
    """Sorted, with overlapping and touching intervals joined. An empty one that touches no other is kept."""
    rows = _checked(intervals)
    # Starts and ends can be sorted separately: a gap opens wherever as many intervals have ended as have started.
    starts, ends = np.sort(rows[:, 0]), np.sort(rows[:, 1])
    gap = np.ones(len(rows) + 1, dtype=bool)
    gap[1:-1] = starts[1:] > ends[:-1]
    return np.column_stack((starts[gap[:-1]], ends[gap[1:]]))


def union(first: npt.ArrayLike, second: npt.ArrayLike) -> Intervals:
    return merge(np.concatenate((_checked(first), _checked(second))))


def intersect(first: npt.ArrayLike, second: npt.ArrayLike) -> Intervals:
    """What both cover. Intervals that only touch share nothing."""
    return _clip(merge(first), merge(second))


def subtract(first: npt.ArrayLike, second: npt.ArrayLike) -> Intervals:
    """What `first` covers and `second` does not."""
    gaps = np.concatenate(([_INT64.min], merge(second).ravel(), [_INT64.max])).reshape(-1, 2)
    return _clip(merge(first), gaps)


def _clip(rows: Intervals, windows: Intervals) -> Intervals:
    """The parts of `rows` inside `windows`; both are sorted and disjoint."""
    first = np.searchsorted(windows[:, 1], rows[:, 0], side="right")
    # An empty row stands for its start, which may be the first point of a window.
    last_point = rows[:, 1] - (rows[:, 1] > rows[:, 0])
    counts = np.searchsorted(windows[:, 0], last_point, side="right") - first
    met = windows[np.arange(counts.sum()) + np.repeat(first - (np.cumsum(counts) - counts), counts)]
    repeated = np.repeat(rows, counts, axis=0)
    return np.column_stack((np.maximum(repeated[:, 0], met[:, 0]), np.minimum(repeated[:, 1], met[:, 1])))


def _checked(intervals: npt.ArrayLike) -> Intervals:
    rows = np.asarray(intervals)
    if rows.shape in ((0,), (0, 2)):
        return np.empty((0, 2), dtype=np.int64)
    if rows.ndim != 2 or rows.shape[1] != 2:
        raise ValueError(f"intervals must have the shape (n, 2), not {rows.shape}")
    if rows.dtype.kind not in "iu" or (rows.dtype == np.uint64 and rows.max() > _INT64.max):
        raise ValueError(f"the bounds of intervals must be integers that fit int64, not {rows.dtype}")
    if (backwards := rows[:, 1] < rows[:, 0]).any():
        raise ValueError(f"the interval {rows[backwards.argmax()].tolist()} ends before it starts")
    return rows.astype(np.int64, copy=False)
