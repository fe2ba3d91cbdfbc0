"""A verification in progress: sends jobs to the devices' processes, and says what it means when one stops."""

import os
import shlex
import tempfile
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from fleetvet.bundle.archive import inspect_file
from fleetvet.model.verify_result import Outcome, Result
from fleetvet.records import Finding, Severity, verdict_of
from fleetvet.support.errors import InputError
from fleetvet.verify.child import Stopped
from fleetvet.verify.events import BUSY, DRAIN, HOST, Device, Survey
from fleetvet.verify.matmul.suites import Case
from fleetvet.verify.request import BundleFile, Request
from fleetvet.verify.roster import visibility
from fleetvet.verify.workers import Worker, run_job

_CORRECTNESS_CHECKS = ("matmul", "bundle", "soak")
_FIX_SETUP = "Put the cause right and verify the node again."


@dataclass
class Verification:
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
        """Run a job on the workers. With `judges` false, a job that stops leaves the node unknown instead of failed."""
        for worker, event in run_job(workers, job, *arguments):
            if isinstance(event, Stopped):
                severity: Severity = "fail" if judges and event.blames_device else "unknown"
                message = _describe_stop(worker, event)
                event = worker.device.finding(check, severity, message, DRAIN if severity == "fail" else _FIX_SETUP)
            self.result.add(event)
            if isinstance(event, Finding) and event.check == BUSY:
                worker.stop()

    def open_bundles(self) -> list[BundleFile]:
        """Refuse damaged bundles and run ExecuTorch's. Return the others, pinned to the SHA-256 that was read."""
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
                self._report_stop("devices", "fail" if event.blames_device else "unknown", worker, event)
            else:
                self.result.add(event)
        return survey

    def check(self, workers: Sequence[Worker], cases: Sequence[Case], bundles: Sequence[BundleFile]) -> None:
        request = self.request
        self.job(workers, "devices", "hardware:open_device")
        if cases:
            self.job(workers, "matmul", "matmul.check:check_cases", cases, request.seed, self.command)
            suites = [word for suite in dict.fromkeys(case.suite for case in cases) for word in ("--suite", suite)]
            self._compare_devices(workers, "matmul", suites)
        if request.builtin_models and not request.cases:
            self.job(workers, "bundle", "models:check_builtin_models", request.seed, self.command)
        if bundles:
            self.job(workers, "bundle", "models:check_bundles", bundles, self.command)

    def measure(self, workers: Sequence[Worker], host_worker: Worker) -> None:
        self.job(workers, "measure", "measure:measure_device", self.request.seed, self.command)
        self._compare_devices(workers, "measure")
        for worker in workers:
            self.job([worker], "measure", "measure:measure_host_link", self.request.seed)
        if any(worker.alive for worker in workers):  # on a node that is all busy, it would disturb the job
            self.job([host_worker], "measure", "measure:measure_host", self.request.seed)

    def exchange(self, workers: Sequence[Worker]) -> None:
        """Run the collectives, then stop the workers: if one stops the others wait forever, so no device is blamed."""
        group = [worker.device for worker in workers if worker.alive]
        if len(group) < 2:
            return
        rendezvous = Path(self.cleanup.enter_context(tempfile.TemporaryDirectory()), "rendezvous")
        for worker, event in run_job(workers, "collective:exchange", group, str(rendezvous), self.request.seed):
            if isinstance(event, Stopped):
                # NCCL also fails to start for want of shared memory in a container, or on MIG instances.
                started = not worker.step.what.startswith(("starting", "joining"))
                self._report_stop("all-reduce", "fail" if started and event.blames_device else "unknown", worker, event)
                break
            self.result.add(event)
        for worker in workers:
            worker.stop()

    def conclude(self, devices: Sequence[Device], covers_node: bool) -> None:
        """Finding nothing is not enough to pass: every device needs a result that was compared and found right."""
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

    def _compare_devices(self, workers: Sequence[Worker], check: str, options: Sequence[str] = ()) -> None:
        outcomes = [outcome for outcome in self.result.outcomes if outcome.check == check]
        repeat = f"{self.command} {shlex.join([*options, '--seed', str(self.request.seed)])}"
        for finding in find_dissent([worker.device for worker in workers], outcomes, repeat):
            self.result.add(finding)

    def _report_stop(self, check: str, severity: Severity, worker: Worker, stopped: Stopped) -> None:
        message = _describe_stop(worker, stopped)
        action = "Drain the node; look for Xid errors in the kernel log." if severity == "fail" else _FIX_SETUP
        self.result.add(Finding(node=None, check=check, severity=severity, message=message, action=action))


def _describe_stop(worker: Worker, stopped: Stopped) -> str:
    return f"{stopped.reason}; last step: {worker.step.what}"


def find_dissent(devices: Sequence[Device], outcomes: Sequence[Outcome], command: str) -> Iterator[Finding]:
    by_name = {device.name: device for device in devices}
    digests: dict[tuple[str, int, str, int], dict[Device, int]] = defaultdict(dict)
    times_seen: Counter[tuple[str, str]] = Counter()  # two suites may have cases of one name
    for outcome in outcomes:
        times_seen[outcome.device, outcome.name] += 1
        if outcome.digest is not None:
            device, occurrence = by_name[outcome.device], times_seen[outcome.device, outcome.name]
            digests[outcome.name, occurrence, device.model, device.multiprocessors][device] = outcome.digest
    for (case, *_), by_device in digests.items():
        yield from _judge_votes(case, by_device, command)


def _judge_votes(case: str, digests: Mapping[Device, int], command: str) -> Iterator[Finding]:
    usual, votes = Counter(digests.values()).most_common(1)[0]
    for device, digest in digests.items():
        if 2 * votes <= len(digests):
            message = f"the devices disagree on the dense product in case {case}, and none has a majority"
            yield device.finding("matmul", "unknown", message, f"Soak the node: {command} --soak 600", metric=case)
        elif digest != usual:
            message = f"its dense product in case {case} differs from the one that {votes} devices like it agree on"
            yield device.finding("matmul", "fail", message, f"Drain the node. To repeat: {command}", metric=case)
