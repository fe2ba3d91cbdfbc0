"""Files of sysfs, as `grep -H . FILES` prints them: ports, their error counters, and amdgpu's counters."""

import re
from collections import Counter, defaultdict

from fleetvet.collect.tools.gpu_fields import gpu_from, number_in
from fleetvet.collect.tools.gpu_state import report
from fleetvet.collect.tools.parsed import Parsed
from fleetvet.collect.tools.ports import Port, port_finding, port_metric, report_ports
from fleetvet.model.keys import INVENTORY
from fleetvet.support.limits import DEVICES

TOOL = "sysfs"
# By counter, its highest value. InfiniBand's counters stop there, and do not wrap.
PORT_COUNTERS = {
    "symbol_error": 2**16 - 1,
    "link_error_recovery": 2**8 - 1,
    "link_downed": 2**8 - 1,
    "port_rcv_errors": 2**16 - 1,
    "local_link_integrity_errors": 2**4 - 1,
}
PORT_STATES = ("state", "phys_state", "rate", "link_layer")

_OF_PORT = re.compile(r"/infiniband/([^/\n]+)/ports/(\d+)/(?:counters/)?(\w+):([^\n]*)")
_OF_GPU = re.compile(
    r"/(?:(\w{4}:\w\w:\w\w\.\w)|card(\d{1,4})/device)/"
    r"(?:ras/\w+_err_count:(ue|ce|de): |(pcie_replay_count|unique_id|vendor):)([^\n]*)"
)
_RAS_TOTALS = {"ue": "total_uncorrectable_count", "ce": "total_correctable_count", "de": "total_deferred_count"}


def parse(text: str, _name: str) -> list[Parsed]:
    ports: dict[tuple[str, str], dict[str, str]] = defaultdict(dict)
    for adapter, number, name, value in _OF_PORT.findall(text):
        ports[adapter, number][name] = value.strip()
    DEVICES.check(len(ports))
    run = Parsed(TOOL, TOOL)
    for (adapter, number), files in ports.items():
        _count_errors(run, adapter, number, files)
    _read_gpus(run, text)
    states = [
        Port(*place, files["state"], files.get("phys_state", ""), rate or 0, files.get("link_layer", ""))
        for place, files in ports.items()
        # A port that is down may have no rate to read.
        if "state" in files and ((rate := number_in(files.get("rate"))) is not None or "DOWN" in files["state"])
    ]
    if not run.keys and not states:
        run.find("skipped", "info", "sysfs shows no error counter that can be read")
    return [run, report_ports(states)] if states else [run]


def _count_errors(run: Parsed, adapter: str, number: str, files: dict[str, str]) -> None:
    for name, highest in PORT_COUNTERS.items():
        if (count := number_in(files.get(name))) is not None:  # a virtual function has "N/A (no PMA)"
            run.measure(metric := port_metric(adapter, number, name), count, benchmark=INVENTORY)
            if count == highest:
                message = f"port {number} of {adapter} has its counter {name} at the highest value, {highest:,}"
                port_finding(run, "counter_saturated", message, metric, part="nic", value=count)


def _read_gpus(run: Parsed, text: str) -> None:
    """AMD's tools number the GPUs in the order of their addresses. The errors of all blocks are summed."""
    files: dict[str, dict[str, str]] = defaultdict(dict)
    errors: dict[str, dict[str, tuple[str, float]]] = defaultdict(dict)  # by GPU and line: the total, and a count
    for found in _OF_GPU.finditer(text):
        address, card, kind, name, value = found.groups()
        own = files[place := address or card.zfill(4)]
        own |= {"bdf": address} if address else {}
        if name:
            own[name] = f"0x{value.strip()}" if name == "unique_id" else value
        elif (count := number_in(value)) is not None:
            errors[place][found[0].removesuffix(value)] = _RAS_TOTALS[kind], count
    gpus = []
    for number, place in enumerate(sorted(files)):
        totals = Counter[str]()
        for total, count in errors[place].values():
            totals[total] += int(count)
        gpus.append(gpu_from(number, [*files[place].items(), *((name, str(count)) for name, count in totals.items())]))
    if any(gpu.readings for gpu in gpus):
        report(run, gpus, lists_all=False)
