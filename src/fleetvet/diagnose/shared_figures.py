"""The figures of a loss that many nodes share."""

from dataclasses import replace

import numpy as np

from fleetvet.diagnose.peers.compare import Comparison
from fleetvet.diagnose.peers.shared_loss import SharedLoss
from fleetvet.model.baseline import GroupBaseline
from fleetvet.model.fleet import Fleet
from fleetvet.model.series import Series
from fleetvet.records import Finding
from fleetvet.support.arrays import Indices
from fleetvet.support.statistics import median

_MOST_TRIED = 64  # series


@np.errstate(all="ignore")
def with_figures(
    finding: Finding, compared: Comparison, shared: SharedLoss, fleet: Fleet, baseline: GroupBaseline | None
) -> Finding:
    """Adds the metric that shows the loss most typically, the slow nodes' median in it, and what they are behind."""
    rows, siblings = compared.group.rows, compared.siblings
    others = np.delete(rows, shared.nodes) if shared.faster is None else rows[shared.faster]

    def level(series: Series, of: Indices) -> float:
        return float(median(fleet.matrix.by_key(series.columns, of).reshape(1, -1))[0]) if len(of) else np.nan

    step = -(-len(siblings.series) // _MOST_TRIED)
    tried = siblings.series[::step]
    values = np.array([level(series, rows[shared.nodes]) for series in tried])
    references = np.array(
        [baseline.normal_of(one.name)[0] if baseline and shared.baseline else level(one, others) for one in tried]
    )
    misses = np.abs(siblings.signs[::step] * np.log(values / references) - shared.loss)
    if not np.isfinite(misses).any():
        return finding
    best = int(np.nanargmin(misses))
    series, value, reference = tried[best], float(values[best]), float(references[best])
    figures = replace(finding, value=value, reference=reference, deviation=value / reference - 1)
    return replace(figures, benchmark=series.key.benchmark, metric=series.name)
