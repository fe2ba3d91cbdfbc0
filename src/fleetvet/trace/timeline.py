"""A trace's device events, decoded into arrays batch by batch, and the breakdown of each device's time."""

import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from decimal import Decimal
from enum import IntEnum
from functools import lru_cache
from itertools import pairwise
from typing import Any, NamedTuple

import msgspec
import numpy as np
import numpy.typing as npt

from fleetvet.intervals import Intervals, intersect, merge, total
from fleetvet.support.limits import DEVICES
from fleetvet.trace.chunks import Event

MOST_NAMES = 10_000  # per device; kernels with generated names must not fill the memory
WINDOW_INTERVALS = 1 << 17

_OTHER_NAMES = b'"(kernels past the first %d names)"' % MOST_NAMES
_NOTHING = np.empty((0, 2), dtype=np.int64)


class Kind(IntEnum):
    COMPUTE = 0
    COMM = 1
    MEMORY = 2


# Older versions of PyTorch wrote the capitalised names.
_KERNELS = ("kernel", "Kernel")
_CATEGORIES = {*_KERNELS, "gpu_memcpy", "gpu_memset", "Memcpy", "Memset"}

# Only the function and its namespaces count: a compute kernel may well take an ncclComm as an argument.
_COLLECTIVE = re.compile(
    rb"""
    "(?:void\ )? (?:_ZN?\d+ | (?:\w+::|\(anonymous\ namespace\)::)*)
    (?:nccl | rccl | msccl
       | cross_device_reduce_                                  # vLLM
       | (?:one|two)_shot_all_reduce | multimem_(?:one_shot_)?all_(?:reduce|gather)  # PyTorch's symmetric memory
    )
    """,
    re.VERBOSE,
)
_EXACT_US = 2**50 / 1000
_THOUSAND = Decimal(1000)
_LATEST_US = 2**62 / 1001  # so that a start and a duration add up within int64
_NO_TIME = -(2**62)


class DeviceEvents(NamedTuple):
    """One entry per event in each field."""

    devices: npt.NDArray[np.int64]
    kinds: npt.NDArray[np.int8]
    names: list[bytes]  # as JSON text
    times: Intervals  # nanoseconds
    timed: npt.NDArray[np.bool_]  # False where the profiler lost the times


class _Arguments(msgspec.Struct, gc=False):
    device: int | str | None = None


def select_device_events(events: list[Event]) -> DeviceEvents | None:
    chosen = [event for event in events if event.cat in _CATEGORIES and event.ph == "X"]
    if not chosen:
        return None
    names = [bytes(event.name) for event in chosen]
    kinds = [
        _kind_of_kernel(name) if event.cat in _KERNELS else Kind.MEMORY
        for event, name in zip(chosen, names, strict=True)
    ]
    starts, lengths = _nanoseconds([event.ts for event in chosen]), _nanoseconds([event.dur for event in chosen])
    timed = (starts != _NO_TIME) & (lengths >= 0) & ((starts != 0) | (lengths != 0))
    times = np.column_stack((starts, starts + lengths))
    return DeviceEvents(_devices(chosen), np.array(kinds, dtype=np.int8), names, times, timed)


def decode_name(name: bytes) -> str:
    return str(msgspec.json.decode(name.decode(errors="replace")))


@lru_cache(maxsize=2048)
def _kind_of_kernel(name: bytes) -> Kind:
    return Kind.COMM if _COLLECTIVE.match(name) else Kind.COMPUTE


def _nanoseconds(fields: list[msgspec.Raw]) -> npt.NDArray[np.int64]:
    fault = "a ts or dur that is not a number"
    rough = np.array(_decode_all(fields, list[float | None], fault), dtype=np.float64)
    usable = np.abs(rough) < _LATEST_US
    times = np.rint(np.where(usable, rough, 0) * 1000).astype(np.int64)
    # A float64 cannot hold the nanoseconds of a long timestamp.
    long = np.flatnonzero(usable & (np.abs(rough) > _EXACT_US))
    exact = _decode_all([fields[index] for index in long.tolist()], list[Decimal], fault)
    times[long] = [round(time * _THOUSAND) for time in exact]
    return np.where(usable, times, _NO_TIME)


def _devices(events: list[Event]) -> npt.NDArray[np.int64]:
    arguments = _decode_all(
        [event.args for event in events], list[_Arguments | None], "args with no whole number for the device"
    )
    # The process id is the device as well, unless a tool that merges traces has renumbered it.
    devices = [
        given.device if given and isinstance(given.device, int) else _device_in_pid(bytes(event.pid))
        for event, given in zip(events, arguments, strict=True)
    ]
    if min(devices) < 0 or max(devices) >= DEVICES.most:
        raise ValueError(f"a device event has no device number from 0 to {DEVICES.most - 1} in args.device or pid")
    return np.array(devices, dtype=np.int64)


@lru_cache(maxsize=64)
def _device_in_pid(pid: bytes) -> int:
    number = re.fullmatch(rb'"?(?:GPU ?)?([0-9]{1,9})(?:\.0+)?"?', pid)
    return int(number[1]) if number else -1


def _decode_all(fields: list[msgspec.Raw], shape: Any, fault: str) -> Any:
    try:
        return msgspec.json.decode(msgspec.json.encode(fields), type=shape, strict=False)
    except (ValueError, ArithmeticError) as error:
        raise ValueError(f"a device event has {fault}") from error


class Kernel(NamedTuple):
    name: str
    kind: str
    calls: int
    total_ns: int  # the sum over its calls, which may overlap


@dataclass
class Timeline:
    events: int = 0
    # Each piece is the merged intervals of one batch: 16 bytes an event at most.
    pieces: dict[Kind, list[Intervals]] = field(default_factory=lambda: {kind: [] for kind in Kind})
    calls: Counter[tuple[bytes, int]] = field(default_factory=Counter)
    time_ns: Counter[tuple[bytes, int]] = field(default_factory=Counter)

    def add(self, batch: DeviceEvents, chosen: npt.NDArray[np.bool_]) -> None:
        times, kinds = batch.times[chosen], batch.kinds[chosen]
        self.events += len(times)
        for kind in set(kinds.tolist()):
            self.pieces[kind].append(merge(times[kinds == kind]))
        lengths = times[:, 1] - times[:, 0]
        for index, kind, length in zip(np.flatnonzero(chosen).tolist(), kinds.tolist(), lengths.tolist(), strict=True):
            key = batch.names[index], kind
            if len(self.calls) >= MOST_NAMES and key not in self.calls:
                key = _OTHER_NAMES, kind
            self.calls[key] += 1
            self.time_ns[key] += length

    def absorb(self, other: "Timeline") -> None:
        self.events += other.events
        for kind in Kind:
            self.pieces[kind] += other.pieces[kind]
        self.calls.update(other.calls)
        self.time_ns.update(other.time_ns)

    def bounds(self) -> tuple[int, int]:
        pieces = self._all_pieces()
        return min(int(piece[0, 0]) for piece in pieces), max(int(piece[-1, 1]) for piece in pieces)

    def top_kernels(self, count: int) -> tuple[Kernel, ...]:
        longest = [key for key, _ in self.time_ns.most_common() if key[1] != Kind.MEMORY][:count]
        return tuple(
            Kernel(decode_name(key[0]), Kind(key[1]).name.lower(), self.calls[key], self.time_ns[key])
            for key in longest
        )

    def figures(self, window_intervals: int = WINDOW_INTERVALS) -> dict[str, int]:
        busy = compute = comm = memory = overlap = 0
        for computing, communicating, copying in self._windows(window_intervals):
            busy += total(merge(np.concatenate((computing, communicating, copying))))
            compute += total(computing)
            comm += total(communicating)
            memory += total(copying)
            overlap += total(intersect(communicating, computing))
        start, end = self.bounds()
        return {
            "span_ns": end - start,
            "busy_ns": busy,
            "idle_ns": end - start - busy,
            "compute_ns": compute,
            "comm_ns": comm,
            "memory_ns": memory,
            "overlap_ns": overlap,
            "exposed_comm_ns": comm - overlap,
        }

    def _all_pieces(self) -> list[Intervals]:
        return [piece for pieces in self.pieces.values() for piece in pieces]

    def _windows(self, size: int) -> Iterator[list[Intervals]]:
        """Each kind's merged intervals, one time window at a time: sorting them all at once would double the memory."""
        thinning = min(size, 64)
        sample = np.sort(np.concatenate([piece[::thinning, 0] for piece in self._all_pieces()]))
        edges = [*sample[:: size // thinning].tolist(), self.bounds()[1]]
        for start, end in pairwise(edges):
            yield [_within(self.pieces[kind], start, end) for kind in Kind]


def _within(pieces: list[Intervals], start: int, end: int) -> Intervals:
    parts = [
        piece[piece[:, 1].searchsorted(start, side="right") : piece[:, 0].searchsorted(end)]
        for piece in pieces
        if piece[0, 0] < end and piece[-1, 1] > start
    ]
    return merge(np.concatenate([_NOTHING, *parts]).clip(start, end))
