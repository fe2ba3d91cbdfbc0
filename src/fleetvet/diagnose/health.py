"""Error counters of device memory."""

from collections.abc import Iterator

from fleetvet.model.faults import BAD_COUNTERS
from fleetvet.model.fleet import Fleet
from fleetvet.records import Finding, name_device


def unhealthy_memory(fleet: Fleet) -> Iterator[Finding]:
    # Several tools may read one counter, and a reader may have reported it already.
    told = {(it.node, it.device, (it.metric or "").rpartition("/")[2]) for it in fleet.findings if it.check == "health"}
    for metric, (severity, what, action) in BAD_COUNTERS.items():
        cells = fleet.matrix.cells(fleet.columns_where(metric))
        for row, column in cells.positions(cells.values > 0):
            device = fleet.parsed[column].device
            if (place := (fleet.nodes[row], device, metric)) not in told:
                told.add(place)
                message = f"{name_device('gpu', device) or 'a GPU'} {what}"
                yield fleet.finding_at(
                    row, column, check="health", severity=severity, reference=0.0, message=message, action=action
                )
