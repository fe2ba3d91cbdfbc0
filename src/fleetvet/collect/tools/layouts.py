"""Layouts that several tools print: indented reports, and trees of JSON."""

from collections.abc import Iterator
from functools import lru_cache
from typing import Any

from fleetvet.collect.tools.text import slug

path_step = lru_cache(maxsize=4096)(slug)


def indented_fields(block: str) -> Iterator[tuple[str, str]]:
    """The path and value of each `name : value` line, up to the first line that is not indented.

    A line under `ECC Mode` that says `Current : Enabled` gives ("ecc_mode/current", "Enabled").
    """
    parents: list[tuple[int, str]] = []
    for line in block.expandtabs().split("\n"):
        if not (words := line.lstrip()):
            continue
        if not (depth := len(line) - len(words)):
            return
        while parents and parents[-1][0] >= depth:
            parents.pop()
        name, _, value = words.partition(":")
        path = f"{parents[-1][1]}/{path_step(name)}" if parents else path_step(name)
        parents.append((depth, path[:200]))
        if value := value.strip():
            yield path, value


def tree_fields(tree: dict[str, Any], prefix: str = "") -> Iterator[tuple[str, str]]:
    """The same for JSON, in which {"value": 41, "unit": "C"} is one value."""
    for name, value in tree.items():
        path = prefix + path_step(name)
        if not isinstance(value, dict):
            yield path, str(value)
        elif "value" in value:
            yield path, f"{value['value']} {value.get('unit', '')}".strip() if value["value"] != "N/A" else "N/A"
        else:
            yield from tree_fields(value, f"{path}/")
