"""When a line of a system log was written: in which boot, and at what time."""

import re
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from typing import NamedTuple

from fleetvet.collect.tools.syslog import program_of

_BANNER = "Linux version "
_BOOTS = (_BANNER, "-- Boot ", "-- Reboot --")
_BOOT_LINE = re.compile(rf"""(?:[^"'=\n]{{0,400}}?[^A-Za-z\s"'=])??\s*(?:{"|".join(_BOOTS)})""")
_STAMPED = re.compile(r"^(?:\[[ \w+]|kern +:|\d{4}-|[A-Z][a-z]{2} [ \d]\d )", re.MULTILINE)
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
    if (start := max(_last_boot_marked(mark, text) for mark in _BOOTS)) < 0:
        return Boots("", text, "")
    boot_line = _line_from(start, text)
    booted = _time_of(boot_line)
    if not (booted and _is_after(text[:100], booted)):
        return Boots(text[:start], text[start:], boot_line)
    # The newest lines come first, as from `cat kern.log kern.log.1` or `journalctl -r`: go by their dates.
    lines = text.split("\n")
    for line in lines:
        if any(mark in line for mark in _BOOTS) and _is_boot(line) and _is_after(line, booted):
            booted, boot_line = _time_of(line) or booted, line
    is_current = [_is_after(line, booted - timedelta(seconds=1)) or not _time_of(line) for line in lines]
    earlier, current = (
        "\n".join(one for one, now in zip(lines, is_current, strict=True) if now == wanted) for wanted in (False, True)
    )
    return Boots(earlier, current, boot_line)


def _last_boot_marked(mark: str, text: str) -> int:
    """Where that line starts, or -1."""
    start, first_stamp = len(text), None
    while (position := text.rfind(mark, 0, start)) >= 0:
        start = text.rfind("\n", 0, position) + 1
        if start == position and mark == _BANNER:
            # Without a stamp, after lines that have one, it is what /proc/version holds.
            if first_stamp is None:
                first_stamp = found.start() if (found := _STAMPED.search(text, 0, start)) else start
            if start <= first_stamp:
                return start
        elif _is_boot(_line_from(start, text)):
            return start
    return -1


def _line_from(start: int, text: str) -> str:
    return text[start : start + 500].partition("\n")[0]


def _is_boot(line: str) -> bool:
    """Drivers and programs quote the banner too, and taking that for a boot would hide every earlier error."""
    return bool(_BOOT_LINE.match(line)) and not program_of(line)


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
