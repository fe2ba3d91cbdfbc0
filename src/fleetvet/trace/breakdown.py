"""The figures of one device in one trace, as the command and the flows both hold them."""

from dataclasses import dataclass

FIGURES = ("span_ns", "busy_ns", "idle_ns", "compute_ns", "comm_ns", "memory_ns", "overlap_ns", "exposed_comm_ns")


@dataclass(frozen=True, kw_only=True)
class Breakdown:
    file: str
    node: str | None = None
    rank: int | None  # None where neither the trace nor its name tells
    world_size: int | None
    device: int
    start_ns: int  # of the first device event; since the epoch where the trace tells its base time
    span_ns: int
    busy_ns: int
    idle_ns: int
    compute_ns: int
    comm_ns: int
    memory_ns: int
    overlap_ns: int
    exposed_comm_ns: int

    def figures(self) -> dict[str, int]:
        return {name: getattr(self, name) for name in FIGURES}
