"""Each node's latest evidence within the age limit, and since its last repair."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime

from fleetvet.model.config import Config
from fleetvet.model.fleet import Fleet
from fleetvet.model.selection import only_evidence, with_results
from fleetvet.nodes.dispatch import LAUNCH
from fleetvet.records import Evidence, Finding, Severity
from fleetvet.state.layers import VERIFIED, is_test, overlay

AGE = "age"


@dataclass(frozen=True)
class Attendance:
    """How each node came by its verdict."""

    tested: list[str] = field(default_factory=list)
    carried_over: list[str] = field(default_factory=list)
    overdue: list[str] = field(default_factory=list)
    unreachable: list[str] = field(default_factory=list)

    def __str__(self) -> str:
        counts = f"{len(self.tested):,} tested, {len(self.carried_over):,} carried over, {len(self.overdue):,} overdue"
        return counts + (f", {len(self.unreachable):,} gave no answer" if self.unreachable else "")


@dataclass(frozen=True)
class Limits:
    oldest: float  # seconds since the epoch
    repairs: Mapping[str, float]
    failed: Sequence[Finding] = ()  # what stood against each node when it was last judged

    def admit(self, item: Evidence) -> bool:
        if item.status != "complete" and not item.measured_at:  # a file that is absent has no time
            return True
        return item.measured_at >= max(self.oldest, self.repairs.get(item.node or "", 0))


def carry_over(
    tonight: Fleet, stored: Fleet, config: Config, limits: Limits, left_out: Mapping[str, str], age_tonight: bool
) -> tuple[Fleet, Attendance]:
    """`left_out` says why a node was not tested. Without `age_tonight`, the files that were read count at any age."""
    fresh = only_evidence(tonight, (limits if age_tonight else replace(limits, oldest=0)).admit)
    fleet = overlay(fresh, only_evidence(stored, limits.admit), limits.failed)
    verified = set(config.verified_nodes)

    def tests_in(evidence: list[Evidence]) -> list[Evidence]:
        return [it for it in evidence if is_test(it) and (it.reader == VERIFIED or it.node not in verified)]

    known = {(it.node, it.reader, round(it.measured_at, 3)) for it in stored.evidence}
    judged = {it.node for it in tests_in(fleet.evidence)}
    new = {it.node for it in tests_in(fresh.evidence) if (it.node, it.reader, round(it.measured_at, 3)) not in known}
    silent = {it.node for it in fresh.findings if it.check in (LAUNCH, "collect") and it.severity == "unknown"}
    last = {
        it.node: it for it in sorted(tests_in([*stored.evidence, *tonight.evidence]), key=lambda it: it.measured_at)
    }
    refused = {it.node: it for it in with_results(tonight) if not limits.admit(it)} if fresh is not tonight else {}

    attendance, findings = Attendance(), []
    for node in fleet.nodes:
        if node in silent:
            attendance.unreachable.append(node)
        elif node in judged:
            (attendance.tested if node in new else attendance.carried_over).append(node)
            if (item := refused.get(node)) and item.measured_at < limits.oldest and age_tonight:
                findings.append(_finding(node, "warn", f"{item.path} does not count: {_why(item, config, limits)}"))
        else:
            attendance.overdue.append(node)
            why = f"its last results do not count: {_why(last[node], config, limits)}" if node in last else None
            why = why or f"it has no results from the last {config.max_age_days:g} days"
            tonight_why = f"; not tested now, since {left_out[node]}" if node in left_out else ""
            findings.append(_finding(node, "unknown", f"overdue: {why}{tonight_why}"))
    return replace(fleet, findings=[*fleet.findings, *findings]), attendance


def _why(item: Evidence, config: Config, limits: Limits) -> str:
    when = f"they are from {datetime.fromtimestamp(max(item.measured_at, 0), UTC):%Y-%m-%d}"
    if item.measured_at < limits.oldest:
        return f"{when}, more than {config.max_age_days:g} days ago"
    return f"{when}, before the node's repair"


def _finding(node: str, severity: Severity, message: str) -> Finding:
    action = "Free the node for a test."
    return Finding(node=node, check=AGE, severity=severity, message=message, action=action)
