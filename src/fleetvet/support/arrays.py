"""The array types that the engine passes around, and the numbering of names."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from itertools import count
from operator import itemgetter

import numpy as np
import numpy.typing as npt

Floats = npt.NDArray[np.float64]
Flags = npt.NDArray[np.bool_]
Indices = npt.NDArray[np.intp]
Places = Indices | Sequence[int]


def numbering() -> dict[str, int]:
    """Gives the next number to each name that is looked up for the first time."""
    return defaultdict(count().__next__)


def numbers_of(names: Sequence[str], number_of: Mapping[str, int]) -> Indices:
    # itemgetter takes half the time of a loop, but gives a tuple only for two names or more.
    numbers = itemgetter(*names)(number_of) if len(names) > 1 else map(number_of.__getitem__, names)
    return np.fromiter(numbers, np.intp, len(names))
