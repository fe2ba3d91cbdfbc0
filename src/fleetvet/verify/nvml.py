"""What NVIDIA's management library (NVML) knows about a GPU. Values that it does not give are left out."""

from collections.abc import Iterator, Sequence
from functools import cache
from typing import Any, NamedTuple

from fleetvet.model.faults import RESET_OR_REPLACE, counter_findings
from fleetvet.model.keys import MONITOR, spell_key
from fleetvet.model.verify_result import Measurement
from fleetvet.records import Severity
from fleetvet.verify.events import Device, Events, Step

# The bits of nvmlClocksEventReasons. A power cap is how a healthy GPU runs at full load.
_THROTTLES = {
    0x4: "power cap",
    0x8: "hardware slowdown",
    0x20: "thermal slowdown",
    0x40: "hardware thermal slowdown",
    0x80: "power brake",
}
_HARMLESS_THROTTLE = "power cap"
# The nvmlReturn_t values that point to a GPU problem. The others mean an unsupported or forbidden query.
_TROUBLES: dict[int, tuple[Severity, str]] = {
    10: ("unknown", "the question timed out"),
    11: ("fail", "the kernel has seen a fault in its interrupts"),
    15: ("fail", "it has fallen off the bus"),
    16: ("fail", "it needs a reset"),
    999: ("unknown", "the driver had an internal error"),
}


class Identity(NamedTuple):
    number: int | None
    uuid: str
    serial: str
    firmware: str
    mig: bool
    processes: int


class _Answer(NamedTuple):
    value: Any = None
    status: int = 0  # an nvmlReturn_t


@cache
def absence() -> str:
    """Why NVML cannot be asked, or ""."""
    try:
        import pynvml
    except ImportError:
        return "nvidia-ml-py is not installed"
    try:
        pynvml.nvmlInit()
    except pynvml.NVMLError as error:
        return f"NVML does not start: {error}"
    return ""


def identify(pci_address: str) -> Identity:
    return Identity(
        number=_ask(pci_address, "Index"),
        uuid=_ask(pci_address, "UUID") or "",
        serial=_ask(pci_address, "Serial") or "",
        firmware=_ask(pci_address, "VbiosVersion") or "",
        mig=bool((_ask(pci_address, "MigMode") or [0])[0]),
        processes=len(_ask(pci_address, "ComputeRunningProcesses") or ()),
    )


def read_under_load(device: Device, sample: int) -> Events:
    """Read clock, temperature and throttling. Call this while the GPU works: idle values mean nothing."""
    address = device.pci_address
    # 0 is the die's sensor, 1 the SM clock. Old drivers lack the names tried first, and CUDA 14 drops the fallbacks.
    temperature = _ask(address, "TemperatureV", 0) or _ask(address, "Temperature", 0)
    readings = {"gpu_temperature": temperature, "gpu_sm_clock": _ask(address, "ClockInfo", 1)}
    yield from _measurements(device, readings, sample)
    if (reasons := _ask(address, "CurrentClocksEventReasons")) is None:
        reasons = _ask(address, "CurrentClocksThrottleReasons")
    if reasons is None:
        return
    throttles = [name for bit, name in _THROTTLES.items() if reasons & bit]
    yield device.attribute("throttle", ", ".join(throttles) or "none")
    if harmful := [name for name in throttles if name != _HARMLESS_THROTTLE]:
        message = f"is throttled under load: {', '.join(harmful)}"
        yield device.finding("health", "warn", message, "Check the node's cooling and power supply.")


def read_counters(_host: Device, gpus: Sequence[Device]) -> Events:
    """Runs last and in the host's process, so that it counts this run's errors, even those of a GPU that hung."""
    for gpu in gpus:
        yield Step(f"reading the error counters of {gpu.label}")
        if trouble := _TROUBLES.get(_answer(gpu.pci_address, "TotalEccErrors", 1, 0).status):
            severity, cause = trouble
            yield gpu.finding("health", severity, f"its error counters cannot be read: {cause}", RESET_OR_REPLACE)
        milliwatts = _ask(gpu.pci_address, "EnforcedPowerLimit")
        _, _, pending, failed = _ask(gpu.pci_address, "RemappedRows") or [None] * 4
        if pending is None:  # before Ampere, a GPU retires pages and remaps no rows
            pending = _ask(gpu.pci_address, "RetiredPagesPendingStatus")
        # The arguments: corrected 0 or uncorrected 1, then volatile 0 or lifetime 1.
        readings = {
            "gpu_power_limit": milliwatts and milliwatts / 1000,
            "gpu_corrected_ecc": _ask(gpu.pci_address, "TotalEccErrors", 0, 0),
            "gpu_uncorrected_ecc": _ask(gpu.pci_address, "TotalEccErrors", 1, 0),
            "gpu_uncorrected_ecc_lifetime": _ask(gpu.pci_address, "TotalEccErrors", 1, 1),
            "gpu_remap_failure": failed,
            "gpu_remap_pending": pending,
        }
        yield from _measurements(gpu, readings)
        yield from counter_findings(readings, gpu.number, MONITOR, label=gpu.label)


def _measurements(device: Device, readings: dict[str, Any], sample: int | None = None) -> Iterator[Measurement]:
    for metric, value in readings.items():
        if value is not None:
            yield Measurement(spell_key(MONITOR, metric, device.number, sample), float(value))


def _ask(pci_address: str, question: str, *arguments: int) -> Any:
    return _answer(pci_address, question, *arguments).value


def _answer(pci_address: str, question: str, *arguments: int) -> _Answer:
    """Query NVML by PCI address, because NVML and CUDA number GPUs differently."""
    if not pci_address or absence():
        return _Answer()
    import pynvml

    try:
        handle = pynvml.nvmlDeviceGetHandleByPciBusId(pci_address)
        return _Answer(getattr(pynvml, f"nvmlDeviceGet{question}")(handle, *arguments))
    except pynvml.NVMLError as error:
        return _Answer(status=error.value)
    except (AttributeError, pynvml.NVMLLibraryMismatchError):  # this nvidia-ml-py, or this driver, lacks the question
        return _Answer()
