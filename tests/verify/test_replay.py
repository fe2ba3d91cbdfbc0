"""The built-in training run on one device. tests/diagnose/test_digests.py has the fleet's vote on it."""

import itertools

import pytest
import torch
from torch.nn import functional
from verify import faults

from fleetvet.bundle import training
from fleetvet.bundle.training import CPU_SIZES, GPU_SIZES, STEPS, Training
from fleetvet.model.digests import Digests
from fleetvet.records import Finding
from fleetvet.verify import host
from fleetvet.verify.events import HOST, Device
from fleetvet.verify.likeness import likeness_of
from fleetvet.verify.replay import replay_training

aten, CPU = torch.ops.aten, torch.device("cpu")


def replayed(seed=1):
    events = list(replay_training(HOST, seed, "fleetvet verify"))
    (digests,) = (event for event in events if isinstance(event, Digests))
    return digests, [event for event in events if isinstance(event, Finding)]


def test_the_digests_follow_the_seed_alone_and_no_two_are_equal():
    digests, findings = replayed()
    torch.manual_seed(5)
    assert (findings, replayed()[0]) == ([], digests)
    values = [*digests.by_place().values(), *replayed(2)[0].by_place().values()]
    assert len(set(values)) == 2 * STEPS * len(digests.names)
    assert Digests.from_text(digests.to_text()) == digests
    assert not torch.are_deterministic_algorithms_enabled()


def test_it_is_real_training_with_the_loss_and_the_optimizer_of_torch():
    run = Training(CPU_SIZES[0], 0, CPU, torch.bfloat16)
    copies = {name: weight.clone() for name, weight in run.weights.items()}
    optimizer = torch.optim.AdamW(copies.values(), lr=1e-3, betas=(0.9, 0.95), weight_decay=0.1)
    batch, losses = run.random.bit_generator.state, []
    for _ in range(STEPS):
        run.random.bit_generator.state = batch  # the same text again, which it can learn
        tensors = dict(run.step())
        losses.append(tensors["loss"].item())
        for name, weight in copies.items():
            weight.grad = tensors[f"gradient of {name}"].float()
        optimizer.step()
    torch.testing.assert_close(run.weights, copies)
    assert losses == sorted(losses, reverse=True)
    assert losses[-1] < 0.9 * losses[0]
    run.random.bit_generator.state = batch
    text = torch.from_numpy(run.random.integers(128, size=(2, 33)))
    assert losses[-1] == pytest.approx(functional.cross_entropy(tensors["logits"].float().mT, text[:, 1:]).item())
    assert tensors["gradient of block 0 attention"].dtype == torch.bfloat16


def test_a_gpu_gets_a_size_that_keeps_it_busy_and_fits_12_gib():
    weights = sum(torch.Size(shape).numel() for shape in GPU_SIZES[0].shapes().values())
    assert (round(weights / 1e6), GPU_SIZES[0].bytes_needed < 12 << 30) == (218, True)
    assert max(GPU_SIZES[0].width * 4, GPU_SIZES[0].vocabulary) < training._POOL


@pytest.mark.parametrize(
    ("operator", "call", "where"),
    [
        (aten.gelu, 5, "step 3, in the tensor 'block 1 output'"),
        (aten.gelu_backward, 2 * STEPS + 8, "step 5, in the tensor 'gradient of block 1 up'"),  # in the second run
        (aten.addcdiv_, 2, "step 1, in the tensor 'updated block 0 qkv'"),
    ],
)
def test_a_fault_that_comes_once_names_its_step_and_tensor(operator, call, where):
    with faults.Once(operator, call, position=70, bit=6):
        digests, (finding,) = replayed()
    assert (finding.severity, where in finding.message) == ("fail", True), finding.message
    assert digests == replayed()[0]


def test_training_that_never_repeats_may_be_the_software():
    calls = itertools.count()
    with faults.Injected(lambda operator, bias, a, b: operator(a, b) * (1 + next(calls) / 1e4)):
        (finding,) = replayed()[1]
    assert (finding.severity, "a third differs from both" in finding.message) == ("unknown", True)


def test_likeness_follows_all_that_chooses_a_kernel_and_nothing_else(monkeypatch):
    gpu = Device("cuda:0", 0, "H100", 132)
    seen = [likeness_of(gpu), likeness_of(Device("cuda:0", 0, "H100", 114)), likeness_of(HOST)]
    monkeypatch.setenv("SLURM_JOB_ID", "7")
    monkeypatch.setattr(torch, "get_num_threads", lambda: 96)
    assert likeness_of(Device("cuda:3", 3, "H100", 132, "0000:4b:00.0")) == seen[0]
    seen.append(likeness_of(HOST))
    assert any(name == "libtorch_cpu.so" for name, _ in host.loaded_libraries())
    for change in (
        lambda: monkeypatch.setenv("TORCH_BLAS_PREFER_CUBLASLT", "1"),
        lambda: monkeypatch.setattr(host, "driver_version", lambda: "580.1"),
        lambda: monkeypatch.setattr(host, "loaded_libraries", lambda: {("libcublasLt.so.12", 100)}),
        lambda: monkeypatch.setattr(host, "loaded_libraries", lambda: {("libcublasLt.so.12", 101)}),
        lambda: monkeypatch.setattr(torch, "__version__", "2.99"),
    ):
        change()
        seen.append(likeness_of(gpu))
    assert len(set(seen)) == len(seen)
