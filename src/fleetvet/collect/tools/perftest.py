"""ib_write_bw, ib_read_lat and their kin. Bandwidths become GB/s; latencies are in microseconds."""

import re
from dataclasses import dataclass, replace

from fleetvet.collect.tools.parsed import Parsed
from fleetvet.collect.tools.text import line_with, slug
from fleetvet.model.keys import PERFTEST_GROUP

TOOL = "perftest"

_LINE = re.compile(
    r"\n[ \t]*+(?:(?P<title>[\w ]+?) (?:BW|Latency) Test|(?P<header>#bytes[^\n]{0,400})"
    r"|(?P<row>\d+\s+\d+(?:[ \t]+[\d.]+)+)|(?P<rule>-{10,})|(?P<waiting>\* Waiting for client)"
    r"|Number of qps\s*: (?P<qps>\d+)|Connection type\s*: (?P<connection>\w+)"
    r"|(?:Picking (?:device No\.|GPU number)|Using ROCm Device with ID:) (?P<gpu>\d{1,4})"
    r"|(?P<pinned>allocated GPU buffer[^\n]*(?:HOST_PINNED|HOST_REGISTER|MALLOC))"
    r"|(?P<direct>initializing CUDA|allocated [^\n]{0,30}GPU buffer|Use (?:ROCm|MUSA) memory : ON)"
    r"|[^\n]*\bDevice\s*: (?P<device>\S+))"
)
_COMMAND = re.compile(r"\bib_[a-z]+_(?:bw|lat) [^\n]{0,500}")
_BOTH_ENDS = re.compile(
    r"(?P<first>(?P<stem>[A-Za-z][\w-]*?)[0-9]+)(?:[-_]+(?:to|vs))?[-_]+(?P<second>(?P=stem)[0-9]+)"
)
_A_GPU = re.compile(r"gpu[0-9](?![0-9])")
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
_NO_MEMORY_REGION = ("Couldn't allocate MR", "Failed to create MR")


@dataclass
class _Test:
    """What sets a test's figures apart from those of other tests."""

    title: str = ""
    device: str = ""
    qps: str = "1"
    connection: str = "RC"
    gpu: str | None = None  # None: host memory. "": a GPU's, which is not named.

    def names(self) -> tuple[str, str]:
        """The benchmark's name, and its metrics' prefix: the adapter, so that a finding names it, and the GPU."""
        operation = slug(self.title).removeprefix("rdma_") or "test"
        kinds = (
            self.connection.lower() * (self.connection != "RC"),
            f"q{self.qps}" * (self.qps != "1"),
            "gpudirect" * (self.gpu is not None),
        )
        prefix = f"{slug(self.device)}_" * bool(self.device) + f"gpu{self.gpu}_" * bool(self.gpu)
        return f"{TOOL}:{'_'.join(filter(None, (operation, *kinds)))}", prefix


def with_partner(run: Parsed, node: str, name: str, text: str) -> Parsed:
    """perftest prints no host's name. A script's echo of the command or the file's name may give the other end's."""
    if run.tool != TOOL or not (hosts := _ends(node, name, text)):
        return run

    def renamed(text: str) -> str:
        return text.replace(f"{TOOL}:", f"{PERFTEST_GROUP}:", 1)

    findings = [replace(one, benchmark=one.benchmark and renamed(one.benchmark)) for one in run.findings]
    return replace(run, keys=list(map(renamed, run.keys)), findings=findings, hosts=hosts)


def _ends(node: str, name: str, text: str) -> tuple[str, ...]:
    """The partner's name must be like the node's but for its numbers. A loose file's `node` may hold both."""
    if both := _BOTH_ENDS.fullmatch(node):
        return both["first"], both["second"]
    if "ib_" not in text and not any(map(str.isdigit, name)):
        return ()
    short = node.partition(".")[0]
    like_node = re.compile(rf"(?<![A-Za-z0-9]){re.sub('[0-9]+', '[0-9]+', re.escape(short))}(?![A-Za-z0-9])")
    for words in (" ".join(_COMMAND.findall(text)), _A_GPU.sub("", name)):
        if len(others := set(like_node.findall(words)) - {short}) == 1:
            return node, others.pop()
    return ()


def parse(text: str, _name: str) -> list[Parsed]:
    """Client and server may write into one file, line by line, so the lines are read in no fixed order."""
    run = Parsed(TOOL, "")
    test, columns, is_announced = _Test(), list[str](), False  # a GPU is announced before its test's title
    titles, headers, rows, rule_length, is_open = 0, 0, 0, 0, True
    figures: dict[tuple[str, str, float], None] = {}  # both ends print the same figure
    for line in _LINE.finditer(text):
        kind, words = line.lastgroup, line[line.lastgroup or 0]
        if kind == "rule":
            rule_length = rule_length or len(words)
            is_open = is_open and not (rows and columns and len(words) >= rule_length)
        elif kind in ("title", "waiting"):
            test.title, test.gpu = words, test.gpu if is_announced else None
            titles, columns, is_open = titles + (kind == "title"), [], True
        elif kind in ("device", "qps", "connection"):
            setattr(test, kind, words)
        elif kind in ("gpu", "direct", "pinned"):
            named = words if kind == "gpu" else (is_announced and test.gpu) or ""
            test.gpu, is_announced = None if kind == "pinned" else named, True
        elif kind == "header":
            columns, headers, rows, is_open = _COLUMN.findall(words), headers + 1, 0, True
        elif columns and len(cells := words.split()) >= len(columns):
            if not rows:
                run.benchmark, prefix = test.names()
            rows, is_open, is_announced = rows + 1, True, False
            for column, cell in zip(columns, cells, strict=False):
                if known := _METRICS.get(column):
                    figures[run.benchmark, f"{prefix}{cells[0]}_{known[0]}", float(cell) * known[1]] = None
    for benchmark, metric, value in figures:
        run.measure(metric, value, benchmark=benchmark)
    if failure := line_with(text, *_NO_MEMORY_REGION):
        run.break_off(
            f"shows memory that the adapter may not use (is the GPU-direct module loaded?): {failure}", "unreadable"
        )
    elif failure := line_with(text, *_FAILURES):
        # The other end may be at fault, or may never have been started.
        run.break_off(f"shows a failed connection{f' on {test.device}' * bool(test.device)}: {failure}", "unreadable")
    elif is_open or headers < titles or not figures:
        run.lacks("the end of its table", text)
    return [run]
