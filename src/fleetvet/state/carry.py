"""Each node's latest evidence within the age limit, and since its last change."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace
from datetime import datetime

from fleetvet.collect.dating import AGE
from fleetvet.model.config import Config
from fleetvet.model.faults import LAUNCH
from fleetvet.model.fleet import Fleet
from fleetvet.model.incidents import NEVER, State, time_at
from fleetvet.model.keys import FABRIC, family_of
from fleetvet.model.layers import overlay
from fleetvet.model.selection import only_evidence, only_nodes, with_results
from fleetvet.model.verify_result import VERIFIED
from fleetvet.records import Evidence, Finding, Severity
from fleetvet.support.nodesets import is_plain


@dataclass(frozen=True)
class Attendance:
    """How each node came by its verdict."""

    tested: list[str] = field(default_factory=list)
    carried_over: list[str] = field(default_factory=list)
    overdue: list[str] = field(default_factory=list)
    unreachable: list[str] = field(default_factory=list)

    def of(self, nodes: Collection[str]) -> "Attendance":
        return Attendance(*([node for node in own if node in nodes] for own in vars(self).values()))

    def __str__(self) -> str:
        counts = f"{len(self.tested):,} tested, {len(self.carried_over):,} carried over, {len(self.overdue):,} overdue"
        return counts + (f", {len(self.unreachable):,} gave no answer" if self.unreachable else "")


@dataclass(frozen=True)
class Cutoff:
    """Evidence counts if it is young enough, and newer than its node's last change or clearance."""

    state: State
    oldest: datetime

    def counts(self, item: Evidence) -> bool:
        if item.status != "complete" and not item.measured_at:  # a file that is absent has no time
            return True
        return time_at(item.measured_at) >= max(self.oldest, self.state.node(item.node or "").counts_from)


def still_expected(state: State, config: Config) -> list[str]:
    """Without a list of nodes: those whose results still counted in the last nightly run."""
    recent = (name for name, node in state.nodes.items() if node.tested_at > max(state.as_of - config.max_age, NEVER))
    return [] if config.listed_nodes else [name for name in recent if is_plain(name)]


def carry_over(
    tonight: Fleet, stored: Fleet, config: Config, cutoff: Cutoff, left_out: Mapping[str, str], any_age: bool
) -> tuple[Fleet, Attendance]:
    """`left_out` says why a node was not tested. With `any_age`, tonight's files are never too old."""
    tonight = _without_future(tonight)
    fresh = only_evidence(tonight, (replace(cutoff, oldest=NEVER) if any_age else cutoff).counts)
    fleet, verified = overlay(fresh, only_nodes(stored, tonight.nodes)), set(config.verified_nodes)

    def renews_verdict(item: Evidence) -> bool:
        if item.node in verified:
            return item.reader == VERIFIED
        # A sound network says nothing of GPUs whose results have expired.
        return item.reader != FABRIC or set(map(family_of, cutoff.state.node(item.node or "").tests)) <= {FABRIC}

    def tests_in(fleet: Fleet) -> list[Evidence]:
        return [one for one in fleet.evidence if one.is_test and renews_verdict(one)]

    known = {(item.node, item.reader, round(item.measured_at, 3)) for item in stored.evidence}
    judged = {item.node for item in tests_in(fleet)}
    new = {item.node for item in tests_in(fresh) if (item.node, item.reader, round(item.measured_at, 3)) not in known}
    silent = {one.node for one in fresh.findings if one.check in (LAUNCH, "collect") and one.severity == "unknown"}
    refused = {one.node: one for one in with_results(tonight) if not cutoff.counts(one)} if fresh is not tonight else {}

    def why(at: datetime) -> str:
        cause = f"more than {config.max_age_days:g} days ago" if at < cutoff.oldest else "before the node's last change"
        return f"they are from {at:%Y-%m-%d}, {cause}"

    attendance, findings = Attendance(), []
    for name in fleet.nodes:
        node, old_file = cutoff.state.node(name), refused.get(name)
        file_time = time_at(old_file.measured_at) if old_file else NEVER
        if name in silent:
            attendance.unreachable.append(name)
        elif name in judged:
            (attendance.tested if name in new else attendance.carried_over).append(name)
            if old_file and file_time < cutoff.oldest and not any_age:
                findings.append(_finding(name, "warn", f"{old_file.path} does not count: {why(file_time)}"))
        else:
            attendance.overdue.append(name)
            last = node.verified_at if name in verified else max(node.tested_at, file_time)
            message = f"it has no results from the last {config.max_age_days:g} days"
            if old_file or NEVER < last < max(cutoff.oldest, node.counts_from):
                message = f"its last results do not count: {why(max(last, file_time))}"
            message += f"; not tested now, since {left_out[name]}" if name in left_out else ""
            findings.append(_finding(name, "unknown", f"overdue: {message}"))
    return replace(fleet, findings=[*fleet.findings, *findings]), attendance


def _without_future(tonight: Fleet) -> Fleet:
    """Results that are dated in the future replace none of the store's. What they found stands, as does the doubt."""
    doubted = {finding.node for finding in tonight.findings if finding.check == AGE}
    believed = only_evidence(
        tonight, lambda item: bool(item.measured_at) or item.node not in doubted or item.node is None
    )
    return tonight if believed is tonight else replace(believed, findings=tonight.findings)


def _finding(node: str, severity: Severity, message: str) -> Finding:
    return Finding(node=node, check=AGE, severity=severity, message=message, action="Free the node for a test.")
