"""A verification in progress: sends jobs to the devices' processes, and says what it means when one stops."""

import os
import shlex
import tempfile
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from fleetvet.bundle.archive import inspect_file
from fleetvet.model.digests import ATTRIBUTES, CHECKS, Digests, find_dissent, shortened
from fleetvet.model.keys import INVENTORY, spell_key
from fleetvet.model.verify_result import Measurement, Result
from fleetvet.records import Finding, Severity, counted, verdict_of
from fleetvet.support.errors import InputError
from fleetvet.verify.blame import Stopped
from fleetvet.verify.events import DRAIN, HOST, JOINING, Device, Likeness, Product, Survey, Unusable, drain_and_repeat
from fleetvet.verify.matmul.suites import Case
from fleetvet.verify.request import BundleFile, Request
from fleetvet.verify.roster import visibility
from fleetvet.verify.workers import Worker, run_job

_CORRECTNESS_CHECKS = ("matmul", "bundle", "soak")
_DRAIN_NODE = "Drain the node; look for Xid errors in the kernel log."


@dataclass
class Verification:
    request: Request
    result: Result
    cleanup: ExitStack
    likeness: dict[Device, str] = field(default_factory=dict)
    products: defaultdict[Device, dict[str, int]] = field(default_factory=lambda: defaultdict(dict))  # digests by case
    digests: list[tuple[Device, Digests]] = field(default_factory=list)

    @property
    def command(self) -> str:
        """How a command that repeats a check begins."""
        variables = [f"{name}={shlex.quote(value)}" for name, value in visibility(os.environ).items()]
        return " ".join([*variables, self.request.program])

    def start(self, device: Device) -> Worker:
        return self.cleanup.enter_context(Worker(device, self.request.deadline_seconds))

    def job(self, workers: Sequence[Worker], check: str, job: str, *arguments: Any, judges: bool = True) -> None:
        """Run a job on the workers. With `judges` false, a job that stops leaves the node unknown instead of failed."""
        stops = {}
        for worker, event in run_job(workers, job, *arguments):
            match event:
                case Stopped():
                    stops[worker] = event if judges else event._replace(blames_device=False)
                case Likeness():
                    self.likeness[worker.device] = event.value
                case Product():
                    self.products[worker.device][event.case] = event.digest
                case Digests():
                    self.digests.append((worker.device, event))
                case Unusable():
                    worker.stop()
                    event = event.finding
            self.result.add(event)
        for worker, stopped in stops.items():
            if stopped.is_kernel_crash and (others := self._like_devices_that_went_on(worker, workers)):
                reason = f"{stopped.reason}, in work that {counted(others, 'like device')} finished"
                stopped = stopped._replace(reason=reason, blames_device=True)
            self.result.add(worker.device.finding(check, *_judge_stop(worker, stopped, DRAIN)))

    def _like_devices_that_went_on(self, stopped: Worker, workers: Sequence[Worker]) -> int:
        """How many devices like the stopped one finished the job, or 0 if fewer than half did."""
        alike = [one for one in workers if self.likeness.get(one.device) == self.likeness.get(stopped.device)]
        count = sum(worker.alive for worker in alike)
        return count if 2 * count >= len(alike) else 0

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
                self._report_stop("devices", worker, event)
            else:
                self.result.add(event)
        return survey

    def check(self, workers: Sequence[Worker], cases: Sequence[Case], bundles: Sequence[BundleFile]) -> None:
        request = self.request
        self.job(workers, "devices", "hardware:open_device")
        if cases:
            self.job(workers, "matmul", "matmul.check:check_cases", cases, request.seed, self.command)
        if request.builtin_models and not request.cases:
            self.job(workers, "bundle", "models:check_builtin_models", request.seed, self.command)
            self.job(workers, "bundle", "replay:replay_training", request.seed, self.command)
        if bundles:
            self.job(workers, "bundle", "models:check_bundles", bundles, self.command)

    def measure(self, workers: Sequence[Worker], host_worker: Worker) -> None:
        self.job(workers, "memory", "memory:check_memory", self.request.seed)
        self.job(workers, "measure", "measure:measure_device", self.request.seed, self.command)
        for worker in workers:
            self.job([worker], "measure", "measure:measure_host_link", self.request.seed)
        if any(worker.alive for worker in workers):  # on a node that is all busy, it would disturb the job
            self.job([host_worker], "measure", "measure:measure_host", self.request.seed)

    def soak(self, workers: Sequence[Worker], covers_node: bool) -> None:
        """Soak the devices. If all of the node's devices pass, record the length for a spec's `burn_seconds`."""
        seconds = self.request.soak_seconds
        self.job(workers, "soak", "soak:soak_device", seconds, self.request.seed, self.command)
        passed = [one for one in self.result.outcomes if (one.check, one.status) == ("soak", "passed")]
        if covers_node and workers and len(passed) == len(workers):
            self.result.add(Measurement(spell_key(INVENTORY, "burn_soak_seconds"), seconds))

    def exchange(self, workers: Sequence[Worker]) -> None:
        """Run the collectives, then stop the workers: if one stops the others wait forever, so no device is blamed."""
        group = [worker.device for worker in workers if worker.alive]
        if len(group) < 2:
            return
        rendezvous = Path(self.cleanup.enter_context(tempfile.TemporaryDirectory()), "rendezvous")
        stops = []
        for worker, event in run_job(workers, "collective:exchange", group, str(rendezvous), self.request.seed):
            if isinstance(event, Stopped):
                stops.append((worker, event))
                if not event.is_victim:  # else the rank that it lost is about to report
                    break
            self.result.add(event)
        for worker, stopped in stops[-1:]:
            # NCCL also hangs or dies at its start for want of shared memory in a container, or on MIG instances.
            is_unproven = worker.step == JOINING and not stopped.fault
            self._report_stop("all-reduce", worker, stopped._replace(blames_device=False) if is_unproven else stopped)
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

    def compare_devices(self) -> None:
        """Hold the node's like devices against each other, and record their digests for the fleet to compare."""
        voters: dict[Digests, list[Device]] = defaultdict(list)
        for device, digests in [*self._digests_of_products(), *self.digests]:
            voters[digests].append(device)
            self.result.add(device.attribute(ATTRIBUTES[digests.workload], digests.to_text()))
        suites = [word for suite in self.request.suites for word in ("--suite", suite)]
        repeat = f"{self.command} {shlex.join([*suites, '--seed', str(self.request.seed)])}"
        for dissent in find_dissent(voters):
            check, message = CHECKS[dissent.digests.workload], dissent.describe("like devices of the node")
            action = drain_and_repeat(repeat) if dissent.majority else f"Soak it: `{repeat} --soak 600`"
            severity: Severity = "fail" if dissent.majority else "unknown"
            self.result.add(dissent.voter.finding(check, severity, message, action, metric=dissent.metric))

    def _digests_of_products(self) -> Iterator[tuple[Device, Digests]]:
        for device, likeness in self.likeness.items():
            if own := self.products[device]:
                yield device, Digests("products", self.request.seed, likeness, tuple(own), shortened(own.values()))

    def _report_stop(self, check: str, worker: Worker, stopped: Stopped) -> None:
        severity, message, action = _judge_stop(worker, stopped, _DRAIN_NODE)
        self.result.add(Finding(node=None, check=check, severity=severity, message=message, action=action))


def _judge_stop(worker: Worker, stopped: Stopped, drain: str) -> tuple[Severity, str, str]:
    """The severity, message and action."""
    meaning = f" ({stopped.fault.means})" if stopped.fault and stopped.fault.cause != "program" else ""
    message = f"{stopped.reason}{meaning}; last step: {worker.step.what}"
    return "fail" if stopped.blames_device else "unknown", message, stopped.action(drain)
