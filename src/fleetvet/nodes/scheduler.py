"""What a scheduler knows of its nodes, and can do to them. Running a job there is a launcher's work."""

from collections.abc import Mapping
from typing import NamedTuple, Protocol

from fleetvet.records import Verdict
from fleetvet.support.errors import InputError

SLURM, KUBERNETES = "Slurm", "Kubernetes"
ANSWER_SECONDS = 60
HEALTH_DEADLINE = 10.0  # for each program that a prolog waits for


class SchedulerDown(InputError):
    """The scheduler gave no answer, so a change that was asked of it may or may not have happened."""


class Refused(InputError):
    """The scheduler answered, and changed nothing."""


class NodeState(NamedTuple):
    scheduler: str
    state: str  # in the scheduler's words: idle, mixed, drained*, cordoned; empty if it did not answer
    reason: str = ""  # why it is out of service
    idle: bool = False  # a job could start on it now, and have all its GPUs
    in_use: bool = False
    drained: bool = False  # or draining, or cordoned
    down: bool = False
    held: bool = False  # out of service in a way that a drain would overwrite
    address: str = ""  # by which other nodes reach it, if the scheduler knows better than its name
    version: str = ""  # of its record, where the scheduler can refuse a change to a newer one

    @property
    def told(self) -> str:
        return f"{self.scheduler} has it as {self.state}" if self.state else self.reason


class Scheduler(Protocol):
    """Each method raises SchedulerDown or Refused. None of them ends a job or evicts a pod."""

    name: str

    def states(self) -> dict[str, NodeState]: ...

    def state_of(self, node: str) -> NodeState:
        """Read anew, just before a change. It need not tell whether the node is in use."""

    def leaves(self) -> dict[str, str]:
        """By node, the switch or block that is nearest to it. Empty without a topology."""

    def drain(self, node: str, reason: str, seen: NodeState) -> None: ...

    def resume(self, node: str, seen: NodeState) -> None: ...

    def show_verdicts(self, verdicts: Mapping[str, tuple[Verdict, str]]) -> None:
        """Puts each node's verdict and its cause where the scheduler's users can see them, if it has such a place."""
