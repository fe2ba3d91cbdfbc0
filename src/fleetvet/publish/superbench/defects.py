"""The table of `sb result diagnosis`: the nodes that break a rule, with SuperBench's wording of why."""

from collections.abc import Sequence

import numpy as np

from fleetvet.diagnose.rules.outcomes import Outcome
from fleetvet.model.fleet import Fleet
from fleetvet.publish.superbench.table import Cell, Table, raw_table
from fleetvet.support.arrays import Flags

Defects = dict[int, tuple[str, str]]  # by row: categories, details


def find_defects(outcomes: Sequence[Outcome], fleet: Fleet) -> Defects:
    defective = np.zeros(len(fleet.nodes), dtype=bool)
    for outcome in outcomes:
        defective |= _rejects(outcome)
    empty = ~fleet.matrix.has_any(range(len(fleet.keys)))
    if any(len(outcome.columns) for outcome in outcomes):
        defective |= empty
    return {row: _describe(outcomes, fleet, row, empty[row]) for row in np.flatnonzero(defective).tolist()}


def defect_table(defects: Defects, outcomes: Sequence[Outcome], fleet: Fleet) -> Table:
    rows = sorted(defects, key=defects.__getitem__, reverse=True)
    matched = {column for outcome in outcomes for column in outcome.columns.tolist()}
    columns = sorted(matched, key=fleet.keys.__getitem__)
    place = np.zeros(len(fleet.keys), dtype=np.intp)
    place[columns] = np.arange(len(columns))
    figures = np.full((len(columns), len(rows)), np.nan)
    violated = np.zeros(figures.shape, dtype=bool)
    is_deviation, is_judged = np.zeros((2, len(columns)), dtype=bool)
    for outcome in outcomes:
        if outcome.rule.criteria:
            positions = place[outcome.columns]
            figures[positions] = outcome.figures[:, rows]
            violated[positions] |= outcome.violated[:, rows]
            is_deviation[positions] = outcome.rule.function == "variance"
            is_judged[positions] = outcome.rule.function != "failure_check"
    fields: dict[str, list[Cell]] = {
        "Category": [defects[row][0] for row in rows],
        "Defective Details": [defects[row][1] for row in rows],
    }
    nodes, keys = [fleet.nodes[row] for row in rows], [fleet.keys[column] for column in columns]
    return Table(nodes, fields, keys, figures.T, is_deviation, is_judged, violated.T)


def all_nodes_table(defects: Defects, fleet: Fleet) -> Table:
    found = [defects.get(row) for row in range(len(fleet.nodes))]
    fields: dict[str, list[Cell]] = {
        "Accept": [defect is None for defect in found],
        "Number Of Issues": [defect[1].count(",") + 1 if defect else 0 for defect in found],
        "Category": [defect[0] if defect else None for defect in found],
        "Defective Details": [defect[1] if defect else None for defect in found],
    }
    return raw_table(fleet, fields)


def _rejects(outcome: Outcome) -> Flags:
    if outcome.rule.store:
        return outcome.silent & bool(outcome.rule.criteria)
    if outcome.rule.function == "failure_check":
        return outcome.fired | outcome.missing.any(axis=0) | bool(outcome.idle_patterns)
    return outcome.fired | outcome.silent


def _describe(outcomes: Sequence[Outcome], fleet: Fleet, row: int, is_empty: bool) -> tuple[str, str]:
    categories: set[str] = set()
    details: list[str] = []
    for outcome in outcomes:
        rule = outcome.rule
        if rule.criteria or is_empty:
            missed = [f"{fleet.keys[column]}_miss" for column in outcome.columns[outcome.missing[:, row]].tolist()]
            details += missed
            categories.update(["FailedTest"] if missed else [])
        if rule.criteria and outcome.fired[row]:
            details += _violations(outcome, rule.criteria.text, fleet, row)
            categories.update([rule.category] if rule.function == "multi_rules" or not rule.store else [])
        if rule.function == "failure_check":
            details = list(dict.fromkeys(details + [f"{pattern}_miss" for pattern in outcome.idle_patterns]))
            categories.update([rule.category] if outcome.idle_patterns else [])
    return ",".join(sorted(filter(None, categories))), ",".join(sorted(details))


def _violations(outcome: Outcome, criteria: str, fleet: Fleet, row: int) -> list[str]:
    if outcome.rule.function == "multi_rules":
        return [f"{outcome.rule.name}:{criteria}"]
    where = np.flatnonzero(outcome.violated[:, row])
    keys = [fleet.keys[column] for column in outcome.columns[where].tolist()]
    values = fleet.matrix.by_key(outcome.columns[where], [row])[:, 0].tolist()
    if outcome.rule.function != "variance":
        return [f"{key}(VAL: {value:.4f} Rule:{criteria})" for key, value in zip(keys, values, strict=True)]
    references, deviations = outcome.references[where, row].tolist(), outcome.figures[where, row].tolist()
    return [
        f"{key}(B/L: {reference:.4f} VAL: {value:.4f} VAR: {deviation * 100:.2f}% Rule:{criteria})"
        for key, value, reference, deviation in zip(keys, values, references, deviations, strict=True)
    ]
