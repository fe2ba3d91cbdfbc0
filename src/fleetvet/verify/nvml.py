"""What NVIDIA's management library (NVML) knows about a GPU. Values that it does not give are left out."""

from collections.abc import Iterator, Mapping, Sequence
from functools import cache
from typing import Any, NamedTuple

from fleetvet.model import catalogue
from fleetvet.model.keys import (
    ECC_ENABLED,
    GPU_MEMORY,
    INVENTORY,
    MONITOR,
    PCIE_GENERATION,
    PCIE_WIDTH,
    POWER_LIMIT,
    spell_key,
)
from fleetvet.model.states import RECOVERY_ACTIONS, counter_findings, gpu_finding, rating_of
from fleetvet.model.verify_result import Measurement
from fleetvet.verify.events import Device, Events, Step

# The bits of nvmlClocksEventReasons, and their entries in the catalogue. A healthy GPU at full load has a power cap.
_THROTTLES = {
    0x4: ("power cap", None),
    0x8: ("hardware slowdown", "gpu_hardware_slowdown"),
    0x20: ("thermal slowdown", "gpu_thermal_slowdown"),
    0x40: ("hardware thermal slowdown", "gpu_thermal_slowdown"),
    0x80: ("power brake", "gpu_power_brake"),
}
# The nvmlReturn_t values that point to a GPU problem. The others mean an unsupported or forbidden query.
_TROUBLES = {
    10: ("gpu_unreadable", "the question timed out"),
    11: ("gpu_interrupts", "the kernel has seen a fault in its interrupts"),
    14: ("gpu_inforom_corrupt", "its InfoROM is corrupt"),
    15: ("gpu_lost", "it has fallen off the bus"),
    16: ("gpu_halted", "it needs a reset"),
    999: ("gpu_unreadable", "the driver had an internal error"),
}
_RECOVERY_ACTION = 230  # this and the numbers below are NVML_FI_DEV fields
# By metric, the sets of fields to sum, for the newest GPUs first.
_LINK_ERRORS: dict[str, list[tuple[int, ...]]] = {
    "nvlink_replays": [(161,), (52,)],
    "nvlink_recoveries": [(214,), (162,), (59,)],
    "nvlink_crc_errors": [(219,), (163,), (38, 45)],
}
_PER_LINK = (161, 162, 163, 214, 219)  # the others are totals
_MOST_LINKS = 36
_VALUE_MEMBERS = ("dVal", "uiVal", "ulVal", "ullVal", "sllVal", "siVal")  # by nvmlValueType_t
_EXCLUSIVE_PROCESS = 3


class Condition(NamedTuple):
    fault: str  # why it cannot be used until a reset or a repair, such as "it has fallen off the bus"; or ""
    processes: int
    exclusive: bool  # only one process at a time may use it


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


def condition(pci_address: str) -> Condition:
    name, fault = _TROUBLES.get(_answer(pci_address, "TotalEccErrors", 1, 0).status, ("", ""))
    if not name or rating_of(name)["severity"] != "fail":
        fault = "its driver asks for a recovery action" * bool(_field_sum(pci_address, [_RECOVERY_ACTION]))
    processes = len(_ask(pci_address, "ComputeRunningProcesses") or ())
    return Condition(fault, processes, _ask(pci_address, "ComputeMode") == _EXCLUSIVE_PROCESS)


def read_under_load(device: Device, sample: int) -> Events:
    """Read clock, temperature, power and throttling. Call this while the GPU works: idle values mean nothing."""
    address = device.pci_address
    # 0 is the die's sensor, 1 the SM clock. Old drivers lack the names tried first, and CUDA 14 drops the fallbacks.
    readings = {
        "gpu_temperature": _ask(address, "TemperatureV", 0) or _ask(address, "Temperature", 0),
        "gpu_sm_clock": _ask(address, "ClockInfo", 1),
        "gpu_power": _watts(address, "PowerUsage"),
    }
    yield from _measurements(device, MONITOR, readings, sample)
    if (reasons := _ask(address, "CurrentClocksEventReasons")) is None:
        reasons = _ask(address, "CurrentClocksThrottleReasons")
    if reasons is None:
        return
    throttles = dict(throttle for bit, throttle in _THROTTLES.items() if reasons & bit)
    yield device.attribute("throttle", ", ".join(throttles) or "none")
    if harmful := {words: name for words, name in throttles.items() if name}:
        message = f"is throttled under load: {', '.join(harmful)}"
        yield device.finding(message=message, **rating_of([*harmful.values()][-1]))


def link_errors(device: Device) -> dict[str, float]:
    """By metric, the counts of PCIe and NVLink errors that this GPU keeps. Empty where NVML does not know it."""
    counts = {"pcie_replays": _ask(device.pci_address, "PcieReplayCounter")}
    for metric, choices in _LINK_ERRORS.items():
        sums = (_field_sum(device.pci_address, fields) for fields in choices)
        counts[metric] = next((count for count in sums if count is not None), None)
    return {metric: float(count) for metric, count in counts.items() if count is not None}


def grown_link_errors(device: Device, before: Mapping[str, float], during: str) -> Events:
    """Judge what was counted since `link_errors` gave `before`. `during` is such as "the soak"."""
    for metric, count in link_errors(device).items():
        fault = catalogue.table("growth")[metric]
        if (growth := count - before.get(metric, count)) >= fault.times:
            figures: dict[str, Any] = {"value": count, "reference": before[metric], "part": fault.part}
            message = f"{fault.means} grew by {growth:,.0f} during {during}"
            key = spell_key(INVENTORY, metric)
            yield device.finding("health", fault.severity, message, fault.action, metric=key, **figures)


def read_counters(_host: Device, gpus: Sequence[Device]) -> Events:
    """Runs last and in the host's process, so that it counts this run's errors, even those of a GPU that hung."""
    for gpu in gpus:
        yield Step(f"reading the error counters of {gpu.label}")
        if trouble := _TROUBLES.get(_answer(gpu.pci_address, "TotalEccErrors", 1, 0).status):
            name, cause = trouble
            yield gpu.finding(message=f"its error counters cannot be read: {cause}", **rating_of(name))
        # A node that lacks a MONITOR reading of its peers is reported. INVENTORY facts may be absent.
        facts = _inventory(gpu.pci_address) | link_errors(gpu)
        for source, readings in ((MONITOR, _monitored(gpu.pci_address)), (INVENTORY, facts)):
            yield from _measurements(gpu, source, readings)
            yield from counter_findings(readings, gpu.number, source, label=gpu.label)
        if facts[ECC_ENABLED] == 0:
            key = spell_key(INVENTORY, ECC_ENABLED)
            yield gpu_finding("gpu_ecc_off", gpu.number, label=gpu.label, metric=key, value=0.0, reference=1.0)


def _monitored(address: str) -> dict[str, Any]:
    _, _, pending, failed = _ask(address, "RemappedRows") or [None] * 4
    if pending is None:  # before Ampere, a GPU retires pages and remaps no rows
        pending = _ask(address, "RetiredPagesPendingStatus")
    # The arguments: corrected 0 or uncorrected 1, then volatile 0 or lifetime 1.
    return {
        POWER_LIMIT: _watts(address, "EnforcedPowerLimit"),
        "gpu_corrected_ecc": _ask(address, "TotalEccErrors", 0, 0),
        "gpu_uncorrected_ecc": _ask(address, "TotalEccErrors", 1, 0),
        "gpu_uncorrected_ecc_lifetime": _ask(address, "TotalEccErrors", 1, 1),
        "gpu_remap_failure": failed,
        "gpu_remap_pending": pending,
    }


def _inventory(address: str) -> dict[str, Any]:
    memory, action = _ask(address, "MemoryInfo"), _field_sum(address, [_RECOVERY_ACTION])
    facts = {
        GPU_MEMORY: memory and memory.total >> 20,
        ECC_ENABLED: (_ask(address, "EccMode") or [None])[0],
        PCIE_GENERATION: _ask(address, "MaxPcieLinkGeneration"),
        PCIE_WIDTH: _ask(address, "CurrPcieLinkWidth"),
    }
    return facts | {name: action in actions for name, actions in RECOVERY_ACTIONS.items() if action is not None}


def _measurements(
    device: Device, source: str, readings: dict[str, Any], sample: int | None = None
) -> Iterator[Measurement]:
    for metric, value in readings.items():
        if value is not None:
            yield Measurement(spell_key(source, metric, device.number, sample), float(value))


def _watts(pci_address: str, question: str) -> float | None:
    milliwatts = _ask(pci_address, question)
    return None if milliwatts is None else float(milliwatts) / 1000


def _field_sum(pci_address: str, fields: Sequence[int]) -> float | None:
    """Over the fields and the links that answer. None if none does."""
    asked = [(field, link) for field in fields for link in range(_MOST_LINKS if field in _PER_LINK else 1)]
    answers = [one for one in _ask(pci_address, "FieldValues", asked) or () if not one.nvmlReturn]
    return float(sum(getattr(one.value, _VALUE_MEMBERS[one.valueType]) for one in answers)) if answers else None


def _ask(pci_address: str, question: str, *arguments: object) -> Any:
    return _answer(pci_address, question, *arguments).value


def _answer(pci_address: str, question: str, *arguments: object) -> _Answer:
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
