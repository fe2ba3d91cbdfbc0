"""Turns the outcomes of diagnosis rules into findings."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

import numpy as np

from fleetvet.diagnose.peers.groups import Group
from fleetvet.diagnose.rules.outcomes import Outcome
from fleetvet.model.fleet import Fleet
from fleetvet.model.keys import without_rank
from fleetvet.model.meanings import Meanings
from fleetvet.model.parts import advice_for
from fleetvet.records import Finding, name_device
from fleetvet.support.arrays import Flags, Indices
from fleetvet.support.figures import figure

MOST_LISTED = 4  # violations per rule and device; with more, only the worst is reported


def rule_findings(
    outcomes: Sequence[Outcome], fleet: Fleet, groups: Sequence[Group], meanings: Meanings
) -> Iterator[Finding]:
    stored = {outcome.rule.name: outcome for outcome in outcomes if outcome.rule.store}
    for outcome in outcomes:
        for row in np.flatnonzero(outcome.fired).tolist() if not outcome.rule.store else ():
            if outcome.rule.function == "multi_rules":
                yield _multi_rule(outcome, stored, fleet, row, meanings)
            else:
                yield from _violations(outcome, fleet, row, meanings)
        # A rule for one kind of node says nothing about the others.
        for rows in (group.rows for group in groups):
            concerned = len(groups) == 1 or not outcome.missing[:, rows].all()
            yield from (_no_result(outcome, fleet, row) for row in rows[outcome.silent[rows] & concerned].tolist())
        if outcome.idle_patterns:
            yield from (_no_result(outcome, fleet, row) for row in np.flatnonzero(fleet.has_results).tolist())


def held_by_rules(outcomes: Sequence[Outcome]) -> Iterator[tuple[Indices, Flags]]:
    """For each rule that can fail a node, its columns and which of them [column, node] it judged."""
    referenced = {name for outcome in outcomes if outcome.rule.criteria for name in outcome.rule.criteria.labels}
    for outcome in outcomes:
        if not outcome.rule.store or outcome.rule.name in referenced:
            yield outcome.columns, ~np.isnan(outcome.figures)


def _violations(outcome: Outcome, fleet: Fleet, row: int, meanings: Meanings) -> Iterator[Finding]:
    indices = np.flatnonzero(outcome.violated[:, row])
    by_device = defaultdict(list)
    for index in indices[np.argsort(-np.abs(outcome.figures[indices, row]), kind="stable")].tolist():
        column = outcome.columns[index]
        # A nonzero return code is already reported, with or without a rule.
        if not (fleet.is_return_code[column] and fleet.value(row, column)):
            by_device[fleet.parsed[column].device_kind, fleet.parsed[column].device].append(index)
    for broken in by_device.values():
        if len(broken) <= MOST_LISTED:
            yield from (_violation(outcome, fleet, row, index, 1, meanings) for index in broken)
        else:
            yield _violation(outcome, fleet, row, broken[0], len(broken), meanings)


def _violation(outcome: Outcome, fleet: Fleet, row: int, index: int, count: int, meanings: Meanings) -> Finding:
    rule, column = outcome.rule, int(outcome.columns[index])
    key, metric = fleet.parsed[column], without_rank(fleet.keys[column])
    device, criteria = name_device(key.device_kind, key.device), rule.criteria.text if rule.criteria else None
    reference, deviation = float(outcome.references[index, row]), float(outcome.figures[index, row])
    relative, meaning = rule.function == "variance", meanings.of(metric)
    against = f", {deviation:+.1%} from its baseline of {figure(reference, 6)}" if relative else ""
    more = f", as do {count - 1} more metrics" if count > 1 else ""
    lost = {"higher": -deviation, "lower": deviation / (1 + deviation) if deviation > -1 else 0}.get(meaning.better, 0)
    return fleet.finding_at(
        row,
        column,
        check="rules",
        severity="fail",
        reference=reference,
        deviation=deviation if relative else None,
        loss=lost if relative and lost > 0 else None,
        part=meaning.part or key.benchmark.partition("/")[0],
        metric_count=count,
        threshold=criteria,
        message=f"{device}{': ' * bool(device)}{metric} is {figure(fleet.value(row, column), 6)}{against}, "
        f"and breaks rule {rule.name} ({rule.category}: {criteria}){more}",
        action=advice_for(meaning.part),
    )


def _multi_rule(outcome: Outcome, stored: Mapping[str, Outcome], fleet: Fleet, row: int, meanings: Meanings) -> Finding:
    """The finding of a `multi_rules` rule. It names the most extreme measurement that the criteria looked at."""
    rule = outcome.rule
    assert rule.criteria
    broken = f"it breaks rule {rule.name} ({rule.category}: {rule.criteria.text})"
    finding = Finding(node=fleet.nodes[row], check="rules", severity="fail", message=broken, action=advice_for(None))
    for source in (stored[name] for name in sorted(rule.criteria.labels & stored.keys())):
        figures = source.figures[:, row]
        if source.violated[:, row].any():
            index = int(np.argmax(np.where(source.violated[:, row], np.abs(figures), -1)))
            finding = _violation(source, fleet, row, index, int(source.violated[:, row].sum()), meanings)
            finding = replace(finding, message=f"{broken}: {finding.message}")
        elif source.rule.criteria is None and not np.isnan(figures).all():
            usual = float(np.nanmedian(figures))
            column = int(source.columns[np.nanargmax(np.abs(figures - usual))])
            value = fleet.value(row, column)
            finding = fleet.finding_at(
                row,
                column,
                check="rules",
                severity="fail",
                reference=usual,
                deviation=value / usual - 1 if usual else None,
                message=f"{broken}: {fleet.keys[column]} is {figure(value, 6)}, "
                f"where the node's median is {figure(usual, 6)}",
                action=advice_for(meanings.of(without_rank(fleet.keys[column])).part),
            )
    return replace(finding, threshold=rule.criteria.text)


def _no_result(outcome: Outcome, fleet: Fleet, row: int) -> Finding:
    patterns = outcome.idle_patterns or outcome.rule.patterns
    return Finding(
        node=fleet.nodes[row],
        check="missing",
        severity="unknown",
        benchmark=patterns[0].partition("/")[0],
        metric=str(patterns[0]),
        message=f"rule {outcome.rule.name} finds no result for {', '.join(patterns)}",
        action="Run the benchmark on this node.",
    )
