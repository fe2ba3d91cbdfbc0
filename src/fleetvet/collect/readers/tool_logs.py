"""The output of nccl-tests, DCGM and the other tools that `fleetvet.collect.tools` parses."""

import re
from collections.abc import Iterator
from dataclasses import replace

from fleetvet.collect.files import HEAD_BYTES, File
from fleetvet.collect.leftovers import is_foreign, leftover
from fleetvet.collect.reading import Reader, Reading
from fleetvet.collect.tools.formats import parse
from fleetvet.collect.tools.parsed import Parsed

_LOOKED_AT_BYTES = 4 << 20  # debug lines may come before a tool's first own line
_NOT_TEXT = re.compile(rb"[\x01-\x06]|\0ustar")  # zero bytes alone are what a crash leaves in a log
_NODE_LIKE = re.compile(r"[A-Za-z].*[0-9].*")
_TOOL_WORDS = re.compile(
    r"(?<![a-z0-9])(?:[nr]ccl|tests?|all.?(?:reduce|gather|to.?all)|perf|nvbandwidth|dcgmi?|diag|r[1-4]|gpu.?burn|perftest"
    r"|ib.(?:write|read|send|loopback)|bw|lat|fio|(?:nvidia|rocm).smi|dmesg|kern(?:el)?|ibstat|results?|log|mlx5_\d+"
    r"|nvme\w+)(?![a-z0-9])",
    re.IGNORECASE,
)


def _read(file: File) -> list[Reading]:
    if is_foreign(file):
        return [leftover(file)]
    data = file.read(_LOOKED_AT_BYTES)
    head = data[:HEAD_BYTES]
    is_binary = b"\0" in head and _NOT_TEXT.search(head)
    runs = [] if is_binary else parse(data.decode("utf-8-sig", errors="replace"), file.name)
    if runs and len(data) == _LOOKED_AT_BYTES:
        runs = parse(file.read().decode("utf-8-sig", errors="replace"), file.name)
    return [reading_of(file, node, run) for run in runs for node in _nodes_of(file, run)] or [leftover(file)]


def reading_of(file: File, node: str, run: Parsed) -> Reading:
    group = run.hosts if len(run.hosts) > 1 else ()
    hosts = f" ({', '.join(group)})" * bool(group)
    findings = []
    for finding in run.findings:
        prefix = f"{file.name}: " if finding.check == "evidence" else ""
        findings.append(replace(finding, node=node, group=group, message=prefix + finding.message + hosts))
    return Reading(
        file,
        node,
        tuple(run.keys),
        run.values,
        findings,
        [attribute._replace(node=node) for attribute in run.attributes],
        run.status,
        run.measured_at,
        run.proves_correct,
        group,
        run.tool,
    )


def _nodes_of(file: File, run: Parsed) -> Iterator[str]:
    """The folder's node, else the hosts that the log names, else from gpu01.log, gpu01-dcgm.json, gpu01/dcgm.json."""
    if file.in_node_folder:
        yield file.node
    elif run.hosts and "localhost" not in run.hosts:
        yield from run.hosts
    elif (rest := _TOOL_WORDS.sub("", file.node)) == file.node:
        yield file.node
    else:
        yield name if _NODE_LIKE.fullmatch(name := rest.strip("-_. ")) else file.run.rpartition("/")[2] or file.node


# This reader comes last, and takes every file that is left.
READER = Reader("tool-log", lambda _head: False, _read, usual_path=re.compile(""), repeatable=True)
