"""One verification of this machine: the order of its parts. Imports no torch."""

import json
import os
import time
from contextlib import ExitStack
from pathlib import Path

from fleetvet.model import catalogue
from fleetvet.model.verify_result import FILE_NAME, Result
from fleetvet.records import Finding
from fleetvet.support.atomic import write_text
from fleetvet.verify import host
from fleetvet.verify.events import BUSY, HOST
from fleetvet.verify.matmul.suites import load_cases
from fleetvet.verify.request import Request
from fleetvet.verify.roster import choose_devices
from fleetvet.verify.tools import query_state, run_tool
from fleetvet.verify.verification import Verification


def verify_machine(request: Request, out: Path) -> Path:
    """Write `out`/verify-result.json and return its path. A bad device is a finding; bad input is an InputError."""
    path = out / FILE_NAME
    out.mkdir(parents=True, exist_ok=True)
    path.unlink(missing_ok=True)  # an earlier pass must not outlive a run that breaks off
    write_text(path, verify(request).to_json())
    return path


def verify(request: Request) -> Result:
    result = _empty_result(request) if request.passive else check_devices(request)
    # Run the site's tools after our processes have left the devices, and never while another job uses one.
    if not request.passive and not any(finding.check == BUSY for finding in result.findings):
        for tool in request.tools:
            result.add(run_tool(tool))
    if not request.cases:  # last, so that it shows the errors that the tests provoked
        for answer in query_state(host.gpu_vendors(), request.deadline_seconds):
            result.add(answer)
    if request.passive and not result.outputs:
        message = "nothing could be read: none of nvidia-smi, rocm-smi, dmesg, journalctl and ibstat answered"
        action = "Install them, or let this user run them."
        result.add(Finding(node=None, check="passive", severity="warn", message=message, action=action))
    return result


def check_devices(request: Request) -> Result:
    """Our own checks and measurements, without any other program."""
    result, cases = _empty_result(request), load_cases(request.suites, request.cases)
    measures = request.measure and not request.cases
    with ExitStack() as cleanup:
        cleanup.enter_context(catalogue.extended(json.loads(request.site_faults)))
        run = Verification(request, result, cleanup)
        native_bundles = run.open_bundles()
        host_worker = run.start(HOST)
        if not (survey := run.survey(host_worker)):
            return result
        roster = choose_devices(request, survey, host.pci_accelerators(), os.environ)
        for finding in roster.findings:
            result.add(finding)
        workers = [host_worker if device == HOST else run.start(device) for device in roster.devices]
        run.check(workers, cases, native_bundles)
        if measures:
            run.measure(workers, host_worker)
        run.compare_devices()
        if request.soak_seconds:
            run.soak(workers, roster.whole_node)
        if measures:
            run.exchange([worker for worker in workers if worker.device.kind == "gpu"])
        run.job([host_worker], "health", "nvml:read_counters", survey.gpus)
        run.conclude(roster.devices, roster.whole_node and bool(cases) and not request.cases)
    return result


def _empty_result(request: Request) -> Result:
    return Result(request.node, time.time(), request.seed, passive=request.passive, since=request.since)
