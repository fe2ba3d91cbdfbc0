"""The readings of a device that are a fault, whichever tool took them. The bare verifier imports this."""

import re
from collections.abc import Iterator, Mapping
from typing import Any

from fleetvet.model import catalogue
from fleetvet.model.faults import VOLATILE_ERRORS
from fleetvet.model.keys import spell_key
from fleetvet.records import Finding, name_device

# Each has an entry of its name in the catalogue's table of states. These are stored as measurements, so that a later
# reading can show the fault to be over.
BAD_COUNTERS = (
    *(VOLATILE_ERRORS, "gpu_corrected_ecc", "gpu_remap_failure", "gpu_remap_pending", "gpu_retired_pages"),
    *("gpu_sram_threshold", "gpu_unrepairable_memory", "gpu_needs_reset", "gpu_needs_reboot"),
)
# These drain no node, and would double the measurements of a GPU, so they only make findings.
BAD_FLAGS = (
    *("gpu_repair_pending", "gpu_needs_recovery", "gpu_inforom_corrupt", "gpu_deferred_ecc"),
    *("gpu_fabric_not_joined", "gpu_fabric_unhealthy", "gpu_fabric_degraded"),
    *("gpu_power_brake", "gpu_thermal_slowdown", "gpu_hardware_slowdown"),
)
_BAD = frozenset(BAD_COUNTERS + BAD_FLAGS)
# By the number of an nvmlDeviceGpuRecoveryAction_t. Any other but 0 is gpu_needs_recovery.
RECOVERY_ACTIONS = {"gpu_needs_reset": (1, 4, 6), "gpu_needs_reboot": (2, 7)}
MEMORY_TOLERANCE = 0.03  # drivers differ in how much they reserve
NVLINK_RATE = "nvlink_rate"  # of a GPU's slowest active link, in GB/s
NVLINK_TOLERANCE = 0.1  # some drivers print the rate with its coding overhead: 26.562 for 25
AWAITS_MANAGER = "awaits_manager"  # ends the metric of a finding about a port, in place of "rate"


def rating_of(name: str) -> dict[str, Any]:
    """The fields of a finding that the catalogue's entry of this name decides."""
    fault = catalogue.table("state")[name]
    return {"check": "health", "severity": fault.severity, "action": fault.action, "part": fault.part}


def state_finding(name: str, message: str, gpu: int | None = None, **more: Any) -> Finding:
    about: dict[str, Any] = {"node": None, "device": gpu, "device_kind": None if gpu is None else "gpu"}
    return Finding(message=message, **rating_of(name) | about | more)


def gpu_finding(name: str, gpu: int | None, detail: str = "", label: str = "", **more: Any) -> Finding:
    """Such as "GPU 3 has a narrow PCIe link: x8 of x16"."""
    message = f"{label or name_device('gpu', gpu) or 'a GPU'} has {catalogue.table('state')[name].means}"
    return state_finding(name, message + f": {detail}" * bool(detail), gpu, **more)


def counter_findings(
    counts: Mapping[str, float | None], gpu: int | None, source: str, benchmark: str | None = None, label: str = ""
) -> Iterator[Finding]:
    """Judges one GPU's counters and flags. `source` is the benchmark in their keys."""
    for metric, count in counts.items():
        if count and metric in _BAD and count >= (least := catalogue.table("state")[metric].times):
            stored = {"metric": spell_key(source, metric), "value": count, "reference": 0.0}
            about: dict[str, Any] = stored if metric in BAD_COUNTERS else {}
            yield gpu_finding(metric, gpu, f"{count:,.0f}" * (least > 1), label, benchmark=benchmark, **about)


def has_lost_gpus(count: float, usual: float) -> bool:
    """Half of the usual number or fewer may be another model of node, or what one job is allowed to see."""
    return usual / 2 < count < usual


def is_for_workstations(model: str) -> bool:
    """Such a card is sold with ECC off. No tool gives the class of a GPU, but for its name."""
    return bool(re.search("RTX|GeForce|Quadro|TITAN", model))


def is_on_a_board(model: str) -> bool:
    """An SXM or OAM module, which is sold on a board of four or eight."""
    modules = r"SXM|HBM3|\b(?:[HB][1-8]00|H20)\b|MI(?:250|3\d\d)X?\b"
    return bool(re.search(modules, model)) and not takes_bridge(model)


def takes_bridge(model: str) -> bool:
    """A card's NVLinks are inactive unless a bridge is fitted, unlike those of a module on a board."""
    return is_for_workstations(model) or bool(re.search(r"PCI[eE]|NVL\b|\bA[34]0\b", model))
