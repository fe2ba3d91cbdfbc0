"""Applying diagnosis rules to a whole fleet. Both the verdicts and `result diagnosis` are read off the outcomes."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from fleetvet.diagnose.rules.criteria import Array, Stored
from fleetvet.diagnose.rules.matching import columns_matching, columns_of
from fleetvet.diagnose.rules.rule_file import DiagnosisRule
from fleetvet.model.baseline import look_up
from fleetvet.model.fleet import Fleet
from fleetvet.model.keys import without_rank
from fleetvet.records import Finding
from fleetvet.support.arrays import Flags, Floats, Indices
from fleetvet.support.errors import as_input_error


@dataclass(frozen=True)
class Outcome:
    rule: DiagnosisRule
    columns: Indices
    references: Floats  # [column, node]; NaN where there is none, or the rule needs none
    figures: Floats  # [column, node]: what the criteria saw, the deviation or the value; NaN where not judged
    missing: Flags  # [column, node]
    violated: Flags  # [column, node]
    fired: Flags  # [node]: the criteria held
    silent: Flags  # [node]: it has none of the rule's metrics, and no return code 0 that would excuse it
    idle_patterns: list[str]  # those of a failure_check that match nothing, on any node


class Baselines(NamedTuple):
    """Each node's baseline, since kinds of node differ."""

    choices: Sequence[Mapping[str, float]]
    of_node: Indices | slice = slice(None)  # the default gives all nodes the only choice


def apply_rules(rules: Sequence[DiagnosisRule], fleet: Fleet, baseline: Baselines) -> list[Outcome]:
    outcomes = []
    labels: dict[str, Array | Stored] = {}
    for rule in rules:
        outcome = _apply(rule, fleet, baseline)
        count = outcome.violated.sum(axis=0)
        if rule.function == "multi_rules" and rule.criteria:
            with as_input_error(f"{rule.path}: rule {rule.name}"):
                outcome = replace(outcome, fired=np.broadcast_to(rule.criteria(labels), len(fleet.nodes)))
            count = outcome.fired
        elif rule.function == "failure_check":
            for pattern in rule.patterns:
                columns = columns_matching(pattern, fleet)
                count += np.isnan(fleet.matrix.by_key(columns)).any(axis=0) if columns else 1
        if rule.store:
            keys = [fleet.keys[column] for column in outcome.columns]
            labels[rule.name] = count.astype(np.float64) if rule.criteria else Stored(keys, outcome.figures)
        outcomes.append(outcome)
    return outcomes


def figures_of(function: str | None, values: Floats, references: Floats) -> Floats:
    """The input of the criteria, [column, sample]: relative deviations for a variance rule, else the values."""
    if function != "variance":
        return values
    with np.errstate(all="ignore"):
        deviations = values - references
        deviations /= references
    return deviations


def _apply(rule: DiagnosisRule, fleet: Fleet, baseline: Baselines) -> Outcome:
    columns = np.array(columns_of(rule, fleet), dtype=np.intp)
    values = fleet.matrix.by_key(columns)
    missing = np.isnan(values)
    references = np.full((len(columns), len(baseline.choices)), np.nan)
    if rule.function == "variance":
        keys = [fleet.keys[column] for column in columns]
        references.T[:] = [[look_up(choice, key) or np.nan for key in keys] for choice in baseline.choices]
    references = np.broadcast_to(references[:, baseline.of_node], values.shape)
    figures = figures_of(rule.function, values, references)
    violated = np.zeros_like(missing)
    if rule.criteria and len(columns):
        violated = rule.criteria(figures) & ~np.isnan(figures)
    silent = np.asarray(missing.all(axis=0)) & bool(len(columns))
    if silent.any():
        # In an MPI run only the head node has the figures, and the others a return code of 0.
        benchmarks = {fleet.parsed[column].benchmark for column in columns}
        silent &= ~np.all([fleet.succeeded(benchmark) for benchmark in benchmarks], axis=0)
    checked = rule.patterns if rule.function == "failure_check" else ()
    idle = [str(pattern) for pattern in checked if not columns_matching(pattern, fleet)]
    fired = np.asarray(violated.any(axis=0))
    return Outcome(rule, columns, references, figures, missing, violated, fired, silent, idle)


def without_baseline(outcomes: Sequence[Outcome], fleet: Fleet) -> Iterator[Finding]:
    """A finding for each variance rule that could not judge some of its metrics."""
    for outcome in outcomes:
        lacking = outcome.columns[(np.isnan(outcome.figures) & ~outcome.missing).any(axis=1)]
        if names := list(dict.fromkeys(without_rank(fleet.keys[column]) for column in lacking)):
            more = f" and {len(names) - 10} more" if len(names) > 10 else ""
            yield Finding(
                node=None,
                check="rules",
                severity="warn",
                metric=names[0],
                message=f"rule {outcome.rule.name} cannot judge {', '.join(names[:10])}{more}: "
                "the baseline has no value, or 0",
                action="Give a baseline that holds these metrics, such as the proposed baseline.json.",
            )
