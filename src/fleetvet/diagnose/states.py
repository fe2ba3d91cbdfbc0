"""A node's state and settings beside its peers': ports, links, drivers, firmware and power limits."""

from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from functools import partial

import numpy as np

from fleetvet.diagnose.peers.groups import Group
from fleetvet.model.fleet import Fleet
from fleetvet.model.keys import STATES, without_rank
from fleetvet.records import Finding, name_device
from fleetvet.support.statistics import median

FEWEST_TO_AGREE = 2
ODD_UP_TO = 1 / 3  # a larger share is a roll-out, not an oddity
_POWER_TOLERANCE = 0.01


def settle_states(fleet: Fleet, groups: Sequence[Group], findings: list[Finding]) -> list[Finding]:
    """Treat a down port or a narrow link as intended if most peers have the same, and as a fault otherwise."""
    reports = {tool: fleet.matrix.has_any(cols) for tool, cols in fleet.columns_of_benchmark.items() if tool in STATES}
    if not reports:
        return findings
    below: dict[tuple[str | None, str | None, int | None], Finding] = {}
    as_built = set()
    for column in fleet.columns_where(r".*_port[0-9]+_rate|pcie_width|gpu_count").tolist():
        key = fleet.parsed[column]
        if key.benchmark not in STATES:
            continue
        place = without_rank(fleet.keys[column]), key.device
        reported = reports[key.benchmark]
        for group in groups:
            rows = group.rows[reported[group.rows]]
            values = np.nan_to_num(fleet.matrix.by_key([column], rows)[0], nan=-1.0)  # -1: no such port or device
            if (usual := _usual_value(values)) is None:
                continue
            as_built |= {(fleet.nodes[row], *place) for row in rows[values == usual].tolist()}
            for row in rows[values < usual].tolist():
                if finding := _below_peers(fleet, row, column, usual):
                    below[finding.node, *place] = finding
    rates = fleet.matrix.cells(fleet.columns_where(r".*_port[0-9]+_rate"))
    connected = {fleet.nodes[row] for row in rates.rows[rates.values > 0].tolist()}
    # If every port of a node is down, that is an outage, even where its peers are the same.
    settled = {place for place in as_built if place[0] in connected or place[1].endswith("width")} | set(below)
    return [
        *(finding for finding in findings if (finding.node, finding.metric, finding.device) not in settled),
        *below.values(),
    ]


def _usual_value(values: np.ndarray) -> float | None:
    """The value that at least half of the nodes, and at least two, have. A tie goes to the higher value."""
    levels, counts = np.unique(values, return_counts=True)
    common = levels[(counts >= FEWEST_TO_AGREE) & (2 * counts >= len(values))]
    return float(common[-1]) if common.size else None


def _below_peers(fleet: Fleet, row: int, column: int, usual: float) -> Finding | None:
    key, value = fleet.parsed[column], fleet.value(row, column)
    broken = partial(fleet.finding_at, row, column, check="health", severity="fail", reference=usual)
    absent = partial(broken, check="missing", severity="unknown")
    if key.metric == "gpu_count":
        message = f"{key.benchmark} lists {value:g} GPUs, and {usual:g} on its peers"
        return absent(message=message, action="Look for the absent device with lspci.")
    if key.metric == "pcie_width":
        if np.isnan(value):
            return None
        gpu = name_device("gpu", key.device)
        message = f"{gpu} has a narrow PCIe link: x{value:g}, where its peers have x{usual:g}"
        return broken(message=message, action="Reseat the GPU, and check its riser and slot.")
    if not usual:
        return None
    adapter, _, port = key.metric.removesuffix("_rate").rpartition("_port")
    state = "is absent" if np.isnan(value) else f"runs at {value:g} Gb/s" if value else "is down"
    message = f"port {port} of {adapter} {state}, where its peers have {usual:g} Gb/s"
    if np.isnan(value):
        return absent(message=message, action="Look for it with lspci.", evidence=None)
    return broken(message=message, action="Check the cable and the switch port.")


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
    for column in fleet.columns_where("gpu_power_limit").tolist():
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
