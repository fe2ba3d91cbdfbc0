"""The numbers behind a finding's two plots: its peers' distribution, and its device's own history."""

from collections import defaultdict
from collections.abc import Sequence
from functools import lru_cache
from typing import Any

import numpy as np

from fleetvet.diagnose.before_after import BEFORE_AFTER
from fleetvet.diagnose.past import Past
from fleetvet.diagnose.scores import Scores
from fleetvet.model.fleet import Fleet
from fleetvet.model.keys import RETURN_CODE, TRACE, without_rank
from fleetvet.model.series import Series, series_of
from fleetvet.publish.results import Results
from fleetvet.records import Finding
from fleetvet.support.arrays import Floats, Indices
from fleetvet.support.figures import figure
from fleetvet.support.statistics import median

MOST_POINTS = 100  # a larger group is shown by its quantiles
MOST_SAMPLED = 2_000  # nodes; enough for that many quantiles
FEWEST_POINTS = 2
STEPS = 10_000  # values are stored in ten-thousandths, since small integers compress far better than floats

_EXACT_CHECKS = ("rules", "spec", "published")  # a limit may lie close to the reading

Plot = dict[str, Any]


def plots_of(results: Results, findings: Sequence[Finding]) -> tuple[list[Plot], list[Plot]]:
    """The distributions, which findings share; and for each finding, the fields that its plots need."""
    fleet, diagnosis = results.diagnosis.beside or (results.fleet, results.diagnosis)
    scores, group_of = diagnosis.scores, diagnosis.peer_group
    series, rows = _series_by_name(fleet, findings), _rows_by_group(fleet, group_of)
    places = _places_in_scores(findings, scores, group_of)
    distributions: list[Plot] = []
    numbers: dict[tuple[str, str | int], int | None] = {}

    def number_of(group: str, measured: Series | int) -> int | None:
        name = (group, measured.name if isinstance(measured, Series) else measured)
        if name not in numbers:
            if isinstance(measured, Series):
                found = _metric_distribution(fleet, rows[group], measured)
            else:
                found = _distribution(scores.score[scores.spans[measured]], "loss")
            numbers[name] = len(distributions) if found else None
            distributions.extend(filter(None, [found]))
        return numbers[name]

    plots: list[Plot] = [{} for _ in findings]
    for plot, finding, place in zip(plots, findings, places.tolist(), strict=True):
        if (group := group_of.get(finding.node or _first_node_with(finding, results))) is None:
            continue
        if finding.value is not None and (measured := series.get((finding.metric, finding.device))):
            plot |= {"peers": number_of(group, measured), "value": finding.value, "reference": finding.reference}
            plot |= _labels(finding)
        elif place >= 0 and finding.loss:
            plot |= {"peers": number_of(group, int(scores.subject[place])), "value": float(scores.score[place])}
    if results.past.runs:
        scored = np.flatnonzero(places >= 0)
        for number, history in zip(scored.tolist(), _histories(results.past, scores, places[scored]), strict=True):
            subject = scores.subjects[scores.subject[places[number]]]
            plots[number] |= {"history": history, "benchmark": subject.benchmark}
    return distributions, plots


def _first_node_with(about_fleet: Finding, results: Results) -> str:
    """One of the nodes that a finding about the fleet is about: they have its check and its advice."""
    alike = (
        node
        for node, findings in results.verdicts.findings.items()
        if any((one.check, one.action) == (about_fleet.check, about_fleet.action) for one in findings)
    )
    return next(alike, "") if about_fleet.value is not None else ""


def _labels(finding: Finding) -> Plot:
    """With the digits that the finding's message has."""
    assert finding.value is not None
    digits, name = (
        6 if finding.check in _EXACT_CHECKS else 4,
        "before" if finding.check == BEFORE_AFTER else "reference",
    )
    labels = {"valueText": figure(finding.value, digits)} | ({} if finding.node else {"whose": "these nodes"})
    return labels | (
        {} if finding.reference is None else {"referenceText": f"{name} {figure(finding.reference, digits)}"}
    )


def _series_by_name(fleet: Fleet, findings: Sequence[Finding]) -> dict[tuple[str | None, int | None], Series]:
    """By metric and device. Peer findings name a series and rule findings a repeat; a transfer has two devices."""
    found: dict[tuple[str | None, int | None], Series] = {}
    named = {without_rank(finding.metric).rpartition("/")[2] for finding in findings if finding.metric}
    for series in series_of(fleet, [column for column, key in enumerate(fleet.parsed) if key.metric in named]):
        if series.key.benchmark == TRACE or series.key.metric == RETURN_CODE:
            continue  # these have no usual value to plot against
        for name in {series.name, *(fleet.keys[column] for column in series.columns)}:
            found.setdefault((without_rank(name), series.key.device), series)
            found.setdefault((name, None), series)  # a finding about the fleet names no device
            if series.key.peer_device is not None:
                found.setdefault((without_rank(name), series.key.peer_device), series)
    return found


def _rows_by_group(fleet: Fleet, group_of: dict[str, str]) -> dict[str, Indices]:
    rows = defaultdict(list)
    for node, group in group_of.items():
        rows[group].append(fleet.row_of[node])
    return {group: np.array(members) for group, members in rows.items()}


def _metric_distribution(fleet: Fleet, rows: Indices, series: Series) -> Plot | None:
    sample = rows if len(rows) <= MOST_SAMPLED else rows[_sample_of(len(rows))]
    repeats = fleet.matrix.by_key(series.columns, sample).T
    found = _distribution(median(repeats) if len(series.columns) > 1 else repeats[:, 0], "metric")
    return found and found | {"sampled": len(sample) < len(rows)}


@lru_cache(16)
def _sample_of(nodes: int) -> Indices:
    return np.random.default_rng(0).choice(nodes, MOST_SAMPLED, replace=False)


def _distribution(values: Floats, kind: str) -> Plot | None:
    """A point is `unit` times the sum of the `steps` up to it."""
    ordered = np.sort(values[np.isfinite(values)])
    if len(ordered) < FEWEST_POINTS:
        return None
    points = ordered[np.linspace(0, len(ordered) - 1, min(len(ordered), MOST_POINTS)).round().astype(int)]
    whole = 1.0 if kind == "loss" else float(abs(points[len(points) // 2]) or np.abs(points).max())
    unit = whole / STEPS or 1.0
    with np.errstate(over="ignore"):
        steps = np.diff((points / unit).clip(-1e12, 1e12).round().astype(np.int64), prepend=0)
    return {"kind": kind, "nodes": len(ordered), "unit": unit, "steps": steps.tolist()}


def _places_in_scores(findings: Sequence[Finding], scores: Scores, group_of: dict[str, str]) -> Indices:
    """For each finding, the index of its device's score in its benchmark, or -1."""
    subjects = {subject[:-1]: number for number, subject in enumerate(scores.subjects) if subject.reference}
    rows, wanted = {node: row for row, node in enumerate(scores.nodes)}, np.full(len(findings), -1)
    for number, finding in enumerate(findings):
        if finding.node in group_of and finding.benchmark and finding.part:
            benchmark = finding.benchmark.partition("/")[0]
            subject = (group_of[finding.node], benchmark, finding.part, finding.device_kind, finding.device)
            if subject in subjects:
                wanted[number] = subjects[subject] * len(rows) + rows[finding.node]
    if not len(scores.score):
        return wanted
    known = scores.subject.astype(np.int64) * len(rows) + scores.node
    order = np.argsort(known, kind="stable")
    places = order[np.searchsorted(known[order], wanted).clip(max=len(known) - 1)]
    return np.where(known[places] == wanted, places, -1)


def _histories(past: Past, scores: Scores, places: Indices) -> list[list[int | None]]:
    """The loss in each run, with this one last, in ten-thousandths."""
    losses = np.column_stack([past.scores_of(scores.track[places]), scores.score[places]])
    steps = (np.nan_to_num(losses).clip(-10, 1) * STEPS).round().astype(int).astype(object)
    steps[np.isnan(losses)] = None
    return list(steps.tolist())
