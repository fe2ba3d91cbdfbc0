"""Which nodes to drain and to resume. It decides only; nodes/applying.py acts."""

from collections import Counter
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass
from datetime import datetime, timedelta
from functools import cached_property
from typing import Literal, NamedTuple

from fleetvet.model.incidents import Incident, State
from fleetvet.nodes.cap import most_out
from fleetvet.nodes.reasons import BY_APPLY, BY_HEALTH, identity_fact, short_reason
from fleetvet.nodes.scheduler import NodeState
from fleetvet.records import Finding, Verdict, counted, name_device
from fleetvet.state.judging import is_too_many
from fleetvet.state.status import Row, status_of
from fleetvet.support.advice import command

_GRAVEST_FIRST = ("wrong result", "error", "failed test")


class Step(NamedTuple):
    """To `leave` a node is right as it is; one that is `blocked` should have been drained or resumed."""

    node: str
    kind: Literal["drain", "resume", "leave", "blocked"]
    text: str  # the reason of a drain or resume, else why nothing is done


@dataclass(frozen=True)
class Planner:
    state: State
    damage: list[Finding]
    states: Mapping[str, NodeState]
    own_reasons: Mapping[str, Collection[str]]  # by node, those that we gave it since we last resumed it
    now: datetime
    max_age: timedelta
    most_out: float | None

    @cached_property
    def rows(self) -> dict[str, Row]:
        return status_of(self.state, self.damage, self.now)

    @cached_property
    def failing(self) -> dict[str, list[Incident]]:
        """By node, its open incidents that no waiver covers. The gravest come first, among nodes too."""
        unwaived = {one["id"] for row in self.rows.values() for one in row["incidents"] if not one["waiver"]}
        found: dict[str, list[Incident]] = {}
        for one in sorted(self.state.open_incidents, key=lambda one: (_GRAVEST_FIRST.index(one.kind), one.opened_at)):
            if one.node and one.id in unwaived:
                found.setdefault(one.node, []).append(one)
        return found

    def verdicts(self) -> dict[str, tuple[Verdict, str]]:
        """By node, with the cause."""
        return {
            node: (row["verdict"], _reason(self.failing[node]) if node in self.failing else short_reason(row["why"]))
            for node, row in self.rows.items()
        }

    def resumes(self) -> Iterator[Step]:
        """A step for each drained node that does not fail, if fleetvet has had to do with it."""
        for node, row in self.rows.items():
            if node in self.failing or not (seen := self.states.get(node)) or not seen.drained:
                continue
            test = command("after-change", "--nodes", node, "--reason", "back in service")
            if not self._is_ours(node):
                if node in self.own_reasons:
                    yield Step(node, "leave", f"its reason was changed since fleetvet drained it: {seen.reason}")
                elif seen.reason.startswith(BY_HEALTH):
                    yield Step(node, "leave", f"resume it by hand, since no incident is known for: {seen.reason}")
            elif row["incidents"]:
                yield Step(node, "leave", "its incident is waived, but not closed; resume it by hand")
            elif row["verdict"] == "unknown":
                yield Step(node, "leave", f"it is unknown: {row['why']}; test it with {test}")
            elif stale := self._staleness(node):
                yield Step(node, "blocked", f"{stale}; test it with {test}")
            else:
                yield Step(node, "resume", seen.reason)

    def drains(self, returning: Collection[str]) -> Iterator[Step]:
        """A step for each failing node. Those that are `returning` to service make room under the cap."""
        pooled = {node: self.states[node] for node in self.rows if node in self.states}
        sizes = Counter(seen.scheduler for seen in pooled.values())
        out = Counter(seen.scheduler for node, seen in pooled.items() if _is_out(seen) and node not in returning)
        for node, incidents in self.failing.items():
            if not (seen := pooled.get(node)):
                yield Step(node, "blocked", "it fails, and no scheduler that answered has a node of that name")
            elif self._is_ours(node):
                yield Step(node, "leave", f"it is drained until its incidents close: {seen.reason}")
            # A node that its own prolog drained is taken over, so that the end of its incident resumes it.
            elif seen.held and not (seen.drained and seen.reason.startswith(BY_HEALTH)):
                yield Step(node, "leave", f"it fails, and someone else took it out of service: {seen.reason}")
            elif objection := self._objection(node):
                yield Step(node, "blocked", objection)
            elif not _is_out(seen) and out[seen.scheduler] >= (most := most_out(sizes[seen.scheduler], self.most_out)):
                pool = f"{seen.scheduler}'s {counted(sizes[seen.scheduler], 'node')}"
                yield Step(node, "blocked", f"it fails, but apply.most_out is reached: {most} of {pool} may be out")
            else:
                out[seen.scheduler] += not _is_out(seen)
                yield Step(node, "drain", BY_APPLY + _reason(incidents))

    def _is_ours(self, node: str) -> bool:
        return self.states[node].drained and self.states[node].reason in self.own_reasons.get(node, ())

    @cached_property
    def _withheld(self) -> set[str]:
        """The failing nodes that must not be drained yet. If too many are withheld, all of them are."""
        decisions = {node: {incident.drain for incident in own} for node, own in self.failing.items()}
        held = {node for node, own in decisions.items() if "withheld" in own and "proposed" not in own}
        return set(self.failing) if is_too_many(len(held), len(self.rows)) else held

    def _objection(self, node: str) -> str:
        if node in self._withheld:
            release = command("release", "--reason", "the failures are real")
            return f"it fails, but is withheld from the drain list until newer evidence, or {release}"
        if all(incident.drain != "proposed" for incident in self.failing[node]):
            return "it fails, but the run that found this has not ended; the next run judges it"
        return self._staleness(node)

    def _staleness(self, node: str) -> str:
        judged_at = self.state.node(node).judged_at
        return f"its verdict is stale: it was last judged on {judged_at:%Y-%m-%d}" * (
            self.now - judged_at > self.max_age
        )


def _is_out(seen: NodeState) -> bool:
    return seen.drained or seen.down


def _reason(incidents: list[Incident]) -> str:
    first, more = incidents[0], len(incidents) - 1
    facts = [name_device(first.device_kind, first.device), identity_fact(first.identities)]
    return short_reason(first.opened_by.message, [*facts, f"incident {first.id}{f' +{more}' * bool(more)}"])
