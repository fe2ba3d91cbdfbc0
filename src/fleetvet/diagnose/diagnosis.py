"""A fleet's evidence becomes findings: the order of the checks."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime

import numpy as np

from fleetvet.diagnose.broken_rules import held_by_rules, rule_findings
from fleetvet.diagnose.counters import judge_counters
from fleetvet.diagnose.coverage import Coverage
from fleetvet.diagnose.digests import digest_findings
from fleetvet.diagnose.folding import fold_overlaps
from fleetvet.diagnose.group_runs import judge_group_runs
from fleetvet.diagnose.health import proved_correct_at, reported_findings
from fleetvet.diagnose.inputs import Inputs
from fleetvet.diagnose.lacking import lacking_beside_peers, partly_verified, required_findings, unjudged, watched_only
from fleetvet.diagnose.own_past import History
from fleetvet.diagnose.past import Past
from fleetvet.diagnose.peers.compare import Comparison
from fleetvet.diagnose.peers.groups import Group, group_nodes
from fleetvet.diagnose.peers.missing import missing_findings
from fleetvet.diagnose.peers.plan import compare_all
from fleetvet.diagnose.rules.matching import unmatched
from fleetvet.diagnose.rules.outcomes import Baselines, apply_rules, without_baseline
from fleetvet.diagnose.scores import Scores, tabulate_scores
from fleetvet.diagnose.shared_findings import losses_by_version, said_once, shared_findings, things_in_common
from fleetvet.diagnose.slow_findings import dead_findings, slow_finding
from fleetvet.diagnose.slowness import settle
from fleetvet.diagnose.states import odd_settings, settle_states
from fleetvet.diagnose.trends import sliding
from fleetvet.diagnose.waivers import apply_waivers
from fleetvet.fabric.levels import Limits
from fleetvet.model.baseline import GroupBaseline
from fleetvet.model.fleet import Fleet
from fleetvet.model.incidents import Covered, Doubt
from fleetvet.model.keys import PCIE_WIDTH, STATES, TRACE, parse_key
from fleetvet.model.references import KNOWN_FAULTS, OWN_PAST, PEERS, PUBLISHED, RIGHT_RESULTS, RULES, SPEC
from fleetvet.model.series import series_of
from fleetvet.model.verdicts import Verdicts
from fleetvet.records import Finding, name_device
from fleetvet.spec.judging import hold_to_spec
from fleetvet.spec.published import hold_to_published
from fleetvet.support import progress
from fleetvet.support.arrays import Flags
from fleetvet.trace.fleet import straggler_findings

_OF_FACTS = SPEC._replace(earns_pass=False)


@dataclass(frozen=True)
class Diagnosis:
    verdicts: Verdicts
    scores: Scores
    peer_group: dict[str, str]  # by node
    ruled: set[str]  # the benchmarks of which a rule or the spec judged a figure
    coverage: dict[str, list[Covered]] = field(default_factory=dict)  # by node
    doubts: dict[str, list[Doubt]] = field(default_factory=dict)  # by node
    # For the next baseline, by peer group: what each version loses, and who is behind a baseline that it inherited.
    losses_by_version: dict[str, dict[str, float]] = field(default_factory=dict)
    behind_inherited: Collection[str] = ()
    beside: "tuple[Fleet, Diagnosis] | None" = None  # after a change: the nodes together with their stored peers


def diagnose(fleet: Fleet, inputs: Inputs, past: Past, as_of: datetime) -> Diagnosis:
    progress.begin("Diagnosing")
    config, coverage = inputs.config, Coverage(fleet, inputs.meanings)
    groups, findings = group_nodes(fleet, config.peers.by)
    peer_group = {fleet.nodes[row]: group.name for group in groups for row in group.rows.tolist()}
    together = judge_group_runs(fleet, reported_findings(fleet), peer_group, Limits.of(config))
    # Nodes that were not tested still have drivers, ports and partners to compare.
    watched = {item.node for item in fleet.evidence if item.reader in STATES} | together.took_part
    seen, all_groups = fleet.has_results | _flags(fleet, watched), groups
    if (seen != fleet.has_results).any():
        all_groups, findings = group_nodes(fleet, config.peers.by, seen)
    findings = settle_states(fleet, all_groups, [*findings, *together.findings])
    findings += [
        *required_findings(fleet, config.require, together.took_part),
        *lacking_beside_peers(fleet, all_groups, together.took_part),
        *partly_verified(fleet),
        *digest_findings(fleet, set(filter(None, past.failing))),
    ]

    given = GroupBaseline("the given baseline", inputs.baseline) if inputs.baseline else None
    baselines = {one.name: given or past.baseline_of(one.name, _names(fleet, one)) for one in groups}
    outcomes = apply_rules(inputs.rules.diagnosis, fleet, _for_rules(fleet, groups, list(baselines.values())))
    findings += rule_findings(outcomes, fleet, groups, inputs.meanings)
    findings += unmatched([*inputs.rules.summary, *inputs.rules.diagnosis], fleet)
    findings += without_baseline(outcomes, fleet)

    series, failing = series_of(fleet), _flags(fleet, past.failing)
    compared = [(replace(group, failing=failing), baselines[group.name]) for group in groups]
    comparisons = compare_all(fleet, compared, series, inputs.meanings, config.peers)
    history = History(tabulate_scores(fleet, comparisons), past)
    slow_devices, doubts = settle(comparisons, fleet, history, config.peers)
    slow = list(map(slow_finding, slow_devices))
    findings += [*slow, *dead_findings(comparisons, fleet, slow), *sliding(history)]
    findings += shared_findings(comparisons, fleet, baselines, config.peers, can_promote=past.is_stored and not given)
    for group in groups:
        findings += missing_findings(fleet, group, series, baselines[group.name])
    for group in all_groups:
        explained = {shared.version for one in comparisons if one.group.name == group.name for shared in one.shared}
        findings += odd_settings(fleet, group, explained)
    if traces := fleet.measurements_of(TRACE):
        findings += straggler_findings(traces, fleet.attributes)
    findings += things_in_common(findings, fleet, groups)
    scores, grown = judge_counters(fleet, history.scores, past)

    by_spec, by_model = hold_to_spec(fleet, inputs.spec, series), hold_to_published(fleet, series)
    findings = [*by_spec.findings, *by_spec.not_by_design([*findings, *grown, *by_model.findings])]
    findings = apply_waivers(fold_overlaps(findings), config.waivers, as_of.date())
    findings += _about_whole_groups(findings, all_groups, fleet)

    coverage.add_comparisons(comparisons)
    judged = {RULES: list(held_by_rules(outcomes)), SPEC: by_spec.held, PUBLISHED: by_model.held}
    for reference, own in judged.items():
        for columns, is_held in own:
            coverage.add_columns(reference, columns, is_held)
    proved = np.flatnonzero(~np.isnan(proved_at := proved_correct_at(fleet)))
    coverage.add("results", RIGHT_RESULTS, proved, proved_at[proved])
    _cover_the_rest(coverage, fleet, history, together.held, by_spec.nodes)
    # These depend on what stands after the waivers, and a waiver never passes a node that sent nothing.
    held = coverage.earned | (~np.isnan(proved_at) & ~coverage.has_speeds)
    last = unjudged(fleet, held, findings, together.took_part, watched_only(fleet, all_groups))
    findings += [finding for finding in last if finding.check == "missing"]
    findings += apply_waivers([finding for finding in last if finding.check != "missing"], config.waivers, as_of.date())

    ruled = [outcome.columns[~np.isnan(outcome.figures).all(axis=1)] for outcome in outcomes]
    ruled += [columns for columns, _ in by_spec.held]
    return Diagnosis(
        Verdicts.of(fleet.nodes, _with_addresses(findings, fleet)),
        scores,
        peer_group,
        {fleet.parsed[column].benchmark for columns in ruled for column in columns.tolist()},
        coverage.by_node(),
        doubts,
        losses_by_version(comparisons),
        _behind_inherited(comparisons, baselines),
    )


def _flags(fleet: Fleet, nodes: Collection[str | None]) -> Flags:
    return np.array([node in nodes for node in fleet.nodes], dtype=bool)


def _names(fleet: Fleet, group: Group) -> list[str]:
    return [fleet.nodes[row] for row in group.rows.tolist()]


def _about_whole_groups(findings: list[Finding], groups: Sequence[Group], fleet: Fleet) -> list[Finding]:
    """What only warns of one node is a finding about the fleet when most of its kind show it."""
    warnings = [finding for finding in findings if finding.severity == "warn"]
    narrow = [finding for finding in warnings if parse_key(finding.metric or "").metric == PCIE_WIDTH]
    below = [finding for finding in warnings if finding.check == "published"]
    by_design = " If they are built so, give their pcie_width in a spec."
    return [
        *(
            replace(one, action=one.action + by_design)
            for one in said_once(narrow, groups, fleet, "have a narrow link")
        ),
        *said_once(below, groups, fleet, "are far below the figures that are published for their model"),
    ]


def _cover_the_rest(coverage: Coverage, fleet: Fleet, history: History, in_groups: set[str], in_spec: Flags) -> None:
    for (_, _, part), rows in history.nodes_with_a_past():
        coverage.add(part, OWN_PAST, rows)
    numbered = list(enumerate(fleet.evidence))
    runs = [place for place, item in numbered if item.group and in_groups.issuperset(fleet.members_of(item))]
    states = [place for place, item in numbered if item.reader in STATES]
    coverage.add_evidence("runs with other nodes", PEERS, runs)
    coverage.add_evidence("state", KNOWN_FAULTS, states)
    rows = np.flatnonzero(in_spec)
    coverage.add("hardware", _OF_FACTS, rows, np.array([fleet.tested_at.get(fleet.nodes[row], np.nan) for row in rows]))


def _behind_inherited(comparisons: Sequence[Comparison], baselines: dict[str, GroupBaseline | None]) -> set[str]:
    behind = {one.group.name for one in comparisons if any(shared.cause == "baseline" for shared in one.shared)}
    return {name for name in behind if (baseline := baselines[name]) and baseline.is_inherited}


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
