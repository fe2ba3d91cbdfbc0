"""All that a run found, as every output format is given it."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime
from functools import cached_property
from typing import Any, Literal, get_args

from fleetvet.diagnose.diagnosis import Diagnosis
from fleetvet.diagnose.folding import causes_of
from fleetvet.diagnose.past import Past
from fleetvet.diagnose.summaries import Summaries
from fleetvet.fabric.levels import Limits
from fleetvet.model.baseline import Proposal
from fleetvet.model.fleet import Fleet
from fleetvet.model.incidents import State
from fleetvet.model.verdicts import Verdicts
from fleetvet.publish.answer import Answer
from fleetvet.records import counted
from fleetvet.state.carry import Attendance
from fleetvet.state.judging import is_too_many
from fleetvet.support.advice import command, located
from fleetvet.support.nodesets import fold
from fleetvet.support.times import age

Novelty = Literal["new", "still bad", "recovered"]
_RELEASE = command("release", "--reason", "the failures are real")


@dataclass(frozen=True)
class Results:
    fleet: Fleet
    summaries: Summaries
    diagnosis: Diagnosis
    proposal: Proposal
    past: Past
    as_of: datetime
    run: str | None = None  # in the store
    proposal_number: int | None = None
    already_drained: dict[str, str] = field(default_factory=dict)  # by node, the scheduler's reason
    attendance: Attendance | None = None  # of a run that carries verdicts over
    answer: Answer | None = None  # of a run after a change
    state_before: State = field(default_factory=State)
    state: State = field(default_factory=State)  # after this run
    withheld: list[str] = field(default_factory=list)  # failing nodes that stay off the drain list
    options: Sequence[str] = ()  # with which a command finds the fleet's configuration and store
    limits: Limits = field(default_factory=Limits)  # by which the fabric's picture is coloured
    schedulers: dict[str, str] = field(default_factory=dict)  # by failing node, its scheduler's name where known

    @property
    def verdicts(self) -> Verdicts:
        return self.diagnosis.verdicts

    @cached_property
    def causes(self) -> dict[str, list[str]]:
        """For each node that is not `pass`, worst first."""
        return {
            node: causes_of(self.verdicts.findings[node])
            for node in self.verdicts.nodes_with("fail", "unknown", "warn")
        }

    @cached_property
    def novelty(self) -> dict[str, Novelty]:
        """For the nodes that are, or last were, `fail` or `unknown`. Going from `unknown` to `fail` is new."""
        found: dict[str, Novelty] = {}
        for node, verdict in self.verdicts.verdict.items():
            was = self.state_before.node(node).verdict
            if verdict in ("fail", "unknown"):
                found[node] = "still bad" if was in ("fail", verdict) else "new"
            elif was in ("fail", "unknown"):
                found[node] = "recovered"
        return found

    @cached_property
    def measured_at(self) -> dict[str, datetime]:
        """Of each node's newest evidence."""
        return {node: datetime.fromtimestamp(int(time), UTC) for node, time in self.fleet.tested_at.items() if time}

    @cached_property
    def ignored_files(self) -> list[str]:
        return [item.path for item in self.fleet.evidence if item.status == "ignored"]

    @cached_property
    def drain_withheld(self) -> str | None:
        """Why no drain list is proposed. A few withheld nodes do not keep others off it."""
        held, total = len(self.withheld), len(self.verdicts.verdict)
        if not held or (held < len(self.verdicts.nodes_with("fail")) and not is_too_many(held, total)):
            return None
        return (
            f"The drain list is withheld: {held} of {counted(total, 'node')} are unconfirmed, since more than a "
            "quarter failed anew at once. The test, the rules or the baseline are the likelier fault."
        ) + located(f" Newer evidence confirms them, and so does {_RELEASE}.", self.options) * bool(self.run)

    @property
    def notes(self) -> list[str]:
        """Sentences about the run as a whole, for the top of each report."""
        if self.answer:
            return self.answer.sentences
        notes = [f"{self.attendance}."] if self.attendance else []
        if self.withheld and not self.drain_withheld:
            notes.append(f"Off the drain list until newer evidence confirms them: {fold(self.withheld)}.")
        if not self.past.runs:
            return notes
        counts = Counter(self.novelty.values())
        told = ", ".join(f"{counts[kind]} {kind}" for kind in get_args(Novelty))
        return [*notes, f"Since the last run: {told}."]

    def novelty_of(self, node: str) -> Novelty | None:
        """None in a first run, where every fault would be new."""
        return self.novelty.get(node) if self.past.runs else None

    def coverage_of(self, node: str) -> list[dict[str, Any]]:
        return [covered.as_row() for covered in self.diagnosis.coverage.get(node, ())]

    def time_of(self, node: str) -> str | None:
        """Of its newest evidence, in ISO 8601."""
        return self.measured_at[node].isoformat() if node in self.measured_at else None

    def age_of(self, node: str) -> str:
        """Of its newest evidence."""
        return age(self.measured_at[node], self.as_of) if node in self.measured_at else ""
