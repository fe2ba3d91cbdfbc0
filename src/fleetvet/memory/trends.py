"""A device against its own past."""

from collections.abc import Iterator, Sequence

import numpy as np

from fleetvet.fleet import Floats
from fleetvet.health import RESET_OR_REPLACE
from fleetvet.memory.past import Past
from fleetvet.memory.scores import LIFETIME_ERRORS, Scores
from fleetvet.peers.agreement import doubt
from fleetvet.peers.normal import robust_spread
from fleetvet.peers.wording import advice_for
from fleetvet.records import Finding, name_device, on_device
from fleetvet.summarize.statistics import count, median

RECENT_RUNS = 3
FEWEST_EARLIER_RUNS = 2
LEAST_SLIDE = 0.0075
CLEAR = 6.0  # standard errors; a node has some 70 scores, each tried every night
_LEAST_NOISE = 0.0005


def sliding(scores: Scores, past: Past, findings: Sequence[Finding]) -> Iterator[Finding]:
    """The last runs are all worse than the earlier ones, by far more than scores move from night to night."""
    if len(past.runs) + 1 < RECENT_RUNS + FEWEST_EARLIER_RUNS:
        return
    history = _distinct_runs(np.column_stack([past.scores_of(scores.track), scores.score]))
    recent, earlier = history[:, -RECENT_RUNS:], history[:, :-RECENT_RUNS]
    level, runs = median(earlier), count(earlier)
    noise = np.empty(len(history))
    for subject in range(len(scores.subjects)):
        own = scores.subject == subject
        spread, samples = robust_spread(np.diff(history[own]).reshape(1, -1))
        noise[own] = max(float(spread[0] * doubt(float(samples[0]))) / np.sqrt(2), _LEAST_NOISE)
    slide = median(recent) - level
    with np.errstate(all="ignore"):
        error = noise * np.sqrt(1.35 / RECENT_RUNS + 1.57 / runs)
        flagged = (runs >= FEWEST_EARLIER_RUNS) & (slide >= np.maximum(LEAST_SLIDE, CLEAR * error))
        flagged &= recent.min(axis=1) - level >= np.maximum(slide / 2, 2 * noise)
    told = {(it.node, it.part, it.device) for it in findings if it.check == "peers" and it.severity != "info"}
    for index in np.flatnonzero(flagged)[np.argsort(-slide[flagged], kind="stable")].tolist():
        node, subject = scores.nodes[scores.node[index]], scores.subjects[scores.subject[index]]
        if subject.benchmark != LIFETIME_ERRORS and (node, subject.part, subject.device) not in told:
            told.add((node, subject.part, subject.device))
            device = name_device(subject.device_kind, subject.device)
            yield Finding(
                node=node,
                check="sliding",
                severity="warn",
                device=subject.device,
                device_kind=subject.device_kind,
                benchmark=subject.benchmark,
                part=subject.part,
                loss=float(slide[index]),
                threshold=f"{max(LEAST_SLIDE, CLEAR * error[index]):.2%} over {RECENT_RUNS} runs",
                message=f"{device}{': ' * bool(device)}{subject.part} is sliding: {subject.benchmark} has lost "
                f"{slide[index]:.1%} against its own {runs[index]} earlier runs",
                action=advice_for(subject.part),
            )


def grown_error_counts(scores: Scores, past: Past) -> Iterator[Finding]:
    """A lifetime count of errors says nothing by itself, but one that has grown does."""
    counters = [number for number, subject in enumerate(scores.subjects) if subject.benchmark == LIFETIME_ERRORS]
    indices = np.flatnonzero(np.isin(scores.subject, counters) & (scores.score > 0))
    for index, earlier in zip(indices.tolist(), past.scores_of(scores.track[indices]), strict=True):
        known, now = earlier[~np.isnan(earlier)], float(scores.score[index])
        if known.size and now > known[-1]:
            device = scores.subjects[scores.subject[index]].device
            yield Finding(
                node=scores.nodes[scores.node[index]],
                check="health",
                severity="fail",
                device=device,
                device_kind="gpu",
                metric=LIFETIME_ERRORS,
                value=now,
                reference=float(known[-1]),
                message=f"uncorrectable ECC errors{on_device('gpu', device)} grew from {known[-1]:g} to {now:g}",
                action=RESET_OR_REPLACE,
            )


def _distinct_runs(history: Floats) -> Floats:
    """Each row's scores moved to its end. Evidence that was read again is no new run, and counts once."""
    history[:, :-1][history[:, :-1] == history[:, 1:]] = np.nan
    return np.take_along_axis(history, np.argsort(~np.isnan(history), axis=1, kind="stable"), axis=1)
