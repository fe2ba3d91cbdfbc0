"""What is wrong with a node's network ports, whichever tool described them. Rates are in Gb/s."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from fleetvet.collect.tools.layouts import path_step
from fleetvet.collect.tools.parsed import Parsed
from fleetvet.model.keys import parse_key, spell_key
from fleetvet.model.states import AWAITS_MANAGER, state_finding
from fleetvet.support.limits import DEVICES

TOOL = "ibstat"

_WITHOUT_MANAGER = ("init", "initializing", "initialize", "armed")


class Port(NamedTuple):
    adapter: str
    number: str
    state: str  # as ibstat words it (Active), or as sysfs does (4: ACTIVE)
    physical_state: str
    rate: float
    link_layer: str = ""
    adapter_type: str = ""


def port_metric(adapter: str, number: str, what: str) -> str:
    return f"{path_step(adapter)}_port{number}_{what}"


def port_finding(run: Parsed, name: str, message: str, metric: str, **more: Any) -> None:
    key = parse_key(metric)
    about: dict[str, Any] = {
        "device": key.device,
        "device_kind": key.device_kind,
        "metric": spell_key(run.benchmark, metric),
    }
    run.findings.append(state_finding(name, message, benchmark=run.benchmark, **about | more))


def _state(port: Port) -> str:
    return port.state.rpartition(": ")[2].lower()


def _awaits_manager(port: Port) -> bool:
    """A virtual function stays down on a good link until the subnet manager takes it in."""
    state, has_link = _state(port), port.physical_state.endswith("LinkUp") and port.link_layer != "Ethernet"
    return state in _WITHOUT_MANAGER or (state == "down" and has_link)


def report_ports(ports: Sequence[Port]) -> Parsed:
    """Only warn of a port that is down or slow: it may be unused, or on another network. Its peers decide."""
    DEVICES.check(len(ports))
    run, fastest = Parsed(TOOL, TOOL), dict[tuple[str, str], float]()
    awaiting = list(map(_awaits_manager, ports))
    rates = [port.rate * (awaits or _state(port) == "active") for port, awaits in zip(ports, awaiting, strict=True)]
    for port, rate in zip(ports, rates, strict=True):
        fastest[port[-2:]] = max(rate, fastest.get(port[-2:], 0))
    for port, rate, awaits in zip(ports, rates, awaiting, strict=True):
        run.measure(metric := port_metric(port.adapter, port.number, "rate"), rate)
        name = f"port {port.number} of {port.adapter}"
        if awaits:
            message = f"{name} has a link, and waits for the subnet manager"
            port_finding(run, "port_awaits_manager", message, port_metric(port.adapter, port.number, AWAITS_MANAGER))
        if not rate:
            states = f"{_state(port).title()}, {port.physical_state.rpartition(': ')[2] or 'no physical state'}"
            port_finding(run, "port_down", f"{name} is down ({states})", metric, value=rate)
        elif rate < fastest[port[-2:]]:
            message = f"{name} runs at {rate:g} Gb/s, and others of its kind at {fastest[port[-2:]]:g}"
            port_finding(run, "port_down", message, metric, value=rate)
    return run
