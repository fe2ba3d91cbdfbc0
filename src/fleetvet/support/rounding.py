"""SuperBench's --decimal-place-value."""

import numpy as np

from fleetvet.support.arrays import Floats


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
