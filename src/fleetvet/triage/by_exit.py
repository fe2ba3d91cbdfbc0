"""Blame from what the launcher and the scheduler say about the end of a process, a node or the job."""

import signal
from collections.abc import Sequence

from fleetvet.records import counted
from fleetvet.triage import by_waiting
from fleetvet.triage.blame import CHECK_LOST_NODE, DEBUG_PROGRAM, LEAVE_NODES, TEST_NODE, USE_LESS_MEMORY, Blame
from fleetvet.triage.ending import Ending, Placed, earliest, hosts_of
from fleetvet.triage.sightings import Place

_BUGS = (-signal.SIGSEGV, -signal.SIGFPE, -signal.SIGABRT)  # in several processes, these are the program's
_USUAL_CAUSES = {
    -signal.SIGKILL: "That is most often the kernel's answer to too little memory. ",
    -signal.SIGBUS: "That is most often a full /dev/shm, or a mapped file that was changed. ",
    -signal.SIGTERM: "A person or another program sent that. ",
}


def lost_node(ending: Ending) -> Blame | None:
    if not (lost := ending.last("node lost")):
        return None
    if named := [one for one in lost if one.event.origin.host]:
        return Blame("hardware", "stopped answering", CHECK_LOST_NODE, [Place(named[0].place.host)], named[0].event)
    silent = by_waiting.common_peer(ending) or by_waiting.silent_ranks(ending)
    if silent and silent.place.host:
        place = Place(silent.place.host, assumed=silent.place.assumed)
        return Blame("hardware", "stopped answering", CHECK_LOST_NODE, [place], lost[0].event)
    what = "Slurm lost one of the job's nodes; `sinfo -R` shows which"
    return Blame("hardware", what, CHECK_LOST_NODE, event=lost[0].event)


def out_of_memory(ending: Ending) -> Blame | None:
    if not (killed := ending.last("out of memory")):
        return None
    event, place = next((one for one in killed if one.event.origin.host), killed[0])
    rank = next(
        (one.place.rank for one in ending.own_exits if one.is_crash and one.place.host == place.host), place.rank
    )
    what = "was killed for using too much of the host's memory"
    return Blame("program", what, USE_LESS_MEMORY, [Place(place.host, rank)], event)


def crash(ending: Ending) -> Blame | None:
    crashed = [one for one in ending.own_exits if one.is_crash]
    return _from_exits(ending, crashed) if crashed else None


def failed_exit(ending: Ending) -> Blame | None:
    """Blame the first bad exit. If ranks waited and several nodes have such exits, those ranks probably waited too."""
    exits, stops = ending.own_exits, ending.last("stopped")
    if ending.waiting:
        exits = [one for one in exits if one.process is not None or one.place.host]
    if not exits or any(one.event.at < exits[0].event.at for one in stops):
        return None
    return None if ending.waiting and len(hosts_of(exits)) > 1 else _from_exits(ending, exits)


def stop(ending: Ending) -> Blame | None:
    if not (stops := ending.last("cancelled", "stopped")):
        return None
    return Blame("stopped", "the job was cancelled, or reached its time limit", LEAVE_NODES, event=stops[0].event)


def unexplained_end(ending: Ending) -> Blame | None:
    if not (signs := ending.last("exit") or [one for one in ending.last("aftermath") if one.event.exception]):
        return None
    what = "the job was lost, and the log does not show its first error"
    return Blame("unclear", what, "Give the logs of all nodes, standard error too.", event=signs[0].event)


def _from_exits(ending: Ending, exits: Sequence[Placed]) -> Blame:
    event, place = earliest(exits)
    status, alike = event.status, [one for one in exits if one.event.status == event.status]
    name = next((one.name for one in signal.Signals if one == -status), f"signal {-status}")
    what = f"was killed by {name}" if status < 0 else f"ended with status {status}"
    if (hosts := len(hosts_of(alike))) > 1:
        what += f", like processes on {counted(hosts - 1, 'other node')}"
    is_bug = status in _BUGS and len({one.process for one in alike} - {None}) > 1
    if status > 0 or is_bug or ending.is_widespread(alike):
        return Blame("program", what, _USUAL_CAUSES.get(status, "") + DEBUG_PROGRAM, [place], event)
    return Blame("unclear", what, _USUAL_CAUSES.get(status, "") + TEST_NODE, [place], event)
