"""The column that says when each row was measured."""

import re
import time
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from fleetvet.collect.tables.sheets import Column, is_blank
from fleetvet.support.arrays import Floats, Indices
from fleetvet.support.dates import DAY, TIME_FIELD, read_date, read_dates

_SURELY_TIME = re.compile(r"date|date_?time|time_?stamp")
_OF_THE_HARDWARE = re.compile(
    r"purchas|install|warrant|bios|firmware|driver|build|releas|ship|deliver|boot|expir|manuf"
)
_TIME_OF_DAY = re.compile(r"([01]?[0-9]|2[0-3]):([0-5][0-9])(?::([0-5][0-9])(?:\.[0-9]+)?)?")
_SAMPLED_CELLS = 20


class RowTimes(NamedTuple):
    column: Column
    seconds: Floats  # per row; NaN for a blank, and infinity for a cell that is no date


def take_times(by_name: dict[str, Column], node_of: Indices, written_at: float) -> RowTimes | None:
    """Removes the columns of times from `by_name`. Raises ValueError if a node's rows cannot be put in order."""
    named = [name for name, column in by_name.items() if TIME_FIELD.fullmatch(name) and _holds_dates(name, column)]
    others = (
        name for name, column in by_name.items() if not _OF_THE_HARDWARE.search(name) and _holds_dates("", column)
    )
    # Under another name, dates are the rows' own if one node has several.
    if not (found := named or [name for name in others if _varies(by_name[name], node_of)][:1]):
        return _numbered_nights(by_name, node_of, written_at)
    columns = [by_name.pop(name) for name in found]
    column = min(columns, key=lambda column: not _SURELY_TIME.fullmatch(column.name.strip().lower()))
    cells = list(column.cells)
    try:
        dates = read_dates(cells, time.time())
    except ValueError as error:
        raise ValueError(f"in column {column.name.strip()}, {error}") from error
    seconds = np.array([at or (np.nan if is_blank(cell) else np.inf) for at, cell in zip(dates, cells, strict=True)])
    return RowTimes(column, seconds[column.codes] + _take_time_of_day(by_name))


def _holds_dates(name: str, column: Column) -> bool:
    """Numbers are dates only under a name that says so: a `time` of 45000 is a duration."""
    if not name and column.has_many_figures:
        return False
    if any(name.startswith(word) for word in ("time", "start", "end", "epoch")) and not _SURELY_TIME.fullmatch(name):
        smallest = 1e9
    else:
        smallest = 0 if name else np.inf
    cells = [column.cells[index] for index in range(min(len(column.cells), _SAMPLED_CELLS))]
    cells = [cell for cell in cells if not is_blank(cell)]
    dates = (cell for cell in cells if not re.fullmatch(r"[0-9.]+", str(cell).strip()) or _number(cell) >= smallest)
    return 2 * sum(bool(read_date(cell) or read_date(cell, day_first=True)) for cell in dates) >= max(len(cells), 1)


def _number(cell: object) -> float:
    """Infinity for a date with dots."""
    return float(str(cell)) if str(cell).count(".") < 2 and str(cell).strip(". ") else np.inf


def _varies(column: Column, node_of: Indices) -> bool:
    return len(np.unique(node_of * len(column.cells) + column.codes)) > len(np.unique(node_of))


def _take_time_of_day(by_name: dict[str, Column]) -> Floats | float:
    column = by_name.get("time")
    clocks = [_TIME_OF_DAY.fullmatch(text or "0:00") for text in column.texts()] if column else [None]
    if not column or not all(clocks):
        return 0.0
    del by_name["time"]
    seconds = [3600 * int(clock[1]) + 60 * int(clock[2]) + int(clock[3] or 0) for clock in clocks if clock]
    return np.array(seconds, dtype=np.float64)[column.codes]


def _numbered_nights(by_name: dict[str, Column], node_of: Indices, written_at: float) -> RowTimes | None:
    """Nights 1, 2, 3: the last is the day on which the file was written."""
    for name in filter(by_name.__contains__, ("night", "day")):
        if all(text.isdecimal() and len(text) < 5 for text in by_name[name].texts()):
            column = by_name.pop(name)
            numbers = np.array(column.texts(), dtype=np.float64)[column.codes]
            return RowTimes(column, (written_at or time.time()) - DAY * (numbers.max(initial=0) - numbers))
    _refuse_unread_dates(by_name, node_of)
    return None


def _refuse_unread_dates(by_name: Mapping[str, Column], node_of: Indices) -> None:
    """Taken for repeats, good old nights would outvote a bad new one. Plain numbers may count a test's seconds."""
    for name in filter(_SURELY_TIME.fullmatch, by_name):
        texts = [text for text in by_name[name].texts() if not re.fullmatch(r"[0-9:.]*", text)]
        if texts and _varies(by_name[name], node_of):
            raise ValueError(f"{texts[0][:80]!r} in column {name} is not a date such as 2027-01-31")
