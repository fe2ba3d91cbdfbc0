"""When a line of a system log was written: in which boot, and at what time."""

import re
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from typing import NamedTuple

_BOOTS = ("Linux version ", "-- Boot ", "-- Reboot --")
_ISO_TIME = re.compile(r"(?:kern +:\w+ *: )?(\d{4}-\d\d-\d\dT[\d:.,]+(?:Z|[+-][\d:]+))")
_MONTHS = "JanFebMarAprMayJunJulAugSepOctNovDec"
_SYSLOG_TIME = re.compile(r"([A-Z][a-z]{2}) +(\d\d?) (\d\d):(\d\d):(\d\d)")
_ANY_LEAP_YEAR = 2000  # syslog's classic stamp has no year
_HALF_A_YEAR = timedelta(days=183)


class Boots(NamedTuple):
    earlier: str
    current: str
    boot_line: str  # "" if no boot begins in the log


def split_at_last_boot(text: str) -> Boots:
    if (position := max(map(text.rfind, _BOOTS))) < 0:
        return Boots("", text, "")
    start = text.rfind("\n", 0, position) + 1
    boot_line = text[start : start + 400].partition("\n")[0]
    booted = _time_of(boot_line)
    if not (booted and _is_after(text[:100], booted)):
        return Boots(text[:start], text[start:], boot_line)
    # The newest lines come first, as from `cat kern.log kern.log.1` or `journalctl -r`: go by their dates.
    lines = text.split("\n")
    for line in lines:
        if any(mark in line for mark in _BOOTS) and _is_after(line, booted):
            booted, boot_line = _time_of(line) or booted, line
    is_current = [_is_after(line, booted - timedelta(seconds=1)) or not _time_of(line) for line in lines]
    earlier, current = (
        "\n".join(one for one, now in zip(lines, is_current, strict=True) if now == wanted) for wanted in (False, True)
    )
    return Boots(earlier, current, boot_line)


def is_before(line: str, since: float) -> bool:
    """True if the line is older than `since`. One without a date and zone is not, since it may be new."""
    written = _time_of(line) if _ISO_TIME.match(line) else None
    return written is not None and written.timestamp() < since


def _is_after(line: str, moment: datetime) -> bool:
    if (written := _time_of(line)) is None:
        return False
    if _ISO_TIME.match(line):
        return written > moment
    return timedelta(0) < (written - moment) % (2 * _HALF_A_YEAR) < _HALF_A_YEAR


def _time_of(line: str) -> datetime | None:
    with suppress(ValueError):
        if stamp := _ISO_TIME.match(line):
            return datetime.fromisoformat(stamp[1])
        if stamp := _SYSLOG_TIME.match(line):
            day, hour, minute, second = map(int, stamp.groups()[1:])
            return datetime(_ANY_LEAP_YEAR, _MONTHS.index(stamp[1]) // 3 + 1, day, hour, minute, second, tzinfo=UTC)
    return None
