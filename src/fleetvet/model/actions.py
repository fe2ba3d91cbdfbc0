"""What `fleetvet apply` did to a node, as the store records it."""

from typing import Literal

from msgspec import Struct

from fleetvet.model.incidents import Time


class Action(Struct, frozen=True, omit_defaults=True):
    """It is recorded as begun before the scheduler is asked, and once more with its outcome."""

    node: str
    kind: Literal["drain", "resume"]
    scheduler: str
    reason: str  # that a drain gives the node, or that a resume takes off it
    at: Time
    by: str
    outcome: Literal["begun", "done", "failed"]
    cause: str = ""  # why it failed, or why its outcome is not known

    @property
    def title(self) -> str:
        return (
            {"drain": "drained", "resume": "resumed"}[self.kind]
            if self.outcome == "done"
            else f"{self.kind} {self.outcome}"
        )

    @property
    def details(self) -> str:
        return f"in {self.scheduler}, by {self.by}: {self.cause or self.reason}"


class Actions(Struct):
    actions: list[Action]
