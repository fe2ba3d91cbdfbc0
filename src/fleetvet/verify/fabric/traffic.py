"""The job of one rail's process: timed traffic through torch.distributed, with every word checked."""

import os
import statistics
import tempfile
import time
from collections.abc import Callable, Generator, Mapping
from datetime import timedelta
from functools import partial
from pathlib import Path

import torch
import torch.distributed as dist
from torch.distributed import Store, TCPStore  # type: ignore[attr-defined]

from fleetvet.model import fabric_request as words
from fleetvet.model.fabric_request import FabricTest
from fleetvet.model.keys import spell_key
from fleetvet.model.verify_result import Measurement
from fleetvet.records import Finding
from fleetvet.verify import hardware
from fleetvet.verify.copies import random_words
from fleetvet.verify.events import Device, Event, Events, Step
from fleetvet.verify.fabric.meeting import listener
from fleetvet.verify.fabric.rails import fallback_in
from fleetvet.verify.matmul.compare import find_difference

_FEWEST_BYTES = 1 << 15
_MOST_BYTES = {"cuda": 1 << 30, "cpu": 1 << 24}
_SAMPLES = 3  # at least; one takes a twelfth of the time or more, where the largest message lasts that long
_PINGS = 30

# Takes a message's size and a seed. Returns the transfer, what it fills, and what that must be.
Transfer = Callable[[int, int], tuple[Callable[[], object], torch.Tensor, torch.Tensor]]


def warm_up(device: Device) -> Events:
    """Importing torch and opening a GPU take long, and come before the meeting."""
    yield Step("opening its device")
    if device.kind == "gpu":
        torch.cuda.set_device(device.name)
        hardware.require_memory(torch.device(device.name), 5 * _MOST_BYTES["cuda"])


def measure(
    device: Device, test: FabricTest, host: str, rails: Mapping[int, tuple[int, str, dict[str, str]]]
) -> Events:
    """`rails` has, by the number of each process's device, its rail's place, name and variables."""
    place, rail, variables = rails[device.number]
    with tempfile.TemporaryDirectory() as folder:
        log = Path(folder, "nccl.log")
        os.environ.update(variables, NCCL_DEBUG="INFO", NCCL_DEBUG_SUBSYS="INIT,NET", NCCL_DEBUG_FILE=str(log))
        yield Step(words.MEETING_STEP)
        store = _store(test, host, test.port + 1 + place)
        yield Step("connecting")
        dist.init_process_group(
            "nccl" if device.kind == "gpu" else "gloo",
            store=store,
            rank=test.meeting.rank,
            world_size=test.meeting.size,
            timeout=timedelta(seconds=3 * test.patience),  # the parent's deadline comes first
            device_id=torch.device(device.name) if device.kind == "gpu" else None,
        )
        link = _Link(torch.device(device.name), test, rail)
        link.slowest(0.0)  # connects, and so fills the log
        if instead := fallback_in(log.read_text(errors="replace") if log.exists() else "", "NCCL_IB_HCA" in variables):
            yield link.finding(words.OWN_TROUBLE, f"NCCL fell back to {instead}")
        if not link.slowest(float(bool(instead)))[0]:
            yield from link.measure_all()
        dist.destroy_process_group()


def _store(test: FabricTest, host: str, port: int) -> Store:
    """Left to itself, torch would listen on every address."""
    is_host, patience = test.meeting.rank == 0, timedelta(seconds=test.patience)
    door = listener(host, port).detach() if is_host else None
    return TCPStore(host, port, test.meeting.size, is_host, patience, master_listen_fd=door)


class _Link:
    def __init__(self, place: torch.device, test: FabricTest, rail: str) -> None:
        self._place, self._test, self._rail = place, test, rail
        self._rank, self._size, self._other = test.meeting.rank, test.meeting.size, 1 - test.meeting.rank
        self._seed = int(test.meeting.token[:8], 16)

    def measure_all(self) -> Events:
        ready, test = time.monotonic(), self._test
        wait = min(max(test.meeting.begins - time.time(), 0), test.patience)  # a wrong clock costs only the timing
        yield Step("waiting for the other groups", test.patience)
        time.sleep(wait)
        if test.meeting.is_collective:
            rate = yield from self._rate("the all-reduce", self._all_reduce, test.seconds)
            figures = {words.BOTH_WAYS: rate * 2 * (self._size - 1) / self._size}
        else:
            figures = {words.BOTH_WAYS: (yield from self._rate("an exchange", self._between(0, 1), test.seconds))}
            for sender in (0, 1):
                rate = yield from self._rate("a transfer", self._between(sender), test.seconds / 4)
                figures[words.OUT if sender == self._rank else words.IN] = rate
            yield Step("the latency")
            figures[words.LATENCY] = yield from self._latency()
        figures[words.SECONDS] = time.monotonic() - ready
        yield from (Measurement(spell_key(self._rail, metric), value) for metric, value in figures.items())

    def slowest(self, *seconds: float) -> list[float]:
        """Every member gets the same answer, and so takes the same next step. It is a barrier too."""
        dist.all_reduce(times := torch.tensor(seconds, device=self._place), dist.ReduceOp.MAX)
        return times.tolist()

    def finding(self, check: str, message: str) -> Finding:
        return Finding(node=None, check=check, severity="unknown", message=message, benchmark=self._rail)

    def _rate(self, what: str, transfer: Transfer, seconds: float) -> Generator[Event, None, float]:
        """In GB/s. Messages grow until one takes long enough, so one default suits 100 Mb/s and 800 Gb/s."""
        size, rates, started, spent = _FEWEST_BYTES, list[float](), time.monotonic(), 0.0
        while len(rates) < _SAMPLES or spent < seconds:
            yield Step(what, seconds)
            self._seed += 2 * self._size
            work, target, expected = transfer(size, self._seed)
            self.slowest(0.0)
            took, spent = self.slowest(hardware.seconds_of(work, self._place), time.monotonic() - started)
            yield from self._check(what, target, expected)
            if took < seconds / 12 and size < _MOST_BYTES[self._place.type]:
                size, rates, started = 2 * size, [], time.monotonic()
            else:
                rates.append(size / took / 1e9)
        return statistics.median(rates)

    def _check(self, what: str, target: torch.Tensor, expected: torch.Tensor) -> Events:
        if wrong := find_difference(expected, target):
            yield self.finding(words.WRONG, f"in {what}, {wrong.describe()}")

    def _between(self, *senders: int) -> Transfer:
        def transfer(size: int, seed: int) -> tuple[Callable[[], object], torch.Tensor, torch.Tensor]:
            own, expected = (random_words(size, seed + 2 * rank, self._place) for rank in (self._rank, self._other))
            target = ~expected if self._other in senders else expected
            steps = [dist.P2POp(dist.irecv, target, self._other)] * (self._other in senders)
            steps += [dist.P2POp(dist.isend, own, self._other)] * (self._rank in senders)
            return lambda: [one.wait() for one in dist.batch_isend_irecv(steps)], target, expected

        return transfer

    def _all_reduce(self, size: int, seed: int) -> tuple[Callable[[], object], torch.Tensor, torch.Tensor]:
        base = random_words(size, seed, self._place) >> 20  # so that the sum of a million of them still fits
        total = base + self._rank
        return lambda: dist.all_reduce(total), total, base * self._size + self._size * (self._size - 1) // 2

    def _latency(self) -> Generator[Event, None, float]:
        """In microseconds, one way: half of the best round trip."""
        sent = random_words(8 * _PINGS, self._seed, self._place)
        echoes = ~sent

        def bounce(number: int) -> None:
            if self._rank == 0:
                dist.send(sent[number : number + 1], 1)
            dist.recv(echoes[number : number + 1], self._other)
            if self._rank == 1:
                dist.send(echoes[number : number + 1], 0)

        best = min(hardware.seconds_of(partial(bounce, number), self._place) for number in range(_PINGS))
        yield from self._check("a round trip", echoes, sent)
        return self.slowest(best if self._rank == 0 else 0.0)[0] / 2 * 1e6
