"""Error counters of device memory."""

from collections.abc import Iterator

import numpy as np

from fleetvet.fleet import Fleet
from fleetvet.records import Finding, Severity, on_device

_COUNTERS: dict[str, tuple[Severity, str, str]] = {
    "gpu_remap_failure": ("fail", "a row remap failed", "Drain the node and replace the device."),
    "gpu_uncorrected_ecc": (
        "fail",
        "{:g} uncorrectable ECC errors since the driver was loaded",
        "Drain the node and reset the device; replace it if the errors return.",
    ),
    "gpu_remap_pending": ("warn", "a row remap is pending", "Reset the device when it is idle."),
}


def unhealthy_memory(fleet: Fleet) -> Iterator[Finding]:
    for metric, (severity, what, action) in _COUNTERS.items():
        columns = fleet.columns_where(metric)
        cells = np.argwhere(fleet.values[:, columns] > 0).tolist()
        # Two tools may read one counter.
        once = {(row, fleet.parsed[columns[index]].device): int(columns[index]) for row, index in cells}
        for (row, device), column in once.items():
            message = what.format(fleet.values[row, column]) + on_device("gpu", device)
            yield fleet.finding_at(
                row, column, check="health", severity=severity, reference=0.0, message=message, action=action
            )
