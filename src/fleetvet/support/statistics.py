"""Statistics along the last axis, where NaN is a value that is absent."""

from collections.abc import Sequence

import numpy as np

from fleetvet.support.arrays import Floats, Indices


def count(values: Floats) -> Indices:
    is_absent = np.isnan(values)
    if not is_absent.any():  # ten times as fast as counting along an axis
        return np.full(values.shape[:-1], values.shape[-1])
    return np.asarray(values.shape[-1] - is_absent.view(np.uint8).sum(axis=-1, dtype=np.int32), dtype=np.intp)


def mean(values: Floats) -> Floats:
    counts = count(values)
    has_gaps = (counts < values.shape[-1]).any()
    with np.errstate(all="ignore"):
        return np.asarray((np.where(np.isnan(values), 0.0, values) if has_gaps else values).sum(axis=-1) / counts)


def median(values: Floats) -> Floats:
    return quantile(np.sort(values, axis=-1), count(values), 0.5)


def quantile(ordered: Floats, counts: Indices, share: float) -> Floats:
    """`ordered` is sorted with NaN last. Equals numpy's `nanquantile` to the last bit, without its loop over rows."""
    last = np.maximum(counts - 1, 0)
    position = last * share
    below = position.astype(np.intp)
    low = np.take_along_axis(ordered, below[..., None], axis=-1)[..., 0]
    high = np.take_along_axis(ordered, np.minimum(below + 1, last)[..., None], axis=-1)[..., 0]
    weight = position - below
    with np.errstate(all="ignore"):
        return np.where(weight < 0.5, low + (high - low) * weight, high - (high - low) * (1 - weight))


def describe(values: Floats, names: Sequence[str]) -> Floats:
    """Statistics by [row, name], for the names count, mean, std, min, max and p1 to p99. Sorts `values` in place."""
    counts, means = count(values), mean(values)
    columns = {"count": counts.astype(np.float64), "mean": means}
    if "std" in names:
        with np.errstate(all="ignore"):
            columns["std"] = np.sqrt(mean(np.square(values - means[:, None])) * counts / (counts - 1))
    if ordinal := [name for name in names if name not in columns]:
        values.sort(axis=-1)
        for name in ordinal:
            share = float(name == "max") if name in ("min", "max") else int(name[1:]) / 100
            columns[name] = quantile(values, counts, share)
    return np.column_stack([columns[name] for name in names])


def to_places(values: Floats, places: int) -> Floats:
    """Round to `places` decimals, or below 1 to that many significant digits."""
    with np.errstate(all="ignore"):
        size = np.abs(values)
        digits = np.where((size < 1) & (size > 0), max(places, 1) - 1 - np.floor(np.log10(size)), places)
        scaled = values * 10.0**digits
        rounded = np.rint(scaled) / 10.0**digits
        # Scaling is inexact, so near a tie or past float's range Python's correctly rounded `round` decides.
        unsure = (np.abs(scaled - np.floor(scaled) - 0.5) < 1e-4) | (digits > 22) | (np.abs(scaled) > 1e11)
    pairs = zip(values[unsure].tolist(), digits[unsure].tolist(), strict=True)
    rounded[unsure] = [round(value, int(digit)) for value, digit in pairs]
    return np.asarray(rounded)
