"""Dates as scripts and spreadsheets write them, in cells and in file names. One without a zone is in local time."""

import re
from collections.abc import Sequence
from contextlib import suppress
from datetime import UTC, date, datetime, timedelta, timezone

DAY = 86400
# The names of a column or field that says when a result was measured.
TIME_FIELD = re.compile(
    r"((run|test|measurement|result|start|end|finish|job|sample|log|bench(mark)?|unix|utc)_?)?"
    r"(date|date_?time|time_?stamp|time|day|night|ts|epoch)(_?\(?(utc|local|iso|s|ms)\)?|_tested|_run)?|start|end|when"
    r"|(last_)?(measured|tested|started|finished|ended|created|recorded|collected|run|checked|completed)(_?(at|on))?"
)
_MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
_CLOCK = re.compile(
    r"(?<![0-9])T?([0-9]{1,2}):([0-9]{2})(?::([0-9]{2})(?:[.,][0-9]+)?)?\s*([AP]M\b)?"
    r"\s*(Z\b|[A-Z]{2,4}T\b|UTC|GMT)?\s*(?:([-+])([0-9]{2}):?([0-9]{2})?\b)?",
    re.IGNORECASE,
)
_FILLER = re.compile(r"\b(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*|(?<=[0-9])(?:st|nd|rd|th)\b|\bat\b", re.IGNORECASE)
_IN_NAME = re.compile(
    r"(?<![0-9])(?<!slurm-)(20[123][0-9])([-_.]?)(0[1-9]|1[0-2])\2(0[1-9]|[12][0-9]|3[01])"
    r"(?:[-_T ]?([01][0-9]|2[0-3])[-_:.h]?([0-5][0-9])(?:[-_:.]?([0-5][0-9]))?(Z)?)?(?![0-9])"
)
_EPOCH_SECONDS = (1.4e9, 4.2e9)  # 2014 to 2103
_SPREADSHEET_DAYS, _SPREADSHEET_START = (41_000, 75_000), datetime(1899, 12, 30)


def read_dates(cells: Sequence[object], now: float) -> list[float | None]:
    """Seconds since the epoch, or None for a cell that is no date.

    The whole column decides whether 01/02/2027 has its day or its month first. Raises ValueError if it does not, and
    the order of the dates depends on it.
    """
    month_first = [read_date(cell) for cell in cells]
    if not any(
        isinstance(cell, str) and re.search(r"(?<![-/0-9])[0-9]{1,2}[-/][0-9]{1,2}[-/]", cell) for cell in cells
    ):
        return month_first
    day_first = [read_date(cell, day_first=True) for cell in cells]

    def misfits(times: list[float | None]) -> tuple[int, int]:
        return times.count(None), sum(time > now + DAY for time in times if time)

    def order(times: list[float | None]) -> list[int]:
        return sorted(range(len(times)), key=lambda index: times[index] or 0)

    if misfits(month_first) == misfits(day_first) and order(month_first) != order(day_first):
        cell = next(cell for cell, one, other in zip(cells, month_first, day_first, strict=True) if one != other)
        raise ValueError(f"{cell!r} may have its day or its month first: write dates as 2027-01-31")
    return min(month_first, day_first, key=lambda times: (misfits(times), -max(time or 0 for time in times)))


def read_date(cell: object, day_first: bool = False) -> float | None:
    with suppress(ValueError, OverflowError):
        if (moment := _moment(cell, day_first)) and 1990 <= moment.year < 2262:
            return moment.timestamp()
    return None


def _moment(cell: object, day_first: bool) -> datetime | None:
    if isinstance(cell, date):
        return cell if isinstance(cell, datetime) else datetime(cell.year, cell.month, cell.day)
    text = str(cell).strip().strip('"').removesuffix(".0")
    if not 5 <= len(text) <= 64:
        return None
    if re.fullmatch(r"[0-9]+(\.[0-9]+)?", text):
        return _from_name(found) if len(text) != 10 and (found := _IN_NAME.fullmatch(text)) else _from_number(text)
    if found := _IN_NAME.fullmatch(text):
        return _from_name(found)
    with suppress(ValueError):
        return datetime.fromisoformat(text)
    clock = _CLOCK.search(text)
    day = _day(_FILLER.sub(" ", _CLOCK.sub(" ", text)), day_first)
    return _at_clock(day, clock) if day and clock else day


def _from_number(text: str) -> datetime | None:
    if _SPREADSHEET_DAYS[0] < float(text) < _SPREADSHEET_DAYS[1]:
        return _SPREADSHEET_START + timedelta(float(text))
    scaled = (float(text) / per_second for per_second in (1, 1e3, 1e6, 1e9))
    return next(
        (datetime.fromtimestamp(one, UTC) for one in scaled if _EPOCH_SECONDS[0] < one < _EPOCH_SECONDS[1]), None
    )


def _day(text: str, day_first: bool) -> datetime | None:
    parts = re.findall(r"[0-9]+|[^\s,./0-9-]+", text)
    if len(parts) != 3:
        return None
    if named := [part for part in parts if part[:3].lower() in _MONTHS]:
        month = str(_MONTHS.index(named[0][:3].lower()) + 1)
        day, year = (part for part in parts if part != named[0])
        day, year = (year, day) if len(day) == 4 else (day, year)
    elif len(parts[0]) == 4:
        year, month, day = parts
    else:
        day, month, year = parts if day_first or "." in text else (parts[1], parts[0], parts[2])
    return datetime(int(year) + 2000 * (len(year) == 2), int(month), int(day))


def _at_clock(day: datetime, clock: re.Match[str]) -> datetime:
    hour, minute, second, half, zone_name, sign, zone_hours, zone_minutes = clock.groups("")
    zone = UTC if zone_name.upper() in ("Z", "UTC", "GMT") else None  # other names, such as CST, mean several zones
    if sign:
        zone = timezone(timedelta(hours=int(sign + zone_hours), minutes=int(sign + (zone_minutes or "0"))))
    hours = int(hour) % 12 + 12 * (half.upper() == "PM") if half else int(hour)
    return day.replace(hour=hours, minute=int(minute), second=int(second or 0), tzinfo=zone)


def _from_name(found: re.Match[str]) -> datetime:
    year, month, day, hour, minute, second = (int(found[group] or 0) for group in (1, 3, 4, 5, 6, 7))
    return datetime(year, month, day, hour, minute, second, tzinfo=UTC if found[8] else None)


def date_in_name(name: str) -> float | None:
    """Such as nccl-2027-01-31.log or 20270131_0200."""
    with suppress(ValueError):
        if found := _IN_NAME.search(name):
            return _from_name(found).timestamp()
    return None


def without_date(name: str) -> str:
    return _IN_NAME.sub("", name).strip("-_. ")


def is_whole_day(seconds: float) -> bool:
    """True for local midnight, which is what a date without a time of day is read as."""
    return datetime.fromtimestamp(seconds).time() == datetime.min.time()
