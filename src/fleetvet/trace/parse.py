"""A trace file becomes a breakdown per device."""

import re
from collections import Counter, defaultdict
from dataclasses import dataclass
from pathlib import PurePath
from typing import IO, Any

from fleetvet.trace.breakdown import Breakdown
from fleetvet.trace.chunks import CHUNK_BYTES, Event, scan
from fleetvet.trace.timeline import Kernel, Timeline, select_device_events

# The profiler writes ts 0 for a start that it lost. If the clock really starts at 0, other events follow soon.
_LONGEST_WAIT_AFTER_ZERO_NS = 60 * 10**9
_RANK_IN_NAME = re.compile(r"(?<![a-z])(?<!local_)rank[-_]?([0-9]{1,7})(?![0-9])", re.IGNORECASE)
_HOST_NAME = re.compile(r"[\w.-]{1,253}", re.ASCII)
_STOPPED_EARLY = re.compile(r"Exceeded max GPU buffer count|stopped early\? = (?:1|true)")


@dataclass(frozen=True)
class Device:
    breakdown: Breakdown
    events: int
    top_kernels: tuple[Kernel, ...]


@dataclass(frozen=True)
class Trace:
    devices: tuple[Device, ...]  # empty where the trace has no device events
    host: str | None
    caveats: tuple[str, ...]


def read_trace(stream: IO[bytes], file: str, top: int = 5, chunk_bytes: int = CHUNK_BYTES) -> Trace:
    """Raises CutTrace for a trace that ends early, and ValueError for other damage."""
    collector = _EventCollector()
    metadata = scan(stream, collector.take, chunk_bytes)
    collector.settle_events_at_zero()
    job = metadata.get("distributedInfo")
    rank = _whole_number(job, "rank")
    if rank is None and (named := _RANK_IN_NAME.search(PurePath(file).name)):
        rank = int(named[1])
    devices = []
    for number, timeline in sorted(collector.timelines.items()):
        breakdown = Breakdown(
            file=file,
            rank=rank,
            world_size=_whole_number(job, "world_size"),
            device=number,
            start_ns=(_whole_number(metadata, "baseTimeNanoseconds") or 0) + timeline.bounds()[0],
            **timeline.figures(),  # type: ignore[arg-type]
        )
        devices.append(Device(breakdown, timeline.events, timeline.top_kernels(top)))
    caveats = [
        f"device {number}: {count} of its events had no usable time and are left out"
        for number, count in sorted(collector.untimed.items())
    ]
    if any(_STOPPED_EARLY.search(str(metadata.get(log))) for log in ("INFO", "WARNING", "ERROR")):
        caveats.append("the profiler stopped early, as its buffers were full: the figures cover only what it kept")
    host = metadata.get("host_name")
    named_host = host if isinstance(host, str) and _HOST_NAME.fullmatch(host) else None
    return Trace(tuple(devices), named_host, tuple(caveats))


class _EventCollector:
    def __init__(self) -> None:
        self.timelines: defaultdict[int, Timeline] = defaultdict(Timeline)
        self.at_zero: defaultdict[int, Timeline] = defaultdict(Timeline)
        self.untimed: Counter[int] = Counter()

    def take(self, events: list[Event]) -> None:
        if (batch := select_device_events(events)) is None:
            return
        self.untimed.update(batch.devices[~batch.timed].tolist())
        zero = batch.times[:, 0] == 0
        for timelines, chosen in ((self.timelines, batch.timed & ~zero), (self.at_zero, batch.timed & zero)):
            for device in set(batch.devices[chosen].tolist()):
                timelines[device].add(batch, chosen & (batch.devices == device))

    def settle_events_at_zero(self) -> None:
        next_start = min((timeline.bounds()[0] for timeline in self.timelines.values()), default=0)
        for device, timeline in self.at_zero.items():
            if next_start > _LONGEST_WAIT_AFTER_ZERO_NS:
                self.untimed[device] += timeline.events
            else:
                self.timelines[device].absorb(timeline)


def _whole_number(fields: Any, name: str) -> int | None:
    text = str(fields.get(name)).removesuffix(".0") if isinstance(fields, dict) else ""
    return int(text) if re.fullmatch("[0-9]{1,19}", text) else None
