"""A job of several nodes: one ordinary job on each, started at once, through whichever launcher reaches it."""

import secrets
import time
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace

from fleetvet.model.fabric_request import OWN_TROUBLE, Meeting
from fleetvet.model.verify_result import Result
from fleetvet.nodes.dispatch import result_for
from fleetvet.nodes.jobs import Busy, Job, Launcher
from fleetvet.support.commands import Deadline, NoAnswer
from fleetvet.verify.events import BUSY
from fleetvet.verify.fabric.meeting import allow_many_files


@dataclass
class GroupJob:
    members: tuple[str, ...]
    begins: float = 0.0  # these two are as in Meeting
    is_collective: bool = False

    results: dict[str, Result] = field(default_factory=dict)
    silent: dict[str, str] = field(default_factory=dict)  # by node, why it gave no answer
    busy: dict[str, str] = field(default_factory=dict)
    seconds: float = 0.0
    is_called_off: bool = False  # one member cannot take part, so the others need not wait for it


def run_groups(
    groups: Sequence[GroupJob], launchers: Mapping[str, Launcher], address_of: Callable[[str], str], seconds: float
) -> None:
    """Runs all at once, for `seconds` at most, and fills in their answers."""
    deadlines, started = [Deadline.after(seconds) for _ in groups], time.monotonic()

    def run(group: GroupJob, job: Job, deadline: Deadline) -> None:
        try:
            result = group.results[job.node] = result_for(job, launchers[job.node](job, deadline))
            group.seconds = time.monotonic() - started
            stopping = [one for one in result.findings if one.check in (BUSY, OWN_TROUBLE) and not one.benchmark]
            if not stopping:
                return
            if stopping[0].check == BUSY:
                group.busy[job.node] = stopping[0].message
        except Busy as error:
            group.busy[job.node] = str(error) or "a job took it first"
        except NoAnswer as error:
            if not group.is_called_off or error.status is not None:
                group.silent[job.node] = str(error)
        if deadline.left:
            group.is_called_off = True
            deadline.expire()

    work = [
        (group, job, deadline)
        for group, deadline in zip(groups, deadlines, strict=True)
        for job in _jobs_of(group, address_of)
    ]
    allow_many_files()
    with ThreadPoolExecutor(len(work)) as pool:
        try:
            for future in [pool.submit(run, *item) for item in work]:
                future.result()
        finally:
            for deadline in deadlines:  # an interrupted run cancels its jobs too
                deadline.expire()


def _jobs_of(group: GroupJob, address_of: Callable[[str], str]) -> list[Job]:
    host, partner = map(address_of, group.members[:2])
    meeting = Meeting(
        0, len(group.members), host, partner, secrets.token_hex(16), (), group.begins, group.is_collective
    )
    return [
        Job(node, meeting=replace(meeting, rank=rank, names=() if rank else group.members))
        for rank, node in enumerate(group.members)
    ]
