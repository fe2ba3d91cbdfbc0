"""Decides which losses count: those well outside the spread that something confirms, and those still in doubt."""

import math
from collections.abc import Iterator
from functools import cached_property
from typing import NamedTuple

import numpy as np

from fleetvet.diagnose.peers.normal import Badness, as_loss, doubt, lower_median, robust_spread
from fleetvet.diagnose.peers.scatter import Strays, ordinary_loss, slow_tail
from fleetvet.diagnose.peers.siblings import Device, Siblings
from fleetvet.model.config import Peers
from fleetvet.records import Severity
from fleetvet.support.arrays import Flags, Floats, Indices
from fleetvet.support.statistics import median

# Thresholds, in spreads. They are high because healthy readings have heavy tails, and a node has thousands of them.
MOST_WARN, MOST_FAIL = 3.8, 4.5  # for what most siblings show together
REPEATS_WARN, REPEATS_FAIL = 3.5, 4.5  # for a device's only metric, when its repeats agree
SOME = 6.0  # for each of a few siblings among many, or one of them with repeats
ALONE = 8.0  # for a single reading to fail; it warns from SOME
TWICE = 3.2  # for a device's loss to fail when two tests show it
ALONE_FAILS_FROM = 1.5  # a single reading fails from this multiple of `fail_from`
FAR_DOWN = 2.0  # one odd reading among healthy siblings is told of from this multiple of `fail_from`
LONGEST_TAIL = 1.45  # times `fail_from`: a slow tail excuses no larger loss that two tests show
IN_DOUBT_FROM = 0.8  # of the spreads that fail when two tests show them
WARN_ONLY_FACTOR = 2.0
ASSUMED_FACTOR = 3.0  # an assumed spread is too narrow for the noisiest metrics
UNSTEADY_FACTOR = 1.5
_CLOSEST_AGREEMENT = 0.4  # of one metric's spread, however many siblings there are
# Of many readings on a device, one is often interrupted. It takes as many nodes to show that this is rare.
_FEW_READINGS, _SWEEP = 10, 32

# What backs a loss.
SIBLINGS, REPEATS, DEVICES, SECOND_TEST = "siblings", "repeats", "devices", "second test"
SIZE, NO_SPIKES, NOTHING = "size", "no spikes", "nothing"
RANKS = (None, "info", "warn", "unknown", "fail")


class Losses(NamedTuple):
    """Losses against one reference. Each array is [series, node]."""

    loss: Badness
    clearness: Badness  # in spreads
    agreed: Badness | None  # the loss that the repeats agree on
    scores: Badness  # [device, node]: the lower median of each device's losses
    spread_is_assumed: bool


class Hit(NamedTuple):
    node: int
    device: Device
    series: Indices  # those that show the loss
    loss: float
    severity: Severity | None  # None: too faint to tell of, unless another test shows it too
    backing: str
    warns_from: float  # the thresholds that were applied, as losses; infinite for never
    fails_from: float
    # Where it is in doubt, where the mean of two tests fails, and how many tests in a row must show it.
    doubt_from: float = math.inf
    twice_from: float = math.inf
    tests_needed: int = 2
    is_isolated: bool = False  # the device's other readings are healthy

    @classmethod
    def at(cls, node: int, device: Device, series: Indices, loss: float) -> "Hit":
        """Not yet judged."""
        return cls(node, device, series, loss, None, NOTHING, math.inf, math.inf)


def find_hits(siblings: Siblings, losses: Losses, limits: Peers) -> list[Hit]:
    hits = list(_Search(siblings, losses, limits).hits())
    return _drop_bystanders(hits) if any(series.key.peer_device is not None for series in siblings.series) else hits


class _Search:
    """One set of siblings against one reference."""

    def __init__(self, siblings: Siblings, losses: Losses, limits: Peers) -> None:
        self.siblings, self.losses, self.limits = siblings, losses, limits
        self.clearness = losses.clearness / WARN_ONLY_FACTOR if siblings.warn_only else losses.clearness
        # [device, node]: how clear most of the device's siblings are.
        self.most = np.array([lower_median(self.clearness[own]) for own in siblings.devices.values()], dtype=np.float64)
        self.tail, ordinary = 1.0, 0.0
        if not losses.spread_is_assumed:
            if max(map(len, siblings.devices.values())) > 1:
                self.most = _rescale_by_own_spread(self.most, siblings.warn_only)
            self.tail, ordinary = slow_tail(self.most), ordinary_loss(losses.scores, self.most, limits)
        self.warn = max(as_loss(limits.warn_from), ordinary)
        self.fail = math.inf if siblings.warn_only else max(as_loss(limits.fail_from), ordinary)
        self.few = SOME * (ASSUMED_FACTOR if losses.spread_is_assumed else self.tail)
        self.twice = SOME if losses.spread_is_assumed else TWICE * self.tail
        self.twice *= UNSTEADY_FACTOR if siblings.is_unsteady else 1
        self.stands_out = (self.clearness >= SOME) & (losses.loss >= self.warn)

    @cached_property
    def strays(self) -> Strays:
        return Strays(self.siblings, self.losses.loss, self.clearness, self.stands_out, self.warn)

    def hits(self) -> Iterator[Hit]:
        devices = list(self.siblings.devices.items())
        suspect = np.array([self.stands_out[series].any(axis=0) for _, series in devices])
        suspect |= (self.most >= min(REPEATS_WARN, IN_DOUBT_FROM * self.twice)) & (self.losses.scores >= self.warn)
        for slot, node in np.argwhere(suspect).tolist():
            device, series = devices[slot]
            series = series[~np.isnan(self.losses.loss[series, node])]
            if self.siblings.readings_in(series) > 1:
                found = list(self._among_siblings(slot, node, device, series))
            else:
                found = list(self._alone(node, device, series))
            if found:
                told = max(found, key=lambda hit: (RANKS.index(hit.severity), len(hit.series)))
                doubted = max(found, key=lambda hit: (hit.loss >= hit.doubt_from, not hit.is_isolated))
                yield told._replace(**{name: getattr(doubted, name) for name in _OF_DOUBT})

    def _hit(self, at: Hit, backing: str, clear: float, to_warn: float, to_fail: float, fail: float = 0) -> Hit:
        """`at` says where and how large the loss is. `to_warn` and `to_fail` are in spreads, like `clear`."""
        spread = at.loss / clear
        clear_from = to_fail * spread
        if backing in (SIBLINGS, REPEATS) and not at.is_isolated:
            clear_from = self._despite_tail(clear_from, FAR_DOWN)
        warns_from, fails_from = max(self.warn, to_warn * spread), max(fail or self.fail, clear_from)
        severity: Severity | None = "fail" if at.loss >= fails_from else "warn" if at.loss >= warns_from else None
        twice = self.few * spread if at.is_isolated else self._despite_tail(self.twice * spread, LONGEST_TAIL)
        doubt_from = max(self.fail if at.is_isolated or self.siblings.warn_only else self.warn, IN_DOUBT_FROM * twice)
        hit = at._replace(severity=severity, backing=backing, warns_from=warns_from, fails_from=fails_from)
        return hit._replace(doubt_from=doubt_from, twice_from=max(self.fail, twice))

    def _despite_tail(self, threshold: float, most: float) -> float:
        """A slow tail raises a threshold to at most `most` times `fail_from`."""
        return min(threshold, max(threshold / self.tail, most * self.fail))

    def _alone(self, node: int, device: Device, series: Indices) -> Iterator[Hit]:
        """The device has one reading, though perhaps in several forms."""
        worst = series[np.argmax(self.clearness[series, node])]
        loss, clear = float(self.losses.loss[worst, node]), float(self.clearness[worst, node])
        agreed = math.nan if self.losses.agreed is None else self.losses.agreed[worst, node]
        at = Hit.at(node, device, series[self.losses.loss[series, node] >= loss / 2], loss)
        if min(loss, clear) <= 0:
            return
        if agreed >= loss / 2:
            yield self._hit(at, REPEATS, clear, REPEATS_WARN * self.tail, REPEATS_FAIL * self.tail)
        elif not math.isnan(agreed):  # its repeats disagree
            yield self._hit(at, SIZE, clear, clear * FAR_DOWN * as_loss(self.limits.fail_from) / loss, math.inf)
        elif self.strays.is_on_several_devices(worst, node, self.fail):
            yield self._hit(at, DEVICES, clear, SOME, SOME * self.tail)
        else:
            yield self._hit(at, SIZE, clear, SOME * self.tail, ALONE * self.tail, ALONE_FAILS_FROM * self.fail)

    def _among_siblings(self, slot: int, node: int, device: Device, series: Indices) -> Iterator[Hit]:
        loss, clear = self.losses.loss[series, node], self.clearness[series, node]
        readings, together = self.siblings.readings_in(series), float(self.most[slot, node])
        for_some, for_most = self.strays.readings_needed(readings)
        if together > 0 and self.losses.scores[slot, node] >= self.warn:
            most = clear >= min(2, np.median(clear))
            beyond_spikes = self.siblings.readings_in(series[most]) >= min(for_most, readings)
            at = Hit.at(node, device, series[most], _lower_median(loss[most]))
            to_fail = MOST_FAIL * self.tail if beyond_spikes else math.inf
            yield self._hit(at, SIBLINGS, together, MOST_WARN * self.tail, to_fail)
        if not (few := self.stands_out[series, node] & (clear >= self.few)).any():
            return
        agreed = np.full(len(series), np.nan) if self.losses.agreed is None else self.losses.agreed[series, node]
        elsewhere = [self.strays.is_on_several_devices(number, node, self.fail) for number in series[few].tolist()]
        on_several = np.isin(series, series[few][elsewhere])
        odd_readings = self.siblings.readings_in(series[few])

        def isolated(shown: Flags, backing: str, to_warn: float, to_fail: float) -> Hit:
            # Among siblings the lower median, so that a spike in one of two does not turn a mild loss into a failure.
            size = _lower_median(loss[shown]) if backing == SIBLINGS else float(loss[shown].max())
            at = Hit.at(node, device, series[shown], size)._replace(is_isolated=True)
            hit = self._hit(at, backing, float(clear[shown][np.argmin(abs(loss[shown] - size))]), to_warn, to_fail)
            return hit._replace(tests_needed=self.strays.tests_needed(node))

        backed = {SIBLINGS: few & (odd_readings >= min(for_some, readings)), REPEATS: few & (agreed >= loss / 2)}
        for backing, shown in (backed | {DEVICES: on_several}).items():
            if shown.any():
                yield isolated(shown, backing, self.few, self.few)
        hit = isolated(few, NOTHING, math.inf, math.inf)
        far_down = max(FAR_DOWN * as_loss(self.limits.fail_from), hit.loss * ALONE / float(clear[few].max()))
        far_down *= UNSTEADY_FACTOR if self.siblings.is_unsteady else 1
        most_readings = min(max(self.losses.loss.shape[1], _FEW_READINGS), _SWEEP)
        if hit.loss < far_down:
            yield hit
        elif (readings <= most_readings or odd_readings > 1) and not self.strays.has_spikes(node):
            yield hit._replace(severity="warn", backing=NO_SPIKES, warns_from=far_down)
        else:
            yield hit._replace(severity="info")


_OF_DOUBT = ("doubt_from", "twice_from", "tests_needed", "is_isolated")


def _lower_median(losses: Badness) -> float:
    return float(np.sort(losses)[(len(losses) - 1) // 2])


def _rescale_by_own_spread(median_clearness: Floats, warn_only: bool) -> Floats:
    """The siblings' median scatters less than one metric, so in units of its own spread it shows smaller losses."""
    centred = median_clearness - median(median_clearness.reshape(1, -1))
    spread, samples = robust_spread(centred.reshape(1, -1))
    factor = WARN_ONLY_FACTOR if warn_only else 1.0
    scale = max(float(spread[0] * doubt(float(samples[0]))) * factor, _CLOSEST_AGREEMENT)
    return np.asarray(np.minimum(centred, median_clearness + 1) / scale)


def _drop_bystanders(hits: list[Hit]) -> list[Hit]:
    """A bad device slows its partners' transfers too. Drop hits that a device with more slow series explains."""
    explained: set[tuple[int, int]] = set()
    kept = []
    for hit in sorted(hits, key=lambda hit: (hit.severity not in ("fail", "warn"), -len(hit.series))):
        covered = {(hit.node, series) for series in hit.series.tolist()}
        if 2 * len(covered - explained) > len(covered):
            kept.append(hit)
            explained |= covered
    return kept
