"""Synthetic faults in copies, memory and training, on the CPU. benchmarks/matmul_faults.py prints the rows.

Each trial says whether fleetvet, torch.testing.assert_close and a run-twice comparison raised an alarm.
"""

from collections import defaultdict
from contextlib import nullcontext
from unittest import mock

import torch
from verify import faults

from fleetvet.bundle.training import CPU_SIZES, STEPS, Training
from fleetvet.model.digests import Digests, find_dissent
from fleetvet.records import Finding
from fleetvet.verify import copies, hardware, measure, memory
from fleetvet.verify.events import HOST
from fleetvet.verify.replay import replay_training

BLOCKS, WORDS = 8, 1 << 10  # of the memory under test
COPIES = 4 * copies.ROUNDS


def objects(actual, expected):
    try:
        torch.testing.assert_close(actual, expected)
    except AssertionError:
        return True
    return False


def has_finding(events):
    return any(isinstance(event, Finding) for event in list(events))


def copy_trial(fault):
    """The usual checks look at the target after the last copy."""
    with mock.patch.dict(measure._MEMORY_BYTES, cpu=8 * WORDS), mock.patch.object(measure, "_MOST_COPIES", 4), fault():
        ours = has_finding(measure._memory_bandwidth(HOST, 0))
    source, (first, second) = torch.randn(2 * WORDS), torch.zeros(2, 2 * WORDS)
    with fault():
        for target in [first] * (COPIES // 2) + [second] * (COPIES // 2):
            target.copy_(source)
    return ours, objects(second, source), not torch.equal(first, second)


def memory_trial(fault, seed):
    """The usual checks write random floats to all of the memory, and read them back."""
    with (
        mock.patch.dict(memory.BLOCK_BYTES, cpu=8 * WORDS),
        mock.patch.object(hardware, "HOST_BYTES", 8 * WORDS * BLOCKS),
    ):
        with fault():
            ours = has_finding(memory.check_memory(HOST, seed))
        written, read = torch.randn(BLOCKS, 2 * WORDS).view(torch.int64), []
        with fault():
            blocks = memory.allocate_blocks(written[0], BLOCKS)
            for _ in range(2):
                for block, words in zip(blocks, written, strict=True):
                    block.copy_(words)
                read.append(torch.stack(blocks))
    return ours, objects(read[0].view(torch.float32), written.view(torch.float32)), not torch.equal(*read)


def training_trial(fault, seed):
    """Five nodes of one device each, and `fault` on the last. assert_close has a sound node's last weights to go by."""
    voters, alarms = defaultdict(list), set()
    for node, mode in enumerate([nullcontext] * 4 + [fault]):
        with mode():
            events = list(replay_training(HOST, seed, ""))
        voters[next(event for event in events if isinstance(event, Digests))].append(node)
        alarms |= {node} if has_finding(events) else set()
    named = alarms | {dissent.voter for dissent in find_dissent(voters)}
    assert named <= {4}, named

    def last_weights(mode):
        training = Training(CPU_SIZES[0], seed, torch.device("cpu"), torch.bfloat16)
        with mode():
            for _ in range(STEPS):
                list(training.step())
        return training.weights

    return bool(named), objects(last_weights(fault), last_weights(nullcontext)), bool(alarms)


def rows(random):
    def one_copy(call):
        return lambda: faults.Once(faults.aten.copy_, call, position=9, bit=22)

    def stuck():
        place = random.randrange(BLOCKS), random.randrange(WORDS), random.randrange(64), random.randrange(2)
        return lambda: faults.stuck_bit(*place)

    def aliased():
        word = random.randrange(BLOCKS * WORDS)
        other = word ^ 1 << random.randrange((BLOCKS * WORDS).bit_length() - 1)
        return lambda: faults.aliased_address(word, other)

    yield f"one corrupted copy of {COPIES}", [copy_trial(one_copy(call)) for call in range(COPIES)]
    yield "a stuck bit in memory", [memory_trial(stuck(), seed) for seed in range(100)]
    yield "an aliased address", [memory_trial(aliased(), seed) for seed in range(100)]
    yield "rare in backward, 1 of 5 nodes", [training_trial(faults.RareInBackward, seed) for seed in range(10)]
    yield (
        "no fault, copies and memory",
        [trial for seed in range(50) for trial in (copy_trial(nullcontext), memory_trial(nullcontext, seed))],
    )
    yield "no fault, 5 nodes training", [training_trial(nullcontext, seed) for seed in range(10)]
