"""`rocm-smi --json`. Its labels change their case and wording between releases."""

import re
from typing import Any

from fleetvet.collect.tools.gpu_state import Gpu, known, number_in, report, total
from fleetvet.collect.tools.parsed import Parsed
from fleetvet.collect.tools.text import json_objects

TOOL = "rocm-smi"

_FACTS = {
    "model": "card series",
    "pci_address": "pci bus",
    "uuid": "unique id",
    "serial": "serial number",
    "firmware": "vbios version",
}
_READINGS = {
    "gpu_temperature": ("temperature (sensor junction) (c)", "temperature (sensor edge) (c)"),
    "gpu_memory_temperature": ("temperature (sensor memory) (c)",),
    "gpu_power_limit": ("max graphics package power (w)",),
}


def parse(text: str, _name: str) -> list[Parsed]:
    """Several calls may have written into one file, each with some of the labels."""
    sections: dict[str, dict[str, Any]] = {}
    for document in json_objects(text, r'\{\s*"(?:card\d+|system)"'):
        for name, labels in document.items():
            sections.setdefault(name, {}).update((label.lower(), value) for label, value in labels.items())
    run = Parsed(TOOL, TOOL)
    run.state("driver", known(sections.get("system", {}).get("driver version")))
    return [report(run, [_gpu(int(name[4:]), card) for name, card in sections.items() if name.startswith("card")])]


def _gpu(number: int, card: dict[str, Any]) -> Gpu:
    gpu = Gpu(number, {name: known(card.get(label)) for name, label in _FACTS.items()})
    for metric, labels in _READINGS.items():
        gpu.readings[metric] = next(filter(None, (number_in(card.get(label)) for label in labels)), None)
    for metric, word in (("gpu_uncorrected_ecc", r"\buncorrect"), ("gpu_corrected_ecc", r"\bcorrect")):
        counts = [value for label, value in card.items() if "correct" in label and re.search(word, label)]
        gpu.readings[metric] = total(*counts)
    if lanes := re.search(r"GT/s,? x(\d+)", str(card.get("pcie clock level"))):
        gpu.link_width = float(lanes[1])
    return gpu
