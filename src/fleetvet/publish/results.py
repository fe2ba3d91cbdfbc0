"""All that a run found, as every output format is given it."""

from collections import Counter
from dataclasses import dataclass, field
from datetime import UTC, datetime
from functools import cached_property
from typing import TYPE_CHECKING, get_args

from fleetvet.diagnose.diagnosis import Diagnosis
from fleetvet.diagnose.folding import causes_of
from fleetvet.diagnose.past import Past
from fleetvet.diagnose.summaries import Summaries
from fleetvet.model.baseline import Proposal
from fleetvet.model.fleet import Fleet
from fleetvet.model.verdicts import Verdicts
from fleetvet.records import counted
from fleetvet.state.layers import newest_tests
from fleetvet.state.recurring import Change, changes

if TYPE_CHECKING:
    from fleetvet.publish.answer import Answer
    from fleetvet.state.carry import Attendance

# When more than this share of such a fleet fails anew, the test is the likelier fault.
MOST_NEW_FAILURES = 0.25
SMALLEST_GUARDED_FLEET = 8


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
    attendance: "Attendance | None" = None  # of a run that carries verdicts over
    answer: "Answer | None" = None  # of a run after a change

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
    def changes(self) -> dict[str, Change]:
        return changes(self.verdicts, self.past)

    @cached_property
    def measured_at(self) -> dict[str, datetime]:
        """Of each node's newest evidence."""
        return {node: datetime.fromtimestamp(int(time), UTC) for node, time in newest_tests(self.fleet).items() if time}

    @cached_property
    def ignored_files(self) -> list[str]:
        return [item.path for item in self.fleet.evidence if item.status == "ignored"]

    @cached_property
    def drain_withheld(self) -> str | None:
        """Why no drain list is proposed."""
        total = len(self.verdicts.verdict)
        anew = sum(self.changes[node] == "new" for node in self.verdicts.nodes_with("fail"))
        if total < SMALLEST_GUARDED_FLEET or anew <= MOST_NEW_FAILURES * total:
            return None
        return (
            f"The drain list is withheld: {anew} of {counted(total, 'node')} fail anew, more than a quarter. "
            "The test, the rules or the baseline are the likelier fault."
        )

    @property
    def notes(self) -> list[str]:
        """Sentences about the run as a whole, for the top of each report."""
        if self.answer:
            return self.answer.sentences
        attendance = [f"{self.attendance}."] if self.attendance else []
        if not self.past.runs:
            return attendance
        counts = Counter(self.changes.values())
        told = ", ".join(f"{counts[change]} {change}" for change in get_args(Change))
        return [*attendance, f"Since the last run: {told}."]

    def change_of(self, node: str) -> Change | None:
        """None in a first run, where every fault would be new."""
        return self.changes.get(node) if self.past.runs else None

    def time_of(self, node: str) -> str | None:
        """Of its newest evidence, in ISO 8601."""
        return self.measured_at[node].isoformat() if node in self.measured_at else None

    def age_of(self, node: str) -> str:
        """Of its newest evidence, such as "3 h"."""
        if node not in self.measured_at:
            return ""
        hours = max(0, (self.as_of - self.measured_at[node]).total_seconds()) / 3600
        return f"{hours:.0f} h" if hours < 48 else f"{hours / 24:.0f} d"
