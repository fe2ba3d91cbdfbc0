"""The job that writes patterns to most of a device's free memory, and reads them back."""

from collections.abc import Callable, Sequence
from contextlib import suppress

import torch

from fleetvet.model.verify_result import Outcome
from fleetvet.verify import hardware
from fleetvet.verify.copies import WORD_STEP, random_words
from fleetvet.verify.events import DRAIN, Device, Events, Step
from fleetvet.verify.matmul.compare import find_difference

BLOCK_BYTES = {"gpu": 1 << 27, "cpu": 1 << 22}
_STRIPES = 0x5555555555555555  # each bit is the opposite of its neighbours

Pattern = Callable[[int], torch.Tensor]  # what the block of this number must hold


def check_memory(device: Device, seed: int) -> Events:
    yield Step("the memory test")
    place, size = torch.device(device.name), BLOCK_BYTES[device.kind]
    hardware.require_memory(place, 8 * size)
    first, scratch = random_words(size, seed, place), torch.empty(size // 8, dtype=torch.int64, device=place)
    patterns: dict[str, Pattern] = {
        # No two words are equal, so two addresses that lead to one cell cannot both read back right.
        "address": lambda block: torch.add(first, _as_int64(block * len(first) * WORD_STEP), out=scratch),
        "stripes": lambda _: scratch.fill_(_STRIPES),
    }
    blocks = allocate_blocks(scratch, max(hardware.usable_bytes(place) // size, 2))
    tested, fault = f"{len(blocks) * size / hardware.GIB:,.2f} GiB", None
    for name, pattern in patterns.items():
        yield Step(f"the memory test, pattern {name}")
        if fault := _moving_inversions(blocks, pattern):
            yield device.finding("memory", "fail", f"a test of {tested} of memory, pattern {name}: {fault}", DRAIN)
            break
    del blocks
    hardware.free_bytes(place)  # gives torch's cache back, since cuBLAS and NCCL allocate beside it
    yield Outcome(device.name, "memory", f"patterns in {tested}", "failed" if fault else "passed")


def allocate_blocks(like: torch.Tensor, most: int) -> list[torch.Tensor]:
    blocks = [torch.empty_like(like)]
    with suppress(torch.OutOfMemoryError):  # a driver does not hand out all that it calls free
        while len(blocks) < most:
            blocks.append(torch.empty_like(like))
    return blocks


def _moving_inversions(blocks: Sequence[torch.Tensor], pattern: Pattern) -> str | None:
    """Fill all blocks; then read and invert each, upwards and downwards; then read all. Says what was wrong.

    Every bit holds both values, and is read after the blocks on either side of it were written.
    """
    upwards = range(len(blocks))
    for number in upwards:
        blocks[number].copy_(pattern(number))
    for sweep, order in enumerate([upwards, upwards[::-1], upwards]):
        for number in order:
            expected = pattern(number).bitwise_not_() if sweep == 1 else pattern(number)
            if difference := find_difference(expected, blocks[number]):
                return f"in block {number} of {len(blocks)}, {difference.describe()}"
            if sweep < 2:
                blocks[number].copy_(expected.bitwise_not_())
    return None


def _as_int64(number: int) -> int:
    return (number + 2**63) % 2**64 - 2**63
