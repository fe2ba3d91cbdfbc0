"""The jobs that measure speed. Rates are in GFLOP/s and GB/s, times in milliseconds."""

from collections.abc import Callable
from functools import partial

import torch

from fleetvet.model.verify_result import Measurement, Outcome
from fleetvet.verify import hardware, nvml
from fleetvet.verify.copies import SAMPLES, checked_copies, random_words
from fleetvet.verify.events import Device, Events, Step
from fleetvet.verify.matmul.check import check_case
from fleetvet.verify.matmul.operands import make_operands
from fleetvet.verify.matmul.precision import has_dtype
from fleetvet.verify.matmul.product import prepare
from fleetvet.verify.matmul.suites import Case

SAMPLE_SECONDS = 0.02
# Sizes are fixed, so that nodes can be compared. A CPU may emulate half precision, at a 75th of the speed of fp32.
_GPU_SIDES = {"fp32": 4096, "tf32": 8192, "fp16": 8192, "bf16": 8192, "fp64": 4096, "fp8": 8192}
_CPU_SIDES = {"fp32": 1024, "fp16": 256, "bf16": 256, "fp64": 768}
_MEMORY_BYTES = {"gpu": 1 << 30, "cpu": 1 << 28}  # well past the last cache
_MOST_COPIES = 16  # in one sample, as far as the memory holds their targets
_TRANSFER_BYTES = 1 << 28


def mean_seconds(work: Callable[[], object], place: torch.device, calls: int) -> float:
    def repeat() -> None:
        for _ in range(calls):
            work()

    return hardware.seconds_of(repeat, place) / calls


def seconds_each(work: Callable[[], object], place: torch.device) -> list[float]:
    """A sample is the mean of enough calls to outlast the clock's and the launch's noise."""
    work()  # loads the kernel and touches the pages
    calls = max(round(SAMPLE_SECONDS / mean_seconds(work, place, 2)), 1)
    return [mean_seconds(work, place, calls) for _ in range(1 + SAMPLES)][1:]  # the first lets the clocks rise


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


def _matmul_rate(device: Device, case: Case, seed: int) -> Events:
    place = torch.device(device.name)
    product = prepare(next(make_operands(case, "dense", seed, place)))
    yield Step(f"measuring {case.dtype} products")
    for sample, seconds in enumerate(seconds_each(product, place)):
        yield device.measurement("matmul", f"{case.dtype}_flops", case.flops / seconds / 1e9, sample)
    if device.kind == "gpu" and case.dtype == "fp16":
        for _ in range(32):  # queued, and still running while NVML answers
            product()
        yield from nvml.read_under_load(device, sample=0)
        hardware.synchronize(place)


def _memory_bandwidth(device: Device, seed: int) -> Events:
    yield Step("measuring copies within memory")
    place, size = torch.device(device.name), _MEMORY_BYTES[device.kind]
    hardware.require_memory(place, 3 * size)
    source = random_words(size, seed, place)
    yield from checked_copies(
        device,
        "memory",
        "a copy within memory",
        expected=source,
        copy=lambda target: target.copy_(source),
        calls=min(max(hardware.usable_bytes(place) // size, 1), _MOST_COPIES),
        measurement=lambda rate, sample: device.measurement("memory", "copy_bw", 2 * rate, sample),  # read and written
    )


def _transfer_bandwidth(device: Device, seed: int) -> Events:
    yield Step("measuring copies to and from the device")
    on_host = random_words(_TRANSFER_BYTES, seed, torch.device("cpu")).pin_memory()
    on_device = random_words(_TRANSFER_BYTES, seed, torch.device(device.name))
    for what, metric, source, expected, calls in (
        ("a copy to the device", "h2d_bw", on_host, on_device, 4),
        ("a copy from the device", "d2h_bw", on_device, on_host, 1),  # the host compares more slowly
    ):
        copy = partial(torch.Tensor.copy_, other=source, non_blocking=True)
        rate = partial(device.measurement, "transfer", metric)
        yield from checked_copies(device, "transfer", what, expected=expected, copy=copy, calls=calls, measurement=rate)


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
