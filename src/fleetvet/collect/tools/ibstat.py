"""ibstat and ibstatus."""

import re
from collections.abc import Iterator

from fleetvet.collect.tools.parsed import Parsed
from fleetvet.collect.tools.ports import Port, report_ports
from fleetvet.collect.tools.text import line_with

_FIELD = re.compile(r"\n[^\S\n]*+([A-Za-z_ ]+):[ \t]*([^\n]*)")
_RATE = re.compile(r"[rR]ate:\s*(\d[\d.]{0,9})\s")
_ADAPTER = re.compile(r"CA:? '([^'\n]+)'")
_PORT = re.compile(r"Port (\d+):")
_STATUS = re.compile(r"Infiniband device '([^'\n]+)' port (\d+) status:")
_CUT_HEADING = re.compile(r"\n(?:C(?:A(?: '[^'\n]*)?)? ?|In?f?i?n?i?b?a?n?d?(?: d[^\n:]*| )?)\Z")
_LINK_LAYERS = ("InfiniBand", "IB", "Ethernet", "Unknown")  # the link layer is a port's last line


def parse(text: str, _name: str) -> list[Parsed]:
    found = [*_in_ibstat(text), *_in_ibstatus(text)]
    # In a file with both, ibstat's account counts: it has the adapter's type.
    run = report_ports(list({port[:2]: port for port in reversed(found) if port}.values())[::-1])
    if crash := line_with(text, "ibpanic: ", "Fatal error: "):
        run.break_off(f"is mixed with the error {crash}")
    elif not found or None in found or _CUT_HEADING.match(text, text.rfind("\n")):
        run.lacks("part of an adapter", text)
    return [run]


def _fields(lines: str) -> dict[str, str]:
    return {name: value.strip() for name, value in reversed(_FIELD.findall(lines))}


def _in_ibstat(text: str) -> Iterator[Port | None]:
    """None stands for a port that is not whole."""
    _, *named = _ADAPTER.split(text)
    for adapter, block in zip(named[::2], named[1::2], strict=True):
        head, *numbered = _PORT.split(block)
        header = _fields(head)
        if len(numbered) // 2 < int(header.get("Number of ports") or 1):
            yield None
        for number, lines in zip(numbered[::2], numbered[1::2], strict=True):
            fields = _fields(lines)
            layer, rate = fields.get("Link layer", ""), _RATE.search(lines)
            if rate and "State" in fields and (layer in _LINK_LAYERS or "Node GUID" not in header):
                states = fields["State"], fields.get("Physical state", "")
                yield Port(adapter, number, *states, float(rate[1]), layer, header.get("CA type", ""))
            else:
                yield None


def _in_ibstatus(text: str) -> Iterator[Port | None]:
    _, *named = _STATUS.split(text)
    for adapter, number, lines in zip(named[::3], named[1::3], named[2::3], strict=True):
        fields = _fields(lines)
        layer, rate = fields.get("link_layer", ""), _RATE.search(lines)
        if "state" in fields and layer in _LINK_LAYERS:  # a port that is down may have "unknown" for its rate
            yield Port(
                adapter, number, fields["state"], fields.get("phys state", ""), float(rate[1] if rate else 0), layer
            )
        else:
            yield None
