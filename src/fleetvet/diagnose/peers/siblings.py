"""Keys are sorted into series (a metric on a device) and sets of siblings, whose values are read for comparison."""

import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache, cached_property
from typing import NamedTuple

import numpy as np

from fleetvet.diagnose.blocks import BLOCK_CELLS
from fleetvet.diagnose.peers.normal import Badness, badness, decimal_step, is_dead
from fleetvet.model.fleet import Fleet
from fleetvet.model.keys import spell_key, without_devices
from fleetvet.model.meanings import Meanings
from fleetvet.model.series import Series
from fleetvet.support.arrays import Floats, Indices
from fleetvet.support.statistics import count, quantile

Device = tuple[str | None, int | None]  # kind and number; (None, None) is the node as a whole

# One timing is often reported several ways. Metrics that differ only in these words cannot confirm each other.
_WAYS_TO_REPORT = re.compile(
    r"step|steptime|time|duration|elapsed|[mnu]?s|sec(onds)?|throughput|speed|(alg|bus)?bw|bandwidth|iops|msg|rate"
    r"|[gt]?flops|[gmk]i?bp?s|per|avg|average|mean|median|min|max|peak|p?50"
)
_FINE_STEP = 0.05


@dataclass(frozen=True)
class Siblings:
    """The series of one benchmark that depend on one part, on all devices."""

    benchmark: str
    part: str | None
    warn_only: bool
    directed: bool  # it is known which way is worse
    series: list[Series]
    signs: Floats  # [series]: 1 where more is worse, -1 where less is

    @cached_property
    def topic(self) -> str:
        return self.part or self.benchmark

    @property
    def is_unsteady(self) -> bool:
        """These parts vary several times as much. Healthy GPUs of one MI100 node differ by 10% in launch time."""
        return self.part in ("host", "disk")

    @cached_property
    def metrics(self) -> list[Indices]:
        """The series of each metric, over the devices."""
        found = defaultdict(list)
        for number, series in enumerate(self.series):
            found[series.key.benchmark, without_devices(series.key.metric)].append(number)
        return [np.array(numbers) for numbers in found.values()]

    @cached_property
    def devices(self) -> dict[Device, Indices]:
        """The series of each device. A transfer between two devices belongs to both."""
        found = defaultdict(list)
        for number, series in enumerate(self.series):
            for device in dict.fromkeys([series.key.device, series.key.peer_device]):
                if device is not None or series.key.device is None:
                    found[series.key.device_kind, device].append(number)
        return {device: np.array(numbers) for device, numbers in found.items()}

    def readings_in(self, numbers: Indices) -> int:
        """How many separate readings these series hold."""
        return len(set(self._reading_numbers[numbers].tolist()))

    @cached_property
    def _reading_numbers(self) -> Indices:
        readings = [(item.key.benchmark, item.key.device, _reading_of(item.key.metric)) for item in self.series]
        number_of = {reading: number for number, reading in enumerate(readings)}
        return np.array([number_of[reading] for reading in readings])


@cache
def _reading_of(metric: str) -> tuple[str, ...]:
    return tuple(
        word for word in re.split(r"[-_ /()]+", metric.lower()) if word and not _WAYS_TO_REPORT.fullmatch(word)
    )


def sort_into_siblings(series: Sequence[Series], meanings: Meanings) -> list[Siblings]:
    meaning_of = cache(meanings.of)
    members: dict[tuple[str, str | None, bool, bool, bool], list[Series]] = defaultdict(list)
    signs = defaultdict(list)
    for item in series:
        better, part, warn_only = meaning_of(spell_key(item.key.benchmark, item.key.metric))
        if better != "ignore":
            benchmark = item.key.benchmark.partition("/")[0] or item.key.metric
            kind = (benchmark, part, warn_only, better != "unknown", item.key.device is None)
            members[kind].append(item)
            signs[kind].append(-1.0 if better == "higher" else 1.0)
    return [Siblings(*kind[:4], members[kind], np.array(signs[kind])) for kind in members]


class Readings(NamedTuple):
    bad: Badness  # [series, node]: the median of the repeats
    # [series, node]: the badness that two thirds of the repeats reach, minus `bad`.
    # NaN with one repeat; None if every series has one.
    doubt_of_repeats: Badness | None
    decimal_steps: Floats  # [series]
    dead: dict[int, Indices]  # by series, the nodes that read no speed at all
    alive: Indices  # [series]: how many nodes read a positive value


@np.errstate(all="ignore")
def read_siblings(siblings: Siblings, fleet: Fleet, rows: Indices) -> Readings:
    series, signs = siblings.series, siblings.signs
    bad, steps = np.empty((len(series), len(rows)), dtype=np.float32), np.empty(len(series))
    doubt = np.full_like(bad, np.nan) if any(len(item.columns) > 1 for item in series) else None
    dead, alive = dict[int, Indices](), np.empty(len(series), dtype=np.intp)
    size = max(1, BLOCK_CELLS // len(rows))
    for block in (slice(start, start + size) for start in range(0, len(series), size)):
        typical, agreed = _combine_repeats(series[block], signs[block], fleet, rows)
        bad[block], steps[block] = badness(typical, signs[block]), decimal_step(typical)
        alive[block] = np.count_nonzero(typical > 0, axis=1)
        if (typical <= 0).any():
            # A time of zero also counts as no measurement, if most nodes take many ticks of the timer.
            is_long = (steps[block] < _FINE_STEP) & (2 * alive[block] > count(typical))
            no_speed = is_dead(typical, signs[block]) | ((typical == 0) & is_long[:, None])
            for number, nodes in enumerate(no_speed, block.start):
                if nodes.any():
                    dead[number] = np.flatnonzero(nodes)
        if doubt is not None and agreed is not None:
            doubt[block] = badness(agreed, signs[block]) - bad[block]
    return Readings(bad, doubt, steps, dead, alive)


def _combine_repeats(series: list[Series], signs: Floats, fleet: Fleet, rows: Indices) -> tuple[Floats, Floats | None]:
    """[series, node]: the median, and what two thirds of the repeats agree on."""
    some_rows = None if len(rows) == len(fleet.nodes) else rows
    typical = fleet.matrix.by_key([item.columns[0] for item in series], some_rows)
    repeated = [number for number, item in enumerate(series) if len(item.columns) > 1]
    if not repeated:
        return typical, None
    agreed = np.full_like(typical, np.nan)
    for number in repeated:
        sign = signs[number]
        best_first = np.sort(sign * fleet.matrix.by_key(series[number].columns, some_rows).T, axis=1)
        repeats = count(best_first)
        typical[number] = sign * quantile(best_first, repeats, 0.5)
        third = best_first[np.arange(len(rows)), np.maximum(repeats - 1, 0) // 3]
        agreed[number] = np.where(repeats > 1, sign * third, np.nan)
    return typical, agreed
