"""Where each rank of a job ran."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TypeVar

from fleetvet.collect.tools.hosts import short_name
from fleetvet.triage.origins import Origin
from fleetvet.triage.sightings import Announcement, Place, Position, Sightings

Value = TypeVar("Value")

_MOST_PER_NODE = 256
_USUAL_PER_NODE = (1, 2, 4, 8)
_SEVERAL_RANGES = re.compile(r"(?<![^,\s])([\w.-]{0,255}+)\[([0-9,-]++)\]([\w.-]{0,255}+)(?![^,\s])")


def matching(names: Iterable[str]) -> Callable[[str], str | None]:
    """A function from a host to the first of `names` that is the same but for its domain."""
    known = {short_name(name): name for name in reversed(list(names))}
    return lambda host: known.get(short_name(host))


def in_written_order(node_set: str) -> str:
    """gpu[09-10,01] becomes gpu[09-10],gpu[01]. Slurm keeps that order, and ClusterShell would sort the numbers."""
    return _SEVERAL_RANGES.sub(
        lambda term: ",".join(f"{term[1]}[{numbers}]{term[3]}" for numbers in term[2].split(",")), node_set
    )


@dataclass
class RankMap:
    seen: Sightings
    given_nodes: Sequence[str] = ()  # the job's, in the launcher's order
    given_per_node: int | None = None
    likely_per_node: int | None = None  # counts only if the log agrees

    @cached_property
    def hosts(self) -> list[str]:
        return list(self.given_nodes or dict.fromkeys(map(self.name_of, [*self.seen.nodes, *self._hosts_in_logs])))

    @cached_property
    def size(self) -> int:
        """How many ranks the job had, at least."""
        if self._stated_size > self._highest_rank or not self._counts:
            return max(self._stated_size, self._highest_rank + 1)
        return max(self._highest_rank // self._counts[0] + 1, len(self._nodes)) * self._counts[0]

    def name_of(self, host: str) -> str:
        """One spelling for each node: torchrun prints the domain, and NCCL and Slurm do not."""
        host = self.seen.host_of_address.get(host, host)
        return self._spelling(host) or host

    def place_of(self, origin: Origin, at: Position) -> Place:
        """A job that was restarted may have had one rank on several hosts, so the position matters."""
        rank = self._rank_of(origin)
        known = Place() if rank is None else self._stated_place(rank, at)
        task = origin.task if rank is None else self._task_of(rank)
        host = origin.host or known.host or self.seen.host_of_task.get(-1 if task is None else task)
        host, assumed = (host, False) if host else self._inferred_host(rank, task, at[0])
        local_rank = _first(origin.local_rank, known.local_rank)
        by_count = None if rank is None else _agreed(rank % count for count in self._counts)
        gpus = (local_rank, origin.gpu, by_count) if self.seen.has_gpus else (origin.gpu,)
        gpu = _first(known.gpu, *gpus)
        return Place(host and self.name_of(host), rank, _first(local_rank, by_count), gpu, known.pci_address, assumed)

    def _rank_of(self, origin: Origin) -> int | None:
        rank = _first(origin.rank, self._rank_of_process.get((origin.host, origin.pid)))
        if rank is not None or origin.task is None:
            return rank
        if self._tasks_are_ranks:
            return origin.task
        sibling, local_rank = self._rank_of_task.get(origin.task), origin.local_rank
        if sibling is None or local_rank is None:
            return None
        return _agreed(sibling - sibling % count + local_rank for count in self._counts)

    def _task_of(self, rank: int) -> int | None:
        return self.seen.task_of_rank.get(rank, rank if self._tasks_are_ranks else None)

    def _stated_place(self, rank: int, at: Position) -> Place:
        if announced := self._world.get(rank):
            return next((one for one in reversed(announced) if one.at <= at), announced[0]).place
        if reported := self.seen.reported.get(rank):
            return next((place for position, place in reported if position >= at), reported[-1][1])
        return Place(self.seen.host_of_rank.get(rank), local_rank=self.seen.local_of_rank.get(rank))

    def _inferred_host(self, rank: int | None, task: int | None, file: int) -> tuple[str | None, bool]:
        """A node's ranks have consecutive numbers, so one of them shows where the others ran."""
        index = None if self._tasks_are_ranks else task
        if rank is not None:
            if host := _agreed(hosts.get(rank // count) for count, hosts in self._hosts_of_blocks.items()):
                return host, False
            index = _first(_agreed(rank // count for count in self._counts), index)
        own = set(map(self.name_of, self.seen.hosts_of_file.get(file, ())))
        has_written = rank is None or not self._counts
        if len(own) == 1 and len(self.seen.hosts_of_file) > 1 and has_written:  # a log for each node
            return own.pop(), False
        if len(self.hosts) == 1 and (self.given_nodes or self.size <= max(self._counts, default=1)):
            return self.hosts[0], False
        return (self._nodes[index], True) if index is not None and index < len(self._nodes) else (None, False)

    @cached_property
    def _hosts_in_logs(self) -> list[str]:
        return [host for hosts in self.seen.hosts_of_file.values() for host in sorted(hosts)]

    @cached_property
    def _spelling(self) -> Callable[[str], str | None]:
        return matching([*self.given_nodes, *sorted(self._hosts_in_logs, key=len)])

    @cached_property
    def _nodes(self) -> Sequence[str]:
        """In order, if it is known. srun's lines give it where it ran one launcher on each node."""
        by_task = [self.seen.host_of_task.get(task, "") for task in range(len(self.seen.host_of_task))]
        is_whole = len(by_task) > 1 and all(by_task) and not self._tasks_are_ranks
        return self.given_nodes or self.seen.nodes or (by_task if is_whole else ())

    @cached_property
    def _highest_rank(self) -> int:
        return max(self.seen.ranks, default=-1)

    @cached_property
    def _stated_size(self) -> int:
        return max((one.size for one in self.seen.announced), default=0)

    @cached_property
    def _world(self) -> dict[int, list[Announcement]]:
        """The largest communicator, unless a higher rank shows that it is only a part of the world."""
        world = defaultdict(list)
        for one in self.seen.announced:
            if one.size == self._stated_size and one.place.rank is not None:
                world[one.place.rank].append(one)
        return {} if 0 < self._stated_size <= self._highest_rank else dict(world)

    @cached_property
    def _rank_of_process(self) -> dict[tuple[str | None, int | None], int]:
        return {(one.place.host, one.pid): rank for rank, own in self._world.items() for one in own if one.pid}

    @cached_property
    def _rank_of_task(self) -> dict[int, int]:
        return {task: rank for rank, task in self.seen.task_of_rank.items()}

    @cached_property
    def _tasks_are_ranks(self) -> bool:
        """srun runs either the ranks, or one launcher on each node."""
        seen = self.seen
        if seen.has_torchrun or any(rank != task for rank, task in seen.task_of_rank.items()):
            return False
        has_several = len(set(seen.host_of_task.values())) < len(seen.host_of_task)
        return has_several or bool(seen.task_of_rank) or self._highest_rank <= max(seen.host_of_task, default=-1)

    @cached_property
    def _host_of_rank(self) -> dict[int, str]:
        seen = self.seen
        tasks = {task: task for task in seen.host_of_task} if self._tasks_are_ranks else seen.task_of_rank
        hosts = {rank: seen.host_of_task.get(task) for rank, task in tasks.items()}
        hosts |= {rank: own[-1].place.host for rank, own in self._world.items()} | seen.host_of_rank
        return {rank: self.name_of(host) for rank, host in hosts.items() if host}

    @cached_property
    def _hosts_of_blocks(self) -> dict[int, dict[int, str]]:
        return {count: {rank // count: host for rank, host in self._host_of_rank.items()} for count in self._counts}

    @cached_property
    def _counts(self) -> list[int]:
        """The likeliest numbers of ranks on a node, ascending. A fact is inferred only if all of them agree on it."""
        if self.given_per_node:
            return [self.given_per_node]
        possible = (count for count in range(1, _MOST_PER_NODE + 1) if self._is_possible(count))
        if (fewest := next(possible, None)) is None:
            return []
        counts = [fewest, *filter(self._is_possible, range(fewest + 1, _USUAL_PER_NODE[-1] + 1))]
        if self.likely_per_node in counts:
            return [self.likely_per_node]
        if self._nodes and len(self.seen.ranks) > 1:  # the highest rank that spoke is then on or near the last node
            return [next((count for count in counts if count in _USUAL_PER_NODE), fewest)]

        def placed(count: int) -> int:
            blocks = {rank // count for rank in self._host_of_rank}
            return sum(rank // count in blocks for rank in self.seen.ranks)

        most = max(map(placed, counts))
        best = [count for count in counts if placed(count) == most]
        return best if self.seen.has_torchrun else [count for count in best if count in _USUAL_PER_NODE] or best

    def _is_possible(self, count: int) -> bool:
        size, nodes = self._stated_size if self._world else 0, len(self._nodes)
        return (
            not size % count
            and not (nodes and (count * nodes <= self._highest_rank or (size and count * nodes < size)))
            and all(rank % count == local for rank, local in self.seen.local_of_rank.items())
            and _lies_in_blocks(self._host_of_rank, count)
            and (self._tasks_are_ranks or _lies_in_blocks(self.seen.task_of_rank, count))
        )


def _lies_in_blocks(owners: Mapping[int, object], count: int) -> bool:
    """True if each block of `count` ranks has one owner, and each owner one block."""
    pairs = {(rank // count, owner) for rank, owner in owners.items()}
    return len(pairs) == len({block for block, _ in pairs}) == len({owner for _, owner in pairs})


def _agreed(values: Iterable[Value]) -> Value | None:
    distinct = set(values)
    return distinct.pop() if len(distinct) == 1 else None


def _first(*numbers: int | None) -> int | None:
    return next((number for number in numbers if number is not None), None)
