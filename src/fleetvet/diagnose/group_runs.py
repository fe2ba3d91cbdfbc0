"""Judges other tools' runs over several nodes. The search for blame is in `fleetvet.fabric`."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from fleetvet.fabric.blame import Members, assign_blame
from fleetvet.fabric.findings import CHECK, Wording
from fleetvet.fabric.levels import Limits
from fleetvet.fabric.logged import logged_tests
from fleetvet.fabric.search import Search
from fleetvet.fabric.topology import leaves_from
from fleetvet.model.fleet import Fleet
from fleetvet.model.keys import FABRIC, GROUP_FAMILIES, family_of
from fleetvet.records import Finding, counted

_RETEST = "Run each of them again with a partner that did well."


class GroupRuns(NamedTuple):
    findings: list[Finding]  # the readers' findings, with a group's moved to its culprit; then those on slow nodes
    took_part: set[str]  # nodes in a run that completed
    held: set[str]  # nodes in a run that was compared with others


def judge_group_runs(fleet: Fleet, reported: list[Finding], peer_group: Mapping[str, str], limits: Limits) -> GroupRuns:
    runs = [item for item in fleet.evidence if item.group]
    if not runs:
        return GroupRuns(reported, set(), set())
    members = {run.group: fleet.members_of(run) for run in runs}
    # Our own test was judged when it ran.
    ours = {node for run in runs if run.reader == FABRIC for node in members[run.group]}
    held = ours - {finding.node for finding in reported if finding.check == "reference"}
    findings = _move_faults(fleet, reported, {run.group: members[run.group] for run in runs if run.reader != FABRIC})
    leaf_of, slow = leaves_from(fleet.node_attributes), dict[object, Finding]()
    for test in logged_tests(fleet, peer_group, [family for family in GROUP_FAMILIES if family != FABRIC]):
        search = Search(test.runs, leaf_of, limits)
        held |= search.compared
        for finding in Wording(search, test.rails, test.name).findings():
            subject = finding.node or finding.switches or finding.message, finding.device, finding.severity
            slow[subject] = max(slow.get(subject, finding), finding, key=lambda one: one.loss or 0)
    took_part = set[str]().union(*(members[run.group] for run in runs if run.status == "complete"))
    findings += [_detach_unknown_host(finding, fleet) for finding in slow.values()]
    return GroupRuns([*findings, *_only_in_groups(fleet, took_part)], took_part, held)


def _detach_unknown_host(finding: Finding, fleet: Fleet) -> Finding:
    """A run may outlast a member in the store. The finding on that member becomes one about the fleet."""
    if finding.node is None or finding.node in fleet.row_of:
        return finding
    return replace(finding, node=None, message=f"{finding.node}, which sent no results of its own: {finding.message}")


def _only_in_groups(fleet: Fleet, took_part: set[str]) -> Iterator[Finding]:
    """A partner's log is no test of a node whose peers were tested by themselves."""
    together = np.array([family_of(key.benchmark) in GROUP_FAMILIES for key in fleet.parsed], dtype=bool)
    has_own = fleet.matrix.has_any(np.flatnonzero(~together & ~fleet.is_sensor))
    if 2 * has_own.sum() > len(fleet.nodes):
        has_any = fleet.matrix.has_any(np.flatnonzero(~fleet.is_sensor))
        for node in sorted(took_part & fleet.row_of.keys()):
            if not has_any[fleet.row_of[node]]:
                message = "it took part in runs with other nodes, but sent no results of its own"
                action = "Run the benchmarks on it, and add their output to the sources."
                yield Finding(node=node, check="missing", severity="unknown", message=message, action=action)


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
            kept.append(replace(found[0], node=node, check=CHECK, severity="unknown", action=_RETEST))
    unjudged = "it ran only in groups that another node spoilt"
    return kept + [
        Finding(node=node, check=CHECK, severity="unknown", message=unjudged, action=_RETEST)
        for node in sorted(blame.shadowed & fleet.row_of.keys())
    ]
