"""Several CPU processes stand in for the devices of a node."""

from contextlib import ExitStack
from dataclasses import replace
from types import SimpleNamespace

import pytest
import torch
from verify.sabotage import sabotaged

from fleetvet.model import catalogue
from fleetvet.model.keys import parse_key
from fleetvet.model.verify_result import Result
from fleetvet.verify import verification
from fleetvet.verify.blame import explain
from fleetvet.verify.events import Device, Likeness, Product
from fleetvet.verify.matmul.suites import Case
from fleetvet.verify.request import Request
from fleetvet.verify.verification import Verification

CASES = [Case(name="tiny", suite="mine", m=5, n=7, k=9)]


@pytest.fixture
def run():
    with ExitStack() as cleanup:
        yield Verification(Request(builtin_models=False, seed=1), Result("node", 0, 1), cleanup)


@pytest.fixture
def start(run, tmp_path, monkeypatch):
    def start(*faults):
        workers = []
        for number, fault in enumerate(faults):
            with monkeypatch.context() as patch:
                patch.setenv("PYTHONPATH", sabotaged(tmp_path / str(number), fault)["PYTHONPATH"])
                workers.append(run.start(Device(f"cpu:{number}", number)))
        return workers

    return start


def test_a_hang_a_crash_and_an_error_are_findings_and_the_rest_report(run, start, monkeypatch):
    monkeypatch.setenv("NVIDIA_TF32_OVERRIDE", "0")
    faults = [
        "time.sleep(1000)",
        "os.kill(os.getpid(), signal.SIGSEGV)",
        "raise RuntimeError('CUDA error: uncorrectable ECC error')",
    ]
    workers = start(*faults, "os.kill(os.getpid(), signal.SIGKILL)", "assert 'NVIDIA_TF32_OVERRIDE' not in os.environ")
    run.job(workers, "devices", "hardware:open_device")
    workers[0].deadline_seconds = 0.5
    run.check(workers, CASES, [])
    found = {finding.device: finding for finding in run.result.findings}
    assert {device: finding.severity for device, finding in found.items()} == {
        0: "fail",
        1: "fail",
        2: "fail",
        3: "unknown",
    }
    for device, cause in enumerate(["hung", "Segmentation fault", "uncorrectable ECC error", "Killed"]):
        assert cause in found[device].message
    assert [(outcome.device, outcome.status) for outcome in run.result.outcomes] == [("cpu:4", "passed")]
    assert [worker.alive for worker in workers] == [False] * 4 + [True]


def test_the_odd_device_out_is_named_and_all_reduce_and_copies_are_checked(run, start):
    # Repeatable and within rounding, so only the other devices can show it.
    workers = start("pass", "result.view(-1).view(torch.int32)[0] ^= 1", "pass")
    run.check(workers, [replace(CASES[0], patterns=("dense",))], [])
    run.compare_devices()
    run.exchange(workers)
    assert [(finding.device, finding.severity) for finding in run.result.findings] == [(1, "fail")]
    passed = [outcome.check for outcome in run.result.outcomes if outcome.status == "passed"]
    assert (passed.count("all-reduce"), passed.count("transfer")) == (3, 6)
    assert {"bus_bw", "cpu0_to_cpu2_bw", "cpu2_to_cpu0_bw"} <= {
        parse_key(key).metric for key in run.result.measurements
    }


def test_devices_must_also_agree_on_the_large_products_that_are_measured(run, monkeypatch):
    def measuring(workers, job, *_):
        for worker in workers if job == "measure:measure_device" else ():
            yield worker, Likeness("another model" if worker.device.number == 3 else "H100")
            yield worker, Product(Case(name="bf16", suite="measure", m=1, n=1, k=1).identity, worker.device.number // 2)

    monkeypatch.setattr(verification, "run_job", measuring)
    workers = [SimpleNamespace(device=Device(f"cuda:{number}", number), alive=True) for number in range(4)]
    run.measure(workers, workers[0])
    run.compare_devices()
    assert [(it.device, it.severity, it.metric) for it in run.result.findings] == [(2, "fail", "measure/bf16")]


@pytest.mark.parametrize(
    ("error", "blames_device"),
    [
        (RuntimeError("CUDA error: uncorrectable ECC error encountered"), True),
        (
            RuntimeError("NCCL error, unhandled cuda error\nLast error:\nCuda failure 'uncorrectable NVLink error'"),
            True,
        ),
        (RuntimeError("NCCL error in: ProcessGroupNCCL.cpp:1970, unhandled cuda error"), False),
        (RuntimeError("NCCL error in: ProcessGroupNCCL.cpp:1970, unhandled system error"), False),
        (RuntimeError("CUDA error: out of memory"), False),
        *(
            (RuntimeError(f"CUDA error: CUBLAS_STATUS_{status} when calling `cublasCreate(handle)`"), False)
            for status in ("ALLOC_FAILED", "INVALID_VALUE", "NOT_INITIALIZED", "ARCH_MISMATCH")
        ),
        (RuntimeError("cuDNN version incompatibility: PyTorch was compiled against (9, 10, 2)"), False),
        (RuntimeError("miopenStatusInternalError"), False),
        (RuntimeError("HIP error: invalid device function"), False),
        (RuntimeError("words that nobody has seen before"), False),
        (AttributeError("module 'torch.cuda' has no attribute 'is_tf32_supported'"), False),
        (NotImplementedError("no kernel"), False),
    ],
)
def test_which_errors_drain_a_node(error, blames_device):
    stopped = explain(error)
    assert stopped.blames_device == blames_device
    assert str(error).partition("\n")[0] in stopped.reason
    assert ("Drain" in stopped.action("Drain it.")) == blames_device
    assert "application" not in stopped.action("")


def test_nccls_last_error_is_kept():
    lines = ["NCCL error in: x.cpp:1, unhandled cuda error", "ncclUnhandledCudaError: Call to CUDA function failed."]
    lines += ["Last error:", "Cuda failure 802 'system not yet initialized'", "Exception raised from x.cpp"]
    stopped = explain(RuntimeError("\n".join(lines)))
    assert stopped.reason.endswith("unhandled cuda error; last error: Cuda failure 802 'system not yet initialized'")
    assert "fabric manager" in stopped.action("")


def severities(run):
    return {finding.device: finding.severity for finding in run.result.findings}


KERNEL_CRASH = "raise RuntimeError('CUDA error: unspecified launch failure')"


@pytest.mark.parametrize(("other", "verdicts"), [("pass", {0: "fail"}), (KERNEL_CRASH, {0: "unknown", 1: "unknown"})])
def test_a_kernel_that_crashes_blames_its_device_if_like_devices_run_it(run, start, other, verdicts):
    run.check(start(KERNEL_CRASH, other), CASES, [])
    assert severities(run) == verdicts


def test_a_crash_with_a_cause_in_the_set_up_and_a_sites_own_entry(run, start):
    aborts = "os.write(2, b'what(): CUDA error: no kernel image is available\\nframe #0\\n'); os.abort()"
    entry = {
        "name": "ours",
        "sign": "riser 7",
        "means": "a bad riser",
        "part": "gpu",
        "severity": "fail",
        "remedy": "reseat",
    }
    with catalogue.extended({"job": [entry]}):
        run.check(start(aborts, "os._exit(127)", "raise RuntimeError('trouble in riser 7')"), CASES, [])
    assert severities(run) == {0: "unknown", 1: "unknown", 2: "fail"}
    assert "(a bad riser)" in str(run.result.findings)


def test_a_torch_that_crashes_when_it_is_imported_blames_no_device(run, tmp_path, monkeypatch):
    (tmp_path / "torch.py").write_text("import os, signal; os.kill(os.getpid(), signal.SIGILL)")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path), prepend=":")
    run.check([run.start(Device("cpu"))], CASES, [])
    assert severities(run) == {0: "unknown"}


def test_a_host_without_the_memory_is_not_to_blame():
    with pytest.raises(RuntimeError) as raised:
        torch.empty(1 << 60, dtype=torch.int8)
    assert not explain(raised.value).blames_device


def patched_all_reduce(statement):
    return (
        "import torch.distributed as dist\n"
        "dist.sound = getattr(dist, 'sound', dist.all_reduce)\n"
        "count = iter(range(99))\n"
        f"dist.all_reduce = lambda tensor: (dist.sound(tensor), next(count) == 13 and {statement})"
    )


@pytest.mark.parametrize(
    ("statement", "device", "words"),
    [("tensor[3].add_(1)", 1, "1 of 24 times; the first time, element [3]"), ("os._exit(3)", None, "last step")],
)
def test_an_all_reduce_that_goes_wrong_fails_the_node(run, start, statement, device, words):
    workers = start("pass", patched_all_reduce(statement))
    run.check(workers, CASES, [])
    run.exchange(workers)
    (finding,) = run.result.findings
    assert (finding.check, finding.severity, finding.device) == ("all-reduce", "fail", device)
    assert words in finding.message


def test_one_corrupted_copy_between_two_devices_fails_the_receiver(run, start):
    corrupt = (
        "import torch.distributed as dist\n"
        "dist.sound, count = getattr(dist, 'sound', dist.recv), iter(range(99))\n"
        "dist.recv = lambda tensor, src: (dist.sound(tensor, src), next(count) == 9 and tensor[5].add_(1))"
    )
    workers = start(corrupt, "pass")
    run.check(workers, CASES, [])
    run.exchange(workers)
    (finding,) = run.result.findings
    assert (finding.check, finding.severity, finding.device) == ("transfer", "fail", 0)
    assert "a copy from CPU 1 gave wrong data 1 of 24 times" in finding.message
