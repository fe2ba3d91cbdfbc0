"""A device that slides: it loses too little each night for a step, but goes on losing."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from fleetvet.diagnose.own_past import LEAST_NOISE, History, packed
from fleetvet.diagnose.peers.normal import doubt, robust_spread
from fleetvet.diagnose.scores import Subject
from fleetvet.model.parts import advice_for
from fleetvet.records import Finding, name_device
from fleetvet.support.arrays import Flags, Floats, Indices
from fleetvet.support.statistics import count, median

RECENT_RUNS = 3
FEWEST_EARLIER_RUNS = 2
FEWEST_TOGETHER = 4
LEAST_SLIDE = 0.0075
CLEAR = 6.0  # standard errors; a node has some 70 scores, each tried every night


class _Slides(NamedTuple):
    """Per score."""

    size: Floats  # of the last runs against the earlier ones; NaN with too few runs
    error: Floats
    steady: Flags  # each of the last runs shows it


def sliding(history: History) -> Iterator[Finding]:
    """The last runs are worse than the earlier ones, by far more than scores move from night to night."""
    scores = history.scores
    if len(history.past.runs) + 1 < RECENT_RUNS + FEWEST_EARLIER_RUNS or not len(scores.score):
        return
    slides = _slides(history)
    # All benchmarks of a node, or of a device, together show a slide sooner than any one does.
    devices = list(dict.fromkeys((subject.device_kind, subject.device) for subject in scores.subjects))
    device_of = np.array([devices.index((subject.device_kind, subject.device)) for subject in scores.subjects])
    explained = np.zeros(len(scores.score), dtype=bool)
    for whole_node, together in ((True, scores.node), (False, scores.node * len(devices) + device_of[scores.subject])):
        for members, size, least in _sliding_together(slides, together):
            if not explained[members].any():
                explained[members] = True
                kind, number = (None, None) if whole_node else devices[device_of[scores.subject[members[0]]]]
                yield _finding(scores.nodes[scores.node[members[0]]], kind, number, None, size, least)
    least_alone = np.maximum(LEAST_SLIDE, CLEAR * slides.error)
    alone = np.flatnonzero((slides.size >= least_alone) & slides.steady & ~explained)
    for index in alone[np.argsort(-slides.size[alone], kind="stable")].tolist():
        node, subject = scores.nodes[scores.node[index]], scores.subjects[scores.subject[index]]
        yield _finding(node, subject.device_kind, subject.device, subject, slides.size[index], least_alone[index])


def _slides(history: History) -> _Slides:
    scores = history.scores
    before = np.where(history.failed[scores.node], np.nan, history.earlier)
    size, error = np.full((2, len(before)), np.nan)
    steady = np.zeros(len(before), dtype=bool)
    for own in scores.spans:
        size[own], error[own], steady[own] = _slides_in(np.column_stack([before[own], scores.score[own]]))
    return _Slides(size, error, steady)


def _slides_in(history: Floats) -> _Slides:
    """Of one subject's scores [node, run]."""
    history = np.ascontiguousarray(history)
    # Evidence that was read again is no new run, and counts once.
    history[:, :-1][history[:, :-1] == history[:, 1:]] = np.nan
    history = packed(history)
    recent, earlier = history[:, -RECENT_RUNS:], history[:, :-RECENT_RUNS]
    level, runs = median(earlier), count(earlier)
    spread, samples = robust_spread(np.diff(history).reshape(1, -1))
    noise = max(float(spread[0] * doubt(float(samples[0]))) / np.sqrt(2), LEAST_NOISE)
    size = np.where((runs >= FEWEST_EARLIER_RUNS) & ~np.isnan(noise), median(recent) - level, np.nan)
    error = noise * np.sqrt(1.35 / RECENT_RUNS + 1.57 / np.maximum(runs, 1))  # of two medians
    return _Slides(size, error, recent.min(axis=1) - level >= np.maximum(size / 2, 2 * noise))


def _sliding_together(slides: _Slides, together: Indices) -> Iterator[tuple[Indices, float, float]]:
    """For each set of scores that slides as one: its members, its slide, and the least that would have counted."""
    known = np.flatnonzero(~np.isnan(slides.size))
    if not known.size:
        return
    sets, size, weight = together[known], slides.size[known], slides.error[known] ** -2
    members, total = np.bincount(sets), np.bincount(sets, weight)
    with np.errstate(all="ignore"):
        mean, error = np.bincount(sets, weight * size) / total, total**-0.5
        # Scores of one node move together, so the error is checked against how the means really scatter.
        scatter = np.fmax(robust_spread((mean / error)[members > 0].reshape(1, -1))[0][0], 1)
        least = np.maximum(LEAST_SLIDE, CLEAR * scatter * error)
        share = np.bincount(sets, size >= mean[sets] / 3) / members
    for number in np.flatnonzero((members >= FEWEST_TOGETHER) & (mean >= least) & (share >= 0.7)).tolist():
        yield known[sets == number], float(mean[number]), float(least[number])


def _finding(node: str, kind: str | None, number: int | None, of: Subject | None, size: float, least: float) -> Finding:
    device = name_device(kind, number)
    return Finding(
        node=node,
        check="sliding",
        severity="warn",
        device=number,
        device_kind=kind,
        benchmark=of and of.benchmark,
        part=of and of.part,
        loss=float(size),
        threshold=f"{least:.2%} over the last {RECENT_RUNS} runs",
        message=f"{device or 'it'} is sliding: {size:.1%} slower than in its own earlier runs, "
        f"in {of.benchmark if of else 'most benchmarks'}",
        action=advice_for(of.part if of else "compute"),
    )
