"""The jobs that run bundles and the built-in models."""

import shlex
from collections.abc import Iterable, Sequence
from pathlib import Path

from fleetvet.bundle.archive import is_bpte, read_pinned
from fleetvet.bundle.bpte import run_bpte
from fleetvet.bundle.builtin import MODELS, run_builtin
from fleetvet.bundle.compare import CaseResult
from fleetvet.bundle.native import parse_bundle, run_cases
from fleetvet.model.verify_result import Outcome
from fleetvet.verify.blame import explain
from fleetvet.verify.events import Device, Events, Step
from fleetvet.verify.request import BundleFile

_LOAD_SECONDS = 60  # torch.export and ExecuTorch are large imports


def check_builtin_models(device: Device, seed: int, command: str) -> Events:
    for name in MODELS:
        yield Step(f"the built-in model {name}")
        repeat = f"{command} --device {device.name} --seed {seed}"
        yield from _report(device, f"built-in {name}", run_builtin(name, seed, device.name), repeat)


def open_bundle(_host: Device, file: BundleFile) -> Events:
    """Only load the bundle, so that a damaged file is not mistaken for a faulty device."""
    yield Step(f"loading {file.path}", _LOAD_SECONDS)
    _load(file, "cpu")


def check_bundles(device: Device, files: Sequence[BundleFile], command: str) -> Events:
    for file in files:
        yield Step(f"the bundle {file.path}", _LOAD_SECONDS)
        repeat = f"{command} --device {device.name} --bundle {shlex.quote(str(Path(file.path).absolute()))}"
        try:
            yield from _report(device, file.path, _load(file, device.name), repeat)
        except Exception as error:
            if (stopped := explain(error)).fault and stopped.fault.name != "out_of_memory":
                raise  # the device's context is unusable
            # Such as an operator that this device lacks: that is no reason to drain the node.
            message = f"{file.path} could not be run: {stopped.reason}"
            yield device.finding("bundle", "unknown", message, "Make the bundle again, for this device and torch.")
            yield Outcome(device.name, "bundle", file.path, "not run")


def _load(file: BundleFile, device: str) -> Iterable[CaseResult]:
    """Load the bundle now; each case runs when its result is requested."""
    path = Path(file.path)
    content = read_pinned(path, file.sha256)
    if is_bpte(content):
        return run_bpte(content, path)
    return run_cases(parse_bundle(content, path), device)


def _report(device: Device, source: str, results: Iterable[CaseResult], repeat: str) -> Events:
    not_compared, cases = [], 0
    for result in results:
        cases += 1
        name = f"{source}, method {result.method}, case {result.case}"
        yield Step(f"the case after {name}")
        yield Outcome(device.name, "bundle", name, result.status)
        if result.status == "not compared":
            not_compared.append(f"method {result.method}, case {result.case}")
        for mismatch in result.mismatches:
            yield device.finding(
                "bundle",
                "fail",
                f"{name}: {mismatch.describe()}",
                f"Drain the node, unless the bundle fails on sound nodes too. To repeat: `{repeat}`",
                metric=f"{Path(source).name}/{result.method}",
                value=mismatch.actual,
                reference=mismatch.expected,
            )
    if not_compared:
        message = f"{source}: run but not compared, for want of an expected output: {'; '.join(not_compared)}"
        yield device.finding("bundle", "warn" if len(not_compared) == cases else "info", message)
