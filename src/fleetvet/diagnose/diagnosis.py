"""A fleet's evidence becomes findings: the order of the checks."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import datetime

import numpy as np

from fleetvet.diagnose.broken_rules import held_by_rules, rule_findings
from fleetvet.diagnose.counters import judge_counters
from fleetvet.diagnose.digests import digest_findings
from fleetvet.diagnose.folding import fold_overlaps
from fleetvet.diagnose.group_runs import judge_group_runs
from fleetvet.diagnose.health import proved_correct, reported_findings
from fleetvet.diagnose.inputs import Inputs
from fleetvet.diagnose.lacking import lacking_beside_peers, partly_verified, required_findings, unjudged, watched_only
from fleetvet.diagnose.past import Past
from fleetvet.diagnose.peers.findings import dead_findings, shared_findings, slow_findings, things_in_common
from fleetvet.diagnose.peers.groups import Group, group_nodes
from fleetvet.diagnose.peers.missing import missing_findings
from fleetvet.diagnose.peers.plan import compare_all
from fleetvet.diagnose.peers.siblings import series_of
from fleetvet.diagnose.rules.matching import unmatched
from fleetvet.diagnose.rules.outcomes import Baselines, apply_rules, without_baseline
from fleetvet.diagnose.scores import Scores, tabulate_scores
from fleetvet.diagnose.states import odd_settings, settle_states
from fleetvet.diagnose.trends import sliding
from fleetvet.diagnose.waivers import apply_waivers
from fleetvet.model.baseline import GroupBaseline
from fleetvet.model.fleet import Fleet
from fleetvet.model.keys import STATES, TRACE
from fleetvet.model.verdicts import Verdicts
from fleetvet.records import Finding, name_device
from fleetvet.support import progress
from fleetvet.support.arrays import Flags
from fleetvet.trace.fleet import straggler_findings


@dataclass(frozen=True)
class Diagnosis:
    verdicts: Verdicts
    scores: Scores
    peer_group: dict[str, str]  # by node
    ruled: set[str]  # the benchmarks of which a rule judged a figure


def diagnose(fleet: Fleet, inputs: Inputs, past: Past, as_of: datetime) -> Diagnosis:
    progress.begin("Diagnosing")
    config = inputs.config
    groups, findings = group_nodes(fleet, config.peers.by)
    failing = _flags(fleet, past.failing)
    peer_group = {fleet.nodes[row]: group.name for group in groups for row in group.rows.tolist()}
    together = judge_group_runs(fleet, reported_findings(fleet), peer_group, config.peers)
    # Nodes that were not tested still have drivers, ports and partners to compare.
    watched = {item.node for item in fleet.evidence if item.reader in STATES} | together.took_part
    seen, all_groups = fleet.has_results | _flags(fleet, watched), groups
    if (seen != fleet.has_results).any():
        all_groups, findings = group_nodes(fleet, config.peers.by, seen)
    findings = settle_states(fleet, all_groups, [*findings, *together.findings])
    given = GroupBaseline("the given baseline", inputs.baseline) if inputs.baseline else None
    baselines = [given or past.baselines.get(group.name) for group in groups]
    findings += [
        *required_findings(fleet, config.require, together.took_part),
        *lacking_beside_peers(fleet, all_groups, together.took_part),
        *partly_verified(fleet),
        *digest_findings(fleet, past.failing),
    ]

    outcomes = apply_rules(inputs.rules.diagnosis, fleet, _for_rules(fleet, groups, baselines))
    findings += rule_findings(outcomes, fleet, groups, inputs.meanings)
    findings += unmatched([*inputs.rules.summary, *inputs.rules.diagnosis], fleet)
    findings += without_baseline(outcomes, fleet)

    series = series_of(fleet)
    compared = [(replace(group, failing=failing), baseline) for group, baseline in zip(groups, baselines, strict=True)]
    comparisons = compare_all(fleet, compared, series, inputs.meanings, config.peers)
    slow = slow_findings(comparisons, fleet, config.peers)
    findings += [*slow, *dead_findings(comparisons, fleet, slow), *shared_findings(comparisons, fleet)]
    for group, baseline in zip(groups, baselines, strict=True):
        findings += missing_findings(fleet, group, series, baseline)
    for group in all_groups:
        explained = {shared.version for one in comparisons if one.group.name == group.name for shared in one.shared}
        findings += odd_settings(fleet, group, explained)
    if traces := fleet.measurements_of(TRACE):
        findings += straggler_findings(traces, fleet.attributes)
    findings += things_in_common(findings, fleet, groups)

    scores = tabulate_scores(fleet, comparisons)
    findings += sliding(scores, past)
    scores, grown = judge_counters(fleet, scores, past)
    findings += grown
    findings = apply_waivers(fold_overlaps(findings), config.waivers, as_of.date())
    # These depend on what stands after the waivers, and a waiver never passes a node that sent nothing.
    held = held_by_rules(outcomes, fleet) | proved_correct(fleet) | _flags(fleet, together.held)
    last = unjudged(fleet, comparisons, held, findings, together.took_part, watched_only(fleet, all_groups))
    findings += [finding for finding in last if finding.check == "missing"]
    findings += apply_waivers([finding for finding in last if finding.check != "missing"], config.waivers, as_of.date())
    judged = (outcome.columns[~np.isnan(outcome.figures).all(axis=1)] for outcome in outcomes)
    ruled = {fleet.parsed[column].benchmark for columns in judged for column in columns.tolist()}
    return Diagnosis(Verdicts.of(fleet.nodes, _with_addresses(findings, fleet)), scores, peer_group, ruled)


def _flags(fleet: Fleet, nodes: Collection[str | None]) -> Flags:
    return np.array([node in nodes for node in fleet.nodes], dtype=bool)


def _for_rules(fleet: Fleet, groups: Sequence[Group], baselines: Sequence[GroupBaseline | None]) -> Baselines:
    choices = [baseline.values if baseline else {} for baseline in baselines] or [{}]
    if all(choice is choices[0] for choice in choices):
        return Baselines(choices[:1])
    of_node = np.zeros(len(fleet.nodes), dtype=np.intp)
    for number, group in enumerate(groups):
        of_node[group.rows] = number
    return Baselines(choices, of_node)


def _with_addresses(findings: list[Finding], fleet: Fleet) -> Iterator[Finding]:
    """CUDA and nvidia-smi can number devices differently, so a finding says which one it is where that is known."""
    labels = {"pci_address": "PCI", "serial": "serial"}
    known: dict[tuple[str | None, str | None, int | None], list[str]] = {}
    for item in fleet.attributes:
        if item.name in labels and item.device is not None:
            known.setdefault((item.node, item.device_kind, item.device), []).append(f"{labels[item.name]} {item.value}")
    for finding in findings:
        facts = known.get((finding.node, finding.device_kind, finding.device), [])
        facts = [fact for fact in facts if fact.split()[-1] not in finding.message]
        address = f"{name_device(finding.device_kind, finding.device)} is {', '.join(facts)}"
        yield replace(finding, action=f"{finding.action} {address}.".strip()) if facts else finding
