"""How a job ended: which processes failed by themselves, and which only waited for them."""

import signal
from bisect import bisect
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from fleetvet.triage.events import Event, JobLog, Kind
from fleetvet.triage.ranks import RankMap
from fleetvet.triage.sightings import Place

MANY_HOSTS = 3  # hardware does not fail on this many at once
_CRASHES = (-signal.SIGKILL, -signal.SIGSEGV, -signal.SIGBUS, -signal.SIGILL, -signal.SIGFPE)
_ORDERLY = (0, -signal.SIGTERM, -signal.SIGINT, -signal.SIGHUP, -signal.SIGPIPE)
_VAGUE = ("nccl_system", "nccl_internal")  # NCCL also gives these when a peer has gone


class Placed(NamedTuple):
    event: Event
    place: Place

    @property
    def process(self) -> object:
        """None where the line does not tell which process wrote it."""
        place = self.place
        if place.rank is not None:
            return place.rank
        number = place.gpu if place.local_rank is None else place.local_rank
        return (place.host, number) if place.host and number is not None else None

    @property
    def stream(self) -> object:
        """The lines of one stream are in the order in which they were written."""
        return self.event.at[0], self.event.origin.task

    @property
    def is_crash(self) -> bool:
        """torchrun reports a SIGTERM as a failure only if it came from outside."""
        is_terminated = self.event.status == -signal.SIGTERM and self.event.origin.local_rank is not None
        return self.event.status in _CRASHES or is_terminated


def hosts_of(lines: Iterable[Placed]) -> set[str]:
    return {one.place.host for one in lines if one.place.host}


def earliest(lines: Sequence[Placed]) -> Placed:
    """By the lines' own times if all have one, since output from many nodes arrives in any order."""
    stamps = [one.event.stamp or () for one in lines]
    if not all(stamps):
        return lines[0]
    over_new_year = {1, 12} <= {stamp[0] for stamp in stamps}
    return lines[min(range(len(lines)), key=lambda index: (over_new_year and stamps[index][0] < 7, stamps[index]))]


@dataclass
class Ending:
    log: JobLog
    ranks: RankMap

    @cached_property
    def all(self) -> list[Placed]:
        return [Placed(event, self.ranks.place_of(event.origin, event.at)) for event in self.log.events]

    def is_last(self, one: Placed) -> bool:
        """True if the line belongs to the job's end, and not to something that the job survived."""
        return (one.event.at[0], one.event.episode) in self._final_episodes

    @cached_property
    def _final_episodes(self) -> set[tuple[int, int]]:
        """Progress between two failures is a restart if the same ranks fail again. If others do, it is output that
        was buffered, or the next node's log."""
        episodes: dict[tuple[int, int], set[tuple[Kind, object]]] = defaultdict(set)
        for one in self.all:
            if one.event.kind in ("waited", "exit"):
                episodes[one.event.at[0], one.event.episode].add((one.event.kind, one.process))
        final = self.log.trailing | set(self.log.last_episodes.items())
        for file, last in self.log.last_episodes.items():
            later = set(episodes.get((file, last), ()))
            for episode in reversed(range(last) if later else ()):
                own = episodes.get((file, episode), set())
                known = {failure for failure in own if failure[1] is not None}
                if len(known & later) > len(known) / 2:
                    break
                if any(kind == "exit" for kind, _ in own) or (own and (file, episode + 1) in final):
                    final.add((file, episode))
                    later |= own
        return final

    def last(self, *kinds: Kind) -> list[Placed]:
        return [one for one in self.all if one.event.kind in kinds and self.is_last(one)]

    def is_widespread(self, lines: Iterable[Placed]) -> bool:
        hosts = len(hosts_of(lines))
        return hosts >= MANY_HOSTS or 1 < hosts == len(self.ranks.hosts)

    @cached_property
    def cancellation(self) -> Placed | None:
        """The scheduler's end of the job, unless a rank failed after it: a requeued job goes on in the same file."""
        if not (cancelled := self.last("cancelled")):
            return None
        waiters = {one.process for one in self.last("waited")}
        failed = (one for one in self.last("exit") if one.event.origin.local_rank is not None and one.event.status > 0)
        went_on = any(one.event.at > cancelled[-1].event.at and one.process not in waiters for one in failed)
        return None if went_on else cancelled[-1]

    def _follows_cancellation(self, one: Placed) -> bool:
        if not self.cancellation:
            return False
        event, cancelled_at = one.event, self.cancellation.event.at
        if event.at[0] == cancelled_at[0]:
            return event.at > cancelled_at
        return event.status == -signal.SIGKILL or bool(event.fault and event.fault.name == "peer_gone")

    def _of_kind(self, kind: Kind) -> list[Placed]:
        return [one for one in self.all if one.event.kind == kind and not self._follows_cancellation(one)]

    @cached_property
    def waiting(self) -> list[Placed]:
        """The lines of the processes that timed out or lost a peer."""
        errors = filter(self.is_last, self._of_kind("error"))
        vague = [one for one in errors if one.event.fault and one.event.fault.name in _VAGUE]
        waits = [*filter(self.is_last, self._of_kind("waited")), *vague * (len({one.process for one in vague}) > 1)]
        if any(one.process is not None for one in waits):  # the bare lines then repeat what these say
            waits = [one for one in waits if one.process is not None or one.place.host]
        return sorted(waits, key=lambda one: one.event.at)

    @cached_property
    def waiters(self) -> set[object]:
        """The processes that waited. Empty if the log does not say which process wrote those lines."""
        return {one.process for one in self.waiting} - {None}

    @cached_property
    def exits(self) -> list[Placed]:
        """Bad ends of processes, of waiters too. A line that gives a rank and its host makes the others needless."""
        stopped_at = min((one.event.at for one in self.last("stopped")), default=None)
        exits = [
            one
            for one in filter(self.is_last, self._of_kind("exit"))
            if one.is_crash or one.event.status not in _ORDERLY
            if not (stopped_at and stopped_at < one.event.at and one.event.status in (-signal.SIGKILL, -signal.SIGTERM))
        ]
        whole = [one for one in exits if one.event.origin.rank is not None and one.place.host]
        reported = hosts_of(whole)
        return [
            one
            for one in exits
            if one.event.origin.rank is not None or not whole or one.place.host not in {None} | reported
        ]

    @cached_property
    def own_exits(self) -> list[Placed]:
        """The bad ends of processes that are not known to have waited."""
        waiting_hosts = {one.place.host for one in self.waiting}

        def is_own(one: Placed) -> bool:
            if one.process in self.waiters:
                return False
            if one.is_crash or (one.process is not None and self.waiters):
                return True
            return not waiting_hosts & {None, one.place.host}

        return list(filter(is_own, self.exits))

    @cached_property
    def errors(self) -> list[Placed]:
        """An error that names no process is given to the next process that exits, since launchers report at once."""
        exits: dict[object, list[Placed]] = defaultdict(list)
        for one in self.exits:
            exits[one.stream].append(one)
            if one.event.origin.task is not None and one.event.origin.rank is None:  # srun's own line has no label
                exits[one.event.at[0], None].append(one)
        is_certain = {stream: len(hosts_of(own)) == 1 for stream, own in exits.items()}

        def placed(error: Placed) -> Placed:
            if error.process is not None or not self.is_last(error):
                return error
            own = exits.get(error.stream, [])
            start = bisect(own, error.event.at, key=lambda one: one.event.at)
            later = (own[index] for index in range(start, len(own))) if start < len(own) else own[-1:]
            found = next((one for one in later if error.place.host in (None, one.place.host)), None)
            if not found or found.event.status == -signal.SIGKILL:
                return error
            return error._replace(
                place=found.place._replace(assumed=not (error.place.host or is_certain[error.stream]))
            )

        return [placed(one) for one in self.all if one.event.kind == "error"]

    @cached_property
    def unprovoked_errors(self) -> list[Placed]:
        """The errors, but for those that a process raised after its own wait or after the job was cancelled."""
        first_wait = {_writer(one): one.event.at for one in reversed(self.waiting)}
        unknown_waits = {one.stream: one.event.at for one in reversed(self.waiting) if one.process is None}
        return [
            one
            for one in self.errors
            if one.event.at <= first_wait.get(_writer(one), one.event.at) and not self._follows_cancellation(one)
            if one.event.origin.rank is not None or one.event.at <= unknown_waits.get(one.stream, one.event.at)
        ]


def _writer(one: Placed) -> object:
    return one.stream if one.process is None else one.process
