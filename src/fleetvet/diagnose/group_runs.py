"""Finds the node at fault in multi-node runs. A bad node spoils all its runs, so a good run clears its members."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from fleetvet.model.config import Peers
from fleetvet.model.fleet import Fleet
from fleetvet.model.keys import NCCL_GROUP
from fleetvet.records import Finding, Severity, counted
from fleetvet.support.nodesets import fold

Members = frozenset[str]

FEWEST_RUNS = 3
CLEAR_OF_SPREAD = 4.0
CLEARED_FROM = 0.25  # a node is cleared if this share of its groups went well; a bad node is lucky now and then
_LARGEST_SIZES = 3
_NEAR_THE_BEST = 0.85
_CHECK = "groups"
_RETEST = "Run each of them again with a partner that did well."


class Blame(NamedTuple):
    culprits: dict[str, list[Members]]  # with their bad groups
    undecided: list[tuple[Members, Members]]  # each bad group without a culprit, and its members that are not cleared
    shadowed: set[str]  # nodes that ran only together with a culprit


class GroupRuns(NamedTuple):
    findings: list[Finding]  # the readers' findings, with a group's moved to its culprit; then those on slow nodes
    took_part: set[str]  # nodes in a run that completed
    held: set[str]  # nodes in a run that was compared with others


def assign_blame(is_bad: Mapping[Members, bool]) -> Blame:
    runs = Counter(node for group in is_bad for node in group)
    good = Counter(node for group, bad in is_bad.items() if not bad for node in group)
    suspects = {
        group: frozenset(node for node in group if good[node] < CLEARED_FROM * runs[node])
        for group, bad in is_bad.items()
        if bad
    }
    culprits = {node for uncleared in suspects.values() if len(uncleared) == 1 for node in uncleared}
    while True:
        unexplained = {group: uncleared for group, uncleared in suspects.items() if culprits.isdisjoint(group)}
        # A fault of one adapter spoils only some of a node's groups.
        spoilt = Counter(node for group in unexplained for node in group)
        mostly_bad = {node for node, count in spoilt.items() if count >= FEWEST_RUNS and 2 * count > runs[node]}
        unexplained = {group: uncleared or group & mostly_bad for group, uncleared in unexplained.items()}
        counts = Counter(node for uncleared in unexplained.values() for node in uncleared)
        # With no good run to go by, a node is blamed when it is in more bad groups than any of its partners.
        ahead = set(counts)
        for uncleared in unexplained.values():
            most = max((counts[node] for node in uncleared), default=0)
            leaders = {node for node in uncleared if counts[node] == most}
            ahead -= uncleared - leaders if len(leaders) == 1 else uncleared
        if not ahead:
            break
        culprits |= ahead
    return Blame(
        {node: [group for group in suspects if node in group] for node in sorted(culprits)},
        list(unexplained.items()),
        {node for uncleared in suspects.values() for node in uncleared} - culprits - set(counts),
    )


def judge_group_runs(fleet: Fleet, reported: list[Finding], peer_group: Mapping[str, str], limits: Peers) -> GroupRuns:
    runs = [item for item in fleet.evidence if item.group]
    if not runs:
        return GroupRuns(reported, set(), set())
    members = {run.group: fleet.members_of(run) for run in runs}
    findings, held = _move_faults(fleet, reported, members), set[str]()
    slow: dict[object, Finding] = {}
    for (benchmark, _), speeds in _speeds(fleet, members, peer_group).items():
        if len(speeds) >= FEWEST_RUNS:
            held.update(*speeds)
            for finding in _slow_nodes(benchmark, speeds, limits):
                if (finding.loss or 0) >= (slow.setdefault((finding.node, finding.severity), finding).loss or 0):
                    slow[finding.node, finding.severity] = finding
    took_part = set[str]().union(*(members[run.group] for run in runs if run.status == "complete"))
    findings += [_detach_unknown_host(finding, fleet) for finding in slow.values()]
    return GroupRuns(findings, took_part, held)


def _detach_unknown_host(finding: Finding, fleet: Fleet) -> Finding:
    """A host that only a log names is not a node of the fleet, so its finding becomes one about the fleet."""
    if finding.node is None or finding.node in fleet.row_of:
        return finding
    return replace(finding, node=None, message=f"{finding.node}, which sent no results of its own: {finding.message}")


def _speeds(
    fleet: Fleet, members: Mapping[tuple[str, ...], Members], peer_group: Mapping[str, str]
) -> dict[tuple[str, str], dict[Members, float]]:
    """By benchmark and peer group: each group's bus bandwidth at the largest sizes that most runs have."""
    found: dict[tuple[str, str], dict[Members, list[float]]] = defaultdict(lambda: defaultdict(list))
    for benchmark, columns in fleet.columns_of_benchmark.items():
        if not benchmark.startswith(f"{NCCL_GROUP}:"):
            continue
        by_size = defaultdict(list)
        for column in columns.tolist():
            if (metric := fleet.parsed[column].metric).endswith("_busbw") and not metric.startswith("inplace"):
                by_size[int(metric.split("_")[-2])].append(column)
        cells = {size: fleet.matrix.cells(size_columns) for size, size_columns in by_size.items()}
        runs = {size: len(cells[size].values) for size in cells}
        usual = sorted(size for size in runs if 2 * runs[size] > max(runs.values()))
        # Each value is divided by its size's median, so that a run that lacks a size is not misjudged.
        ratios: list[tuple[tuple[int, int], float]] = []
        for size in usual[-_LARGEST_SIZES:]:
            if (middle := float(np.median(cells[size].values))) > 0:
                ratios += zip(cells[size].positions(), (cells[size].values / middle).tolist(), strict=True)
                largest = middle
        for (row, column), ratio in ratios:
            if group := members.get(fleet.evidence_of(row, column).group):
                found[benchmark, peer_group.get(fleet.nodes[row], "")][group].append(ratio * largest)
    return {kind: {group: float(np.median(rates)) for group, rates in groups.items()} for kind, groups in found.items()}


def _slow_nodes(benchmark: str, speeds: Mapping[Members, float], limits: Peers) -> Iterator[Finding]:
    # Few bad nodes can spoil most of the large groups, so normal is learnt from the better runs.
    values = np.array(list(speeds.values()))
    better = values[values >= _NEAR_THE_BEST * np.quantile(values, 0.75, method="higher")]
    normal = float(np.median(better))
    spread = 1.4826 * float(np.median(np.abs(better / normal - 1))) * (1 + 6 / len(better))
    loss = {group: 1 - speed / normal for group, speed in speeds.items()}
    least = max(limits.warn_from, min(CLEAR_OF_SPREAD * spread, 1 - _NEAR_THE_BEST))
    # A run that is nearly slow clears nobody.
    blame = assign_blame({group: lost >= least for group, lost in loss.items() if not 0.6 * least < lost < least})
    operation = benchmark.partition(":")[2].partition("_")[0]
    threshold = f"{least:.1%} below the usual group"
    about_run = partial(Finding, check=_CHECK, benchmark=benchmark, metric=f"{benchmark}/busbw", threshold=threshold)

    def finding(node: str | None, severity: Severity, lost: float, message: str, action: str) -> Finding:
        figures: dict[str, Any] = {"value": normal * (1 - lost), "reference": normal, "deviation": -lost, "loss": lost}
        return about_run(node=node, severity=severity, message=message, action=action, **(figures if lost else {}))

    for node, groups in blame.culprits.items():
        lost = float(np.median([loss[group] for group in groups]))
        partners = fold(sorted(set[str]().union(*groups) - {node}))
        message = f"{operation} is {lost:.0%} slow in {counted(len(groups), 'group')} that share it, with {partners}"
        severity: Severity = "fail" if lost >= limits.fail_from else "warn"
        yield finding(node, severity, lost, message, "Check its network adapters, cables and switch ports.")
    for group, uncleared in blame.undecided:
        slow = f"{operation} is {loss[group]:.0%} slow on {fold(sorted(group))}"
        for node in sorted(uncleared):
            severity = "unknown" if loss[group] >= limits.fail_from else "warn"
            yield finding(node, severity, loss[group], f"{slow}, and no other run tells which is at fault", _RETEST)
        if not uncleared:
            action = "Repeat that run; if it stays slow, check the switches between them."
            yield finding(None, "info", loss[group], f"{slow}, though each does well with others", action)
    for node in sorted(blame.shadowed):
        message = f"its {operation} ran only beside a slow node, which would hide a fault of its own"
        yield finding(node, "warn", 0.0, message, "Run it again with a partner that did well.")


def _move_faults(fleet: Fleet, reported: list[Finding], members: Mapping[tuple[str, ...], Members]) -> list[Finding]:
    """Move wrong values, errors and hangs to the node that their groups share, or leave them with the log's node."""
    kept, faults = [], defaultdict(list)
    for finding in reported:
        if finding.group in members and finding.severity != "info":
            faults[members[finding.group]].append(finding)
        else:
            kept.append(finding)
    blame = assign_blame({group: group in faults for group in members.values()})
    for node, groups_of_node in blame.culprits.items():
        by_kind = {(fault.check, fault.severity): fault for group in groups_of_node for fault in faults[group]}
        for finding in by_kind.values():
            shared = f"; {counted(len(groups_of_node), 'group')} with this node went wrong"
            kept.append(_detach_unknown_host(replace(finding, node=node, message=finding.message + shared), fleet))
    for group, uncleared in blame.undecided:
        # An error may be any member's doing, but wrong values are too grave to wait for another run.
        found = faults[group]
        kept += [fault if fault.check == "correctness" else replace(fault, severity="unknown") for fault in found]
        suspects = group if not uncleared and any(fault.check == "correctness" for fault in found) else uncleared
        for node in sorted((suspects & fleet.row_of.keys()) - {fault.node for fault in found}):
            kept.append(replace(found[0], node=node, check=_CHECK, severity="unknown", action=_RETEST))
    unjudged = "it ran only in groups that another node spoilt"
    return kept + [
        Finding(node=node, check=_CHECK, severity="unknown", message=unjudged, action=_RETEST)
        for node in sorted(blame.shadowed & fleet.row_of.keys())
    ]
