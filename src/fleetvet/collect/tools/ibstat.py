"""ibstat. A port's rate is in Gb/s, as its label says, and 0 when it is not active."""

import re
from typing import Any, NamedTuple

from fleetvet.collect.tools.parsed import Parsed
from fleetvet.collect.tools.text import slug
from fleetvet.model.keys import parse_key, spell_key
from fleetvet.support.limits import DEVICES

TOOL = "ibstat"
CHECK_LINK = "Check the cable and the switch port."

_FIELD = re.compile(r"\n[^\S\n]*+([A-Za-z ]+): *([^\n]*)")


class _Port(NamedTuple):
    name: str
    metric: str
    kind: tuple[str | None, str | None]  # the adapter's type and the link layer
    state: str
    rate: float


def parse(text: str, _name: str) -> list[Parsed]:
    run, ports = Parsed(TOOL, TOOL), []
    _, *named = re.split(r"CA:? '([^'\n]+)'", text)
    is_whole = bool(named) and not re.search(r"\nC(A( '[^'\n]*)?)? ?\Z", text)
    for adapter, block in zip(named[::2], named[1::2], strict=True):
        head, *numbered = re.split(r"Port (\d+):", block)
        header = dict(_FIELD.findall(head))
        is_whole &= len(numbered) // 2 >= int(header.get("Number of ports") or 1)
        for number, lines in zip(numbered[::2], numbered[1::2], strict=True):
            fields = {name: value.strip() for name, value in _FIELD.findall(lines)}
            # The link layer is a port's last line.
            ended = fields.get("Link layer") in ("InfiniBand", "IB", "Ethernet", "Unknown") or "Node GUID" not in header
            if not (ended and "State" in fields and (rate := re.search(r"Rate: *([\d.]+)\s", lines))):
                is_whole = False
                continue
            is_active = fields["State"] == "Active"
            state = f"{fields['State']}, {fields.get('Physical state', 'no physical state')}"
            metric, kind = f"{slug(adapter)}_port{number}_rate", (header.get("CA type"), fields.get("Link layer"))
            ports.append(_Port(f"port {number} of {adapter}", metric, kind, state, float(rate[1]) * is_active))
    DEVICES.check(len(ports))
    fastest = {port.kind: port.rate for port in sorted(ports, key=lambda port: port.rate)}
    for port in ports:
        _judge(run, port, fastest[port.kind])
    if not is_whole:
        run.lacks("part of an adapter", text)
    return [run]


def _judge(run: Parsed, port: _Port, fastest: float) -> None:
    """Only warn, since a port may be unused or on another network. The comparison with peers decides."""
    run.measure(port.metric, port.rate)
    key = parse_key(port.metric)
    about: dict[str, Any] = {"metric": spell_key(TOOL, port.metric), "value": port.rate, "device_kind": key.device_kind}
    if not port.rate:
        run.find("health", "warn", f"{port.name} is down ({port.state})", CHECK_LINK, key.device, **about)
    elif port.rate < fastest:
        message = f"{port.name} runs at {port.rate:g} Gb/s, and others of its kind at {fastest:g}"
        run.find("health", "warn", message, CHECK_LINK, key.device, **about)
