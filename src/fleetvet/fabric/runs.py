"""One run of a group of nodes, whichever tool made it."""

from collections.abc import Mapping
from typing import Literal, NamedTuple


class Trouble(NamedTuple):
    """Why a rail has no speed in a run."""

    # "not run": the test could not start, or not on the right transport. That says nothing of the hardware.
    kind: Literal["hung", "down", "wrong", "not run"]
    text: str
    node: str | None = None  # where the cause is known to lie


class GroupRun(NamedTuple):
    members: tuple[str, ...]
    speeds: tuple[float, ...]  # per rail: 0 where it has a trouble, NaN where it was not measured
    benchmark: str = ""
    load: int = 0  # how many groups shared the uplinks of its busiest leaf; 0 if that is not known
    troubles: Mapping[int, Trouble] = {}  # by rail
    evidence: str | None = None
    measured_at: float = 0.0


class Rail(NamedTuple):
    metric: str
    name: str = ""  # empty where a tool measures all of a node's ports together
    device: int | None = None
    is_latency: bool = False  # its speed is then one over the latency
