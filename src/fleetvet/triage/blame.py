"""What the log says about the cause of a job's end."""

from collections.abc import Sequence
from typing import Literal, NamedTuple

from fleetvet.triage.events import Event
from fleetvet.triage.sightings import Place

Cause = Literal["hardware", "set-up", "program", "unclear", "stopped", "none"]

TEST_NODE = (
    "Read the node's kernel log, and test it. If it is sound and the job fails elsewhere next time, debug the program."
)
DEBUG_PROGRAM = "Debug the program; no node needs to be drained."
CHECK_LOST_NODE = "Check that the node is up, and read its BMC's log and the kernel log of its last boot."
USE_LESS_MEMORY = "Ask for more memory, or use less; no node needs to be drained."
LEAVE_NODES = "No node needs to be drained, unless the job had hung by then."


class Blame(NamedTuple):
    cause: Cause
    what: str  # a clause about `places`, or about the job if there are none
    action: str
    places: Sequence[Place] = ()  # the log cannot tell several apart
    event: Event | None = None  # the line that shows it
    is_widespread: bool = False  # many nodes show it, so the first is no worse than the others

    @property
    def suspects(self) -> Sequence[Place]:
        """A place where the program failed is no suspect."""
        return () if self.cause == "program" or self.is_widespread else self.places

    @property
    def place(self) -> Place:
        """What all the places have in common."""
        return Place._make(
            values[0] if len(set(values)) == 1 else None for values in zip(*self.places or [Place()], strict=True)
        )
