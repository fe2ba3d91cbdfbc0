"""Finds two levels of speed within one kind of node, such as a slow hall or a few nodes of a newer model."""

import numpy as np

from fleetvet.diagnose.peers.groups import FEWEST_PEERS
from fleetvet.diagnose.peers.normal import LEAST_SPREAD, Badness, doubt, lower_median
from fleetvet.support.arrays import Flags, Indices
from fleetvet.support.statistics import median

FEWEST_FAST, FEWEST_SLOW = 2, 3
SLOW_SHARE = 1 / 4  # up to this, slow nodes are faults and no level
UNLIKE_SHARE = 0.4  # from this on, the slow nodes need not be like each other
CLEAR = 6.0  # spreads between the levels
_MOST_SAMPLED = 256  # nodes
_MOST_TRIED = 10  # metrics
_MEAN_TO_SIGMA = 1.2533  # of the distances from the centre


def slow_level(bad: Badness, metrics: list[Indices], least: float, failing: Flags) -> Flags | None:
    """Per node of `bad` [series, node], whether it is in the slower level. None if there is one level."""
    if len(nodes := np.flatnonzero(~failing)) < FEWEST_PEERS:  # nodes with an open incident make no level
        return None
    sample = bad[:, np.random.default_rng(0).permutation(nodes)[:_MOST_SAMPLED]]
    centre = median(sample)[:, None]
    levels = _levels_of(sample - centre, metrics)
    # Of many metrics only their median is tried, since noise in one of them could look like two levels.
    whole = np.vstack([levels[: len(metrics) * (1 < len(metrics) <= _MOST_TRIED)], lower_median(levels)])
    cuts = [(*cut, number) for number, row in enumerate(whole) if (cut := _cut(row[~np.isnan(row)], least))]
    if not cuts:
        return None
    _, middle, number = max(cuts)
    chosen = metrics if number == len(whole) - 1 else [metrics[number]]
    return np.asarray(lower_median(_levels_of(bad - centre, chosen)) > middle)


def _levels_of(offsets: Badness, metrics: list[Indices]) -> Badness:
    """[metric, node]: what most of the node's devices show."""
    return np.array([lower_median(offsets[slots]) for slots in metrics])


def _cut(levels: Badness, least: float) -> tuple[float, float] | None:
    """How clearly the nodes fall into two levels, and the value between those."""
    ordered, nodes = np.sort(levels).astype(np.float64), len(levels)
    fewest_slow = max(FEWEST_SLOW, int(SLOW_SHARE * nodes) + 1)
    if nodes < FEWEST_FAST + fewest_slow or ordered[-fewest_slow] - ordered[FEWEST_FAST - 1] < least:
        return None
    sums, places = np.concatenate([[0], ordered.cumsum()]), np.arange(FEWEST_FAST, nodes - fewest_slow + 1)

    def distances(start: Indices | int, stop: Indices | int) -> Badness:
        """The sum of those from their median: the upper half less the lower."""
        half = (stop - start) // 2
        return np.asarray(sums[stop] - sums[stop - half] - sums[start + half] + sums[start])

    place = places[np.argmin(distances(0, places) + distances(places, nodes))]
    fast, slow = float(np.median(ordered[:place])), float(np.median(ordered[place:]))
    gap, (first, last) = slow - fast, np.searchsorted(ordered, [(2 * fast + slow) / 3, (fast + 2 * slow) / 3])
    faster, slower = ordered[:first], ordered[last:]
    if gap < least or len(faster) < FEWEST_FAST or len(slower) < fewest_slow:
        return None
    # Few readings show no spread, so the two levels share one. Bad nodes within them are left out of it.
    apart = [np.abs(faster - fast), np.abs(slower - slow)]
    near = np.concatenate([own[own < gap / 2] for own in apart])
    if len(faster) + len(slower) == nodes == len(near) > FEWEST_PEERS:  # one bad node must not blur the levels
        near = np.sort(near)[:-1]
    spread = _MEAN_TO_SIGMA * near.mean() * doubt(len(near) - 2)
    if len(slower) >= UNLIKE_SHARE * nodes and len(faster) >= FEWEST_PEERS:
        own = _MEAN_TO_SIGMA * apart[0].mean() * doubt(len(faster) - 1)
        if (reach := CLEAR * max(own, least / 2)) < gap / 3 < CLEAR * spread / 3:
            return CLEAR, fast + reach
    clearness = gap / max(float(spread), LEAST_SPREAD)
    is_valley = last - first <= max(min(len(faster), len(slower)) / 4, 1)
    return (clearness, fast + gap / 2) if clearness >= CLEAR and is_valley else None
