"""The job that the devices do together: an all-reduce and a copy between each pair, both checked exactly."""

import itertools
import os
from collections.abc import Sequence
from functools import partial

import torch
import torch.distributed as dist

from fleetvet.model.keys import spell_key
from fleetvet.model.verify_result import Measurement
from fleetvet.verify import hardware
from fleetvet.verify.copies import ROUNDS, checked_copies, random_words
from fleetvet.verify.events import JOINING, Device, Events, Step

_BYTES = {"gpu": 1 << 28, "cpu": 1 << 22}
_CALLS = 4  # per sample; fixed, because every rank must make the same calls
_SETUP_SECONDS = 60


def exchange(device: Device, group: Sequence[Device], rendezvous: str, seed: int) -> Events:
    """`rendezvous` is the path of a file that does not exist yet."""
    yield JOINING
    # All ranks are on this machine, so nothing listens on the network.
    os.environ.update(NCCL_SOCKET_IFNAME="lo", GLOO_SOCKET_IFNAME="lo", NCCL_NET="Socket", NCCL_IB_DISABLE="1")
    hardware.require_memory(torch.device(device.name), 10 * _BYTES[device.kind])  # also frees torch's cache
    on_gpus = device.kind == "gpu"
    dist.init_process_group(
        "nccl" if on_gpus else "gloo",
        init_method=f"file://{rendezvous}",
        rank=group.index(device),
        world_size=len(group),
        device_id=torch.device(device.name) if on_gpus else None,
    )
    yield from _all_reduce(device, group, seed)
    for sender, receiver in itertools.permutations(group, 2):
        yield Step(f"a copy from {sender.label} to {receiver.label}")
        if device in (sender, receiver):
            yield from _copy(device, sender, receiver, group, seed)
        dist.barrier()  # one pair at a time, so that none shares a link
    hardware.synchronize(torch.device(device.name))
    dist.destroy_process_group()


def _all_reduce(device: Device, group: Sequence[Device], seed: int) -> Events:
    yield Step("the all-reduce", _SETUP_SECONDS)
    place, ranks = torch.device(device.name), len(group)

    def share(rank: int) -> torch.Tensor:
        """Whole numbers whose sum over all ranks is exact in fp32, in any order."""
        words = random_words(2 * _BYTES[device.kind], seed + 2 * rank, place)
        return words.bitwise_right_shift_(32).remainder_((1 << 24) // ranks - 1).add_(1).float()

    expected = torch.zeros(_BYTES[device.kind] // 4, device=place)
    for rank in range(ranks):
        expected += share(rank)
    own = share(group.index(device))

    def prepare(totals: Sequence[torch.Tensor]) -> None:
        for total in totals:
            total.copy_(own)
        dist.barrier()  # or the clock would count the wait for a rank that is still comparing

    to_bus = 2 * (ranks - 1) / ranks  # NCCL's "bus bandwidth" does not depend on the number of ranks
    yield from checked_copies(
        device,
        "all-reduce",
        f"an all-reduce over {ranks} devices",
        expected=expected,
        copy=dist.all_reduce,
        calls=_CALLS,
        measurement=lambda rate, sample: device.measurement("allreduce", "bus_bw", rate * to_bus, sample),
        prepare=prepare,
    )


def _copy(device: Device, sender: Device, receiver: Device, group: Sequence[Device], seed: int) -> Events:
    sent = random_words(_BYTES[device.kind], seed + 2 * group.index(sender), torch.device(device.name))
    if device == sender:
        for _ in range(ROUNDS * _CALLS):
            dist.send(sent, group.index(receiver))
        return
    benchmark, metric = device.benchmark("peer"), f"{sender.kind}{sender.number}_to_{receiver.kind}{receiver.number}_bw"
    yield from checked_copies(
        device,
        "transfer",
        f"a copy from {sender.label}",
        expected=sent,
        copy=partial(dist.recv, src=group.index(sender)),
        calls=_CALLS,
        measurement=lambda rate, sample: Measurement(spell_key(benchmark, metric, sample=sample), rate),
    )
