"""Error counters against the last look at them. A count says little by itself, but one that has grown does."""

import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from fleetvet.diagnose.past import Past
from fleetvet.diagnose.scores import Scores, Subject
from fleetvet.diagnose.tracks import Place, Tracks, digest, hardware_tracks
from fleetvet.model import catalogue
from fleetvet.model.faults import LIFETIME_ERRORS
from fleetvet.model.fleet import Fleet
from fleetvet.model.keys import GPU_COUNT
from fleetvet.model.matrix import Cells
from fleetvet.model.states import has_lost_gpus, rating_of
from fleetvet.records import Finding, on_device
from fleetvet.support.arrays import Floats, Indices

LOOKED_AT = "looked_at"  # stored beside a device's counts, in seconds since the epoch
FEWEST_FOR_SHARED = 3  # nodes, for growth on most of them to point to the network
_DAY = 86400.0
_COPYING_SECONDS = 600  # copying gives files times this close together, in any order
_PORT = re.compile(r"(?:(.+)_port([0-9]+)_)?(.+)")  # the adapter, the port and the counter


class _Counter(NamedTuple):
    """One counter of one device's place, with an item per node that has it."""

    metric: str
    place: Place
    cells: Cells
    times: Floats


class _Look(NamedTuple):
    """The last earlier look at each of a counter's cells. NaN where there was none."""

    counts: Floats
    times: Floats


def judge_counters(fleet: Fleet, scores: Scores, past: Past) -> tuple[Scores, list[Finding]]:
    """Returns the scores with this run's counts added, for later runs to compare with, and the findings."""
    counters = list(_counters_in(fleet))
    if not counters:
        return scores, []
    hardware = hardware_tracks(fleet, {counter.place for counter in counters})
    looked_at = {place: np.zeros(len(fleet.nodes)) for place in hardware}
    for counter in counters:
        np.maximum.at(looked_at[counter.place], counter.cells.rows, counter.times)

    def tracks(metric: str, place: Place, rows: Indices) -> Tracks:
        return hardware[place][rows] ^ digest((metric, _part_of(metric), ""))

    stored = [(one.metric, one.place, one.cells.rows, one.cells.values) for one in counters]
    stored += [(LOOKED_AT, place, np.flatnonzero(times), times[times != 0]) for place, times in looked_at.items()]
    findings: list[Finding] = []
    if past.runs:
        # A count of zero has not grown, which spares nearly every look-up.
        counted = [one._replace(cells=one.cells.at(one.cells.values > 0)) for one in counters]
        wanted = [tracks(name, one.place, one.cells.rows) for one in counted for name in (one.metric, LOOKED_AT)]
        earlier = np.split(past.scores_of(np.concatenate(wanted)), np.cumsum([len(own) for own in wanted])[:-1])
        run_times = np.array([run.as_of.timestamp() for run in past.runs])
        for counter, whole, counts, times in zip(counted, counters, earlier[::2], earlier[1::2], strict=True):
            now = counter._replace(times=looked_at[counter.place][counter.cells.rows])
            before = _last_look(now, counts, np.where(np.isnan(times), run_times, times), np.isnan(times))
            is_gpus = counter.metric == GPU_COUNT
            findings += _lost_gpus(fleet, now, before) if is_gpus else _grown(fleet, now, before, len(whole.times))
    first = len(scores.subjects)
    return replace(
        scores,
        subjects=[*scores.subjects, *(Subject("", name, _part_of(name), *place, "") for name, place, _, _ in stored)],
        node=np.concatenate([scores.node, *(rows for _, _, rows, _ in stored)]),
        subject=np.concatenate([scores.subject, *(np.full(len(one[2]), n) for n, one in enumerate(stored, first))]),
        score=np.concatenate([scores.score, *(values for _, _, _, values in stored)]),
        track=np.concatenate([scores.track, *(tracks(name, place, rows) for name, place, rows, _ in stored)]),
    ), findings


def _part_of(metric: str) -> str:
    """It is part of a track, and stored runs have this one for their lifetime counts."""
    return "device memory" if metric == LIFETIME_ERRORS else ""


def _counters_in(fleet: Fleet) -> Iterator[_Counter]:
    """Where several tools or samples give one counter, the newest counts, and among those the highest."""
    names = "|".join(re.escape(fault.name) for fault in catalogue.table("growth").faults)
    columns: dict[tuple[str, Place], list[int]] = defaultdict(list)
    for column in fleet.columns_where(rf"{GPU_COUNT}|(?:.+_port[0-9]+_)?(?:{names})").tolist():
        key = fleet.parsed[column]
        columns[key.metric, (key.device_kind, key.device)].append(column)
    evidence_times = np.array([item.measured_at for item in fleet.evidence] if columns else [])
    for (metric, place), own in columns.items():
        cells = fleet.matrix.cells(own)
        if len(own) > 1 and len(cells.rows):
            cells = cells.at(np.lexsort((cells.values, evidence_times[fleet.evidence_ids(cells)], cells.rows)))
            cells = cells.at(np.append(cells.rows[1:] != cells.rows[:-1], True))
        if len(cells.rows):
            yield _Counter(metric, place, cells, evidence_times[fleet.evidence_ids(cells)])


def _last_look(now: _Counter, counts: Floats, times: Floats, is_undated: np.ndarray) -> _Look:
    """The arrays are [cell, run]. A run that read the same evidence, or newer evidence, was no earlier look."""
    own_times = now.times[:, None]
    is_same = (times == own_times) & (counts == now.cells.values[:, None])
    usable = ~np.isnan(counts) & ~is_same & (is_undated | (times <= own_times + _COPYING_SECONDS))
    last = np.arange(len(counts)), counts.shape[1] - 1 - usable[:, ::-1].argmax(axis=1)
    return _Look(np.where(usable[last], counts[last], np.nan), times[last])


def _grown(fleet: Fleet, now: _Counter, before: _Look, readers: int) -> Iterator[Finding]:
    """`readers` is the number of nodes that have the counter."""
    adapter, port, name = _PORT.findall(now.metric)[0]
    fault = catalogue.table("growth")[name]
    counts, seconds = now.cells.values, now.times - before.times
    was_reset = (counts < before.counts) & (seconds > 0)
    growth = np.where(was_reset, counts, counts - before.counts)
    # Where one error is a fault, it is one however long ago the last look was.
    least = np.maximum(fault.times, (fault.times - 1) * seconds / _DAY)
    grown = np.flatnonzero(growth >= least).tolist()
    is_shared = bool(port) and len(grown) >= FEWEST_FOR_SHARED and 2 * len(grown) > readers
    place = f" on port {port} of {adapter}" if port else on_device(*now.place)
    for cell in grown:
        # A link also counts errors while it comes up after a reset, and loses its other end when a switch restarts.
        is_doubtful = fault.severity == "fail" and (was_reset[cell] or is_shared)
        rated = fault._replace(severity="warn") if is_doubtful else fault
        start = 0.0 if was_reset[cell] else float(before.counts[cell])
        span = " since the counter was reset" if was_reset[cell] else _in_hours(seconds[cell])
        yield fleet.finding_at(
            int(now.cells.rows[cell]),
            int(now.cells.columns[cell]),
            check="health",
            severity=rated.severity,
            part=fault.part,
            reference=start,
            threshold=f"{np.ceil(least[cell]):,.0f} more than at the last look",
            message=f"{fault.means}{place} grew from {start:,.0f} to {counts[cell]:,.0f}{span}",
            action="Most nodes show this, so check the switches first." if is_shared else rated.action,
        )


def _in_hours(seconds: float) -> str:
    return f" in {seconds / 3600:,.0f} hours" if seconds >= 2 * 3600 else ""


def _lost_gpus(fleet: Fleet, now: _Counter, before: _Look) -> Iterator[Finding]:
    for cell in np.flatnonzero(now.cells.values < before.counts).tolist():
        if has_lost_gpus(count := now.cells.values[cell], usual := float(before.counts[cell])):
            row, column = int(now.cells.rows[cell]), int(now.cells.columns[cell])
            message = f"it lists {count:g} GPUs, and had {usual:g} at the last look"
            yield fleet.finding_at(row, column, message=message, reference=usual, **rating_of("gpu_missing"))
