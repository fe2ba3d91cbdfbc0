"""Needs an idle GPU, and neither Prefect nor an installed fleetvet. benchmarks/gpu.py runs these."""

import json
import subprocess
import sys
from random import Random

import pytest
import torch
from verify import faults
from verify.drawn import draw_case, mismatches
from verify.sabotage import FLIP, sabotaged, verdict_in

from fleetvet.verify.events import Device
from fleetvet.verify.hardware import GIB, free_bytes, use_full_precision
from fleetvet.verify.matmul.precision import PRECISIONS, has_dtype
from fleetvet.verify.matmul.suites import ALL_PATTERNS, EXACT_PATTERNS
from fleetvet.verify.memory import check_memory

# Counted through NVML, so that this process does not take the GPU before the commands below need it idle.
pytestmark = pytest.mark.skipif(torch.cuda.device_count() == 0, reason="there is no GPU")
GPU = torch.device("cuda:0")


def verify(out, *options, **how):
    command = [sys.executable, "-m", "fleetvet.verify", "--out", out, "--expect-devices", torch.cuda.device_count()]
    return subprocess.run(list(map(str, [*command, *options])), capture_output=True, text=True, check=False, **how)


@pytest.fixture(scope="module")
def results(tmp_path_factory):
    """Of two runs with one seed: the default with a soak, and all other suites."""
    found = []
    for options in (["--soak", 3], ["--suite", "akg", "--suite", "akg-extra", "--suite", "edges"]):
        print(verify(out := tmp_path_factory.mktemp("run"), "--seed", 1, *options).stdout)
        found.append((verdict_in(out), json.loads((out / "verify-result.json").read_text())))
    return found


@pytest.mark.parametrize("run", [0, 1], ids=["quick", "akg, akg-extra and edges"])
def test_no_suite_raises_a_false_alarm(results, run):
    assert results[run][0] == ("pass", [])


def test_all_is_measured(results):
    result = results[0][1]
    benchmarks = {key.partition("/")[0] for key in result["measurements"]}
    assert {"verify-matmul", "verify-memory", "verify-transfer", "verify-launch", "cpu-verify-memory"} <= benchmarks
    assert ("verify-allreduce" in benchmarks) == (torch.cuda.device_count() > 1)
    assert {"sku", "pci_address", "uuid", "cuda"} <= {attribute["name"] for attribute in result["attributes"]}
    assert torch.version.hip or any(key.startswith("monitor/1/gpu_power") for key in result["measurements"])


def test_two_processes_train_to_the_same_bits(results):
    first, second = (
        [one for one in result["attributes"] if one["name"] == "digests_of_training"] for _, result in results
    )
    assert len(first) == torch.cuda.device_count()
    assert first == second


def test_a_wrong_product_names_its_gpu(tmp_path):
    verify(tmp_path, "--case", "plain-fp32", env=sabotaged(tmp_path / "fault", FLIP))
    verdict, findings = verdict_in(tmp_path)
    assert (verdict, findings[0]["check"], findings[0]["device_kind"]) == ("fail", "matmul", "gpu")


def test_a_gpu_in_use_is_not_judged(tmp_path):
    hold = "import torch; x = torch.empty(torch.cuda.mem_get_info()[0] // 3, dtype=torch.int8, device='cuda'); input(1)"
    with subprocess.Popen([sys.executable, "-c", hold], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as job:
        job.stdout.read(1)
        verify(tmp_path, "--case", "plain-fp32")
        job.communicate(b"\n")
    verdict, findings = verdict_in(tmp_path)
    assert (verdict, findings[0]["check"], job.returncode) == ("unknown", "busy", 0)


# From here on this process holds the GPU.


@pytest.mark.parametrize("dtype", ["fp32", "tf32", "fp16", "bf16", "fp64"])
def test_healthy_cases_pass_and_every_flipped_bit_is_caught(dtype):
    if not has_dtype(GPU, dtype):
        pytest.skip(f"this GPU has no {dtype}")
    use_full_precision()
    random = Random(dtype)
    assert not [seed for seed in range(200) if mismatches(draw_case(random, dtype), ALL_PATTERNS, seed, GPU)]
    for bit in range(8 * PRECISIONS[dtype].dtype.itemsize):
        with faults.Injected(faults.bit_flip(bit, random)):
            assert all(mismatches(draw_case(random, dtype, 3), [pattern], bit, GPU) for pattern in EXACT_PATTERNS)


def test_most_of_the_memory_is_tested_and_a_stuck_bit_is_found():
    free = free_bytes(GPU)
    with faults.stuck_bit(block=5, word=77, bit=40, value=1):
        *_, finding, outcome = check_memory(Device(str(GPU)), 0)
    assert "in block 5 of" in finding.message
    assert float(outcome.name.split()[2]) * GIB > 0.45 * free  # a GPU that shares the host's memory gets half


@pytest.mark.parametrize("name", ["transformer", "convnet", "int32"])
def test_a_bundle_made_on_the_cpu_passes_on_the_gpu(name):
    from fleetvet.bundle import run_bundle
    from fleetvet.bundle.builtin import builtin_bundle

    use_full_precision()
    assert {result.status for result in run_bundle(builtin_bundle(name, 0), "cuda:0")} == {"passed"}
