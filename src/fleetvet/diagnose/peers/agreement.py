"""Decides which losses count: those well outside the spread that siblings or repeats confirm, or that are huge."""

import math
from typing import NamedTuple

import numpy as np

from fleetvet.diagnose.peers.normal import Badness, as_loss, robust_spread
from fleetvet.diagnose.peers.siblings import Device, Siblings
from fleetvet.model.config import Peers
from fleetvet.records import Severity
from fleetvet.support.arrays import Flags, Floats, Indices
from fleetvet.support.statistics import count, median

# Thresholds, in spreads. They are high because healthy readings have heavy tails, and a node has thousands of them.
MOST_WARN, MOST_FAIL = 3.8, 4.5  # for what most siblings show together
REPEATS_WARN, REPEATS_FAIL = 3.5, 4.5  # for a device's only metric, when its repeats agree
SOME = 6.0  # for each of a few siblings among many, or one of them with repeats
ALONE = 8.0  # for a single reading to fail; it warns from SOME
ALONE_FAILS_FROM = 1.5  # a single reading fails from this multiple of `fail_from`
WARN_ONLY_FACTOR = 2.0
ASSUMED_FACTOR = 3.0
_CLOSEST_AGREEMENT = 0.4  # of one metric's spread, however many siblings there are
# The accepted chance that random spikes alone pass the "some siblings" test, and the "most siblings" test.
CHANCES_OF_SPIKES = (1e-5, 2e-4)


class Losses(NamedTuple):
    """Losses against peers, a baseline or the node's other devices. Each array is [series, node]."""

    loss: Badness
    clearness: Badness  # in spreads
    agreed: Badness | None  # the loss that the repeats agree on
    spread_is_assumed: bool


class Hit(NamedTuple):
    node: int
    device: Device
    series: Indices  # those that show the loss
    loss: float
    severity: Severity
    backing: str  # siblings, repeats, size, or nothing


def lower_median(array: Badness) -> Badness:
    """The median over the first axis, rounded down to an item, so that one high value of two cannot raise it."""
    ordered = np.ascontiguousarray(array.T) if len(array) > 1 else array.T.copy()
    ordered.sort(axis=-1)
    return np.take_along_axis(ordered, (np.maximum(count(ordered) - 1, 0) // 2)[:, None], axis=-1)[:, 0]


def find_hits(siblings: Siblings, losses: Losses, limits: Peers, among_peers: bool) -> list[Hit]:
    warn, fail = as_loss(limits.warn_from), as_loss(limits.fail_from)
    clearness = losses.clearness / WARN_ONLY_FACTOR if siblings.warn_only else losses.clearness
    stands_out = (clearness >= SOME) & (losses.loss >= warn)
    devices = siblings.devices
    sizes = np.array([count(clearness[series].T) for series in devices.values()])
    outliers = np.array([stands_out[series].sum(axis=0) for series in devices.values()])
    median_clearness = np.array([lower_median(clearness[series]) for series in devices.values()], dtype=np.float64)
    if among_peers and sizes.max() > 1:
        median_clearness = _rescale_by_own_spread(median_clearness, siblings.warn_only)
    needed_for_some, needed_for_most = _siblings_needed(sizes, outliers, siblings.ways_reported)
    hits = []
    for slot, node in np.argwhere((outliers > 0) | (median_clearness >= REPEATS_WARN)).tolist():
        device, series = list(devices.items())[slot]
        series = series[~np.isnan(losses.loss[series, node])]
        loss, clear, is_outlier = losses.loss[series, node], clearness[series, node], stands_out[series, node]
        agreed = np.full(len(series), np.nan) if losses.agreed is None else losses.agreed[series, node]
        repeated = agreed >= loss / 2
        candidates: list[tuple[Flags, bool, str]] = []  # which series, whether it may fail, what backs it
        if len(series) > 1:
            if median_clearness[slot, node] >= MOST_WARN and np.sort(loss)[(len(loss) - 1) // 2] >= warn:
                most = clear >= min(2, np.median(clear))
                beyond_spikes = most.sum() >= min(needed_for_most, len(series))
                candidates.append((most, beyond_spikes and median_clearness[slot, node] >= MOST_FAIL, "siblings"))
            # An assumed spread is too narrow for the noisiest metrics, so a few siblings must be further out.
            few = is_outlier & (clear >= SOME * ASSUMED_FACTOR) if losses.spread_is_assumed else is_outlier
            if few.sum() >= min(needed_for_some, len(series)):
                candidates.append((few, True, "siblings"))
            candidates.append((few & repeated, True, "repeats"))
        elif repeated[0]:
            candidates.append((loss >= warn, clear[0] >= REPEATS_FAIL, "repeats"))
        elif np.isnan(agreed[0]):
            candidates.append((is_outlier, clear[0] >= ALONE and loss[0] >= ALONE_FAILS_FROM * fail, "size"))
        else:
            candidates.append((loss >= 2 * fail, False, "size"))
        found = []
        for shown, may_fail, backing in candidates:
            if shown.any():
                size = _typical_loss(loss[shown], backing)
                failing = may_fail and size >= fail and not siblings.warn_only
                found.append(Hit(node, device, series[shown], size, "fail" if failing else "warn", backing))
        odd = is_outlier & (clear >= ALONE) & (loss >= 2 * fail)
        if found:
            hits.append(max(found, key=lambda hit: (hit.severity == "fail", len(hit.series))))
        elif odd.any():
            hits.append(Hit(node, device, series[odd], float(loss[odd].max()), "info", "nothing"))
    return _drop_bystanders(hits) if any(series.key.peer_device is not None for series in siblings.series) else hits


def _typical_loss(losses: Badness, backing: str) -> float:
    """Among siblings the lower median, so that a spike in one of two does not turn a mild loss into a failure."""
    return float(np.sort(losses)[(len(losses) - 1) // 2] if backing == "siblings" else losses.max())


def _rescale_by_own_spread(median_clearness: Floats, warn_only: bool) -> Floats:
    """The siblings' median scatters less than one metric, so in units of its own spread it shows smaller losses."""
    centred = median_clearness - median(median_clearness.reshape(1, -1))
    spread, samples = robust_spread(centred.reshape(1, -1))
    factor = WARN_ONLY_FACTOR if warn_only else 1.0
    scale = max(float(spread[0] * doubt(float(samples[0]))) * factor, _CLOSEST_AGREEMENT)
    return np.asarray(np.minimum(centred, median_clearness + 1) / scale)


def doubt(samples: Floats | float) -> Floats:
    """The factor that widens a spread estimated from few samples, as Student's t widens the normal distribution."""
    return np.asarray(1 + 6 / np.maximum(samples, 1))


def _siblings_needed(sizes: Indices, outliers: Indices, ways_reported: int) -> list[int]:
    """How many siblings must agree to rule out random spikes, given how often this fleet has them."""
    siblings = int(sizes.max())
    isolated = outliers < max(2, siblings / 4)
    expected = siblings * max(outliers[isolated].sum() / max(sizes[isolated].sum(), 1), 1e-4)

    def rarer_than(chance: float) -> int:
        needed = 2 + siblings // 25
        while needed < siblings and needed * math.log(expected) - math.lgamma(needed + 1) > math.log(chance):
            needed += 1
        return needed + ways_reported - 1

    return [rarer_than(chance) for chance in CHANCES_OF_SPIKES]


def _drop_bystanders(hits: list[Hit]) -> list[Hit]:
    """A bad device slows its partners' transfers too. Drop hits that a device with more slow series explains."""
    explained: set[tuple[int, int]] = set()
    kept = []
    for hit in sorted(hits, key=lambda hit: -len(hit.series)):
        covered = {(hit.node, series) for series in hit.series.tolist()}
        if 2 * len(covered - explained) > len(covered):
            kept.append(hit)
            explained |= covered
    return kept
