"""What a member of a fabric test is asked, and the words of its answer. The bare verifier imports this."""

import re
from dataclasses import dataclass

from fleetvet.support.errors import InputError

# The answer is a verify result. Its keys are RAIL/METRIC, and a finding names its rail as the benchmark.
BOTH_WAYS, OUT, IN, LATENCY = "bw", "bw_out", "bw_in", "lat"  # GB/s in each direction, and microseconds
SECONDS = "seconds"  # from when it was ready to measure until it had ended
RAILS = "rails"  # an attribute: those that are up, with spaces between
OWN_TROUBLE, NO_MEETING, HUNG, WRONG = "fabric-setup", "fabric-meeting", "fabric-hang", "correctness"  # checks
DEFAULT_RAIL = "default"  # the interface that has the node's address
FELL_BACK = re.compile("NCCL INFO Using network Socket")
MEETING_STEP = "meeting its partners"


@dataclass(frozen=True)
class Meeting:
    """Where a group meets. It names no code."""

    rank: int
    size: int
    host: str  # the address of rank 0, which listens
    partner: str  # the address of rank 1
    token: str  # a stale or stray job does not know it
    names: tuple[str, ...] = ()  # of the members; only rank 0 is told
    begins: float = 0.0  # seconds since the epoch, so that groups that share uplinks load them together
    is_collective: bool = False

    def __post_init__(self) -> None:
        for name in (self.host, self.partner, *self.names):  # they may become words of the site's command
            if not re.fullmatch(r"[A-Za-z0-9:][\w.:-]*", name):
                raise InputError(f"{name!r} is not a host's name or address")


@dataclass(frozen=True)
class FabricTest:
    meeting: Meeting
    rails: tuple[str, ...]
    port: int
    seconds: float
    patience: float
    command: tuple[str, ...] = ()
    server: tuple[str, ...] = ()
