"""Blame from the errors that processes printed."""

import re
from collections.abc import Sequence

from fleetvet.model import catalogue
from fleetvet.records import counted
from fleetvet.triage.blame import DEBUG_PROGRAM, TEST_NODE, Blame
from fleetvet.triage.ending import Ending, Placed, earliest, hosts_of
from fleetvet.triage.events import MOST_BUFFERED_LINES

_DEVICE_ERROR = re.compile(r"\[Errno (5|19|30|116|121)\]")  # EIO, ENODEV, EROFS, ESTALE and EREMOTEIO
_SURVIVABLE = ("out_of_memory", "nccl_cuda", "cuda_error")  # errors of a GPU that a process may survive


def hardware_errors(ending: Ending) -> list[Placed]:
    """The errors that only bad hardware gives, wherever they are in the log."""
    return [
        one for one in ending.errors if one.event.is_hardware and one.event.fault and one.event.fault.severity == "fail"
    ]


def hardware_error(ending: Ending) -> Blame | None:
    """A sign that is rated below `fail` counts only if the job made no progress after it, and ranks then waited."""
    certain = hardware_errors(ending)
    likely = [one for one in ending.errors if one.event.is_hardware and ending.is_last(one) and ending.waiting]
    if not (candidates := certain or likely):
        return None
    event, place = _first_of(candidates)
    assert event.fault
    if event.fault.part != "gpu":
        place = place._replace(gpu=None, pci_address=None)
    what = f"had {event.fault.means}"
    return Blame("hardware" if certain else "unclear", what, event.fault.action, [place], event)


def fatal_error(ending: Ending) -> Blame | None:
    """The first error of a process that did not go on to wait with the others."""
    errors = [one for one in ending.unprovoked_errors if _is_sticky(one) or one.process not in ending.waiters]
    ended = {one.process for one in ending.own_exits if one.process is not None}
    last = list(filter(ending.is_last, errors)) or _before_buffered_output(ending, errors)
    if of_ended := [one for one in last if one.process in ended or _is_sticky(one)]:
        return _from_errors(ending, of_ended, last)
    if any(one.is_crash and one.event.origin.local_rank is not None for one in ending.own_exits):
        return None  # torchrun saw a process crash, and the errors ended none
    return _from_errors(ending, last, last) if last else None


def _before_buffered_output(ending: Ending, errors: Sequence[Placed]) -> list[Placed]:
    """The latest errors of processes that then failed, or that the others waited for soon after."""
    failed = {one.process for one in ending.own_exits if not one.is_crash}
    file, line = ending.waiting[0].event.at if ending.waiters else (-1, 0)
    fatal = [
        one
        for one in errors
        if one.process is not None
        if one.process in failed or (one.event.at[0] == file and line - one.event.at[1] <= MOST_BUFFERED_LINES)
    ]
    return [one for one in fatal if one.event.episode == fatal[-1].event.episode]


def doubtful_error(ending: Ending) -> Blame | None:
    """A process may fail and then wait in its clean-up, and the progress after an error may be buffered output."""
    errors = ending.unprovoked_errors
    if last := list(filter(ending.is_last, errors)):
        return _from_errors(ending, last, last)
    near = [one for one in errors if one.event.episode + 1 == ending.log.last_episodes[one.event.at[0]]]
    if not (near and ending.exits) or ending.waiting:
        return None
    found = _from_errors(ending, near, near)
    return found._replace(what=f"{found.what}, though more output followed")


def _is_sticky(one: Placed) -> bool:
    """CUDA repeats such an error to every later call, so the process is lost even if its watchdog times out too."""
    fault = one.event.fault
    return bool(fault and fault.part == "gpu" and fault.name not in _SURVIVABLE)


def _first_of(errors: Sequence[Placed]) -> Placed:
    """A process often prints its error twice, and only once with its rank."""
    first = earliest(errors)
    if first.process is not None and not first.place.assumed:
        return first
    same = (one for one in errors if (one.event.fault, one.event.at[0]) == (first.event.fault, first.event.at[0]))
    stated = (one for one in same if one.event.origin.rank is not None or one.event.origin.pid)
    return next((one for one in stated if first.event.origin.host in (None, one.event.origin.host)), first)


def _most_telling(first: Placed, errors: Sequence[Placed]) -> Placed:
    """Of one process's errors, the one that the catalogue lists first; or else the last, which ended it."""
    own = [one for one in errors if one.process == first.process]
    known = [one for one in own if one.event.fault]
    if first.process is None and not first.event.fault:
        return first
    order = {fault: number for number, fault in enumerate(catalogue.table("job").faults)}
    best = min(known, key=lambda one: order.get(one.event.fault, 0) if one.event.fault else 0, default=own[-1])
    return best._replace(place=first.place)


def _from_errors(ending: Ending, candidates: Sequence[Placed], errors: Sequence[Placed]) -> Blame:
    event, place = _most_telling(_first_of(candidates), candidates)
    fault = event.fault
    alike = [one for one in errors if one.event.fault == fault and (fault or one.event.exception == event.exception)]
    hosts, processes = hosts_of(alike), {one.process for one in alike} - {None}
    what = f"had {fault.means}" if fault else f"raised {event.exception}"
    if len(processes) > 1:
        what += f", as did {counted(len(processes) - 1, 'other rank')}"
        what += f" on {len(hosts):,} nodes in all" * (len(hosts) > 1)
    is_widespread = ending.is_widespread(alike)
    if fault and fault.cause in ("set-up", "program"):
        return Blame(
            "set-up" if fault.cause == "set-up" else "program", what, fault.action, [place], event, is_widespread
        )
    if not fault and _DEVICE_ERROR.search(event.text):
        action = "Check the shared file system." if is_widespread else "Check the node's disks and mounts."
        return Blame("unclear", what, action, [place._replace(gpu=None, pci_address=None)], event, is_widespread)
    if fault and not is_widespread:
        return Blame("unclear", what, TEST_NODE, [place], event)
    return Blame("program", what, DEBUG_PROGRAM, [place], event, is_widespread)
