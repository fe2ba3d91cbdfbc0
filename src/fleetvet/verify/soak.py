"""The job that keeps a device at full power, and checks every result bit for bit."""

import itertools
import statistics
import time
from collections.abc import Callable, Sequence

import torch

from fleetvet.model.verify_result import Outcome
from fleetvet.verify import hardware, nvml
from fleetvet.verify.events import Device, Events, Step
from fleetvet.verify.matmul.compare import Mismatch, find_difference, find_mismatch
from fleetvet.verify.matmul.operands import make_operands
from fleetvet.verify.matmul.precision import has_dtype
from fleetvet.verify.matmul.product import prepare
from fleetvet.verify.matmul.suites import Case

WINDOWS = 12  # throughput is reported for each
GPU_MEMORY_SHARE = 0.9
HOST_BYTES = 1 << 28  # filling the host's memory would get other processes killed
SLOWED_BELOW = 0.8


def soak_case(place: torch.device) -> Case:
    """k is long, so that comparing a result costs a few hundredths of computing it."""
    if place.type == "cpu":
        return Case(m=512, n=512, k=2048)
    return Case(m=8192, n=8192, k=16384, dtype="bf16" if has_dtype(place, "bf16") else "fp16")


class _Ring:
    """A ring of results that fills the memory. Each is checked just before its slot is reused, so it must stay intact.

    Two products alternate in each slot, so that a result that was never written cannot pass as the previous one.
    """

    def __init__(self, products: Sequence[Callable[[], torch.Tensor]], references: Sequence[torch.Tensor]) -> None:
        self.products, self.references = products, references
        self.computed = self.wrong = 0
        self.first_wrong: Mismatch | None = None
        slots = max(_usable_bytes(references[0].device) // references[0].nbytes, 2)
        self.held = {slot: (slot % 2, references[slot % 2].clone()) for slot in range(slots)}
        self.order = itertools.cycle(range(slots))

    def advance(self) -> None:
        slot = next(self.order)
        turn = 1 - self.release(slot)
        self.held[slot] = (turn, self.products[turn]())  # the allocator hands it the block just released
        self.computed += 1

    def release(self, slot: int) -> int:
        """Checks and frees a result, and says which product it was."""
        turn, result = self.held.pop(slot)
        if difference := find_difference(self.references[turn], result):
            self.wrong += 1
            self.first_wrong = self.first_wrong or difference
        return turn


def soak_device(device: Device, seconds: float, seed: int, command: str) -> Events:
    yield Step("preparing the soak")
    place = torch.device(device.name)
    case = soak_case(place)
    action = f"Drain the node. To repeat: {command} --device {device.name} --soak {seconds:g} --seed {seed}"
    inputs = [next(make_operands(case, "dense", seed + turn, place)) for turn in range(2)]
    products = [prepare(operands) for operands in inputs]
    references = [product() for product in products]
    for operands, reference in zip(inputs, references, strict=True):
        if mismatch := find_mismatch(operands, reference[None]):
            yield device.finding("soak", "fail", f"the soak's first product is wrong: {mismatch.describe()}", action)
            yield Outcome(device.name, "soak", f"{seconds:g} s", "failed")
            return

    ring, rates = _Ring(products, references), []
    for window in range(WINDOWS):
        hardware.synchronize(place)
        start, before = time.perf_counter(), ring.computed
        while (elapsed := time.perf_counter() - start) < seconds / WINDOWS or ring.computed == before:
            yield Step(f"the soak, after {window * seconds / WINDOWS + elapsed:.0f} s")
            _advance_for(ring, min(seconds / WINDOWS - elapsed, 1.0))
        hardware.synchronize(place)
        rates.append((ring.computed - before) * case.flops / (time.perf_counter() - start) / 1e9)
        yield device.measurement("soak", f"{case.dtype}_flops", rates[-1], window)
        ring.advance()  # keeps the device at work while NVML answers
        yield from nvml.read_under_load(device, sample=window + 1)
    for slot in list(ring.held):
        ring.release(slot)

    if ring.first_wrong:
        count = f"{ring.wrong} results were wrong in a soak of {ring.computed} products"
        message = f"{count}; in the first, {ring.first_wrong.describe()}"
        yield device.finding("soak", "fail", message, action, value=ring.wrong, reference=0)
    yield Outcome(device.name, "soak", f"{seconds:g} s, {ring.computed} products", "failed" if ring.wrong else "passed")
    yield from judge_throughput(device, case.dtype, rates)


def judge_throughput(device: Device, dtype: str, rates: Sequence[float]) -> Events:
    """Compare the last third with the first. Warn only if all of it is slow: one slow window is not a trend."""
    third = len(rates) // 3
    cold, hot = statistics.median(rates[:third]), statistics.median(rates[-third:])
    yield device.measurement("soak", f"{dtype}_sustained_flops", hot)
    if max(rates[-third:]) < SLOWED_BELOW * cold:
        message = f"slowed by {1 - hot / cold:.0%} during the soak, from {cold:,.0f} to {hot:,.0f} GFLOP/s"
        yield device.finding("soak", "warn", message, "Check the node's cooling.", value=hot, reference=cold)


def _advance_for(ring: _Ring, seconds: float) -> None:
    """Each comparison waits for the device, so the host's clock never runs far ahead of it."""
    end = time.perf_counter() + seconds
    ring.advance()
    while time.perf_counter() < end:
        ring.advance()


def _usable_bytes(place: torch.device) -> int:
    free = hardware.free_bytes(place)
    if place.type == "cpu":
        return min(free // 2, HOST_BYTES)
    shares_host_memory = torch.cuda.get_device_properties(place).is_integrated
    return free // 2 if shares_host_memory else int(min(free * GPU_MEMORY_SHARE, free - hardware.GIB))
