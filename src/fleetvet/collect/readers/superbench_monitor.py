"""monitor.jsonl: samples of the GPUs' sensors, taken while one benchmark ran."""

import re
from collections.abc import Callable, Iterator
from typing import NamedTuple

from fleetvet.collect.files import File
from fleetvet.collect.readers.flat_record import DECODER
from fleetvet.collect.readers.superbench_results import seconds_of
from fleetvet.collect.reading import Reader, Reading, unreadable
from fleetvet.model.keys import MONITOR
from fleetvet.support.jsondata import decode
from fleetvet.support.limits import DAMAGED_LINES, LINES

_EXTREMES: dict[str, Callable[[float, float], float]] = {
    "gpu_temperature": max,
    "gpu_power": max,
    "gpu_power_limit": min,
}
_COUNTERS = ("gpu_corrected_ecc:", "gpu_uncorrected_ecc:", "gpu_remap")  # the last sample counts


class Samples(NamedTuple):
    last_time: float | None
    values: dict[str, float]
    damage: str | None


def read(file: File) -> Samples:
    """An empty file is normal: a short benchmark ends before the first sample."""
    samples, damage, damaged = [], None, 0
    for number, line in enumerate(file.lines(), 1):
        LINES.check(number)
        try:
            samples += [decode(line, DECODER)] if line.strip() else []
        except ValueError as error:
            damage = damage or f"line {number}: {error}"
            DAMAGED_LINES.check(damaged := damaged + 1)
    samples.sort(key=lambda sample: str(sample.get("time")))
    values: dict[str, float] = {}
    for sample in samples:
        for name, value in sample.items():
            if type(value) in (int, float) and abs(value) < 1e300:
                _fold(values, name, value)
    return Samples(seconds_of(samples[-1].get("time")) if samples else None, values, damage)


def _fold(values: dict[str, float], name: str, value: float) -> None:
    if extreme := _EXTREMES.get(name.partition(":")[0]):
        values[name] = extreme(values.get(name, value), value)
    elif name.startswith(_COUNTERS):
        values[name] = value


def combine(files: list[tuple[File, Samples | None]]) -> Iterator[Reading]:
    """All of the run's files count, and each figure is credited to the last file that shows it."""
    readable = sorted(((file, samples) for file, samples in files if samples), key=lambda pair: pair[1].last_time or 0)
    values: dict[str, float] = {}
    shown_by: dict[str, File] = {}
    for file, samples in readable:
        if ".bak" in file.path.rpartition("/rank")[2]:
            continue
        for name, value in samples.values.items():
            _fold(values, name, value)
            if values[name] == value:
                shown_by[name] = file
    for file, samples in readable:
        names = [name for name, shown in shown_by.items() if shown is file]
        reading = unreadable(file, file.node, samples.damage, "cut") if samples.damage else Reading(file, file.node)
        yield reading._replace(
            keys=tuple(f"{MONITOR}/{name}" for name in names),
            values=[values[name] for name in names],
            measured_at=samples.last_time,
        )


READER = Reader(
    "superbench-monitor",
    re.compile(rb'\s*\{\s*"time"\s*:[^\n]*"(?:cpu_usage|gpu_temperature:0)"').match,
    read,
    combine,
    usual_path=re.compile(r"/monitor\.jsonl\Z"),
)
