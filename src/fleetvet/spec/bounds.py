"""A floor or a ceiling on some metrics. The spec and the published figures are both made of these."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from fleetvet.model.fleet import Fleet
from fleetvet.model.keys import without_rank
from fleetvet.model.references import Reference
from fleetvet.model.series import Series
from fleetvet.records import Finding, counted, on_device
from fleetvet.support.arrays import Flags, Floats, Indices
from fleetvet.support.figures import figure
from fleetvet.support.statistics import median


class Bound(NamedTuple):
    reference: Reference
    check: str
    limit: float
    why: str  # ends "... is 412, ": "and the spec asks for at least 470"
    action: str
    is_floor: bool = True


@dataclass
class Held:
    """What some bounds found, and which figures they judged."""

    findings: list[Finding] = field(default_factory=list)
    held: list[tuple[Indices, Flags]] = field(default_factory=list)  # columns, and [column, node]

    def hold(self, fleet: Fleet, rows: Indices, series: Sequence[Series], bound: Bound) -> Flags:
        """Returns which of the series [series, row] the nodes have. A device's worst one makes its finding."""
        values = readings_of(fleet, series, rows)
        beyond = (bound.limit - values) * (1 if bound.is_floor else -1)
        for place in np.flatnonzero((beyond > 0).any(axis=0)).tolist():
            by_device: dict[object, list[int]] = {}
            for number in np.argsort(-beyond[:, place])[: np.count_nonzero(beyond[:, place] > 0)].tolist():
                by_device.setdefault(series[number].key[2:4], []).append(number)
            for worst, *others in by_device.values():
                reading = series[worst], float(values[worst, place])
                self.findings.append(_finding(fleet, int(rows[place]), *reading, 1 + len(others), bound))
        is_held = np.zeros((len(series), len(fleet.nodes)), dtype=bool)
        is_held[:, rows] = ~np.isnan(values)
        self.held.append((np.array([item.columns[0] for item in series], dtype=np.intp), is_held))
        return is_held[:, rows]


def readings_of(fleet: Fleet, series: Sequence[Series], rows: Indices) -> Floats:
    """[series, row]: the median of the repeats."""
    values = fleet.matrix.by_key([item.columns[0] for item in series], rows)
    for number, item in enumerate(series):
        if len(item.columns) > 1:
            values[number] = median(fleet.matrix.by_key(item.columns, rows).T)
    return values


def _finding(fleet: Fleet, row: int, series: Series, value: float, metrics: int, bound: Bound) -> Finding:
    column = next(column for column in series.columns if not np.isnan(fleet.value(row, column)))
    metric, key = without_rank(series.name), series.key
    more = f" ({counted(metrics - 1, 'more metric')} too)" * (metrics > 1)
    return fleet.finding_at(
        row,
        column,
        check=bound.check,
        severity=bound.reference.authority,
        metric=metric,
        metric_count=metrics,
        value=value,
        reference=bound.limit,
        deviation=value / bound.limit - 1 if bound.limit else None,
        threshold=f"at {'least' if bound.is_floor else 'most'} {bound.limit:g}",
        message=f"{metric}{on_device(key.device_kind, key.device)} is {figure(value, 6)}, {bound.why}{more}",
        action=bound.action,
    )
