"""A loss that many nodes share for one reason, such as a driver. It is reported once, and drains nobody."""

from typing import Literal, NamedTuple

import numpy as np

from fleetvet.diagnose.peers.groups import FEWEST_PEERS, Group
from fleetvet.diagnose.peers.normal import LEAST_SPREAD, Badness, Normal, as_loss, doubt, lower_median, robust_spread
from fleetvet.model.baseline import GroupBaseline
from fleetvet.model.config import Peers
from fleetvet.support.arrays import Flags, Floats, Indices
from fleetvet.support.statistics import count, median

SMALLEST_COHORT = 3
CLEAR = 5.0  # standard errors
_MEDIAN_ERROR = 1.2533  # of a median, in standard errors of a mean


class SharedLoss(NamedTuple):
    # They are behind the nodes with another version, behind a faster level, or behind the baseline; or far ahead of it.
    cause: Literal["cohort", "level", "baseline", "gain"]
    nodes: Indices  # within the group
    loss: float
    version: str = ""  # the attribute that the loss follows
    value: str = ""
    before: str = ""  # its value on the faster nodes, or in the baseline
    baseline: str = ""
    faster: Indices | None = None  # the nodes of the faster level


def level_cohorts(
    bad: Badness, metrics: list[Indices], versions: dict[str, list[str]], least: float
) -> tuple[Badness, list[SharedLoss]]:
    """The shift [series, node] that brings each cohort to the level of the largest, and the cohorts that lose."""
    shift = np.zeros((1, 1), dtype=np.float32)
    found: list[SharedLoss] = []
    untried = {name: cohorts for name, values in versions.items() if len(cohorts := _cohorts(values)) > 1}
    while untried:
        offsets: Badness = bad - shift
        offsets -= median(offsets)[:, None].astype(np.float32)
        levels = np.array([lower_median(offsets[slots]) for slots in metrics])  # [metric, node]
        gaps = {name: _gaps(levels, cohorts, least) for name, cohorts in untried.items()}
        # Driver and firmware are often changed together. The one that explains more goes first.
        name = max(gaps, key=lambda name: sum(abs(gap).sum() * len(untried[name][v]) for v, gap in gaps[name].items()))
        cohorts = untried.pop(name)
        if any(gap.any() for gap in gaps[name].values()):
            shift = np.zeros_like(bad) + shift
            for value, gap in gaps[name].items():
                for slots, size in zip(metrics, gap, strict=True):
                    shift[np.ix_(slots, cohorts[value])] += size
            fastest = min(gaps[name], key=lambda value: gaps[name][value].mean())
            for value, gap in gaps[name].items():
                behind = gap - gaps[name][fastest]
                if (behind >= least).any():
                    loss = float(np.median(behind[behind >= least]))
                    found.append(SharedLoss("cohort", cohorts[value], loss, name, value, fastest))
    return shift, found


def against_baseline(
    group: Group, baseline: GroupBaseline, before: Normal, bad: Badness, now: Normal | None, limits: Peers
) -> list[SharedLoss]:
    """`now` is None with too few peers to learn from. Each of those is held against the baseline by itself."""
    nodes, everyone = count(bad), np.arange(len(group.rows))
    gains = before.centre - (now.centre if now else median(bad))
    if baseline.is_provisional and (gain := _typical(gains, gains >= 2 * as_loss(limits.fail_from), 1 / 2)):
        return [SharedLoss("gain", everyone, -gain, baseline=baseline.name)]
    if now is None:
        return []
    loss = np.where(nodes >= FEWEST_PEERS, _pooled_like(before, now.centre) - before.centre, np.nan)
    # A loss that has reached half of the group widens tonight's spread, which must not hide it.
    spread = np.where(np.isinf(before.samples), now.spread, np.minimum(now.spread, 1.5 * before.spread))
    error = np.sqrt(2) * _MEDIAN_ERROR * spread * doubt(now.samples) / np.sqrt(np.maximum(nodes, 1))
    if not (size := _typical(loss, (loss >= as_loss(limits.warn_from)) & (loss - now.step >= CLEAR * error), 1 / 4)):
        return []
    for name, value in group.usual_versions().items():
        if (earlier := baseline.versions.get(name, value)) != value:
            changed = np.flatnonzero(np.array(group.versions[name]) == value)
            return [SharedLoss("baseline", changed, size, name, value, earlier, baseline.name)]
    return [SharedLoss("baseline", everyone, size, baseline=baseline.name)]


def _typical(sizes: Badness, shown: Flags, share: float) -> float:
    """The median of the series that show it; 0 unless they are that share of all."""
    return float(np.median(sizes[shown])) if shown.any() and shown.sum() >= share * count(sizes) else 0.0


def _pooled_like(baseline: Normal, centres: Badness) -> Badness:
    """A baseline.json has one value for all of a metric's devices, which the far socket alone would always miss."""
    is_pooled = np.isinf(baseline.samples) & ~np.isnan(baseline.centre + centres)
    pools, pooled = np.unique(baseline.centre[is_pooled], return_inverse=True)[1], centres.copy()
    pooled[is_pooled] = (np.bincount(pools, centres[is_pooled]) / np.bincount(pools))[pools]
    return pooled


def _cohorts(values: list[str]) -> dict[str, Indices]:
    """The nodes that share each version, largest cohort first."""
    names, of_node, sizes = np.unique(values, return_inverse=True, return_counts=True)
    order = np.argsort(-sizes, kind="stable")
    large = [number for number in order if names[number] and sizes[number] >= SMALLEST_COHORT]
    return {str(names[number]): np.flatnonzero(of_node == number) for number in large}


def _gaps(levels: Badness, cohorts: dict[str, Indices], least: float) -> dict[str, Floats]:
    """Per cohort and metric, how far it is behind the largest; all zeros where the cohort is not set apart."""
    centres = {value: median(levels[:, nodes]) for value, nodes in cohorts.items()}
    within = np.hstack([levels[:, nodes] - centres[value][:, None] for value, nodes in cohorts.items()])
    spread, samples = robust_spread(within)
    spread = np.maximum(spread, LEAST_SPREAD) * doubt(samples.astype(np.float64))
    largest = next(iter(cohorts))
    gaps = {}
    for value, nodes in cohorts.items():
        gap = np.nan_to_num(centres[value] - centres[largest])
        error = _MEDIAN_ERROR * spread * np.sqrt(1 / len(nodes) + 1 / len(cohorts[largest]))
        # Most of the cohort must show the gap: two bad nodes out of three do not prove that the driver is at fault.
        beyond = (levels[:, nodes] - centres[largest][:, None]) * np.sign(gap)[:, None] >= np.abs(gap)[:, None] / 2
        apart = (np.abs(gap) >= np.maximum(CLEAR * error, least / 2)) & (beyond.mean(axis=1) > 0.7)
        gaps[value] = gap if 10 * apart.sum() >= len(levels) else np.zeros_like(gap)
    return gaps
