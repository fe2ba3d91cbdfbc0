"""The numbers in a column, with either decimal mark."""

import math
import re
from contextlib import suppress

import numpy as np

from fleetvet.collect.tables.sheets import Column
from fleetvet.support.arrays import Floats

_BLANKS = {"", "-", "na", "n/a", "nan", "null", "none"}
_DECIMAL_COMMA = re.compile(r"[-+]?[0-9]+,[0-9]+([eE][-+]?[0-9]+)?")
_GROUPED = re.compile(r"[-+]?[1-9][0-9]{0,2}([,.'\s][0-9]{3})+([.,][0-9]+)?")


def numbers_in(column: Column, semicolons: bool) -> Floats:
    """A number per distinct cell: NaN for a blank, infinity for other text. Raises ValueError if one is ambiguous."""
    with suppress(TypeError, ValueError):
        return np.array(column.cells, dtype=np.float64)
    texts = column.texts()
    commas = list(filter(_DECIMAL_COMMA.fullmatch, texts))
    ambiguous = [text for text in texts if _GROUPED.fullmatch(text) and math.isinf(_number(text.replace(",", ".")))]
    if commas and not semicolons and all(map(_GROUPED.fullmatch, commas)):
        ambiguous += commas
    elif commas:
        ambiguous += [text for text in column.cells if isinstance(text, str) and _has_decimal_point(text)]
    if ambiguous:
        raise ValueError(
            f"{ambiguous[0]!r} in column {column.name.strip()} is ambiguous: write the numbers with one kind of "
            "decimal mark and no thousands separator"
        )
    return np.array([_number(text.replace(",", ".")) for text in texts], dtype=np.float64)


def _has_decimal_point(text: str) -> bool:
    return "." in text and math.isfinite(_number(text))


def _number(text: str) -> float:
    try:
        return float(text)
    except ValueError:
        return math.nan if text.lower() in _BLANKS else math.inf
