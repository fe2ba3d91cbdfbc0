"""What a job's logs say about where its ranks ran."""

from collections import defaultdict
from dataclasses import dataclass, field
from typing import NamedTuple

from fleetvet.triage.origins import Origin

Position = tuple[int, int]  # the file's number, and the line's


class Place(NamedTuple):
    host: str | None = None
    rank: int | None = None
    local_rank: int | None = None
    gpu: int | None = None
    pci_address: str | None = None
    assumed: bool = False  # the log does not state the host; it is inferred from the order of nodes or lines


class Announcement(NamedTuple):
    """A process's place in one communicator, which may be the world or a part of it."""

    at: Position
    size: int
    place: Place
    pid: int | None


@dataclass
class Sightings:
    announced: list[Announcement] = field(default_factory=list)  # as processes start
    reported: dict[int, list[tuple[Position, Place]]] = field(default_factory=lambda: defaultdict(list))  # as they end
    nodes: list[str] = field(default_factory=list)  # in order, if the job printed them
    ranks: set[int] = field(default_factory=set)
    host_of_rank: dict[int, str] = field(default_factory=dict)
    host_of_task: dict[int, str] = field(default_factory=dict)
    host_of_address: dict[str, str] = field(default_factory=dict)
    hosts_of_file: dict[int, set[str]] = field(default_factory=lambda: defaultdict(set))
    task_of_rank: dict[int, int] = field(default_factory=dict)
    local_of_rank: dict[int, int] = field(default_factory=dict)
    has_torchrun: bool = False
    has_gpus: bool = False

    def note(self, origin: Origin, file: int) -> None:
        rank, local_rank, task, host = origin[:4]
        if host:
            self.hosts_of_file[file].add(host)
            if task is not None:
                self.host_of_task[task] = host
        if rank is not None:
            self.ranks.add(rank)
            if host:
                self.host_of_rank[rank] = host
            if task is not None:
                self.task_of_rank[rank] = task
            if local_rank is not None:
                self.local_of_rank[rank] = local_rank
