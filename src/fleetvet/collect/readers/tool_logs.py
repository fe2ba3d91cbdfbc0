"""The output of nccl-tests, DCGM and the other tools that `fleetvet.collect.tools` parses."""

import re
from codecs import BOM_UTF8
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace

from fleetvet.collect.file_names import host_in, is_node_like, rotation_of
from fleetvet.collect.files import HEAD_BYTES, File
from fleetvet.collect.leftovers import is_foreign, leftover
from fleetvet.collect.phrases import Phrases
from fleetvet.collect.reading import Reader, Reading, unreadable
from fleetvet.collect.repeats import SAME_TIME_SECONDS
from fleetvet.collect.tools import job_log, kernel_log, perftest
from fleetvet.collect.tools.formats import parse
from fleetvet.collect.tools.hosts import split_labelled, split_syslog
from fleetvet.collect.tools.parsed import Parsed
from fleetvet.collect.tools.recognition import PHRASES
from fleetvet.collect.tools.text import last_line, without_colours
from fleetvet.model.keys import KERNEL_LOG
from fleetvet.records import Attribute, verdict_of

_LOOKED_AT_BYTES = 4 << 20  # debug lines may come before a tool's first own line
_PHRASES = Phrases(PHRASES)
_NOT_TEXT = re.compile(rb"[\x01-\x06]|\0ustar")  # zero bytes alone are what a crash leaves in a log


def _read(file: File) -> list[Reading]:
    if is_foreign(file):
        return [(leftover(file))]
    data = file.read(_LOOKED_AT_BYTES)
    head, is_whole = data[:HEAD_BYTES], len(data) < _LOOKED_AT_BYTES
    if b"\0" in head and _NOT_TEXT.search(head):
        return [(leftover(file))]
    text = _decoded(data)
    if not is_whole and (split_syslog(text[:HEAD_BYTES]) or _read_text(file, text)):
        text, is_whole = _decoded(file.read()), True
    if is_whole and (found := _read_text(file, text)):
        return found
    if file.in_node_folder and (
        run := job_log.parse(text if is_whole else f"{text}\n{_decoded(file.tail(len(data)))}")
    ):
        return [(reading_of(file, file.node, run)._replace(passive=True))]
    return [(leftover(file))]


def _decoded(data: bytes) -> str:
    """Without what a terminal or a web page adds, as in `dmesg --color=always` or a log pasted from a ticket."""
    text = without_colours(data.removeprefix(BOM_UTF8).decode(errors="replace")).replace("\xa0", " ")
    return text if "\n" in text else text.replace("\r", "\n")


def _read_text(file: File, text: str) -> list[Reading]:
    labelled = split_labelled(text)
    by_host = labelled or split_syslog(text)
    runs = {host: found for host, own in by_host.items() if (found := _runs_in(own, file.name))}
    if not runs:
        holder = file.node if file.in_node_folder else _node_by_name(file)
        whole = (perftest.with_partner(run, holder, file.name, text) for run in _runs_in(text, file.name))
        return [reading_of(file, node, run) for run in whole for node in _nodes_of(file, run)]
    if len(labelled) > 1:
        silent = (host for host in labelled if host not in runs and is_node_like(host))
        return [
            *(reading_of(file, host, run) for host, own in runs.items() for run in own),
            *(
                (unreadable(file, host, f"its lines from {host} end with {last_line(labelled[host])}"))
                for host in silent
            ),
        ]
    return list(_of_hosts(file, runs))


def _runs_in(text: str, name: str) -> list[Parsed]:
    """A kernel's lines may stand among a tool's, or have lost the time stamps by which they are known."""
    kernel_lines, rest = kernel_log.set_apart(text)
    runs = parse(rest, name, search=_PHRASES.found_in) if rest else []
    if kernel_lines:
        return [*(run for run in runs if run.tool != KERNEL_LOG), *kernel_log.parse(text.replace("\0", ""), None)]
    if not runs or (all(run.tool != KERNEL_LOG for run in runs) and kernel_log.has_stamps(text)):
        runs += [run for run in kernel_log.parse(text, None) if verdict_of(run.findings) != "pass"]
    return runs


def _of_hosts(file: File, runs_by_host: dict[str, list[Parsed]]) -> Iterator[Reading]:
    """A node's own log may name it in other ways, or by a former name: there, other hosts count only with a fault."""
    alone = len(runs_by_host) == 1
    for host, runs in runs_by_host.items():
        for run in runs:
            if not file.in_node_folder:
                is_named = not alone or is_node_like(host) or not is_node_like(host_in(file.node) or "")
                yield reading_of(file, host if is_named and host != "localhost" else _node_by_name(file), run)
            elif alone or host == file.node.partition(".")[0] or not is_node_like(host):
                yield reading_of(file, file.node, run)
            elif verdict_of(run.findings) != "pass":
                yield reading_of(file, host, run)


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
        [Attribute(node, *attribute[1:]) for attribute in run.attributes],
        run.status,
        run.measured_at,
        run.proves_correct,
        group,
        run.tool,
    )


def _nodes_of(file: File, run: Parsed) -> Sequence[str]:
    if file.in_node_folder:
        return [file.node]
    return run.hosts if run.hosts and "localhost" not in run.hosts else [_node_by_name(file)]


def _node_by_name(file: File) -> str:
    """From gpu01.log, gpu01-dcgm.json or gpu01/dcgm.json."""
    return host_in(file.node) or file.run.rpartition("/")[2] or file.node


def _combine(files: list[tuple[File, list[Reading] | None]]) -> Iterator[Reading]:
    """A rotated kernel log counts as long as no newer one shows a boot."""
    readings = [reading for _, own in files for reading in own or ()]
    boots: dict[str | None, list[File]] = defaultdict(list)
    for reading in readings:
        if reading.tool == KERNEL_LOG and kernel_log.BOOT_KEY in reading.keys:
            boots[reading.node].append(reading.file)
    for reading in readings:
        if reading.tool == KERNEL_LOG and any(_is_rotated_before(reading.file, log) for log in boots[reading.node]):
            findings = list(kernel_log.of_earlier_boot(reading.findings))
            reading = reading._replace(keys=(), values=(), findings=findings, status="complete")
        yield reading


def _is_rotated_before(file: File, other: File) -> bool:
    (series, age), (other_series, other_age) = rotation_of(file.plain_path), rotation_of(other.plain_path)
    if series == other_series:
        return age > other_age
    return age > 0 and other_age == 0 and other.modified_at() - file.modified_at() > SAME_TIME_SECONDS


# This reader comes last, and takes every file that is left.
READER = Reader("tool-log", lambda _head: False, _read, _combine, usual_path=re.compile(""), repeatable=True)
