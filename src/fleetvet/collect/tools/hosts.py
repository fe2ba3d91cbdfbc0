"""One file with the lines of many hosts: a central syslog, or what pdsh, clush and dshbak print."""

import re
from collections import defaultdict
from collections.abc import Iterable
from itertools import filterfalse, islice

from fleetvet.collect.tools.syslog import SYSLOG_LINE, host_of
from fleetvet.support.nodesets import expand

_JOURNAL_NOTE = re.compile(r"(?:\s|-- [^\n]*)*+")
_LABELLED_LINE = re.compile(r"((?:[A-Za-z]|\d+\.\d+\.\d+\.)[\w.-]{0,252}+):(?: |\r?$)", re.MULTILINE)
_LAUNCHERS_LINE = re.compile(r"(?:pdsh@\S+|clush): |Warning: Permanently added|\s*\Z")
_BANNER = re.compile(r"^-{15,16}\r?\n([\w.,\[\]-]+)(?: \(\d+\))?\r?\n-{15,16}\r?\n", re.MULTILINE)
_HEAD, _HEAD_LINES = 8192, 20


def short_name(host: str) -> str:
    return host if host.replace(".", "").isdigit() else host.partition(".")[0]


def _first_lines(text: str) -> list[str]:
    return text[:_HEAD].split("\n", _HEAD_LINES)[:_HEAD_LINES]


def split_syslog(text: str) -> dict[str, str]:
    """Each host's lines. Empty if the text is no syslog."""
    notes = _JOURNAL_NOTE.match(text)
    if not (first := SYSLOG_LINE.match(text, notes.end() if notes else 0)):
        return {}
    # One line of a tool's output with time stamps can look the same.
    head = [line for line in _first_lines(text[first.start() : first.start() + _HEAD]) if line[:1].strip(" -")]
    if 2 * sum(1 for line in head if SYSLOG_LINE.match(line)) <= len(head):
        return {}
    host = host_of(first)
    if text.count(f" {host} ") >= text.count("\n", first.start()) + (not text.endswith("\n")):
        return {short_name(host): text}
    lines: dict[str, list[str]] = defaultdict(list)
    name, marks = short_name(host), []
    for line in text.split("\n"):
        if line.startswith("-- "):  # journalctl's mark of a boot comes before that host's lines
            marks.append(line)
            continue
        if (found := SYSLOG_LINE.match(line)) and host_of(found) not in (host, "localhost"):
            name = short_name(host := host_of(found))
        lines[name] += *marks, line
        marks.clear()
    return {name: "\n".join(own) + "\n" * (own[-1] != "") for name, own in lines.items()}


def split_labelled(text: str) -> dict[str, str]:
    """Each host's output, from lines that begin with `HOST: ` or blocks below a banner. Empty if it is neither."""
    if _BANNER.match(text):
        _, *parts = _BANNER.split(text)
        return _joined(
            (host, block) for hosts, block in zip(parts[::2], parts[1::2], strict=True) for host in expand(hosts)
        )
    lines = filterfalse(_LAUNCHERS_LINE.match, _first_lines(text))
    if len(head := list(islice(lines, 4))) == 4 and not _LABELLED_LINE.match(head[1]):  # nearly every file
        return {}
    head += lines
    # The first line may be the command, and the last one cut.
    if not head or not all(map(_LABELLED_LINE.match, head[1:-1] if len(head) > 3 else head)):
        return {}
    labelled, others = [], []
    for line in text.split("\n"):
        if (found := _LABELLED_LINE.match(line)) and found[1] != "clush":
            labelled.append((found[1], f"{line[found.end() :]}\n"))
        elif not _LAUNCHERS_LINE.match(line):
            others.append(line)
    by_host = _joined(labelled)
    is_a_host = len(by_host) > 1 or any(map(str.isdigit, "".join(by_host)))
    return by_host if is_a_host and len(others) <= 2 and "kernel" not in by_host else {}


def _joined(pieces: Iterable[tuple[str, str]]) -> dict[str, str]:
    by_host = defaultdict(list)
    for host, piece in pieces:
        by_host[host].append(piece)
    return {host: "".join(own) for host, own in by_host.items()}
