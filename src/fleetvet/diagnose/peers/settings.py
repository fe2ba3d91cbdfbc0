"""Warns of a driver, firmware or power limit that differs from the peers'."""

from collections import Counter
from collections.abc import Collection, Iterator

import numpy as np

from fleetvet.diagnose.peers.groups import Group
from fleetvet.model.fleet import Fleet
from fleetvet.records import Finding, name_device
from fleetvet.support.statistics import median

ODD_UP_TO = 1 / 3  # a larger share is a roll-out, not an oddity
_POWER_TOLERANCE = 0.01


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
