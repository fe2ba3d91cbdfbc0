"""The jobs that measure speed. Rates are in GFLOP/s and GB/s, times in milliseconds."""

import time
from collections.abc import Callable

import torch

from fleetvet.model.verify_result import Measurement, Outcome
from fleetvet.verify import hardware, nvml
from fleetvet.verify.events import DRAIN, Device, Events, Step
from fleetvet.verify.matmul.check import check_case
from fleetvet.verify.matmul.compare import find_difference
from fleetvet.verify.matmul.operands import make_operands
from fleetvet.verify.matmul.precision import has_dtype
from fleetvet.verify.matmul.product import prepare
from fleetvet.verify.matmul.suites import Case

SAMPLES = 5
SAMPLE_SECONDS = 0.02
# Sizes are fixed, so that nodes can be compared. A CPU may emulate half precision, at a 75th of the speed of fp32.
_GPU_SIDES = {"fp32": 4096, "tf32": 8192, "fp16": 8192, "bf16": 8192, "fp64": 4096, "fp8": 8192}
_CPU_SIDES = {"fp32": 1024, "fp16": 256, "bf16": 256, "fp64": 768}
_MEMORY_BYTES = {"gpu": 1 << 30, "cpu": 1 << 28}  # well past the last cache
_TRANSFER_BYTES = 1 << 28


def mean_seconds(work: Callable[[], object], place: torch.device, calls: int) -> float:
    hardware.synchronize(place)
    start = time.perf_counter()
    for _ in range(calls):
        work()
    hardware.synchronize(place)
    return (time.perf_counter() - start) / calls


def seconds_each(work: Callable[[], object], place: torch.device) -> list[float]:
    """A sample is the mean of enough calls to outlast the clock's and the launch's noise."""
    work()  # loads the kernel and touches the pages
    calls = max(round(SAMPLE_SECONDS / mean_seconds(work, place, 2)), 1)
    return [mean_seconds(work, place, calls) for _ in range(1 + SAMPLES)][1:]  # the first lets the clocks rise


def random_words(size_bytes: int, seed: int, place: torch.device) -> torch.Tensor:
    """Every word differs, and every bit varies: multiples of a large odd number, wrapped at 2^64."""
    return torch.arange(size_bytes // 8, device=place).add_(seed >> 1).mul_(0x5851F42D4C957F2D)


def check_copy(device: Device, check: str, what: str, sent: torch.Tensor, arrived: torch.Tensor) -> Events:
    if difference := find_difference(sent, arrived):
        yield device.finding(check, "fail", f"{what} gave wrong data: {difference.describe()}", DRAIN)
    yield Outcome(device.name, check, what, "failed" if difference else "passed")


def measure_device(device: Device, seed: int, command: str) -> Events:
    """Measure what depends only on the device, so all devices can run this at once."""
    place = torch.device(device.name)
    sides = _GPU_SIDES if device.kind == "gpu" else _CPU_SIDES
    for dtype, side in sides.items():
        if has_dtype(place, dtype):
            case = Case(name=dtype, suite="measure", m=side, n=side, k=side, dtype=dtype)
            # Checked first, since this size reaches kernels and multiprocessors that small cases do not.
            for event in check_case(device, case, seed, f"{command} --device {device.name} --seed {seed}"):
                yield event._replace(check="measure") if isinstance(event, Outcome) else event
            yield from _matmul_rate(device, case, seed)
    torch.set_float32_matmul_precision("highest")
    if device.kind == "gpu":
        yield from _memory_bandwidth(device, seed)


def measure_host_link(device: Device, seed: int) -> Events:
    """Measure what GPUs would compete for, so they must run this one at a time."""
    yield from _launch_latency(device)
    if device.kind == "gpu":
        yield from _transfer_bandwidth(device, seed)


def measure_host(host: Device, seed: int) -> Events:
    """Measure the host's memory and caches. Runs while every device is idle."""
    yield from _memory_bandwidth(host, seed)
    yield from _caches(host)


def _rates(device: Device, benchmark: str, metric: str, amount: int, work: Callable[[], object]) -> Events:
    yield Step(f"measuring {benchmark} {metric}")
    for sample, seconds in enumerate(seconds_each(work, torch.device(device.name))):
        yield device.measurement(benchmark, metric, amount / seconds / 1e9, sample)


def _matmul_rate(device: Device, case: Case, seed: int) -> Events:
    place = torch.device(device.name)
    product = prepare(next(make_operands(case, "dense", seed, place)))
    yield from _rates(device, "matmul", f"{case.dtype}_flops", case.flops, product)
    if device.kind == "gpu" and case.dtype == "fp16":
        for _ in range(32):  # queued, and still running while NVML answers
            product()
        yield from nvml.read_under_load(device, sample=0)
        hardware.synchronize(place)


def _memory_bandwidth(device: Device, seed: int) -> Events:
    yield Step("preparing a copy within memory")
    place, size = torch.device(device.name), _MEMORY_BYTES[device.kind]
    hardware.require_memory(place, 2 * size)
    source = random_words(size, seed, place)
    target = torch.zeros_like(source)
    yield from _rates(device, "memory", "copy_bw", 2 * size, lambda: target.copy_(source))  # read and written
    yield from check_copy(device, "memory", "a copy within memory", source, target)


def _transfer_bandwidth(device: Device, seed: int) -> Events:
    yield Step("preparing a copy to the device")
    sent = random_words(_TRANSFER_BYTES, seed, torch.device("cpu")).pin_memory()
    there, back = torch.zeros_like(sent, device=device.name), torch.zeros_like(sent).pin_memory()
    yield from _rates(device, "transfer", "h2d_bw", sent.nbytes, lambda: there.copy_(sent, non_blocking=True))
    yield from _rates(device, "transfer", "d2h_bw", sent.nbytes, lambda: back.copy_(there, non_blocking=True))
    yield from check_copy(device, "transfer", "a copy to the device and back", sent, back)


def _launch_latency(device: Device) -> Events:
    yield Step("measuring launch latency")
    place = torch.device(device.name)
    one = torch.ones(1, device=place)

    def launch_and_wait() -> None:
        one.neg_()
        hardware.synchronize(place)

    for sample, seconds in enumerate(seconds_each(launch_and_wait, place)):
        yield device.measurement("launch", "wall_time", seconds * 1e3, sample)


def _caches(host: Device) -> Events:
    from fleetvet.cache.probe import host_measurements

    yield Step("probing the host's caches")
    try:
        measurements = host_measurements()
    except ImportError as error:  # a bare container has no numba
        yield host.finding("measure", "info", f"its caches were not probed: {error}")
    else:
        yield from (Measurement(key, value) for key, value in measurements.items())
