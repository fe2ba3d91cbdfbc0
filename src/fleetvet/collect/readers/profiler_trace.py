"""PyTorch profiler traces, plain or gzipped."""

import re
import zlib
from collections.abc import Iterator
from typing import TYPE_CHECKING

from fleetvet.collect.files import HEAD_BYTES, File
from fleetvet.collect.reading import Reader, Reading
from fleetvet.records import Finding, Severity
from fleetvet.trace import BENCHMARK, GZIP_MAGIC, NO_DEVICE_EVENTS, CutTrace

if TYPE_CHECKING:
    from fleetvet.trace.parse import Trace

# The events may lie past the head, behind the process groups of a large job or the properties of many devices.
_OBJECT = re.compile(rb'\{.*?"(?:traceEvents|deviceProperties|distributedInfo)"\s*:\s*[\[{]', re.DOTALL)
_BARE_ARRAY = re.compile(rb'\[\s*\{(?=.*?"ph"\s*:\s*"[A-Za-z]")(?=.*?"pid"\s*:)', re.DOTALL)
_SINCE_EPOCH_NS = range(10**18, 2**63)  # from 2001 on; less counts from some other start


def _recognises(head: bytes) -> object:
    if head.startswith(GZIP_MAGIC):
        try:
            head = zlib.decompressobj(wbits=31).decompress(head, HEAD_BYTES)
        except zlib.error:
            return False
    head = head.lstrip(b"\xef\xbb\xbf \t\r\n")
    return _OBJECT.match(head) or _BARE_ARRAY.match(head)


def _read(file: File) -> "Trace | str":
    """The trace, or the message that it is cut."""
    from fleetvet.trace.parse import read_trace

    try:
        with file.open() as stream:
            return read_trace(stream, file.url, top=0)
    except CutTrace as error:
        return str(error)


def _combine(traces: "list[tuple[File, Trace | str | None]]") -> Iterator[Reading]:
    from fleetvet.trace.fleet import Recorder

    recorder = Recorder()
    measured = {
        _node_of(file, trace) for file, trace in traces if trace and not isinstance(trace, str) and trace.devices
    }
    for file, trace in sorted(traces, key=lambda pair: pair[0].path):
        if trace is None:
            continue
        if isinstance(trace, str):
            cut = _finding(file, file.node, "unknown", trace, "Copy or record the trace again.")
            yield Reading(file, file.node, findings=[cut], status="cut")
            continue
        node = _node_of(file, trace)
        findings = [_finding(file, node, "info", caveat) for caveat in trace.caveats]
        if not trace.devices:
            # Beside a trace that does show the devices, this is a host process such as a data loader.
            severity: Severity = "info" if node in measured else "unknown"
            action = "Record it with ProfilerActivity.CUDA, or take it out of the sources."
            findings.append(_finding(file, node, severity, NO_DEVICE_EVENTS, action))
        breakdowns = [device.breakdown for device in trace.devices]
        measurements, attributes = recorder.record(node, breakdowns)
        end_ns = max((member.start_ns + member.span_ns for member in breakdowns), default=0)
        measured_at = end_ns / 10**9 if end_ns in _SINCE_EPOCH_NS else None
        keys, values = tuple(measurements), list(measurements.values())
        yield Reading(file, node, keys, values, findings, attributes, measured_at=measured_at)


def _node_of(file: File, trace: "Trace") -> str:
    return file.node if file.in_node_folder else trace.host or file.node


def _finding(file: File, node: str, severity: Severity, message: str, action: str = "") -> Finding:
    return Finding(
        node=node,
        check="trace",
        severity=severity,
        message=f"{file.name}: {message}",
        action=action,
        benchmark=BENCHMARK,
        evidence=file.url,
    )


READER = Reader("profiler-trace", _recognises, _read, _combine, re.compile(r".*\.pt\.trace\.json(\.gz)?\Z"))
