"""A node's state and settings beside its peers': GPUs, ports, links, drivers, firmware and power limits."""

import re
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from fleetvet.diagnose.peers.groups import Group
from fleetvet.model.fleet import Fleet
from fleetvet.model.keys import (
    ECC_ENABLED,
    GPU_COUNT,
    GPU_MEMORY,
    INVENTORY,
    NVLINKS_ACTIVE,
    PCIE_GENERATION,
    PCIE_WIDTH,
    PORT_RATE,
    POWER_LIMIT,
    STATES,
    parse_key,
)
from fleetvet.model.states import (
    AWAITS_MANAGER,
    MEMORY_TOLERANCE,
    NVLINK_RATE,
    NVLINK_TOLERANCE,
    has_lost_gpus,
    is_for_workstations,
    rating_of,
    takes_bridge,
)
from fleetvet.records import Finding, counted, name_device
from fleetvet.support.arrays import Flags, Floats
from fleetvet.support.statistics import median

FEWEST_TO_AGREE = 2
ODD_UP_TO = 1 / 3  # a larger share is a roll-out, not an oddity
_POWER_TOLERANCE = 0.01
_ABSENT = -1.0  # a port's rate, on a node that lists its ports and not this one

# By metric: the catalogue's entry for a GPU that has less than its peers, and how to say so.
_BELOW_PEERS = {
    PCIE_WIDTH: ("pcie_below_peers", "has a narrow PCIe link: x{:g}, where its peers have x{:g}"),
    PCIE_GENERATION: ("pcie_generation_low", "can reach PCIe generation {:g}, where its peers reach {:g}"),
    GPU_MEMORY: ("gpu_memory_short", "has {:,.0f} MiB of memory, where its peers have {:,.0f}"),
    NVLINKS_ACTIVE: ("nvlinks_below_peers", "has {:g} active NVLinks, where its peers have {:g}"),
    NVLINK_RATE: ("nvlink_slow", "has an NVLink at {:g} GB/s, where its peers have {:g}"),
    ECC_ENABLED: ("gpu_ecc_off", "has ECC switched off, where its peers have it on"),
}
_TOLERANCES = {GPU_MEMORY: MEMORY_TOLERANCE, NVLINK_RATE: NVLINK_TOLERANCE}
_COMPARED = re.compile("|".join([*_BELOW_PEERS, GPU_COUNT, PORT_RATE]))
_MODELS = ("model", "gpu_model")  # the attributes that name a GPU's

_Place = tuple[str, int | None]  # a metric and a device


def settle_states(fleet: Fleet, groups: Sequence[Group], findings: list[Finding]) -> list[Finding]:
    """Treat a down port or an inactive link as intended if most peers have the same, and as a fault otherwise."""
    columns: dict[_Place, list[int]] = defaultdict(list)  # several tools may give one reading
    for column in fleet.columns_where(_COMPARED.pattern).tolist():
        if (key := fleet.parsed[column]).benchmark in (*STATES, INVENTORY):
            columns[key.metric, key.device].append(column)
    if not columns:
        return findings
    rates = fleet.matrix.cells([column for place, own in columns.items() if _is_port(place[0]) for column in own])
    as_built, below = _compare(fleet, groups, columns, np.isin(np.arange(len(fleet.nodes)), rates.rows))
    connected = set(rates.rows[rates.values > 0].tolist())
    models = {item.node: item.value for item in fleet.attributes if item.name in _MODELS}

    def is_by_design(finding: Finding, metric: str, row: int) -> bool:
        """Peers excuse no outage of all ports or NVLinks, no narrow link, and no data centre's GPU without ECC."""
        model = models.get(finding.node or "")
        if metric == NVLINKS_ACTIVE:
            return bool(finding.value) or not model or takes_bridge(model)
        if metric == ECC_ENABLED:
            return not model or is_for_workstations(model)
        if metric == GPU_COUNT:
            return finding.severity != "fail"
        return row in connected if _is_port(metric) else metric != PCIE_WIDTH

    kept: dict[object, Finding] = {}
    for number, finding in enumerate(_with_idle_fabrics(findings, fleet, groups)):
        place = parse_key(finding.metric or "").metric, finding.device
        if not finding.node or finding.check not in ("health", "missing") or place not in columns:
            is_state = finding.check == "health" and finding.benchmark in STATES
            kept.setdefault((finding.node, finding.message) if is_state else number, finding)
        elif place[0] == GPU_COUNT and finding.check == "missing":
            below.setdefault((finding.node, place), _short_of_gpus(fleet, finding, columns[place]))
        elif not as_built[place][row := fleet.row_of[finding.node]]:
            kept.setdefault((finding.node, place), finding)
        elif not is_by_design(finding, place[0], row):
            # Seven GPUs of a board on most nodes may be their share of it, unless the driver itself counts more.
            is_share = place[0] == GPU_COUNT and finding.reference is None
            rated = replace(finding, **rating_of("gpu_count_odd")) if is_share else finding
            kept.setdefault((finding.node, place), rated)
    return list((kept | below).values())


def _is_port(metric: str) -> bool:
    return metric not in _BELOW_PEERS and metric != GPU_COUNT


def _compare(
    fleet: Fleet, groups: Sequence[Group], columns: dict[_Place, list[int]], has_ports: Flags
) -> tuple[dict[_Place, Flags], dict[object, Finding]]:
    """By place, the nodes that have what most of their peers have; and by node and place, those that have less."""
    as_built, below = {}, dict[object, Finding]()
    for place, own in columns.items():
        readings = fleet.matrix.by_key(own)
        values, as_built[place] = np.fmin.reduce(readings), np.zeros(len(fleet.nodes), dtype=bool)
        if _is_port(place[0]):
            values[has_ports & np.isnan(values)] = _ABSENT
        for group in groups:
            rows = group.rows[~np.isnan(values[group.rows])]
            levels = _levelled(values[rows], _TOLERANCES.get(place[0], 0))
            if (usual := _usual_value(levels)) is None:
                continue
            as_built[place][rows[levels == usual]] = True
            for row in rows[levels < usual].tolist() if usual > 0 else ():
                column = own[int(np.nan_to_num(readings[:, row], nan=np.inf).argmin())]
                below[fleet.nodes[row], place] = _below_peers(fleet, row, column, usual)
    return as_built, below


def _levelled(values: Floats, tolerance: float) -> Floats:
    """Values that are close to the median become the median."""
    if not tolerance or not len(values):
        return values
    typical = np.sort(values)[len(values) // 2]
    return np.where(np.abs(values - typical) <= tolerance * typical, typical, values)


def _usual_value(values: Floats) -> float | None:
    """The value that at least half of the nodes, and at least two, have. A tie goes to the higher value."""
    levels, counts = np.unique(values, return_counts=True)
    common = levels[(counts >= FEWEST_TO_AGREE) & (2 * counts >= len(values))]
    return float(common[-1]) if common.size else None


def _below_peers(fleet: Fleet, row: int, column: int, usual: float) -> Finding:
    key, value = fleet.parsed[column], fleet.value(row, column)
    finding = partial(fleet.finding_at, row, column, reference=usual)
    absent = partial(finding, check="missing", severity="unknown", action="Look for the absent device with `lspci`.")
    if key.metric == GPU_COUNT:
        name, message = "gpu_missing", f"it lists {counted(int(value), 'GPU')}, where its peers have {usual:g}"
        if not has_lost_gpus(value, usual):
            return absent(message=message)
    elif key.metric in _BELOW_PEERS:
        name, words = _BELOW_PEERS[key.metric]
        message = f"{name_device('gpu', key.device)} {words.format(value, usual)}"
    else:
        adapter, _, port = key.metric.removesuffix("_rate").rpartition("_port")
        state = "is absent" if np.isnan(value) else f"runs at {value:g} Gb/s" if value else "is down"
        name, message = "port_below_peers", f"port {port} of {adapter} {state}, where its peers have {usual:g} Gb/s"
        if np.isnan(value):
            return absent(message=message, evidence=None)
    return finding(message=message, **rating_of(name))


def _short_of_gpus(fleet: Fleet, finding: Finding, columns: list[int]) -> Finding:
    """A node's SKU says that it has fewer GPUs than its peers. That is sure where a tool has counted them."""
    row = fleet.row_of[finding.node or ""]
    counted = [column for column in columns if fleet.value(row, column) == finding.value]
    if counted and has_lost_gpus(finding.value or 0, finding.reference or 0):
        return _below_peers(fleet, row, counted[0], finding.reference or 0)
    return finding


def _with_idle_fabrics(findings: list[Finding], fleet: Fleet, groups: Sequence[Group]) -> list[Finding]:
    """A port that has no subnet manager on most nodes, beside ports that work, may be on a spare fabric: only warn."""
    waiting: dict[str | None, set[str | None]] = defaultdict(set)  # by port, the nodes
    ports_of: dict[str | None, set[str]] = defaultdict(set)
    for finding in findings:
        if finding.severity == "unknown" and finding.metric and finding.metric.endswith(AWAITS_MANAGER):
            waiting[finding.metric].add(finding.node)
            ports_of[finding.node].add(finding.metric)
    spare = set()
    for group in groups if waiting else ():
        members = {fleet.nodes[row] for row in group.rows.tolist()}
        rates = fleet.matrix.cells(fleet.columns_where(PORT_RATE))
        links = Counter(fleet.nodes[row] for row in rates.rows[rates.values > 0].tolist())
        for metric, nodes in waiting.items():
            if len(own := members & nodes) >= FEWEST_TO_AGREE and 2 * len(own) >= len(members):
                spare |= {(node, metric) for node in own if 2 * len(ports_of[node]) <= links[node]}
    return [replace(one, severity="warn") if (one.node, one.metric) in spare else one for one in findings]


def odd_settings(fleet: Fleet, group: Group, explained: Collection[str | None]) -> Iterator[Finding]:
    """`explained` holds the versions that a shared loss already names."""
    for name in ("driver", "firmware"):
        counts = Counter(filter(None, group.versions[name]))
        usual, most = counts.most_common(1)[0] if counts else ("", 0)
        if name in explained or 2 * most <= (total := counts.total()):
            continue
        for row, value in zip(group.rows.tolist(), group.versions[name], strict=True):
            if value and counts[value] <= ODD_UP_TO * total:
                yield Finding(
                    node=fleet.nodes[row],
                    check="settings",
                    severity="warn",
                    message=f"its {name} is {value}, where {most} of its peers have {usual}",
                    action=f"Install the same {name} as on its peers.",
                )
    seen = set()
    for column in fleet.columns_where(POWER_LIMIT).tolist():
        limits, key = fleet.matrix.by_key([column], group.rows)[0], fleet.parsed[column]
        usual_limit = float(median(limits))
        odd = np.abs(limits - usual_limit) > _POWER_TOLERANCE * usual_limit
        for row in group.rows[odd].tolist() if odd.sum() <= ODD_UP_TO * np.isfinite(limits).sum() else ():
            if (row, key.device) not in seen:
                seen.add((row, key.device))
                limit = fleet.value(row, column)
                yield fleet.finding_at(
                    row,
                    column,
                    check="settings",
                    severity="warn",
                    reference=usual_limit,
                    deviation=limit / usual_limit - 1 if usual_limit else None,
                    message=f"the power limit of {name_device(key.device_kind, key.device) or 'a device'} is "
                    f"{limit:g} W, where its peers have {usual_limit:g} W",
                    action="Set the same power limit as on its peers.",
                )
