"""Timing copies and collectives, so that every one of them carries data that is checked."""

from collections.abc import Callable, Sequence

import torch

from fleetvet.model.verify_result import Measurement, Outcome
from fleetvet.verify import hardware
from fleetvet.verify.events import DRAIN, Device, Events
from fleetvet.verify.matmul.compare import Mismatch, find_difference

SAMPLES = 5
ROUNDS = 1 + SAMPLES  # the first sets up the connection and lets the clocks rise
WORD_STEP = 0x5851F42D4C957F2D


def random_words(size_bytes: int, seed: int, place: torch.device) -> torch.Tensor:
    """Every word differs, and every bit varies: multiples of a large odd number, wrapped at 2^64."""
    return torch.arange(size_bytes // 8, device=place).add_(seed >> 1).mul_(WORD_STEP)


def checked_copies(
    device: Device,
    check: str,
    what: str,
    *,
    expected: torch.Tensor,
    copy: Callable[[torch.Tensor], object],
    calls: int,
    measurement: Callable[[float, int], Measurement],
    prepare: Callable[[Sequence[torch.Tensor]], object] | None = None,
) -> Events:
    """`copy` must leave `expected` in the tensor that it is given. `measurement` takes GB/s and the sample's number.

    Each of a sample's `calls` has a target of its own, so that all can be compared once the clock has stopped. Before
    it starts, every bit of the targets is made wrong, unless `prepare` fills them.
    """
    is_pinned = device.kind == "gpu" and expected.is_cpu
    targets = [torch.empty_like(expected, pin_memory=is_pinned) for _ in range(calls)]
    wrong: list[Mismatch] = []
    for sample in range(-1, SAMPLES):
        if prepare:
            prepare(targets)
        else:
            for target in targets:
                torch.bitwise_not(expected, out=target)
        seconds = hardware.seconds_of(lambda: list(map(copy, targets)), torch.device(device.name))
        wrong += filter(None, (find_difference(expected, target) for target in targets))
        if sample >= 0:
            yield measurement(calls * expected.nbytes / seconds / 1e9, sample)
    if wrong:
        message = (
            f"{what} gave wrong data {len(wrong)} of {ROUNDS * calls} times; the first time, {wrong[0].describe()}"
        )
        yield device.finding(check, "fail", message, DRAIN)
    yield Outcome(device.name, check, what, "failed" if wrong else "passed")
