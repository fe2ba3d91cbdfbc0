"""sys_info.json: a node's inventory. It is {} when SuperBench did not run as root."""

import re
from collections.abc import Iterator
from typing import Any

from fleetvet.collect.files import File
from fleetvet.collect.readers.flat_record import DECODER
from fleetvet.collect.reading import Reader, Reading
from fleetvet.collect.tools.gpu_state import XML_FACTS, XML_UNCORRECTED
from fleetvet.model.keys import INVENTORY, spell_key
from fleetvet.records import Attribute, sku_attribute
from fleetvet.support.jsondata import decode
from fleetvet.support.limits import DEVICES, JSON_FILE

_OF_NODE = {
    "cpu": ("CPU", "Model name"),
    "memory": ("Memory", "total_capacity"),
    "driver": ("Accelerator", "nvidia_info", "driver_version"),
    "cuda": ("Accelerator", "nvidia_info", "cuda_version"),
    "ofed": ("Network", "ofed_version"),
    "product": ("System", "system_product"),
}
_OF_GPU = {name: path.split("/") for name, path in XML_FACTS.items()}
_UNCORRECTED = [path.split("/") for path in XML_UNCORRECTED]


def read(file: File) -> list[Reading]:
    inventory = decode(file.read(limit=JSON_FILE), DECODER)
    gpus = _at(inventory, "Accelerator", "nvidia_info", "gpu") or []
    gpus = gpus if isinstance(gpus, list) else [gpus]  # converted from XML, where a single GPU is not a list
    DEVICES.check(len(gpus))
    attributes = [Attribute(file.node, name, _text(inventory, *path)) for name, path in _OF_NODE.items()]
    attributes += [
        Attribute(file.node, name, _text(gpu, *path), number, "gpu")
        for number, gpu in enumerate(gpus)
        for name, path in _OF_GPU.items()
    ]
    models = [_text(gpu, *_OF_GPU["model"]) for gpu in gpus]
    mig = any(_text(gpu, "mig_mode", "current_mig") == "Enabled" for gpu in gpus)
    attributes.append(sku_attribute(file.node, models, _text(inventory, *_OF_NODE["cpu"]), mig))
    counts = {
        spell_key(INVENTORY, name, number): count for number, gpu in enumerate(gpus) for name, count in _health(gpu)
    }
    known = [item for item in attributes if item.value not in ("", "N/A")]
    return [Reading(file, file.node, tuple(counts), list(counts.values()), attributes=known)]


def _health(gpu: Any) -> Iterator[tuple[str, float]]:
    for name, period in (("gpu_uncorrected_ecc", "volatile"), ("gpu_uncorrected_ecc_lifetime", "aggregate")):
        counts = [text for path in _UNCORRECTED if (text := _text(gpu, "ecc_errors", period, *path)).isdecimal()]
        if counts:
            yield name, sum(map(float, counts))
    for state in ("failure", "pending"):
        if (answer := _text(gpu, "remapped_rows", f"remapped_row_{state}")) in ("Yes", "No"):
            yield f"gpu_remap_{state}", float(answer == "Yes")
    for readings in ("power_readings", "gpu_power_readings"):
        for name in ("enforced_power_limit", "current_power_limit"):
            if watts := re.fullmatch(r"([0-9]+(?:\.[0-9]+)?) W", _text(gpu, readings, name)):
                yield "gpu_power_limit", float(watts[1])


def _at(tree: Any, *path: str) -> Any:
    for name in path:
        tree = tree.get(name) if isinstance(tree, dict) else None
    return tree


def _text(tree: Any, *path: str) -> str:
    value = _at(tree, *path)
    return value.strip() if isinstance(value, str) else ""


READER = Reader(
    "superbench-sys-info",
    re.compile(rb'\s*\{\s*"(?:Accelerator|CPU|Memory|Network|PCIe|Storage|System)"\s*:\s*\{').match,
    read,
    usual_path=re.compile(r"/sys_info\.json\Z"),
)
