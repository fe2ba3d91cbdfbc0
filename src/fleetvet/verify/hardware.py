"""What every job needs of a torch device: known settings, its free memory, and waiting for it."""

import os
import time
from collections.abc import Callable

import torch

from fleetvet.model.verify_result import Settings
from fleetvet.records import Finding
from fleetvet.verify import host, nvml
from fleetvet.verify.blame import explain, gist
from fleetvet.verify.events import Device, Events, Likeness, Step, Unusable
from fleetvet.verify.likeness import likeness_of

GIB = 1 << 30
GPU_MEMORY_SHARE = 0.9
HOST_BYTES = 1 << 28  # filling the host's memory would take minutes, and get other processes killed

_THREADS_PER_GPU = 4  # the processes of all GPUs share the host
_OVERRIDES = ("TORCH_ALLOW_TF32_CUBLAS_OVERRIDE", "HIPBLASLT_ALLOW_TF32")
_REDUCED_PRECISION = (
    "allow_fp16_reduced_precision_reduction",
    "allow_bf16_reduced_precision_reduction",
    "allow_fp16_accumulation",
)


def open_device(device: Device) -> Events:
    """The first job of a device's process."""
    yield Step("opening the device")
    yield Settings(use_full_precision())
    yield Likeness(likeness_of(device))
    if device.kind == "cpu":
        return
    # Pinned memory and launches are slower from the other socket, and chance must not decide which node looks slow.
    if near := host.cpus_near(device.pci_address):
        os.sched_setaffinity(0, near)
    torch.set_num_threads(min(torch.get_num_threads(), _THREADS_PER_GPU))
    try:
        torch.cuda.set_device(device.name)
        free, total = torch.cuda.mem_get_info()
    except RuntimeError as error:
        if not (finding := _why_closed(device, error)):
            raise
        yield Unusable(finding)
        return
    # NVML may be absent, or blind to other containers. Our own context and the driver take far less than this.
    if total - free > max(2 * GIB, total // 20) and not torch.cuda.get_device_properties().is_integrated:
        yield Unusable(device.busy(f"{(total - free) / GIB:.1f} GiB of its memory are taken"))


def _why_closed(device: Device, error: RuntimeError) -> Finding | None:
    """CUDA says "busy or unavailable" of a GPU that needs a reset too, so busy takes a sign of another job."""
    condition, fault = nvml.condition(device.pci_address), explain(error).fault
    if condition.fault:
        return device.broken(f"{condition.fault}; {gist(error)}")
    name = fault.name if fault else ""
    if name == "out_of_memory" or (name == "gpu_busy" and (condition.processes or condition.exclusive)):
        return device.busy(gist(error))
    if name == "gpu_busy":
        message = f"cannot be opened, and no other job is seen on it: {gist(error)}"
        return device.finding("devices", "unknown", message, "Check its compute mode; reset it if it is idle.")
    return None


def use_full_precision() -> dict[str, str]:
    """Switch off every shortcut that rounds more than the dtype does, and return the resulting settings."""
    torch.set_grad_enabled(False)
    torch.set_float32_matmul_precision("highest")
    torch.backends.cudnn.allow_tf32 = False
    for flag in _REDUCED_PRECISION:
        setattr(torch.backends.cuda.matmul, flag, False)
    if torch.version.hip:  # rocBLAS otherwise may add with atomics, in an order that differs from run to run
        torch.set_deterministic_debug_mode("warn")
    torch.utils.deterministic.fill_uninitialized_memory = False  # type: ignore[attr-defined]
    return {
        "float32_matmul_precision": torch.get_float32_matmul_precision(),
        "cudnn_allow_tf32": str(torch.backends.cudnn.allow_tf32),
        **{flag: str(getattr(torch.backends.cuda.matmul, flag)) for flag in _REDUCED_PRECISION},
        **{name: os.environ[name] for name in _OVERRIDES if name in os.environ},
    }


def synchronize(place: torch.device) -> None:
    if place.type == "cuda":
        torch.cuda.synchronize(place)


def seconds_of(work: Callable[[], object], place: torch.device) -> float:
    synchronize(place)
    start = time.perf_counter()
    work()
    synchronize(place)
    return time.perf_counter() - start


def free_bytes(place: torch.device) -> int:
    if place.type == "cpu":
        return host.available_memory()
    torch.cuda.empty_cache()
    return torch.cuda.mem_get_info(place)[0]


def usable_bytes(place: torch.device, spare: int = GIB) -> int:
    """How much a test may fill. On a GPU at least `spare` is left, for the test's own work."""
    free = free_bytes(place)
    if place.type == "cpu":
        return min(free // 2, HOST_BYTES)
    shares_host_memory = torch.cuda.get_device_properties(place).is_integrated
    return free // 2 if shares_host_memory else int(min(free * GPU_MEMORY_SHARE, free - spare))


def require_memory(place: torch.device, needed: int) -> None:
    """Check before allocating, because a host that runs out kills a process instead of raising an error."""
    if needed > (free := free_bytes(place)):
        raise MemoryError(f"it needs {needed / GIB:,.1f} GiB of memory, and {free / GIB:,.1f} GiB are free")
