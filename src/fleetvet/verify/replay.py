"""The job that repeats the built-in training run, and compares its bits."""

from collections.abc import Generator, Iterator
from contextlib import contextmanager

import torch

from fleetvet.bundle.training import CPU_SIZES, GPU_SIZES, STEPS, Size, Training
from fleetvet.model.digests import TRAINING, Digests, shortened
from fleetvet.model.verify_result import Outcome
from fleetvet.verify import hardware
from fleetvet.verify.events import Device, Events, Step, drain_and_repeat
from fleetvet.verify.likeness import likeness_of
from fleetvet.verify.matmul.compare import digest
from fleetvet.verify.matmul.precision import has_dtype


def replay_training(device: Device, seed: int, command: str) -> Events:
    """A fault that comes and goes shows here, between two runs. One that repeats shows beside other devices."""
    yield Step("preparing the training run")
    place = torch.device(device.name)
    sizes, free = GPU_SIZES if device.kind == "gpu" else CPU_SIZES, hardware.free_bytes(place)
    size = next((size for size in sizes if size.bytes_needed <= free), sizes[-1])
    hardware.require_memory(place, size.bytes_needed)
    likeness = f"{likeness_of(device)}-{'x'.join(map(str, size))}"  # before libraries load on demand
    with _deterministic():
        first = yield from _train(size, seed, place, likeness)
        second = yield from _train(size, seed, place, likeness)
        third = first if first == second else (yield from _train(size, seed, place, likeness))
    if first != second:
        others = second.by_place()
        step, name = next(place for place, value in first.by_place().items() if value != others[place])
        message = f"two runs of the same training differ, first at step {step}, in the tensor '{name}'"
        repeat = f"{command} --device {device.name} --seed {seed}"
        if third in (first, second):
            yield device.finding("bundle", "fail", message, drain_and_repeat(repeat), metric=TRAINING)
        else:  # or a kernel is not as deterministic as torch says; like devices then differ too
            message, action = f"{message}, and a third differs from both", f"Run this on a sound node too: `{repeat}`"
            yield device.finding("bundle", "unknown", message, action, metric=TRAINING)
    yield third
    yield Outcome(device.name, "bundle", f"{TRAINING}, {STEPS} steps", "passed" if first == second else "failed")


def _train(size: Size, seed: int, place: torch.device, likeness: str) -> Generator[Step, None, Digests]:
    training = Training(size, seed, place, torch.bfloat16 if has_dtype(place, "bf16") else torch.float16)
    values = []
    for step in range(1, STEPS + 1):
        yield Step(f"step {step} of the training run")
        digests = {name: digest(tensor[None]) for name, tensor in training.step()}
        values += torch.stack(list(digests.values())).cpu().tolist()  # the step's only wait for the device
    return Digests("training", seed, likeness, tuple(digests), shortened(values))


@contextmanager
def _deterministic() -> Iterator[None]:
    """Strictly so: where torch only warns, attention's backward pass goes on adding in any order."""
    before = torch.get_deterministic_debug_mode()
    torch.set_deterministic_debug_mode("error")
    try:
        yield
    finally:
        torch.set_deterministic_debug_mode(before)
