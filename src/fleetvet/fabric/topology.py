"""Which leaf switch each node hangs on."""

import re
from collections.abc import Mapping

AS_TESTED = "fabric_position"  # an attribute: the leaf that our last test of the node went by
_SWITCH_ATTRIBUTES = ("leaf", r"(.*_)?leaf(_.*)?", r"(.*_)?(switch|tor)(_(id|name))?")
_RACK = "rack"


def leaves_from(attributes: Mapping[str, Mapping[str, str]], scheduler: Mapping[str, str] = {}) -> dict[str, str]:
    """By node. `attributes` are by name and node. A rack only stands in for a switch, so it comes last."""
    named = [
        attributes[name] for pattern in _SWITCH_ATTRIBUTES for name in sorted(attributes) if re.fullmatch(pattern, name)
    ]
    leaves: dict[str, str] = {}
    for source in reversed([*named, scheduler, attributes.get(AS_TESTED, {})]):
        leaves |= source
    return leaves or {node: _rack_name(rack) for node, rack in attributes.get(_RACK, {}).items()}


def _rack_name(rack: str) -> str:
    return f"{_RACK}{rack}" if rack.isdigit() else rack
