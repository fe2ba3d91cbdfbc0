"""The first real error of a job, apart from the ranks that only waited. docs/triage.md lists the steps in order."""

import re
import signal
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Literal, NamedTuple

from fleetvet.model import catalogue
from fleetvet.records import counted
from fleetvet.triage.events import Event, JobLog, Kind
from fleetvet.triage.origins import Origin
from fleetvet.triage.ranks import Place, RankMap

Cause = Literal["hardware", "set-up", "program", "unclear", "stopped", "none"]

_MANY_HOSTS = 3  # hardware does not fail on this many at once
_MOST_SILENT = 0.25  # of the ranks; if more are silent, the launcher ended them before they could time out
_CRASHES = (-signal.SIGKILL, -signal.SIGSEGV, -signal.SIGBUS, -signal.SIGILL, -signal.SIGFPE)
_ORDERLY = (0, -signal.SIGTERM, -signal.SIGINT, -signal.SIGHUP, -signal.SIGPIPE)
_DEVICE_ERROR = re.compile(r"\[Errno (5|19|30|116|121)\]")  # EIO, ENODEV, EROFS, ESTALE and EREMOTEIO
_TEST_IT = (
    "Read the node's kernel log, and test it. If it is sound and the job fails elsewhere next time, debug the program."
)
_DEBUG_IT = "Debug the program; no node needs to be drained."


class Blame(NamedTuple):
    cause: Cause
    what: str  # a clause about the first of `places`, or about the job
    action: str
    places: Sequence[Place] = ()  # the culprit; or several, if the log cannot tell them apart
    event: Event | None = None  # the line that shows it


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


@dataclass
class Ending:
    """A log's events with their places."""

    log: JobLog
    ranks: RankMap

    @cached_property
    def all(self) -> list[Placed]:
        return [Placed(event, self.ranks.place_of(event.origin, event.at)) for event in self.log.events]

    def is_last(self, one: Placed) -> bool:
        return one.event.episode >= self.log.last_episodes[one.event.at[0]]

    def last(self, kind: Kind) -> list[Placed]:
        """Those after the job's last progress."""
        return [one for one in self.all if one.event.kind == kind and self.is_last(one)]

    @cached_property
    def waiting(self) -> list[Placed]:
        """With those whose time-out was followed by output that other ranks had buffered."""
        waits = [one for one in self.all if one.event.kind == "waited"]
        return waits if not self.last("waited") and self._only_exits_follow(waits) else self.last("waited")

    def _only_exits_follow(self, waits: list[Placed]) -> bool:
        return bool(waits) and not self.last("error") and not self.last("stopped") and bool(self.last("exit"))

    @cached_property
    def waiters(self) -> set[object]:
        return {one.process for one in self.waiting}

    @cached_property
    def errors(self) -> list[Placed]:
        """Without those of a process that also waited: it had survived the error, or raised it because of the wait."""
        first_wait = min((one.event.at for one in self.waiting), default=None)

        def is_real(one: Placed) -> bool:
            fault = one.event.fault
            if fault and fault.part == "gpu" and fault.name not in ("out_of_memory", "nccl_cuda", "cuda_error"):
                return True  # CUDA repeats it to every later call, so the watchdog may still time out
            if one.process is not None:
                return one.process not in self.waiters
            return not first_wait or one.event.at[0] != first_wait[0] or one.event.at < first_wait

        return [one for one in self.all if one.event.kind == "error" and is_real(one)]


def blame(ending: Ending) -> Blame:
    steps: list[Callable[[Ending], Blame | None]] = [
        *(_hardware_error, _lost_node, _out_of_memory, _first_error, _crash, _named_as_stuck, _common_peer),
        *(_different_collectives, _silent_ranks, _failed_exit, _error_before_progress, _all_waited, _stopped),
    ]
    found = next(filter(None, (step(ending) for step in steps)), None)
    return found or Blame(
        "none", "the log shows no failure", "If the job did fail, give all its logs, standard error too."
    )


def _earliest(candidates: Sequence[Placed]) -> Placed:
    """By the lines' own times if all have one, since output from many nodes arrives in any order."""
    stamps = [one.event.stamp or () for one in candidates]
    if not all(stamps):
        return candidates[0]
    over_new_year = {1, 12} <= {stamp[0] for stamp in stamps}
    return candidates[
        min(range(len(stamps)), key=lambda index: (over_new_year and stamps[index][0] < 7, stamps[index]))
    ]


def _hardware_error(ending: Ending) -> Blame | None:
    """A certain one counts wherever it is in the log. A warning counts only if the job made no progress after it."""
    faults = [(one, one.event.fault) for one in ending.all if one.event.fault and one.event.fault.cause == "hardware"]
    certain = [one for one, fault in faults if fault.severity == "fail"]
    likely = [one for one, _ in faults if ending.is_last(one) and ending.waiting]
    if not (candidates := certain or likely):
        return None
    first = _best_placed(_earliest(candidates), candidates)
    fault = first.event.fault
    assert fault
    place = first.place if fault.part == "gpu" else first.place._replace(gpu=None, pci_address=None)
    return Blame("hardware" if certain else "unclear", f"had {fault.means}", fault.action, [place], first.event)


def _best_placed(first: Placed, candidates: Sequence[Placed]) -> Placed:
    """A process often prints its error twice, and only once with its rank."""
    if first.process is not None:
        return first
    same = (one for one in candidates if (one.event.fault, one.event.at[0]) == (first.event.fault, first.event.at[0]))
    return next((one for one in same if one.process is not None and first.place.host in (None, one.place.host)), first)


def _lost_node(ending: Ending) -> Blame | None:
    if not (lost := ending.last("node lost")):
        return None
    action = "Check that the node is up, and read its BMC's log and the kernel log of its last boot."
    if named := [one for one in lost if one.event.origin.host]:
        return Blame("hardware", "stopped answering", action, [Place(named[0].place.host)], named[0].event)
    silent = _common_peer(ending) or _silent_ranks(ending)
    places = [Place(place.host, assumed=place.assumed) for place in silent.places[:1]] if silent else []
    what = "stopped answering" if places else "Slurm lost one of the job's nodes; `sinfo -R` shows which"
    return Blame("hardware", what, action, places, lost[0].event)


def _out_of_memory(ending: Ending) -> Blame | None:
    if not (killed := ending.last("out of memory")):
        return None
    first = next((one for one in killed if one.place.host), killed[0])
    action = "Ask for more memory, or use less; no node needs to be drained."
    return Blame(
        "program",
        "was killed for using too much of the host's memory",
        action,
        [first.place._replace(gpu=None)],
        first.event,
    )


def _first_error(ending: Ending) -> Blame | None:
    """After the last progress, or from a process that the others then waited for."""
    last = [one for one in ending.errors if ending.is_last(one)]
    awaited = [one for one in ending.errors if ending.waiting and one.process is not None]
    if not last and awaited and None not in ending.waiters:
        last = [one for one in awaited if one.event.episode == awaited[-1].event.episode]
    return _from_errors(ending, last) if last else None


def _error_before_progress(ending: Ending) -> Blame | None:
    """If nothing else explains the job's end, the progress after an error may only have been buffered output."""
    is_lost = ending.waiting or any(one.event.status not in _ORDERLY for one in ending.last("exit"))
    near = [one for one in ending.errors if one.event.episode + 1 == ending.log.last_episodes[one.event.at[0]]]
    found = _from_errors(ending, near) if is_lost and near else None
    return found and found._replace(cause="unclear", what=f"{found.what}, though the job went on after that")


def _from_errors(ending: Ending, errors: Sequence[Placed]) -> Blame:
    first = _best_placed(_earliest(errors), errors)
    # The same process's next lines may give the cause of a general error, as NCCL's "Last error:" does.
    own = [one for one in errors if one.process == first.process and one.event.fault]
    if own and (first.event.fault or first.process is not None):
        order = {fault: number for number, fault in enumerate(catalogue.table("job").faults)}
        first = min(own, key=lambda one: order.get(one.event.fault, len(order)) if one.event.fault else len(order))
    event, fault, place = first.event, first.event.fault, first.place
    if place.host is None and place.rank is None:  # a bare traceback, whose process only the launcher names
        place = next((one.place for one in _own_exits(ending)), place)
    alike = [one for one in errors if (one.event.fault, one.event.exception) == (fault, event.exception)]
    hosts, processes = {one.place.host for one in alike} - {None}, {one.process for one in alike}
    what = f"had {fault.means}" if fault else f"raised {event.exception}"
    if len(hosts) > 1 or len(processes) > 1:
        what += f", as did {counted(len(processes) - 1, 'other rank')}" + f" on {len(hosts):,} nodes in all" * (
            len(hosts) > 1
        )
    is_everywhere = len(hosts) >= _MANY_HOSTS or (len(hosts) > 1 and len(hosts) == len(ending.ranks.hosts))
    if not fault:
        if _DEVICE_ERROR.search(event.text) and not is_everywhere:
            return Blame("unclear", what, "Check the node's disks and mounts, and the file system.", [place], event)
        return Blame("program", what, _DEBUG_IT, [place], event)
    if fault.cause == "unclear":
        return (
            Blame("program", what, _DEBUG_IT, [place], event)
            if is_everywhere
            else Blame("unclear", what, _TEST_IT, [place], event)
        )
    return Blame("set-up" if fault.cause == "set-up" else "program", what, fault.action, [place], event)


def _own_exits(ending: Ending) -> list[Placed]:
    """The processes that ended badly though they had not waited for another, the best placed first."""
    waiting_hosts = {one.place.host for one in ending.waiting}

    def is_own(one: Placed) -> bool:
        if one.event.status in _CRASHES:
            return one.process not in ending.waiters - {None}
        if one.event.status in _ORDERLY or None in ending.waiters:
            return False
        return one.process not in ending.waiters if one.process is not None else one.place.host not in waiting_hosts

    exits = list(filter(is_own, ending.last("exit")))
    return [one for one in exits if one.place.rank is not None and one.place.host] or exits


def _crash(ending: Ending) -> Blame | None:
    """Slurm kills what is left of a job that it stops."""
    stopped_at = min((one.event.at for one in ending.last("stopped")), default=None)
    crashed = [one for one in _own_exits(ending) if one.event.status in _CRASHES]
    if stopped_at:
        crashed = [one for one in crashed if one.event.status != -signal.SIGKILL or one.event.at < stopped_at]
    return _from_exits(crashed) if crashed else None


def _failed_exit(ending: Ending) -> Blame | None:
    exits = _own_exits(ending)
    return _from_exits(exits) if exits and not ending.waiting and not _was_stopped_first(ending, exits[0]) else None


def _was_stopped_first(ending: Ending, exit: Placed) -> bool:
    return any(one.event.at < exit.event.at for one in ending.last("stopped"))


def _from_exits(exits: Sequence[Placed]) -> Blame:
    (event, place), status = exits[0], exits[0].event.status
    name = next((one.name for one in signal.Signals if one == -status), f"signal {-status}")
    what = f"was killed by {name}" if status < 0 else f"ended with status {status}, and printed no error"
    hosts = {one.place.host for one in exits if one.event.status == status} - {None}
    if len(hosts) >= _MANY_HOSTS or status > 0:
        what += f", as on {counted(len(hosts) - 1, 'other node')}" * (len(hosts) > 1)
        return Blame("program", what, _DEBUG_IT, [place], event)
    memory = "That is most often the kernel's answer to too little memory. " * (status == -signal.SIGKILL)
    return Blame("unclear", what, memory + _TEST_IT, [place], event)


def _named_as_stuck(ending: Ending) -> Blame | None:
    stuck = {one.process: one for one in reversed(ending.last("stuck")) if one.process not in ending.waiters}
    if not stuck or len({one.place.host for one in stuck.values()}) >= _MANY_HOSTS:
        return None
    first = next(reversed(stuck.values()))
    return Blame("unclear", "hung", _TEST_IT, [one.place for one in reversed(stuck.values())], first.event)


def _common_peer(ending: Ending) -> Blame | None:
    """The host that others could not reach: one that says nothing itself, or else the one in all failed transfers."""
    hosts = set(ending.ranks.hosts)
    pairs = [(one, ending.ranks.name_of(one.event.peer)) for one in ending.waiting if one.event.peer]
    transfers = [(one, peer) for one, peer in pairs if one.event.fault and one.event.fault.name == "transfer_failed"]
    action = "Check that the node is up, and its network ports, cables and switch."
    speaking = {one.place.host for one in ending.waiting}
    mute = {peer: one for one, peer in reversed(pairs) if peer not in speaking and peer in hosts}
    if len(mute) == 1 and None not in speaking and not transfers:
        ((peer, one),) = mute.items()
        silent = _silent_ranks(ending)
        places = silent.places if silent and silent.places[0].host == peer else [Place(peer)]
        return Blame("unclear", "closed its connections, and printed no error", _TEST_IT, places, one.event)
    links = {frozenset({one.place.host, peer}) for one, peer in transfers}
    ends = Counter(host for link in links for host in link if host)
    if not (common := [host for host, times in ends.most_common() if times > len(links) / 2]):
        return None
    common = [host for host in common if ends[host] == ends[common[0]]]
    common = [host for host in common if host in mute and len(speaking) > len(hosts) / 2 >= 1] or common
    what = f"is at one end of the failed transfers over {counted(ends[common[0]], 'connection')} between nodes"
    return Blame("unclear", what, action, [Place(host) for host in common], transfers[0][0].event)


def _different_collectives(ending: Ending) -> Blame | None:
    """Only where all are at one number: ranks in different groups are in different collectives by design."""
    by_operation: dict[tuple[str, str, str], list[Placed]] = defaultdict(list)
    for one in ending.waiting:
        if collective := one.event.collective:
            by_operation[collective].append(one)
    is_whole = len(ending.waiters) >= ending.ranks.size
    if len(by_operation) < 2 or len({number for number, _, _ in by_operation}) > 1 or not is_whole:
        return None
    (_, odd, odd_size), *_, (_, usual, size) = sorted(by_operation, key=lambda one: len(by_operation[one]))
    if {odd, usual} & {"SEND", "RECV", "COALESCED"} or (odd == usual and odd.startswith("ALLTOALL")):
        return None
    first = min(by_operation.values(), key=len)[0]
    what = f"was in {odd} of {odd_size or 'some'} elements, and the others in {usual} of {size or 'some'}"
    return Blame("program", what, _DEBUG_IT, [first.place], first.event)


def _silent_ranks(ending: Ending) -> Blame | None:
    """The ranks that the others waited for. A node that is silent as a whole comes before single ranks."""
    ranks, waited = ending.ranks, {one.place.rank for one in ending.waiting}
    if not waited - {None}:
        return None
    first = _earliest(ending.waiting).event
    places = [ranks.place_of(Origin(rank), first.at) for rank in range(ranks.size) if rank not in waited]
    speaking = {one.place.host for one in ending.waiting}
    on_mute_hosts = [place for place in places if place.host and place.host not in speaking]
    hosts = {place.host for place in on_mute_hosts}
    if len(hosts) == 1:
        whole = len(on_mute_hosts) > 1
        places = [Place(hosts.pop(), assumed=on_mute_hosts[0].assumed)] if whole else on_mute_hosts
    elif not places or len(places) > max(1, _MOST_SILENT * ranks.size):
        return None
    exits = {one.place.rank: one for one in _own_exits(ending)}
    if exited := [exits[place.rank] for place in places if place.rank is not None and place.rank in exits]:
        return _from_exits(exited)
    return Blame("unclear", "was silent while the others waited for it", _TEST_IT, places, first)


def _all_waited(ending: Ending) -> Blame | None:
    if not ending.waiting:
        return None
    action = (
        "Give the logs of all nodes, and the job's nodes with --nodes. With NCCL_DEBUG=INFO and "
        "TORCH_NCCL_DUMP_ON_TIMEOUT=1, the next log will tell more."
    )
    what = "ranks waited for one another, and the log does not show for which"
    return Blame("unclear", what, action, event=_earliest(ending.waiting).event)


def _stopped(ending: Ending) -> Blame | None:
    if stops := ending.last("stopped"):
        action = "No node needs to be drained, unless the job had hung by then."
        return Blame("stopped", "the job was cancelled, or reached its time limit", action, event=stops[0].event)
    if signs := ending.last("exit") or [one for one in ending.last("aftermath") if one.event.exception]:
        action = "Give the logs of all nodes, standard error too."
        return Blame(
            "unclear", "the job was lost, and the log does not show its first error", action, event=signs[0].event
        )
    return None
