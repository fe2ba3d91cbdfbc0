"""One verification of this machine: the order of the jobs, and what it means when one stops. Imports no torch."""

import os
import shlex
import tempfile
import time
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from fleetvet.atomic import write_text
from fleetvet.bundle.archive import inspect_file
from fleetvet.errors import InputError
from fleetvet.records import Finding, Severity, verdict_of
from fleetvet.verify import host
from fleetvet.verify.agreement import find_dissent
from fleetvet.verify.child import Stopped
from fleetvet.verify.events import BUSY, DRAIN, HOST, Device, Survey
from fleetvet.verify.matmul.suites import Case, load_cases
from fleetvet.verify.request import BundleFile, Request
from fleetvet.verify.result import FILE_NAME, Result
from fleetvet.verify.roster import choose_devices, visibility
from fleetvet.verify.tools import query_state, run_tool
from fleetvet.verify.workers import Worker, run_job

_CORRECTNESS_CHECKS = ("matmul", "bundle", "soak")
_FIX_SETUP = "Put the cause right and verify the node again."


def verify_machine(request: Request, out: Path) -> Path:
    """Write `out`/verify-result.json and return its path. A bad device is a finding; bad input is an InputError."""
    path = out / FILE_NAME
    out.mkdir(parents=True, exist_ok=True)
    path.unlink(missing_ok=True)  # an earlier pass must not outlive a run that breaks off
    write_text(path, verify(request).to_json())
    return path


def verify(request: Request) -> Result:
    result = Result(request.node, time.time(), request.seed, passive=request.passive, since=request.since)
    if not request.passive:
        _test_devices(request, result)
        # After our own processes have left the devices, and never beside a job.
        is_busy = any(finding.check == BUSY for finding in result.findings)
        for tool in () if is_busy else request.tools:
            result.add(run_tool(tool))
    if not request.cases:  # last, so that it shows the errors that the tests provoked
        for answer in query_state(host.gpu_vendors(Path("/")), request.deadline_seconds):
            result.add(answer)
    if request.passive and not result.outputs:
        message = "nothing could be read: none of nvidia-smi, rocm-smi, dmesg, journalctl and ibstat answered"
        action = "Install them, or let this user run them."
        result.add(Finding(node=None, check="passive", severity="warn", message=message, action=action))
    return result


def _test_devices(request: Request, result: Result) -> None:
    cases = load_cases(request.suites, request.cases)
    with ExitStack() as cleanup:
        run = Run(request, result, cleanup)
        native_bundles = run.open_bundles()
        host_worker = run.start(HOST)
        if survey := run.survey(host_worker):
            roster = choose_devices(request, survey, host.pci_accelerators(Path("/")), os.environ)
            for finding in roster.findings:
                run.result.add(finding)
            workers = [host_worker if device == HOST else run.start(device) for device in roster.devices]
            run.check(workers, cases, native_bundles)
            if request.measure and not request.cases:
                run.measure(workers, host_worker)
            if request.soak_seconds:
                run.job(workers, "soak", "soak:soak_device", request.soak_seconds, request.seed, run.command)
            if request.measure and not request.cases:
                run.exchange([worker for worker in workers if worker.device.kind == "gpu"])
            run.job([host_worker], "health", "nvml:read_counters", survey.gpus)
            run.conclude(roster.devices, roster.whole_node and bool(cases) and not request.cases)


@dataclass
class Run:
    request: Request
    result: Result
    cleanup: ExitStack

    @property
    def command(self) -> str:
        """How a command that repeats a check begins."""
        variables = [f"{name}={shlex.quote(value)}" for name, value in visibility(os.environ).items()]
        return " ".join([*variables, self.request.program])

    def start(self, device: Device) -> Worker:
        return self.cleanup.enter_context(Worker(device, self.request.deadline_seconds))

    def job(self, workers: Sequence[Worker], check: str, job: str, *arguments: Any, judges: bool = True) -> None:
        """Where it does not `judge`, a job that stops leaves the node unknown and does not fail it."""
        for worker, event in run_job(workers, job, *arguments):
            if isinstance(event, Stopped):
                severity: Severity = "fail" if judges and event.blames_device else "unknown"
                message = _how_it_stopped(worker, event)
                event = worker.device.finding(check, severity, message, DRAIN if severity == "fail" else _FIX_SETUP)
            self.result.add(event)
            if isinstance(event, Finding) and event.check == BUSY:
                worker.stop()

    def open_bundles(self) -> list[BundleFile]:
        """Refuse any that is damaged, and run ExecuTorch's. Returns the others, pinned to the bytes that were seen."""
        summaries = [inspect_file(Path(file.path), file.sha256) for file in self.request.bundles]
        native, worker = [], None
        for given, summary in zip(self.request.bundles, summaries, strict=True):
            file = BundleFile(given.path, summary.sha256)
            worker = worker if worker and worker.alive else self.start(HOST)
            for _, event in run_job([worker], "models:open_bundle", file):
                if isinstance(event, Stopped):
                    named = event.reason.startswith(str(Path(file.path)))
                    raise InputError(event.reason if named else f"{file.path}: cannot be loaded: {event.reason}")
            if summary.manifest:
                native.append(file)
                continue
            # Damage inside the program shows only when it runs, so a crash here does not prove the host bad.
            self.job([worker], "bundle", "models:check_bundles", [file], self.command, judges=False)
            message = f"{file.path} ran in ExecuTorch's runtime, which tests the host's CPU and no accelerator"
            self.result.add(HOST.finding("bundle", "info", message))
        if worker:
            worker.stop()
        return native

    def survey(self, worker: Worker) -> Survey | None:
        survey = None
        for _, event in run_job([worker], "survey:survey_machine"):
            if isinstance(event, Survey):
                survey = event
            elif isinstance(event, Stopped):
                self._about_node("devices", "fail" if event.blames_device else "unknown", worker, event)
            else:
                self.result.add(event)
        return survey

    def check(self, workers: Sequence[Worker], cases: Sequence[Case], bundles: Sequence[BundleFile]) -> None:
        request = self.request
        self.job(workers, "devices", "hardware:open_device")
        if cases:
            self.job(workers, "matmul", "matmul.check:check_cases", cases, request.seed, self.command)
            suites = [word for suite in dict.fromkeys(case.suite for case in cases) for word in ("--suite", suite)]
            repeat = f"{self.command} {shlex.join(suites)} --seed {request.seed}"
            for finding in find_dissent([worker.device for worker in workers], self.result.outcomes, repeat):
                self.result.add(finding)
        if request.builtin_models and not request.cases:
            self.job(workers, "bundle", "models:check_builtin_models", request.seed, self.command)
        if bundles:
            self.job(workers, "bundle", "models:check_bundles", bundles, self.command)

    def measure(self, workers: Sequence[Worker], host_worker: Worker) -> None:
        self.job(workers, "measure", "measure:measure_device", self.request.seed, self.command)
        for worker in workers:
            self.job([worker], "measure", "measure:measure_host_link", self.request.seed)
        if any(worker.alive for worker in workers):  # on a node that is all busy, it would disturb the job
            self.job([host_worker], "measure", "measure:measure_host", self.request.seed)

    def exchange(self, workers: Sequence[Worker]) -> None:
        """The last job of these workers: when one stops, the others wait for it forever, and none is to blame."""
        group = [worker.device for worker in workers if worker.alive]
        if len(group) < 2:
            return
        rendezvous = Path(self.cleanup.enter_context(tempfile.TemporaryDirectory()), "rendezvous")
        for worker, event in run_job(workers, "collective:exchange", group, str(rendezvous), self.request.seed):
            if isinstance(event, Stopped):
                # NCCL also fails to start for want of shared memory in a container, or on MIG instances.
                started = not worker.step.what.startswith(("starting", "joining"))
                self._about_node("all-reduce", "fail" if started and event.blames_device else "unknown", worker, event)
                break
            self.result.add(event)
        for worker in workers:
            worker.stop()

    def conclude(self, devices: Sequence[Device], covers_node: bool) -> None:
        """Silence is not a pass: every device needs a result that was compared and found right."""
        result = self.result
        passed = [outcome for outcome in result.outcomes if outcome.status == "passed"]
        asked = ("matmul",) if self.request.suites else _CORRECTNESS_CHECKS
        proven = {outcome.device for outcome in passed if outcome.check in asked}
        if verdict_of(result.findings) in ("pass", "warn"):
            for device in devices:
                if device.name not in proven:
                    message = f"not judged: no {' or '.join(asked)} result was compared on it"
                    result.add(device.finding(asked[0], "unknown", message, "Give it cases that it can run."))
        result.proves_correct = covers_node and bool(devices) and verdict_of(result.findings) in ("pass", "warn")

    def _about_node(self, check: str, severity: Severity, worker: Worker, stopped: Stopped) -> None:
        message = _how_it_stopped(worker, stopped)
        action = "Drain the node; look for Xid errors in the kernel log." if severity == "fail" else _FIX_SETUP
        self.result.add(Finding(node=None, check=check, severity=severity, message=message, action=action))


def _how_it_stopped(worker: Worker, stopped: Stopped) -> str:
    return f"{stopped.reason}; last step: {worker.step.what}"
