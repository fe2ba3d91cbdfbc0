"""Where each rank of a job ran."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

from fleetvet.triage.origins import Origin

Position = tuple[int, int]  # the file's number, and the line's


class Place(NamedTuple):
    host: str | None = None
    rank: int | None = None
    local_rank: int | None = None
    gpu: int | None = None
    pci_address: str | None = None
    assumed: bool = False  # the host comes from the order of the job's nodes, and the log does not state it


class Announcement(NamedTuple):
    """A process's place in one communicator, which may be the world or a part of it."""

    at: Position
    size: int
    place: Place
    pid: int | None


@dataclass
class Sightings:
    """What a job's logs say about its ranks."""

    announced: list[Announcement] = field(default_factory=list)  # as processes start
    reported: dict[int, list[tuple[Position, Place]]] = field(default_factory=lambda: defaultdict(list))  # as they end
    host_of_task: dict[int, str] = field(default_factory=dict)
    host_of_address: dict[str, str] = field(default_factory=dict)
    hosts_of_file: dict[int, set[str]] = field(default_factory=lambda: defaultdict(set))
    task_of_rank: dict[int, int] = field(default_factory=dict)
    highest_rank: int = -1
    has_torchrun: bool = False
    has_gpus: bool = False

    def note(self, origin: Origin, file: int) -> None:
        if origin.host:
            self.hosts_of_file[file].add(origin.host)
            if origin.task is not None:
                self.host_of_task[origin.task] = origin.host
        if origin.rank is not None:
            self.highest_rank = max(self.highest_rank, origin.rank)
            if origin.task is not None:
                self.task_of_rank[origin.rank] = origin.task


@dataclass
class RankMap:
    seen: Sightings
    nodes: Sequence[str] = ()  # the job's, in the launcher's order
    given_per_node: int | None = None

    @cached_property
    def hosts(self) -> list[str]:
        in_logs = (self.name_of(host) for hosts in self.seen.hosts_of_file.values() for host in sorted(hosts))
        return list(self.nodes or dict.fromkeys(in_logs))

    @cached_property
    def size(self) -> int:
        """How many ranks the job had, at least."""
        stated = max((one.size for one in self.seen.announced), default=0)
        size, per_node = max(stated, self.seen.highest_rank + 1), self._stated_per_node or 1
        return max(-(-size // per_node), len(self.nodes)) * per_node if size > stated else size

    def name_of(self, host: str) -> str:
        """As the job's list of nodes spells it, where one of the two has the domain."""
        host = self.seen.host_of_address.get(host, host)
        return self._by_short_name.get(host.partition(".")[0], host)

    def place_of(self, origin: Origin, at: Position) -> Place:
        """A job that was restarted may have had one rank on several hosts, so the position matters."""
        rank = self._rank_of(origin)
        known = Place() if rank is None else self._stated_place(rank, at)
        task = self.seen.task_of_rank.get(rank, origin.task) if rank is not None else origin.task
        host = origin.host or known.host or self.seen.host_of_task.get(-1 if task is None else task)
        host, assumed = (host, False) if host else self._host_by_order(rank, task, at[0])
        local_rank = _first(origin.local_rank, known.local_rank)
        if local_rank is None and rank is not None and self._per_node:
            local_rank = rank % self._per_node
        gpu = _first(known.gpu, origin.gpu, local_rank if self.seen.has_gpus else None)
        return Place(host and self.name_of(host), rank, local_rank, gpu, known.pci_address, assumed)

    def _rank_of(self, origin: Origin) -> int | None:
        if origin.rank is not None:
            return origin.rank
        if (rank := self._rank_of_process.get((origin.host, origin.pid))) is not None or origin.task is None:
            return rank
        if self._tasks_are_ranks:
            return origin.task
        first = self._first_rank_of_task.get(origin.task)
        return None if first is None or origin.local_rank is None else first + origin.local_rank

    def _stated_place(self, rank: int, at: Position) -> Place:
        if announced := self._world.get(rank):
            return next((one for one in reversed(announced) if one.at <= at), announced[0]).place
        if reported := self.seen.reported.get(rank):
            return next((place for position, place in reported if position >= at), reported[-1][1])
        return Place(self._host_of_block.get(rank // (self._per_node or 1)))

    def _host_by_order(self, rank: int | None, task: int | None, file: int) -> tuple[str | None, bool]:
        if len(own := self.seen.hosts_of_file.get(file, ())) == 1 and len(self.seen.hosts_of_file) > 1:
            return next(iter(own)), False  # a log for each node
        if len(self.hosts) == 1 and (self.nodes or self.size <= (self._per_node or 1)):
            return self.hosts[0], False
        place = rank // self._per_node if rank is not None and self._per_node else None
        place = task if place is None and self.seen.has_torchrun else place
        return (self.nodes[place], True) if place is not None and place < len(self.nodes) else (None, False)

    @cached_property
    def _by_short_name(self) -> dict[str, str]:
        return {node.partition(".")[0]: node for node in self.nodes if not node[0].isdigit()}

    @cached_property
    def _world(self) -> dict[int, list[Announcement]]:
        """The largest communicator, unless a higher rank shows that it is only a part of the world."""
        size, world = max((one.size for one in self.seen.announced), default=0), defaultdict(list)
        for one in self.seen.announced:
            if one.size == size and one.place.rank is not None:
                world[one.place.rank].append(one)
        return {} if 0 < size <= self.seen.highest_rank else dict(world)

    @cached_property
    def _rank_of_process(self) -> dict[tuple[str | None, int | None], int]:
        return {(one.place.host, one.pid): rank for rank, own in self._world.items() for one in own if one.pid}

    @cached_property
    def _tasks_are_ranks(self) -> bool:
        return not self.seen.has_torchrun and all(rank == task for rank, task in self.seen.task_of_rank.items())

    @cached_property
    def _reported_places(self) -> list[Place]:
        return [place for own in self.seen.reported.values() for _, place in own]

    @cached_property
    def _first_rank_of_task(self) -> dict[int, int]:
        per_node = self._per_node or 0
        return {task: rank - rank % per_node for rank, task in self.seen.task_of_rank.items() if per_node}

    @cached_property
    def _stated_per_node(self) -> int | None:
        """torchrun may report only some of a node's ranks, but each node's first rank is a multiple of their number."""
        pairs = [(one.rank, one.local_rank) for one in self._reported_places]
        firsts = {rank - local for rank, local in pairs if rank is not None and local is not None}
        fewest = max((local + 1 for _, local in pairs if local is not None), default=0)
        if self.given_per_node or not fewest:
            return self.given_per_node
        if self.nodes and self.seen.highest_rank >= 0:
            fewest = max(fewest, -(-(self.seen.highest_rank + 1) // len(self.nodes)))
        return next((count for count in range(fewest, 129) if not any(first % count for first in firsts)), None)

    @cached_property
    def _per_node(self) -> int | None:
        hosts = len(self.nodes) or len({own[0].place.host for own in self._world.values()} if self._is_whole else ())
        return self._stated_per_node or (-(-self.size // hosts) if hosts and self.size else None)

    @cached_property
    def _is_whole(self) -> bool:
        return len(self._world) == self.size

    @cached_property
    def _host_of_block(self) -> dict[int, str | None]:
        """torchrun gives a node's ranks consecutive numbers, so one of them shows where the others ran."""
        places = self._reported_places if self._per_node and self.seen.has_torchrun else []
        return {(place.rank or 0) // (self._per_node or 1): place.host for place in places}


def _first(*numbers: int | None) -> int | None:
    return next((number for number in numbers if number is not None), None)
