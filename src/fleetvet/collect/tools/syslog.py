"""Who wrote a line of a syslog. The bare verifier imports this."""

import re

_HOST = r"[A-Za-z0-9][\w.-]{0,252}+"
# An ISO time with a comma is dmesg's, and the word after it is a driver and no host.
_STAMP = r"(?:[A-Z][a-z]{2} [ \d]?\d \d\d:\d\d:\d\d[\d.]*+|\d{4}-\d\d-\d\dT[\d:.]++(?:Z|[+-][\d:]++)?)"
# RFC 3164 as syslog and journalctl write it, STAMP HOST PROGRAM:, and RFC 5424.
SYSLOG_LINE = re.compile(
    rf"(?:<\d+>)?{_STAMP} (?!(?:DEBUG|INFO|WARN|WARNING|ERROR) )({_HOST}) ([^\s:\[]++)(?:\[\d+\])?:(?: |\r?$)"
    rf"|<\d+>1 {_STAMP} ({_HOST}) (\S++)"
)
_OF_THE_KERNEL = ("kernel", "klogd", "dmesg", "vmunix", "unknown", "-")


def program_of(line: str) -> str | None:
    """The program that wrote a line of a syslog. None for the kernel's lines, and those of other logs."""
    found = SYSLOG_LINE.match(line)
    return program if found and (program := found[2] or found[4]) not in _OF_THE_KERNEL else None


def host_of(line: re.Match[str]) -> str:
    """Of a match of SYSLOG_LINE."""
    return line[1] or line[3]
