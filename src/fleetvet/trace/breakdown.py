"""The figures of one device in one trace, shared by the command and the flows."""

from dataclasses import dataclass

FIGURES = ("span_ns", "busy_ns", "idle_ns", "compute_ns", "comm_ns", "memory_ns", "overlap_ns", "exposed_comm_ns")


@dataclass(frozen=True, kw_only=True)
class Breakdown:
    file: str
    node: str | None = None
    rank: int | None  # None if neither the trace nor its file name gives one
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
