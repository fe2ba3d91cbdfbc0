"""What is wrong with a node's GPUs, whichever tool and form described them."""

import re
from collections.abc import Iterator, Mapping, Sequence

from fleetvet.collect.tools.gpu_fields import (
    CORRUPT_INFOROM,
    INFOROM,
    LOST,
    MIG,
    RESET_REQUIRED,
    SENSOR,
    TEMPERATURE,
    WIDEST_LINK,
    Gpu,
)
from fleetvet.collect.tools.parsed import Parsed
from fleetvet.model.keys import ECC_ENABLED, GPU_COUNT, GPU_MEMORY, INVENTORY, PCIE_GENERATION, PCIE_WIDTH, spell_key
from fleetvet.model.states import (
    BAD_FLAGS,
    MEMORY_TOLERANCE,
    counter_findings,
    gpu_finding,
    is_on_a_board,
    state_finding,
)
from fleetvet.records import Finding, sku_attribute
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

_NOT_STORED = frozenset((*BAD_FLAGS, WIDEST_LINK, MIG, PCIE_WIDTH))
_ONE_SHORT_OF_A_BOARD = (7, 15)
_ADDRESS = re.compile(r"[0-9a-f]{4}:[0-9a-f]{2}:[0-9a-f]{2}(?=\.)", re.IGNORECASE)


def report(run: Parsed, gpus: Sequence[Gpu], lists_all: bool = True) -> Parsed:
    """Without `lists_all`, the node may have more GPUs than these."""
    if not gpus:
        raise ValueError("it lists no GPU")
    DEVICES.check(len(gpus))
    if lists_all:
        count_gpus(run, {gpu.number: gpu.facts.get("model", "") for gpu in gpus})
        _state_kind(run, gpus)
    for gpu in gpus:
        for name, value in gpu.facts.items():
            run.state(name, value[-12:].lower() if name == "pci_address" else value, gpu.number)
        for metric, reading in gpu.readings.items():
            if metric not in _NOT_STORED:
                run.measure(metric, reading, gpu.number, INVENTORY)
        if width := gpu.readings.get(PCIE_WIDTH):
            run.measure(PCIE_WIDTH, width, gpu.number)
        run.findings += faults_of(gpu, run.benchmark)
    run.findings += _unlike_the_others(gpus, run.benchmark)
    return run


def _state_kind(run: Parsed, gpus: Sequence[Gpu]) -> None:
    if all(models := [gpu.facts.get("model", "") for gpu in gpus]):
        mig = any(gpu.readings.get(MIG) for gpu in gpus)
        run.attributes.append(sku_attribute("", models, "", mig)._replace(name="gpus"))


def count_gpus(run: Parsed, models: Mapping[int, str]) -> None:
    """`models` has each GPU's by its number, or "". A node may have any number of cards, but a board comes full."""
    run.measure(GPU_COUNT, count := len(models))
    if count in _ONE_SHORT_OF_A_BOARD:
        name = "gpu_missing_from_board" if all(map(is_on_a_board, models.values())) else "gpu_count_odd"
        detail = "one fewer than a board holds"
    elif count > 2 and max(models) == count:
        name, detail = "gpu_count_odd", f"and no GPU {min(set(range(count)) - set(models))} among them"
    else:
        return
    message, metric = f"{run.tool} lists {count} GPUs, {detail}", spell_key(run.benchmark, GPU_COUNT)
    run.findings.append(state_finding(name, message, benchmark=run.benchmark, metric=metric, value=count))


def faults_of(gpu: Gpu, benchmark: str) -> Iterator[Finding]:
    """What one GPU shows by itself."""
    readings = gpu.readings
    if readings.get("gpu_power_brake") or readings.get("gpu_thermal_slowdown"):  # each also sets the general flag
        readings = readings | {"gpu_hardware_slowdown": 0}
    if gpu.errors:
        errors = {what: error for what, error in gpu.errors.items() if what != INFOROM and error != CORRUPT_INFOROM}
        if errors:
            name, detail = _unanswered(errors), f'"{next(iter(errors.values()))}" in place of {", ".join(errors)}'
            yield gpu_finding(name, gpu.number, detail, benchmark=benchmark)
        if CORRUPT_INFOROM in gpu.errors.values() or not errors:
            readings = readings | {INFOROM: 1}
    yield from counter_findings(readings, gpu.number, INVENTORY, benchmark)
    if readings.get(ECC_ENABLED) == 0:
        metric = spell_key(INVENTORY, ECC_ENABLED)
        yield gpu_finding("gpu_ecc_off", gpu.number, benchmark=benchmark, metric=metric, value=0.0, reference=1.0)


def _unanswered(errors: dict[str, str]) -> str:
    """A GPU whose firmware has stopped gives an error for nearly everything. One sensor's error comes and goes."""
    if LOST in errors.values():
        return "gpu_lost"
    if RESET_REQUIRED in errors.values() or (TEMPERATURE in errors and errors.keys() - {TEMPERATURE, SENSOR}):
        return "gpu_halted"
    return "gpu_sensor_error" if errors.keys() <= {SENSOR, "gpu_power_limit"} else "gpu_unreadable"


def _unlike_the_others(gpus: Sequence[Gpu], benchmark: str) -> Iterator[Finding]:
    """An idle PCIe link drops to a lower generation but keeps its width, so only its highest generation counts."""
    for metric, name, unit in (
        (PCIE_WIDTH, "pcie_narrow", "x{:g}"),
        (PCIE_GENERATION, "pcie_generation_low", "generation {:g}"),
        (GPU_MEMORY, "gpu_memory_short", "{:,.0f} MiB"),
    ):
        # On some cards ECC takes a part of the memory.
        kinds = [(gpu.facts.get("model"), metric == GPU_MEMORY and gpu.readings.get(ECC_ENABLED)) for gpu in gpus]
        values, best = [gpu.readings.get(metric, 0) for gpu in gpus], dict[object, float]()
        for kind, value in zip(kinds, values, strict=True):
            best[kind] = max(value, best.get(kind, 0)) if kind[0] or metric == PCIE_WIDTH else 0
        for gpu, kind, value in zip(gpus, kinds, values, strict=True):
            full = (metric == PCIE_WIDTH and gpu.readings.get(WIDEST_LINK)) or best[kind]
            if 0 < value < full * (1 - MEMORY_TOLERANCE):
                key = spell_key(benchmark if metric == PCIE_WIDTH else INVENTORY, metric)
                detail = f"{unit.format(value)} of {unit.format(full)}"
                yield gpu_finding(
                    name, gpu.number, detail, benchmark=benchmark, metric=key, value=value, reference=full
                )


def address_in(text: str) -> str | None:
    """A PCI address as a finding holds it, without the function."""
    return found[0].lower() if (found := _ADDRESS.search(text)) else None
