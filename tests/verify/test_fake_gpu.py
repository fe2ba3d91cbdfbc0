"""Every job of a GPU, at its real size, on fake tensors; and what they ask of CUDA, against torch's own tables."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path
from unittest import mock

import pytest
import torch
from support import ROOT
from verify.fake_gpu import DRIVER_CALLS, fake_gpu

from fleetvet.bundle import run_bundle
from fleetvet.bundle.builtin import builtin_bundle
from fleetvet.bundle.compare import CaseResult
from fleetvet.bundle.training import GPU_SIZES, Training
from fleetvet.model.keys import parse_key
from fleetvet.model.verify_result import Measurement, Result
from fleetvet.verify import collective, hardware, loads, measure, memory, models, replay, soak
from fleetvet.verify.events import HOST, Device
from fleetvet.verify.matmul.check import check_cases
from fleetvet.verify.matmul.suites import load_suite
from fleetvet.verify.survey import survey_machine

pytestmark = pytest.mark.skipif(torch.backends.cuda.is_built(), reason="a GPU build of torch asks for the real driver")

DTYPES = {
    "H100": {"fp32", "tf32", "fp16", "bf16", "fp64", "fp8"},
    "MI300X": {"fp32", "tf32", "fp16", "bf16", "fp64", "fp8"},
    "T4": {"fp32", "fp16", "fp64"},
}
# These move or name data and compute nothing, so torch's tables have no entry for them.
ANY_DTYPE = {"device", "copy", "_to_copy", "_unsafe_view", "_local_scalar_dense", "index"}
NAMES_IN_TABLES = {
    "__rshift__": "bitwise_right_shift",
    "_log_softmax": "log_softmax",
    "_safe_softmax": "softmax",
    "convolution": "conv2d",
    "max_pool2d_with_indices": "max_pool2d",
}


@pytest.fixture(scope="module", params=DTYPES)
def run(request):
    """The model, the result of all its jobs, and the fake GPU. The H100 takes the most, to keep the tests short."""
    model, result = request.param, Result("node", 0, 0)
    cases = [case for case in load_suite("quick") if model == "H100" or case.name.startswith("linear")]
    cases += [case for case in load_suite("edges") if model == "H100" and case.name.startswith(("outputs", "k-32001"))]
    with pytest.MonkeyPatch.context() as patch, fake_gpu(model) as gpu:
        patch.setattr(soak, "WINDOWS", 3)
        patch.setattr(soak, "SLOWED_BELOW", 0)  # a fake tensor's speed is chance
        patch.setattr(replay, "STEPS", 1)
        patch.setattr(measure, "SAMPLE_SECONDS", 0)
        patch.setattr(measure, "_TRANSFER_BYTES", 1 << 20)  # the host's side is real
        patch.setitem(memory.BLOCK_BYTES, "gpu", 1 << 30)
        patch.setattr(loads, "judge_case", lambda *_: CaseResult("", 0, "passed"))  # or the soak would end there
        patch.setattr(hardware, "use_full_precision", dict)  # its switches would outlast the test
        *events, survey = survey_machine(HOST)
        (device,) = survey.gpus
        for job in (
            events,
            hardware.open_device(device),
            check_cases(device, cases, 0, ""),
            models.check_builtin_models(device, 0, ""),
            replay.replay_training(device, 0, ""),
            memory.check_memory(device, 0),
            measure.measure_device(device, 0, ""),
            measure.measure_host_link(device, 0),
            soak.soak_device(device, 1e-9, 0, ""),
        ):
            for event in job:
                result.add(event)
    return model, result, gpu


def test_every_job_runs_to_its_end(run):
    model, result, _ = run
    passed = {outcome.check for outcome in result.outcomes if outcome.status == "passed"}
    assert passed == {"matmul", "bundle", "memory", "measure", "transfer", "soak"}
    metrics = {f"{key.benchmark}/{key.metric}" for key in map(parse_key, result.measurements)}
    soaked = "bf16" if "bf16" in DTYPES[model] else "fp16"
    assert metrics == {
        *(f"verify-matmul/{dtype}_flops" for dtype in DTYPES[model]),
        *("verify-memory/copy_bw", "verify-transfer/h2d_bw", "verify-transfer/d2h_bw", "verify-launch/wall_time"),
        *(f"verify-soak/{soaked}_flops", f"verify-soak/{soaked}_sustained_flops"),
    }


def test_a_gpu_that_gives_only_zeros_is_seen_through(run):
    said = [finding.message for finding in run[1].findings if finding.severity != "info"]
    signs = (
        "that was planted goes unseen",
        "built-in transformer",
        "built-in convnet",
        "built-in int32",
        "from the device",
    )
    assert {next(sign for sign in signs if sign in message) for message in said} == set(signs)


def test_most_of_the_memory_is_tested(run):
    (tested,) = (outcome.name for outcome in run[1].outcomes if outcome.name.startswith("patterns in"))
    assert tested == f"patterns in { ({'T4': 12, 'H100': 70, 'MI300X': 171}[run[0]]) }.00 GiB"


@pytest.fixture(scope="module")
def tables():
    """In a process of its own, because importing the tables freezes torch's switches and sets its seed."""
    return json.loads(subprocess.check_output([sys.executable, "-P", Path(__file__).with_name("cuda_tables.py")]))


def lacking(operators, tables, direction="forward"):
    for operator, dtype in operators:
        name = re.sub(r"(?<!_)_$", "", operator.overloadpacket.__name__)
        listed = tables[direction].get(NAMES_IN_TABLES.get(name, name), ())
        if not (operator.is_view or name in ANY_DTYPE or str(dtype) in listed):
            yield name, dtype


def test_cuda_has_every_operator_in_the_dtype_that_is_used(run, tables):
    model, _, gpu = run
    assert len(gpu.operators) > 150
    # The tables list no fp8 product where they find no GPU; fake tensors have checked its layout.
    fp8 = {"H100": torch.float8_e4m3fn, "MI300X": torch.float8_e4m3fnuz}.get(model)
    assert {dtype for operator, dtype in gpu.operators if operator is torch.ops.aten._scaled_mm.default} == {fp8} - {
        None
    }
    assert set(lacking(gpu.operators, tables)) <= {("_scaled_mm", fp8)}


def test_cuda_has_the_backward_pass_of_the_training_run(tables):
    with fake_gpu("H100") as gpu:
        training = Training(GPU_SIZES[0], 0, torch.device("cuda:0"), torch.bfloat16)
        gpu.operators.clear()
        next(training.step())
    in_bf16 = {(operator, dtype) for operator, dtype in gpu.operators if dtype == torch.bfloat16}
    assert {"gelu", "mm", "embedding"} <= {operator.overloadpacket.__name__ for operator, _ in in_bf16}
    assert not set(lacking(in_bf16, tables, "backward"))


def test_the_collectives_hand_nccl_tensors_on_their_own_gpu(tables, monkeypatch):
    library = torch.distributed
    for name in ("init_process_group", "all_reduce", "send", "recv", "barrier", "destroy_process_group"):
        monkeypatch.setattr(library, name, mock.create_autospec(getattr(library, name)))  # with torch's signature
    monkeypatch.setattr(os, "environ", dict(os.environ))
    group = [Device(f"cuda:{number}", number) for number in range(3)]
    with fake_gpu("H100") as gpu:
        events = list(collective.exchange(group[1], group, "/nowhere", 0))
    place = torch.device("cuda:1")
    library.init_process_group.assert_called_once_with(
        "nccl", init_method="file:///nowhere", rank=1, world_size=3, device_id=place
    )
    for function, calls in ((library.all_reduce, 24), (library.send, 48), (library.recv, 48)):
        assert [(call.args[0].device, call.args[0].nbytes) for call in function.call_args_list] == [
            (place, 1 << 28)
        ] * calls
    metrics = {parse_key(event.key).metric for event in events if isinstance(event, Measurement)}
    assert metrics == {"bus_bw", "gpu0_to_gpu1_bw", "gpu2_to_gpu1_bw"}
    assert not set(lacking(gpu.operators, tables))


def test_an_exported_program_moves_to_the_gpu(tables):
    bundle = builtin_bundle("transformer", 0)
    with fake_gpu("H100") as gpu:
        results = run_bundle(bundle, "cuda:0")
    assert {mismatch.actual for result in results for mismatch in result.mismatches} == {0.0}  # as fake tensors read
    assert "addmm" in {operator.overloadpacket.__name__ for operator, _ in gpu.operators}
    assert not set(lacking(gpu.operators, tables))


def test_the_fake_gpu_and_the_tables_refuse_what_cuda_would(tables):
    with fake_gpu("H100") as gpu:
        numbers = torch.ones(16, 16, dtype=torch.int32, device="cuda:0")
        numbers @ numbers
        with pytest.raises(RuntimeError, match="device"):
            numbers + torch.ones(16, 16)
    assert set(lacking(gpu.operators, tables)) == {("mm", torch.int32)}


def test_the_docs_list_all_that_only_a_real_gpu_answers():
    sources = [path for name in ("verify", "bundle") for path in (ROOT / "src/fleetvet" / name).rglob("*.py")]
    called = {name for path in sources for name in re.findall(r"torch\.cuda\.(\w+)\(", path.read_text())}
    assert called == DRIVER_CALLS
    assert not [name for name in called if f"`{name}`" not in (ROOT / "docs/gpu-tests.md").read_text()]
