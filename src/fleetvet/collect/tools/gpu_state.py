"""What the smi tools say of a node's GPUs, and what is wrong with that."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field

from fleetvet.collect.tools.parsed import Parsed
from fleetvet.model.faults import counter_findings
from fleetvet.model.keys import INVENTORY, spell_key
from fleetvet.records import sku_attribute
from fleetvet.support.limits import DEVICES

# Paths in nvidia-smi's XML, which SuperBench's inventory keeps too. The error counters' names vary by generation.
XML_FACTS = {
    "model": "product_name",
    "pci_address": "pci/pci_bus_id",
    "uuid": "uuid",
    "serial": "serial",
    "firmware": "vbios_version",
}
XML_UNCORRECTED = (
    "double_bit/total",
    "dram_uncorrectable",
    "sram_uncorrectable",
    "sram_uncorrectable_parity",
    "sram_uncorrectable_secded",
)

_NUMBER = re.compile(r"\d+(?:\.\d+)?")
_TRUTHS = {"yes": 1.0, "no": 0.0}


@dataclass
class Gpu:
    number: int
    facts: dict[str, str | None] = field(default_factory=dict)  # model, pci_address, uuid, serial, firmware
    readings: dict[str, float | None] = field(default_factory=dict)  # named as in fleetvet.model.faults
    link_width: float | None = None
    widest_link: float | None = None
    slowdowns: list[str] = field(default_factory=list)
    trouble: str | None = None  # why it is of no use until it is reset or replaced
    mig: bool = False


def known(text: object) -> str | None:
    """None for N/A, [Not Supported] and the like."""
    words = "" if text is None else str(text).strip()
    return None if not words or words[0] == "[" or words.lower() in ("n/a", "not supported", "unknown") else words


def number_in(text: object) -> float | None:
    words = known(text) or ""
    return float(found[0]) if (found := _NUMBER.match(words)) else _TRUTHS.get(words.lower())


def total(*texts: object) -> float | None:
    numbers = [number for number in map(number_in, texts) if number is not None]
    return sum(numbers) if numbers else None


def report(run: Parsed, gpus: Sequence[Gpu]) -> Parsed:
    if not gpus:
        raise ValueError("it lists no GPU")
    DEVICES.check(len(gpus))
    run.measure("gpu_count", len(gpus))
    if all(models := [gpu.facts.get("model") or "" for gpu in gpus]):
        run.attributes.append(sku_attribute("", models, "", any(gpu.mig for gpu in gpus))._replace(name="gpus"))
    for gpu in gpus:
        for name, value in gpu.facts.items():
            run.state(name, value and (value[-12:].lower() if name == "pci_address" else value), gpu.number)
        for metric, reading in gpu.readings.items():
            if reading is not None:
                run.measure(metric, reading, gpu.number, INVENTORY)
        if gpu.link_width:
            run.measure("pcie_width", gpu.link_width, gpu.number)
        _judge(run, gpu, gpus)
    return run


def _judge(run: Parsed, gpu: Gpu, gpus: Sequence[Gpu]) -> None:
    name = f"GPU {gpu.number}"
    run.findings += counter_findings(gpu.readings, gpu.number, INVENTORY, run.benchmark)
    if gpu.trouble:
        action = "Drain the node and reset the GPU; replace it if that does not help."
        run.find("health", "fail", f"{name} {gpu.trouble}", action, gpu.number)
    if gpu.slowdowns:
        message = f"{name} is slowed down by its hardware: {', '.join(gpu.slowdowns)}"
        run.find("health", "warn", message, "Check the node's cooling and power supply.", gpu.number)
    # An idle PCIe link drops to a lower generation but keeps its width, so only the width is checked.
    alike = (other.link_width or 0 for other in gpus if other.facts.get("model") == gpu.facts.get("model"))
    if gpu.link_width and gpu.link_width < (widest := gpu.widest_link or max(alike)):
        message = f"{name} has a narrow PCIe link: x{gpu.link_width:g} of x{widest:g}"
        about = {"metric": spell_key(run.benchmark, "pcie_width"), "value": gpu.link_width, "reference": widest}
        run.find("health", "warn", message, "Reseat the GPU, and check its riser and slot.", gpu.number, **about)
