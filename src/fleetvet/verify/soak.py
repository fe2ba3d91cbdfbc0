"""The job that keeps a device under load, and checks every result bit for bit.

Each window has new inputs and three phases: large products at full power, the other dtypes and units, and pulses.
"""

import statistics
import time
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from functools import partial

import torch

from fleetvet.model.keys import INVENTORY, spell_key
from fleetvet.model.verify_result import Measurement, Outcome
from fleetvet.records import counted
from fleetvet.verify import hardware, nvml
from fleetvet.verify.events import Device, Events, Step, drain_and_repeat
from fleetvet.verify.loads import Load, WrongFirstResult, other_loads, product_load
from fleetvet.verify.matmul.compare import find_difference
from fleetvet.verify.matmul.precision import has_dtype
from fleetvet.verify.matmul.suites import Case

WINDOWS = 12  # throughput is reported for each
STEADY, MIXED, PULSED = 0.8, 0.1, 0.1  # shares of a window
PULSE_SECONDS = (0.01, 0.03, 0.1, 0.3)  # of load, then of rest; one length for each window, in turn
SLOWED_BELOW = 0.8
_SPARE_BYTES = 3 * hardware.GIB  # for the operands of two windows, and their checks


def soak_case(place: torch.device) -> Case:
    """The steady product. k is long, so that comparing a result costs a few hundredths of computing it."""
    if place.type == "cpu":
        return Case(m=512, n=512, k=2048)
    return Case(m=8192, n=8192, k=16384, dtype="bf16" if has_dtype(place, "bf16") else "fp16")


class _Soak:
    """Products go round a ring that fills the memory. Each is checked just before its place is reused.

    No place gets the same product twice running, so a result that was never written cannot pass as the last one.
    """

    def __init__(self) -> None:
        self.computed = self.wrong = 0
        self.first_wrong = ""
        self.products: deque[Load] = deque(maxlen=2)
        self.ring: deque[tuple[str, torch.Tensor, torch.Tensor]] = deque()  # name, reference, result

    def fill_memory(self) -> None:
        name, reference = self.products[0].name, self.products[0].reference
        slots = hardware.usable_bytes(reference.device, _SPARE_BYTES) // reference.nbytes
        # Each window's reference may still be needed at the end.
        self.ring.extend((name, reference, reference.clone()) for _ in range(max(slots - WINDOWS, 2)))

    def advance(self) -> None:
        older, newer = self.products
        load = older if self.ring[0][1] is newer.reference else newer
        self.compare(*self.ring.popleft())
        self.ring.append((load.name, load.reference, load.compute()))  # the allocator hands it the block just released
        self.computed += 1

    def repeat(self, loads: Sequence[Load]) -> None:
        for load in loads:
            self.compare(load.name, load.reference, load.compute())
            self.computed += 1

    def pulse(self, seconds: float) -> None:
        """Work or rest by the wall clock, so that all the node's devices start and stop together."""
        if (phase := time.time() % (2 * seconds)) < seconds:
            self.advance()
        else:
            time.sleep(2 * seconds - phase)

    def compare(self, name: str, reference: torch.Tensor, result: torch.Tensor) -> None:
        if difference := find_difference(reference, result):
            self.count_wrong(f"{name}: {difference.describe()}")

    def count_wrong(self, description: str) -> None:
        self.wrong += 1
        self.first_wrong = self.first_wrong or description


def soak_device(device: Device, seconds: float, seed: int, command: str) -> Events:
    yield Step("preparing the soak")
    action = drain_and_repeat(f"{command} --device {device.name} --soak {seconds:g} --seed {seed}")
    soak, link_errors = _Soak(), nvml.link_errors(device)
    try:
        yield from _windows(device, soak, seconds / WINDOWS, seed)
    except WrongFirstResult as error:
        soak.count_wrong(str(error))
    for held in soak.ring:
        soak.compare(*held)
    for metric, count in link_errors.items():  # the counts after it are read at the end of the run
        yield Measurement(spell_key(INVENTORY, f"before_soak_{metric}_count", device.number), count)
    yield from nvml.grown_link_errors(device, link_errors, "the soak")
    if soak.wrong:
        message = f"the soak gave {counted(soak.wrong, 'wrong result')}, the first in {soak.first_wrong}"
        yield device.finding("soak", "fail", message, action, value=soak.wrong, reference=0)
    yield Outcome(device.name, "soak", f"{seconds:g} s, {soak.computed} results", "failed" if soak.wrong else "passed")


def _windows(device: Device, soak: _Soak, seconds_each: float, seed: int) -> Events:
    place = torch.device(device.name)
    case, rates = soak_case(place), []
    soak.products.append(product_load(case, seed, place))
    soak.fill_memory()
    for window in range(WINDOWS):
        what = f"window {window + 1} of the soak"
        soak.products.append(product_load(case, seed + 1 + window, place))
        start, before = time.perf_counter(), soak.computed
        yield from _keep_up(soak.advance, STEADY * seconds_each, what)
        hardware.synchronize(place)
        rates.append((soak.computed - before) * case.flops / (time.perf_counter() - start) / 1e9)
        yield device.measurement("soak", f"{case.dtype}_flops", rates[-1], window)
        soak.advance()  # keeps the device at work while NVML answers
        yield from nvml.read_under_load(device, sample=window + 1)
        others = partial(soak.repeat, list(other_loads(case, seed + window, place)))
        yield from _keep_up(others, MIXED * seconds_each, f"{what}, other dtypes and units")
        pulse = min(PULSE_SECONDS[window % len(PULSE_SECONDS)], PULSED * seconds_each / 2)
        yield from _keep_up(partial(soak.pulse, pulse), PULSED * seconds_each, f"{what}, pulses")
    yield from judge_throughput(device, case.dtype, rates)


def judge_throughput(device: Device, dtype: str, rates: Sequence[float]) -> Events:
    """Compare the last third with the first. Warn only if all of it is slow: one slow window is not a trend."""
    third = len(rates) // 3
    cold, hot = statistics.median(rates[:third]), statistics.median(rates[-third:])
    yield device.measurement("soak", f"{dtype}_sustained_flops", hot)
    if max(rates[-third:]) < SLOWED_BELOW * cold:
        message = f"slowed by {1 - hot / cold:.0%} during the soak, from {cold:,.0f} to {hot:,.0f} GFLOP/s"
        yield device.finding("soak", "warn", message, "Check the node's cooling.", value=hot, reference=cold)


def _keep_up(work: Callable[[], None], seconds: float, what: str) -> Iterator[Step]:
    """Repeat `work` for `seconds`, at least once. Each comparison waits for the device, so little work is queued."""
    start, told = time.perf_counter(), 0.0
    yield Step(what)
    work()
    while (elapsed := time.perf_counter() - start) < seconds:
        if elapsed > told + 1:
            told = elapsed
            yield Step(what)
        work()
