"""`rocm-smi --json`. Its labels change their case and wording between releases."""

import re
from functools import lru_cache

from fleetvet.collect.tools.gpu_fields import NAMES, Gpu, gpu_from, known, number_in
from fleetvet.collect.tools.gpu_state import report
from fleetvet.collect.tools.layouts import path_step
from fleetvet.collect.tools.parsed import Parsed
from fleetvet.collect.tools.text import json_objects

TOOL = "rocm-smi"


def parse(text: str, _name: str) -> list[Parsed]:
    """Several calls may have written into one file, each with some of the labels."""
    sections: dict[str, dict[str, str]] = {}
    for document in json_objects(text, r'\{\s*"(?:card\d+|system)"'):
        for name, labels in document.items():
            own = sections.setdefault(name, {})
            own |= {step: str(value) for label, value in labels.items() if (step := _wanted(label))}
    run = Parsed(TOOL, TOOL)
    run.state("driver", known(sections.get("system", {}).get("driver_version")))
    return [report(run, [_gpu(int(name[4:]), card) for name, card in sections.items() if name.startswith("card")])]


@lru_cache(maxsize=4096)
def _wanted(label: str) -> str | None:
    """Most labels are clock rates and the like."""
    step = path_step(label)
    return step if step in NAMES or step == "driver_version" or "correct" in step else None


def _gpu(number: int, card: dict[str, str]) -> Gpu:
    gpu = gpu_from(number, card.items())
    for label, value in card.items():
        kind = "correct" in label and re.search(r"(?<![a-z])(un)?correct", label)
        if kind and (count := number_in(value)) is not None:
            metric = f"gpu_{kind[1] or ''}corrected_ecc"
            gpu.readings[metric] = gpu.readings.get(metric, 0) + count
    return gpu
