"""Settles each slow device: what all references, other benchmarks and earlier tests say of it together."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache, cached_property
from statistics import median
from typing import Any

import numpy as np
from msgspec.structs import astuple
from msgspec.structs import replace as replace_in_doubt

from fleetvet.diagnose.own_past import History, Step
from fleetvet.diagnose.peers.agreement import (
    FAR_DOWN,
    NO_SPIKES,
    NOTHING,
    RANKS,
    SECOND_TEST,
    SIBLINGS,
    SIZE,
    Hit,
)
from fleetvet.diagnose.peers.compare import Comparison, Shown
from fleetvet.diagnose.peers.normal import STEP_MARGIN, as_loss
from fleetvet.model.config import Peers
from fleetvet.model.fleet import Fleet
from fleetvet.model.incidents import Doubt
from fleetvet.model.references import OWN_PAST
from fleetvet.model.series import Series

STEP_WARNS_FROM = 0.8  # times `warn_from`, since a device is much more like itself than like its peers
STEP_FAILS_AT_ONCE = 2.0  # times the least step that is clear
FEWEST_RUNS_TO_FAIL, FEWEST_RUNS_TO_FAIL_AT_ONCE = 2, 3
UNSTEADY_STEP_FACTOR = 1.5
BEYOND_SPIKES = 2.0  # times their size, for a lone reading to fail at once
_MOST_METRICS_KEPT = 16
_MOST_CARRIED = 1.5


@dataclass(frozen=True)
class Slow:
    fleet: Fleet
    comparison: Comparison
    shown: Shown
    tests: int = 1  # that have shown it, one after the other

    @property
    def hit(self) -> Hit:
        return self.shown.hit

    @property
    def row(self) -> int:
        return int(self.comparison.group.rows[self.hit.node])

    @property
    def series(self) -> Series:
        return self.comparison.siblings.series[self.shown.series]

    @cached_property
    def reading(self) -> tuple[int, float]:
        """One of its columns, and the median of its repeats."""
        return _reading(self.fleet, self.row, self.series)

    @property
    def is_in_doubt(self) -> bool:
        return self.hit.loss >= self.hit.doubt_from and self.shown.reference.authority == "fail"

    def with_hit(self, **fields: Any) -> "Slow":
        return replace(self, shown=self.shown._replace(hit=self.hit._replace(**fields)))


def settle(
    comparisons: Sequence[Comparison], fleet: Fleet, history: History, limits: Peers
) -> tuple[list[Slow], dict[str, list[Doubt]]]:
    """The slow devices to tell of, each by the reference that shows most; and by node, the doubts to remember."""
    found = [Slow(fleet, comparison, shown) for comparison in comparisons for shown in comparison.shown]
    found = _beside_other_benchmarks(found, comparisons, fleet, limits)
    found += _steps(comparisons, fleet, history, limits)
    found, doubts = _beside_earlier_tests(list(_beyond_spikes(found, history)), fleet, history.past.doubts)
    worst: dict[object, Slow] = {}
    for slow in found:
        if slow.hit.severity == "fail":
            slow = slow.with_hit(severity=slow.shown.reference.authority)
        known = worst.setdefault(place := (id(slow.comparison), slow.row, slow.hit.device), slow)
        if RANKS.index(slow.hit.severity) > RANKS.index(known.hit.severity):
            worst[place] = slow
    return [slow for slow in worst.values() if slow.hit.severity], doubts


def _reading(fleet: Fleet, row: int, series: Series) -> tuple[int, float]:
    repeats = {column: value for column in series.columns if not math.isnan(value := fleet.value(row, column))}
    return (next(iter(repeats)), median(repeats.values())) if repeats else (series.columns[0], math.nan)


def _beside_other_benchmarks(
    found: list[Slow], comparisons: Sequence[Comparison], fleet: Fleet, limits: Peers
) -> list[Slow]:
    """If a benchmark has only one reading for a part, other benchmarks of that part confirm or refute its loss."""
    scored = defaultdict(list)
    for comparison in comparisons:
        if comparison.siblings.part and not comparison.siblings.warn_only:
            for device, scores in comparison.scores_by_device:
                scored[device, comparison.siblings.part].append(comparison.group.rows[~np.isnan(scores)])
    tests = {place: np.bincount(np.concatenate(rows), minlength=len(fleet.nodes)) for place, rows in scored.items()}
    slow_in = defaultdict(set)
    for slow in found:
        if slow.hit.severity in ("fail", "warn") and not slow.comparison.siblings.warn_only:
            slow_in[slow.hit.device, slow.comparison.siblings.part, slow.row].add(id(slow.comparison))
    fail, settled = as_loss(limits.fail_from), []
    for slow in found:
        place = slow.hit.device, slow.comparison.siblings.part
        is_lone = slow.hit.backing == SIZE and slow.hit.severity and not slow.comparison.siblings.warn_only
        if is_lone and place in tests and tests[place][slow.row] > 1:
            if len(slow_in[*place, slow.row]) > 1:
                fails_from = max(fail, slow.hit.warns_from)
                severity = "fail" if slow.hit.loss >= fails_from else "warn"
                slow = slow.with_hit(severity=severity, backing=SIBLINGS, fails_from=fails_from)
            else:
                slow = slow.with_hit(severity="info", backing=NOTHING, warns_from=math.inf, fails_from=math.inf)
        settled.append(slow)
    spikes = Counter(key for key, _ in {(id(slow.comparison), slow.row) for slow in settled if _is_refuted(slow)})
    return [
        slow.with_hit(severity="warn", backing=NO_SPIKES, warns_from=FAR_DOWN * fail)
        if _is_refuted(slow) and slow.hit.loss >= FAR_DOWN * fail and spikes[id(slow.comparison)] == 1
        else slow
        for slow in settled
    ]


def _is_refuted(slow: Slow) -> bool:
    return slow.hit.severity == "info" and not slow.hit.is_isolated


def _steps(comparisons: Sequence[Comparison], fleet: Fleet, history: History, limits: Peers) -> Iterator[Slow]:
    of_test = defaultdict(list)
    for comparison in (one for one in comparisons if not one.siblings.warn_only):
        of_test[comparison.group.name, comparison.siblings.benchmark, comparison.siblings.topic].append(comparison)
    scores = history.scores
    for step in history.steps(STEP_WARNS_FROM * as_loss(limits.warn_from)):
        subject, row = scores.subjects[scores.subject[step.score]], int(scores.node[step.score])
        device = subject.device_kind, subject.device
        for comparison in of_test[subject[:3]]:
            node = int(np.searchsorted(comparison.group.rows, row))
            is_told = any(node in shared.nodes for shared in comparison.shared if shared.cause == "level")
            if device in comparison.siblings.devices and row in comparison.group.rows[node : node + 1] and not is_told:
                yield from _stepped(fleet, comparison, Hit.at(node, device, np.empty(0, np.intp), 0), step, limits)
                break


def _stepped(fleet: Fleet, comparison: Comparison, at: Hit, step: Step, limits: Peers) -> Iterator[Slow]:
    siblings, row = comparison.siblings, int(comparison.group.rows[at.node])
    series = siblings.devices[at.device]
    values = np.array([_reading(fleet, row, siblings.series[number])[1] for number in series.tolist()])
    if not (measured := np.flatnonzero(values > 0)).size:
        return
    losses = np.log(values[measured]) * siblings.signs[series[measured]] - comparison.centre[series[measured]]
    typical = measured[np.argsort(losses)[(len(losses) - 1) // 2]]
    rounding = STEP_MARGIN * comparison.steps[series[typical]]
    least = rounding + step.least * (UNSTEADY_STEP_FACTOR if siblings.is_unsteady else 1)
    if step.size < (warns_from := max(STEP_WARNS_FROM * as_loss(limits.warn_from), least)):
        return
    can_fail = not step.is_shared and step.runs >= FEWEST_RUNS_TO_FAIL
    twice_from = max(as_loss(limits.fail_from), least) if can_fail else math.inf
    # Repeats do not confirm a step, since a warm night slows them all.
    backing = SIBLINGS if siblings.readings_in(series[measured]) > 1 else SIZE
    at_once = backing == SIBLINGS and step.runs >= FEWEST_RUNS_TO_FAIL_AT_ONCE
    fails_from = max(twice_from, STEP_FAILS_AT_ONCE * least) if at_once else math.inf
    hit = Hit.at(at.node, at.device, series[measured], step.size)._replace(backing=backing, twice_from=twice_from)
    hit = hit._replace(severity="fail" if step.size >= fails_from else "warn", warns_from=warns_from)
    hit = hit._replace(fails_from=fails_from, doubt_from=warns_from if can_fail else math.inf)
    expected = float(f"{values[typical] * math.exp(-step.size * siblings.signs[series[typical]]):.6g}")
    yield Slow(fleet, comparison, Shown(hit, int(series[typical]), expected, OWN_PAST))


def _beyond_spikes(found: list[Slow], history: History) -> Iterator[Slow]:
    """Where a test has spikes of this size, a lone reading waits for a second test."""
    spike_size = cache(history.spike_size)
    for slow in found:
        if slow.hit.severity == "fail" and slow.hit.backing == SIZE:
            siblings = slow.comparison.siblings
            least = BEYOND_SPIKES * spike_size((slow.comparison.group.name, siblings.benchmark, siblings.topic))
            severity = "fail" if slow.hit.loss >= least else "warn"
            slow = slow.with_hit(severity=severity, fails_from=max(least, slow.hit.fails_from))
        yield slow


def _beside_earlier_tests(
    found: list[Slow], fleet: Fleet, earlier: dict[str, list[Doubt]]
) -> tuple[list[Slow], dict[str, list[Doubt]]]:
    doubts = {}
    for node, own in earlier.items():  # a doubt stays until its benchmark runs again
        times = fleet.benchmark_times.get(node, {})
        doubts[node] = [doubt for doubt in own if times.get(doubt.benchmark, 0) <= doubt.measured_at]
    settled = []
    for slow in found:
        is_sure = slow.hit.severity == "fail" and slow.hit.backing != SIZE
        if slow.is_in_doubt and not is_sure:
            node = fleet.nodes[slow.row]
            doubt = _doubt_of(slow, earlier.get(node, ()))
            doubts[node] = [*(other for other in doubts.get(node, ()) if not _is_same(doubt, other)), doubt]
            slow = replace(slow, tests=doubt.tests)
            # The mean of its last two losses counts, but a spike in the earlier one must not decide alone.
            before = min(doubt.loss_before, _MOST_CARRIED * slow.hit.twice_from)
            fails_from = max(slow.hit.doubt_from, 2 * slow.hit.twice_from - before)
            if doubt.tests >= doubt.tests_needed and slow.hit.loss >= fails_from:
                slow = slow.with_hit(severity="fail", backing=SECOND_TEST, fails_from=fails_from)
        settled.append(slow)
    return settled, doubts


def _doubt_of(slow: Slow, earlier: Sequence[Doubt]) -> Doubt:
    siblings, hit, (column, value) = slow.comparison.siblings, slow.hit, slow.reading
    odd = [siblings.series[number].name for number in hit.series[:_MOST_METRICS_KEPT].tolist()] * hit.is_isolated
    reading, at = (value, round(hit.loss, 6)), slow.fleet.evidence_of(slow.row, column).measured_at
    doubt = Doubt(siblings.benchmark, siblings.topic, *hit.device, odd, reading, at, 1, hit.tests_needed)
    for known in (known for known in earlier if _is_same(doubt, known)):
        # A copy of a file has a new time. But a measured speed never repeats to its fifth digit.
        is_copy = known.reading == reading or (known.reading[0] == value != float(f"{value:.4g}"))
        if is_copy or at <= known.measured_at + 1e-3:
            return replace_in_doubt(doubt, tests=known.tests, loss_before=known.loss_before)
        return replace_in_doubt(doubt, tests=known.tests + 1, loss_before=known.reading[1])
    return doubt


def _is_same(one: Doubt, other: Doubt) -> bool:
    shares_a_metric = not (one.metrics and other.metrics) or not set(one.metrics).isdisjoint(other.metrics)
    return astuple(one)[:4] == astuple(other)[:4] and shares_a_metric
