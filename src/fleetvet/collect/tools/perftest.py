"""ib_write_bw, ib_read_lat and their kin. Bandwidths become GB/s; latencies are in microseconds."""

import re

from fleetvet.collect.tools.parsed import Parsed
from fleetvet.collect.tools.text import line_with, slug

TOOL = "perftest"

_LINE = re.compile(
    r"\n[ \t]*+(?:(?P<title>[\w ]+?) (?:BW|Latency) Test|(?P<header>#bytes[^\n]{0,400})"
    r"|(?P<row>\d+\s+\d+(?:[ \t]+[\d.]+)+)|(?P<rule>-{10,})|(?P<waiting>\* Waiting for client)"
    r"|[^\n]*\bDevice\s*: (?P<device>\S+)|Number of qps\s*: (?P<qps>\d+))"
)
_COLUMN = re.compile(r"#\w+|[^\s\[][^\[]*\[[^\]]*\]")
# perftest's MB is 2^20 bytes, which later versions say.
_METRICS = {
    "BW average[MB/sec]": ("bw", 2**20 / 1e9),
    "BW average[MiB/sec]": ("bw", 2**20 / 1e9),
    "BW average[Gb/sec]": ("bw", 1 / 8),
    "t_typical[usec]": ("typical_lat", 1.0),
    "t_avg[usec]": ("lat", 1.0),
    "99% percentile[usec]": ("lat_p99", 1.0),
}
_FAILURES = (
    "Couldn't connect",
    "Unable to init the socket",
    "Unable to Connect",
    "Unable to perform rdma_client",
    "Failed to modify QP",
    "Failed to exchange data",
    "Failed to complete run",
    "Couldn't read remote address",
    "Completion with error",
    "Unexpected CM event",
    "state is Down",
)


def parse(text: str, _name: str) -> list[Parsed]:
    """Client and server may write into one file, line by line, so the lines are read in no fixed order."""
    run = Parsed(TOOL, "")
    title, device, pairs, columns = "", "", "1", list[str]()
    titles, headers, rows, rule_length, is_open = 0, 0, 0, 0, True
    figures: dict[tuple[str, str, float], None] = {}  # both ends print the same figure
    for line in _LINE.finditer(text):
        kind, words = line.lastgroup, line[line.lastgroup or 0]
        if kind == "rule":
            rule_length = rule_length or len(words)
            is_open = is_open and not (rows and columns and len(words) >= rule_length)
        elif kind in ("title", "waiting"):
            title, titles, columns, is_open = words, titles + (kind == "title"), [], True
        elif kind == "device":
            device = words
        elif kind == "qps":
            pairs = words
        elif kind == "header":
            columns, headers, rows, is_open = _COLUMN.findall(words), headers + 1, 0, True
        elif columns and len(cells := words.split()) >= len(columns):
            rows, is_open = rows + 1, True
            run.benchmark, prefix = _names(title, device, pairs)
            for column, cell in zip(columns, cells, strict=False):
                if known := _METRICS.get(column):
                    figures[run.benchmark, f"{prefix}{cells[0]}_{known[0]}", float(cell) * known[1]] = None
    for benchmark, metric, value in figures:
        run.measure(metric, value, benchmark=benchmark)
    if failure := line_with(text, *_FAILURES):
        # The other end may be at fault, or may never have been started.
        run.break_off(f"shows a failed connection{f' on {device}' * bool(device)}: {failure}", "unreadable")
    elif is_open or headers < titles or not figures:
        run.lacks("the end of its table", text)
    return [run]


def _names(title: str, device: str, pairs: str) -> tuple[str, str]:
    """The benchmark's name, and its metrics' prefix: the adapter, so that a finding names it."""
    operation = slug(title).removeprefix("rdma_") or "test"
    return f"{TOOL}:{operation}{f'_q{pairs}' * (pairs != '1')}", f"{slug(device)}_" * bool(device)
