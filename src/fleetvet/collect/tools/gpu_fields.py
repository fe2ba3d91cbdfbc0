"""What each form of the GPU tools calls a fact or a reading. A parser only lists a GPU's fields by these names.

A name is a path in nvidia-smi's XML or in an indented report (lower case, with underscores for spaces), a column of
a CSV, or a field of dcgm-exporter without its DCGM_FI_DEV_. `{a,b}` stands for both spellings.
"""

import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from functools import lru_cache
from itertools import product
from typing import NamedTuple

from fleetvet.model.faults import LIFETIME_ERRORS, VOLATILE_ERRORS
from fleetvet.model.keys import ECC_ENABLED, GPU_MEMORY, PCIE_GENERATION, PCIE_WIDTH, POWER_LIMIT
from fleetvet.model.states import RECOVERY_ACTIONS

Read = Callable[[str], float | None]

# Readings that help to judge the others, and are not stored.
WIDEST_LINK, MIG = "widest_link", "mig"
# What a tool prints in place of a value when the GPU does not answer.
LOST, RESET_REQUIRED, CORRUPT_INFOROM = "gpu is lost", "gpu requires reset", "corrupted inforom"
ERRORS = frozenset((LOST, RESET_REQUIRED, CORRUPT_INFOROM, "err!", "unknown error"))
SENSOR, TEMPERATURE, INFOROM = "sensor", "gpu_temperature", "gpu_inforom_corrupt"

_NUMBER = re.compile(r"(?:Gen ?)?(\d{1,20}(?:\.\d+)?(?:e\+\d\d?)?)")
_WORDS = dict.fromkeys(("yes", "true", "enabled", "active"), 1.0)
_WORDS |= dict.fromkeys(("no", "false", "disabled", "not active", "off"), 0.0)
_NO_VALUE = ERRORS | {"", "n/a", "not supported", "unknown", "requested functionality has been deprecated"}
_ACTION_WORDS = {"none": 0, "reboot": 2, "reset": 1}


@dataclass
class Gpu:
    number: int
    facts: dict[str, str] = field(default_factory=dict)  # model, pci_address, uuid, serial, firmware
    readings: dict[str, float] = field(default_factory=dict)
    errors: dict[str, str] = field(default_factory=dict)  # by fact or reading, one of ERRORS


def known(text: object) -> str | None:
    """None for N/A, [Not Supported] and the like."""
    words = "" if text is None else str(text).strip()
    return None if words.lower() in _NO_VALUE or words[0] == "[" else words


def number_in(text: object) -> float | None:
    """Yes and Enabled are 1, and their opposites 0."""
    words = known(text) or ""
    return float(found[1]) if (found := _NUMBER.match(words)) else _WORDS.get(words.lower())


def _one_of(*bad: str) -> Read:
    return lambda words: float(words.lower() in bad)


def _other_than(*good: str) -> Read:
    return lambda words: float(words.lower() not in good)


def _bit(mask: int) -> Read:
    return lambda words: float(bool(int(number_in(words) or 0) & mask))


def _action_in(words: str) -> float:
    """nvidia-smi names a recovery action, and DCGM gives its number."""
    named = (number for word, number in _ACTION_WORDS.items() if word in words.lower())
    return number_in(words) or 0 if words[0].isdecimal() else next(named, -1)


def _action(metric: str) -> Read:
    return lambda words: float(_action_in(words) in RECOVERY_ACTIONS[metric])


def _other_action(words: str) -> float:
    return float(all(_action_in(words) not in numbers for numbers in ((0,), *RECOVERY_ACTIONS.values())))


def _mebibytes(words: str) -> float | None:
    """amd-smi's MB and GB are binary too."""
    return (number := number_in(words)) and number * (1024 if words.endswith(("GB", "GiB")) else 1)


class _Reading(NamedTuple):
    """Where several fields give a reading, the highest counts. Where none does, it is the sum of the `parts`."""

    metric: str
    names: str
    read: Read = number_in
    parts: str = ""


def _ecc(metric: str, corrected: bool, volatile: bool, more: str = "", more_parts: str = "") -> _Reading:
    un, bit, errors = ("", "single", "SBE") if corrected else ("un", "double", "DBE")
    period, short = ("volatile", "VOL") if volatile else ("aggregate", "AGG")
    column = f"ecc.errors.{un}corrected.{period}"
    totals = f"ecc_errors/{period}/{bit}_bit/total {column}.total ECC_{errors}_{short}_TOTAL"
    parts = (
        f"ecc_errors/{period}/{{dram,sram}}_{un}correctable{{,_parity,_secded,_sec_ded}} "
        f"{column}.{{dram,device_memory,sram,sram.parity,sram.secded,register_file,l1_cache,l2_cache,texture_memory,cbu}}"
    )
    return _Reading(metric, f"{totals} {more}", parts=f"{parts} {more_parts}")


def _amd_total(kind: str) -> str:
    return f"{{ecc/,}}total_{kind}{{,_count}} ecc/{kind}"


def _amd_blocks(kind: str) -> str:
    return f"ecc_blocks/{{umc,sdma,gfx,mmhub,athub,pcie_bif,hdp,xgmi_wafl,df,mca,vcn,jpeg}}/{kind}_count"


def _slowdown(metric: str, reason: str, mask: int) -> list[_Reading]:
    names = (
        f"clocks_{{event,throttle}}_reasons/{{clocks_event_reason_,clocks_throttle_reason_,hw_slowdown/,}}{reason} "
        f"clocks_{{event,throttle}}_reasons.{reason}"
    )
    masks = "clocks_{event,throttle}_reasons.active CLOCK_THROTTLE_REASONS CLOCKS_EVENT_REASONS"
    return [_Reading(metric, names), _Reading(metric, masks, _bit(mask))]


_FACTS = {
    "model": "product_name name gpu_name modelName {asic/,}market_name card_series",
    "pci_address": "pci/{pci_,}bus_id pci.bus_id gpu_bus_id pci_bus_id {bus/,}bdf gpu_bdf pci_bus",
    "uuid": "uuid gpu_uuid UUID {asic/,}asic_serial unique_id",
    "serial": "serial serial_number gpu_serial SERIAL {board/,}product_serial",
    "firmware": "vbios_version VBIOS_VERSION {vbios,ifwi}/part_number",
}
_RECOVERY = "gpu_recovery_action {GET_,}GPU_RECOVERY_ACTION"
_INFOROM = "inforom_version/{img_version,image_version,oem_object,ecc_object} inforom.{img,image,oem,ecc}"
_READINGS = [
    _ecc(
        VOLATILE_ERRORS,
        corrected=False,
        volatile=True,
        more=f"{_amd_total('uncorrectable')} double_ecc double_bit_ecc",
        more_parts=_amd_blocks("uncorrectable"),
    ),
    _ecc(LIFETIME_ERRORS, corrected=False, volatile=False),
    _ecc(
        "gpu_corrected_ecc",
        corrected=True,
        volatile=True,
        more=f"{_amd_total('correctable')} single_ecc single_bit_ecc",
        more_parts=_amd_blocks("correctable"),
    ),
    _Reading("gpu_deferred_ecc", _amd_total("deferred"), parts=_amd_blocks("deferred")),
    _Reading(ECC_ENABLED, "ecc_mode/current{,_ecc} ecc.mode.current ECC_{CURRENT,MODE}"),
    _Reading(
        "gpu_remap_failure",
        "remapped_rows/{remapped_row_failure,remapping_failure_occurred} remapped_rows.failure ROW_REMAP_FAIL{URE,ED}",
    ),
    _Reading(
        "gpu_remap_pending",
        "remapped_rows/{remapped_row_,}pending retired_pages/pending{,_retirement,_blacklist,_page_blacklist} "
        "{remapped_rows,retired_pages}.pending ROW_REMAP_PENDING {PAGE_,}RETIRED_PENDING",
    ),
    _Reading(
        "gpu_retired_pages",
        "",
        parts="retired_pages/{multiple_single,double}_bit_retirement/retired_count "
        "retired_pages/{single,double}_bit_ecc "
        "retired_pages.{sbe,dbe,single_bit_ecc.count,double_bit.count} RETIRED_{SBE,DBE} PAGE_RETIRED_{SBE,DBE}_TOTAL",
    ),
    _Reading(
        "gpu_sram_threshold",
        "ecc_errors/aggregate/sram_threshold_exceeded ecc.errors.uncorrected.aggregate.sram.thresholdexceeded "
        "THRESHOLD_SRM SRAM_EXCEEDED",
    ),
    _Reading("gpu_unrepairable_memory", "{ecc_errors/,}unrepairable_memory MEMORY_UNREPAIRABLE{,_FLAG}"),
    _Reading("gpu_repair_pending", "{ecc_errors/,}{channel,tpc}_repair_pending"),
    _Reading("gpu_needs_reset", "{gpu_reset_status/,reset_status.}{reset_required,drain_and_reset_recommended}"),
    *(_Reading(metric, _RECOVERY, _action(metric)) for metric in RECOVERY_ACTIONS),
    _Reading("gpu_needs_recovery", _RECOVERY, _other_action),
    _Reading(INFOROM, "INFOROM_{CONFIG_,}VALID", _one_of("0")),
    _Reading(INFOROM, _INFOROM, _one_of()),  # only an error in their place shows it
    _Reading(
        "gpu_fabric_not_joined",
        "fabric{/,.}state FABRIC_MANAGER_STATUS",
        _one_of("not started", "in progress", "1", "2"),
    ),
    _Reading("gpu_fabric_unhealthy", "fabric{/,.}status", _other_than("success", "nvml_success")),
    _Reading("gpu_fabric_unhealthy", "FABRIC_MANAGER_STATUS", _one_of("4")),
    _Reading("gpu_fabric_unhealthy", "fabric/health/route_unhealthy"),
    _Reading("gpu_fabric_unhealthy", "fabric/health/summary FABRIC_HEALTH_SUMMARY", _one_of("unhealthy", "2")),
    _Reading(
        "gpu_fabric_degraded",
        "fabric/health/{summary,bandwidth} FABRIC_HEALTH_SUMMARY",
        _one_of("limited capacity", "degraded", "3"),
    ),
    *_slowdown("gpu_hardware_slowdown", "hw_slowdown", 0x8),
    *_slowdown("gpu_thermal_slowdown", "hw_thermal_slowdown", 0x40),
    *_slowdown("gpu_power_brake", "hw_power_brake_slowdown", 0x80),
    _Reading(
        TEMPERATURE,
        "temperature/{gpu_temp,gpu_current_temp,edge,hotspot} temperature.gpu GPU_TEMP{,_CELSIUS} "
        "gpu_temp gpu_t hotspot{,_temperature} temperature_sensor_{junction,edge}_c",
    ),
    _Reading(
        "gpu_memory_temperature",
        "temperature/{memory_temp,memory_current_temp,mem} temperature.memory MEMORY_TEMP{,_CELSIUS} "
        "mem_temp mem_t memory_temperature temperature_sensor_memory_c",
    ),
    _Reading(
        POWER_LIMIT,
        "gpu_power_readings/current_power_limit power_readings/enforced_power_limit {enforced.,}power.limit "
        "ENFORCED_POWER_LIMIT POWER_MGMT_LIMIT BOARD_POWER_LIMIT_{ENFORCED,REQUESTED}_WATTS "
        "limit/{socket_power,ppt0/socket_power_limit} pwr_cap max_graphics_package_power_w",
    ),
    _Reading(
        GPU_MEMORY,
        "fb_memory_usage/total memory.total FB_TOTAL vram/size {mem_usage/,}total_vram vram_total",
        _mebibytes,
    ),
    _Reading(GPU_MEMORY, "vram_total_memory_b", lambda words: (size := number_in(words)) and size // 2**20),
    _Reading(
        PCIE_GENERATION,
        "pci/{pci_gpu_link_info/pcie_gen/max_link_gen,gpu_link_info/pcie_generation/max} pcie.link.gen.max "
        "PCIE_MAX_LINK_GEN bus/pcie_interface_version",
    ),
    _Reading(
        PCIE_WIDTH,
        "pci/{pci_gpu_link_info/link_widths/current_link_width,gpu_link_info/link_width/current} "
        "pcie.link.width.current PCIE_LINK_WIDTH pcie/width",
    ),
    _Reading(
        PCIE_WIDTH, "pcie_clock_level", lambda words: number_in(words.rpartition(" x")[2]) if " x" in words else None
    ),
    _Reading(
        WIDEST_LINK,
        "pci/{pci_gpu_link_info/link_widths/max_link_width,gpu_link_info/link_width/max} pcie.link.width.max "
        "PCIE_MAX_LINK_WIDTH {bus/,}max_pcie_width",
    ),
    _Reading(
        "pcie_replays",
        "pci/{replay_counter,replays_since_reset} PCIE_REPLAY_{COUNTER,TOTAL} {pcie/,pcie_,}replay_count pcie_replay",
    ),
    _Reading("nvlink_replays", "NVLINK_{REPLAY_ERROR_COUNT_TOTAL,REPLAY_ERROR_TOTAL,ERROR_DL_REPLAY,REPLAY_TOTAL}"),
    _Reading(
        "nvlink_recoveries",
        "NVLINK_{RECOVERY_ERROR_COUNT_TOTAL,RECOVERY_ERROR_TOTAL,ERROR_DL_RECOVERY,RECOVERY_TOTAL} "
        "NVLINK_{COUNT_LINK_RECOVERY_FAILED_EVENTS,RECOVERY_FAILED_TOTAL}",
    ),
    _Reading(
        "nvlink_crc_errors",
        "NVLINK_{ERROR_DL_CRC,CRC_ERROR_TOTAL,COUNT_EFFECTIVE_ERRORS,EFFECTIVE_ERROR_TOTAL}",
        parts="NVLINK_CRC_{FLIT,DATA}_ERROR_{COUNT_,}TOTAL",
    ),
    _Reading(MIG, "mig_mode/current{,_mig} mig.mode.current"),
    # These two are read only for the errors that stand in their place.
    _Reading(SENSOR, "fan_speed fan.speed {gpu_,}power_readings/{,average_}power_draw power.draw", lambda _: None),
    _Reading("state", "performance_state pstate utilization/gpu{,_util} utilization.gpu", lambda _: None),
]


def _spellings(names: str) -> Iterator[str]:
    for name in names.split():
        yield from map("".join, product(*(piece.split(",") for piece in re.split("[{}]", name))))


_FACT_OF = {name: fact for fact, names in _FACTS.items() for name in _spellings(names)}
_READINGS_OF: dict[str, list[tuple[_Reading, bool]]] = {}  # and whether the field is one of its parts
for _reading in _READINGS:
    for _is_part, _names in enumerate((_reading.names, _reading.parts)):
        for _name in _spellings(_names):
            _READINGS_OF.setdefault(_name, []).append((_reading, bool(_is_part)))
NAMES = frozenset((*_FACT_OF, *_READINGS_OF))


def gpu_from(number: int, fields: Iterable[tuple[str, str]]) -> Gpu:
    """`fields` has names and texts. Those of other names are passed over."""
    gpu, sums = Gpu(number), dict[str, float]()
    readings = gpu.readings
    for name, text in fields:
        if fact := _FACT_OF.get(name):
            if words := known(text):
                gpu.facts[fact] = words
            elif error := _error_in(text):
                gpu.errors[fact] = error
        elif name in _READINGS_OF:
            for metric, value, is_part in _read(name, text):
                if isinstance(value, str):
                    gpu.errors[metric] = value
                elif is_part:
                    sums[metric] = sums.get(metric, 0) + value
                # The limit that is enforced is the lowest of those that were set.
                elif metric not in readings or (value > readings[metric]) != (metric == POWER_LIMIT):
                    readings[metric] = value
    gpu.readings = sums | readings
    return gpu


def _error_in(text: str) -> str | None:
    return words if (words := text.strip("[] \t\n").lower()) in ERRORS else None


@lru_cache(maxsize=4096)
def _read(name: str, text: str) -> list[tuple[str, float | str, bool]]:
    """Each reading that the field gives, with its value or error. A fleet's GPUs mostly print the same texts."""
    words, error = known(text), _error_in(text)
    if words and words.startswith("0x"):  # a mask of bits
        words = str(int(words[:18], 16))
    values = ((one.metric, one.read(words) if words else error, is_part) for one, is_part in _READINGS_OF[name])
    return [(metric, value, is_part) for metric, value, is_part in values if value is not None]
