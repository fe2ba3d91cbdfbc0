"""A member's part in a group's test: find the rails, meet the others, and run one process for each rail."""

import re
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from dataclasses import replace

from fleetvet.model import fabric_request as words
from fleetvet.model.fabric_request import FabricTest
from fleetvet.model.verify_result import Result
from fleetvet.records import Attribute, Finding
from fleetvet.verify import host
from fleetvet.verify.blame import Stopped
from fleetvet.verify.events import BUSY, HOST, Device, Survey
from fleetvet.verify.fabric.meeting import Group, allow_many_files, meet
from fleetvet.verify.fabric.rails import is_rdma, nearest_gpu, pinned_to, rails_that_are_up
from fleetvet.verify.request import Request, Tool
from fleetvet.verify.tools import run_tool
from fleetvet.verify.workers import Worker, run_job

_SERVER_HEAD_START = 1.0  # seconds; perftest's client tries only once
_ON_THE_WIRE = re.compile(
    r"hung|timed? ?out|connection (closed|reset|refused)|unreachable|no route|remote (process|peer)|completion.*error"
    r"|retry.*exceeded|broken pipe",
    re.IGNORECASE,
)


class _CannotTakePart(Exception):
    """With the check and the message of its finding."""


def take_part(request: Request, test: FabricTest) -> Result:
    result = Result(request.node, time.time(), request.seed)
    allow_many_files()
    try:
        with ExitStack() as cleanup:
            for event in _run_command(test, cleanup) if test.command else _run_traffic(request, test, cleanup):
                result.add(event)
    except _CannotTakePart as error:
        result.add(_finding(*error.args))
    except OSError as error:
        result.add(_finding(words.NO_MEETING, f"the meeting failed: {error.strerror or error}"))
    return result


def _run_traffic(request: Request, test: FabricTest, cleanup: ExitStack) -> Iterator[object]:
    gpus = _idle_gpus(test) if host.gpu_vendors() and request.devices != ("cpu",) else ()
    rails = rails_that_are_up(test.rails, with_rdma=bool(gpus))
    yield from _stated(rails)
    if not gpus and any(map(is_rdma, rails)):
        raise _CannotTakePart(words.OWN_TROUBLE, "without a GPU, torch would fall back to TCP on an RDMA rail")
    devices: list[Device] = []
    for rail in rails:
        devices.append(nearest_gpu(rail, gpus, devices) if gpus else HOST)
    # A process for each rail, since NCCL reads its variables once, and a hang must cost that rail alone.
    workers = {
        rail: cleanup.enter_context(Worker(replace(device, number=number), test.patience))
        for number, (rail, device) in enumerate(zip(rails, devices, strict=True))
    }
    for _, event in run_job(list(workers.values()), "fabric.traffic:warm_up"):
        if isinstance(event, Stopped):
            raise _CannotTakePart(words.OWN_TROUBLE, event.reason)
    group = meet(test, cleanup)
    common = group.agree_on(rails)
    try:
        pinned = {
            workers[rail].device.number: (place, rail, pinned_to(rail, group.own_address))
            for place, rail in enumerate(common)
        }
    except OSError as error:
        raise _CannotTakePart(words.OWN_TROUBLE, str(error)) from error
    in_use = [workers[rail] for rail in common]
    for worker, event in run_job(in_use, "fabric.traffic:measure", test, group.host_address, pinned):
        yield _stopped(worker, event, rails[worker.device.number]) if isinstance(event, Stopped) else event


def _idle_gpus(test: FabricTest) -> Sequence[Device]:
    with Worker(HOST, test.patience) as worker:
        events = [event for _, event in run_job([worker], "survey:survey_machine")]
    if not isinstance(survey := events[-1], Survey) or not survey.gpus:
        cause = survey.reason if isinstance(survey, Stopped) else getattr(survey, "error", "")
        raise _CannotTakePart(words.OWN_TROUBLE, f"torch sees no GPU, and would fall back to gloo: {cause}")
    if busy := [gpu for gpu in survey.gpus if gpu.in_use]:
        raise _CannotTakePart(BUSY, f"a job is using {busy[0].label}")
    return survey.gpus


def _stopped(worker: Worker, stopped: Stopped, rail: str) -> Finding:
    check = words.HUNG if _ON_THE_WIRE.search(stopped.reason) else words.OWN_TROUBLE
    if worker.step.what == words.MEETING_STEP or not worker.is_at_work:
        check = words.NO_MEETING
    return _finding(check, f"during {worker.step.what}, {stopped.reason}", rail)


def _run_command(test: FabricTest, cleanup: ExitStack) -> Iterator[object]:
    """Rank 0 runs the site's command, while the others hold their nodes or run its server."""
    is_per_rail = any("{rail}" in word for word in test.command)
    rails = rails_that_are_up(test.rails, with_rdma=True) if is_per_rail else [words.DEFAULT_RAIL]
    yield from _stated(rails)
    group: Group = meet(test, cleanup)
    names, own = test.meeting.names, test.server if group.rank else test.command
    for number, rail in enumerate(group.agree_on(rails)):
        if not number:
            time.sleep(min(max(test.meeting.begins - time.time(), 0), test.patience / 2))
        group.agree_on([])
        if test.server and not group.rank:
            time.sleep(_SERVER_HEAD_START)
        fields = {"rail": rail, "hosts": ",".join(names), "count": str(test.meeting.size)}
        fields["partner"] = test.meeting.host if group.rank else test.meeting.partner
        if own:
            yield run_tool(Tool(rail, tuple(_filled(word, fields) for word in own), test.patience))
    group.agree_on([])


def _filled(word: str, fields: dict[str, str]) -> str:
    return re.sub(r"\{(\w+)\}", lambda found: fields.get(found[1], found[0]), word)


def _stated(rails: Sequence[str]) -> Iterator[Attribute]:
    yield Attribute("", words.RAILS, " ".join(rails))


def _finding(check: str, message: str, rail: str | None = None) -> Finding:
    return Finding(node=None, check=check, severity="unknown", message=message, benchmark=rail)
