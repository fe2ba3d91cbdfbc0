"""PyTorch profiler traces, plain or gzipped."""

import re
import zlib
from collections.abc import Iterator
from typing import TYPE_CHECKING

from fleetvet.collect.files import HEAD_BYTES, File
from fleetvet.collect.reading import Reader, Reading, unreadable
from fleetvet.model.keys import TRACE
from fleetvet.records import Finding, Severity
from fleetvet.trace import GZIP_MAGIC, NO_DEVICE_EVENTS, CutTrace

if TYPE_CHECKING:
    from fleetvet.trace.fleet import Recorder
    from fleetvet.trace.parse import Trace

# The events may lie past the head, behind the process groups of a large job or the properties of many devices.
_MEMBER = re.compile(rb'"(?:traceEvents|deviceProperties|distributedInfo)"\s*:\s*[\[{]')
_BARE_ARRAY = re.compile(rb'\[\s*\{(?=.*?"ph"\s*:\s*"[A-Za-z]")(?=.*?"pid"\s*:)', re.DOTALL)
_MOST_SAMPLES = 999_000  # a key has six digits for the sample
_SINCE_EPOCH_NS = range(10**18, 2**63)  # from 2001 on; a smaller time is not counted from the epoch


def _recognises(head: bytes) -> object:
    if head.startswith(GZIP_MAGIC):
        try:
            head = zlib.decompressobj(wbits=31).decompress(head, HEAD_BYTES)
        except zlib.error:
            return False
    head = head.lstrip(b"\xef\xbb\xbf \t\r\n")
    return _MEMBER.search(head) if head.startswith(b"{") else _BARE_ARRAY.match(head)


def _read(file: File) -> "Trace | str":
    """The trace, or the message that it is cut."""
    from fleetvet.trace.parse import read_trace

    try:
        with file.open() as stream:
            return read_trace(stream, file.url, top=0)
    except CutTrace as error:
        return str(error)


def _combine(files: "list[tuple[File, Trace | str | None]]") -> Iterator[Reading]:
    from fleetvet.trace.fleet import Recorder

    recorder = Recorder()
    any_measured = any(trace.devices for _, trace in files if trace and not isinstance(trace, str))
    for file, trace in sorted(files, key=lambda pair: pair[0].path):
        if trace is None:
            continue
        if isinstance(trace, str):
            yield unreadable(file, file.owner, trace, status="cut")
        elif trace.devices:
            yield _measured(file, trace, recorder)
        else:
            # If another trace does show devices, this one is from a host process such as a data loader.
            action = "Record it with ProfilerActivity.CUDA, or take it out of the sources."
            empty = _finding(file, file.owner, "info" if any_measured else "unknown", NO_DEVICE_EVENTS, action)
            yield Reading(file, file.owner, findings=[empty])


def _measured(file: File, trace: "Trace", recorder: "Recorder") -> Reading:
    node, first_sample = file.node, 0
    if trace.host and not file.in_node_folder:
        # The host's other traces are combined separately, so the file name must keep their sample numbers apart.
        node, first_sample = trace.host, zlib.crc32(ascii(file.name).encode()) % _MOST_SAMPLES
    breakdowns = [device.breakdown for device in trace.devices]
    measurements, attributes = recorder.record(node, breakdowns, first_sample)
    findings = [_finding(file, node, "info", caveat) for caveat in trace.caveats]
    end_ns = max(member.start_ns + member.span_ns for member in breakdowns)
    measured_at = end_ns / 10**9 if end_ns in _SINCE_EPOCH_NS else None
    keys, values = tuple(measurements), list(measurements.values())
    return Reading(file, node, keys, values, findings, attributes, measured_at=measured_at)


def _finding(file: File, node: str | None, severity: Severity, message: str, action: str = "") -> Finding:
    message = f"{file.name}: {message}"
    return Finding(node=node, check="trace", severity=severity, message=message, action=action, benchmark=TRACE)


READER = Reader(
    "profiler-trace", _recognises, _read, combine=_combine, usual_path=re.compile(r"\.pt\.trace\.json(\.gz)?\Z")
)
