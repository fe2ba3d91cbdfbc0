"""How a fleet's healthy readings scatter, beyond their spread: spikes, a long slow tail, and a second level."""

import math
from collections.abc import Callable
from functools import cached_property

import numpy as np

from fleetvet.diagnose.blocks import BLOCK_CELLS
from fleetvet.diagnose.peers.normal import Badness, as_loss, robust_spread
from fleetvet.diagnose.peers.siblings import Siblings
from fleetvet.model.config import Peers
from fleetvet.support.arrays import Flags, Floats, Indices

ORDINARY_GAP = 1.2  # times `fail_from`; real fleets have levels that are closer than this
# The accepted chance that random spikes alone pass a test.
CHANCE_OF_SOME, CHANCE_OF_MOST, CHANCE_OF_DEVICES, CHANCE_OF_TESTS = 1e-5, 2e-4, 1e-5, 5e-4
_LEAST_SPIKE_RATE = 1e-4
_STRAY_FROM = 4.0  # spreads, either way
_SPIKY_FROM = 0.01  # strays a node
_EXPONENTIAL_TAIL = 2.3
_MOST_SAMPLED = 20_000


def slow_tail(clearness: Floats) -> float:
    """The factor on all thresholds where healthy devices have a top speed and a long tail of slower ones."""
    sample = clearness.ravel()[:: clearness.size // _MOST_SAMPLED | 1]
    if len(sample := sample[sample < 6]) < 20:
        return 1.0
    fast, middle, slow = np.quantile(sample, [0.15, 0.5, 0.85])
    if not fast < middle < slow:  # coarse readings
        return 1.0
    # Less one and a half standard errors, so that chance does not blunt a small fleet's tests.
    skew = math.log((slow - middle) / (middle - fast)) - 3.3 / math.sqrt(len(sample))
    return min(math.exp(max(skew, 0)), _EXPONENTIAL_TAIL)


def ordinary_loss(scores: Badness, clearness: Floats, limits: Peers) -> float:
    """Where over a fifth of the devices [device, node] are a few percent slower than the rest, how far those reach."""
    mild = (clearness >= 3) & (scores < ORDINARY_GAP * as_loss(limits.fail_from))
    if 5 * mild.sum() <= np.count_nonzero(~np.isnan(scores)) or mild.any(axis=0).sum() < 4:
        return 0.0
    level = np.median(scores[mild])
    return float(level + max(4 * robust_spread(scores[mild][None] - level)[0][0], as_loss(limits.warn_from) / 2))


class Strays:
    """Odd readings among healthy siblings. How many this fleet has decides what confirms another."""

    def __init__(self, siblings: Siblings, loss: Badness, clearness: Badness, stands_out: Flags, least: float) -> None:
        self._siblings, self._loss, self._clearness, self._stands_out = siblings, loss, clearness, stands_out
        self._least, self._down = least, dict[tuple[int, float], set[int]]()
        self._sizes = self._by_device(lambda series: ~np.isnan(loss[series]))
        self._readings = self._sizes.sum()

    def _by_device(self, flags_of: Callable[[Indices], Flags]) -> Indices:
        """A few series at a time, so that a large fleet's temporary arrays stay in the cache."""
        step = max(1, BLOCK_CELLS // 4 // self._loss.shape[1])
        return np.array(
            [
                sum(
                    flags_of(series[start : start + step]).sum(axis=0, dtype=np.int32)
                    for start in range(0, len(series), step)
                )
                for series in self._siblings.devices.values()
            ]
        )

    def _isolated(self, flags_of: Callable[[Indices], Flags]) -> Indices:
        """Per node, how many of its flagged readings lie on devices that have few."""
        counts = self._by_device(flags_of)
        return np.asarray((counts * ((counts < np.maximum(2, self._sizes / 4)) & (self._sizes > 1))).sum(axis=0))

    @cached_property
    def _spikes(self) -> Indices:
        return self._isolated(self._stands_out.__getitem__)

    def _rate(self, beside: int | None = None) -> float:
        """Of spikes among all readings, or among those of the other nodes."""
        own = 0 if beside is None else self._spikes[beside]
        return max(float((self._spikes.sum() - own) / self._readings), _LEAST_SPIKE_RATE)

    @cached_property
    def _strays(self) -> Indices:
        return self._isolated(
            lambda series: (
                (np.abs(self._clearness[series]) >= _STRAY_FROM) & (np.abs(self._loss[series]) >= self._least)
            )
        )

    def has_spikes(self, beside: int) -> bool:
        return bool(self._strays.sum() - self._strays[beside] > _SPIKY_FROM * len(self._strays))

    def readings_needed(self, readings: int) -> list[int]:
        """How many of a device's readings must agree to rule out spikes: if they are few, and if they are most."""
        expected = readings * self._rate()

        def rarer_than(chance: float) -> int:
            needed = 2 + readings // 25
            while needed < readings and needed * math.log(expected) - math.lgamma(needed + 1) > math.log(chance):
                needed += 1
            return needed

        return [rarer_than(CHANCE_OF_SOME), rarer_than(CHANCE_OF_MOST)]

    def tests_needed(self, node: int) -> int:
        """How many tests must show one odd reading, since two spikes may hit the same one."""
        return 2 + int(len(self._loss) * self._rate(node) ** 2 > CHANCE_OF_TESTS)

    def is_on_several_devices(self, series: int, node: int, least: float) -> bool:
        """Its metric is down on more of the node's devices than spikes would give."""
        slots = self._slots_of[series]
        if (node, least) not in self._down:  # a slow device has hundreds of series to ask about
            self._down[node, least] = set(
                np.flatnonzero(self._stands_out[:, node] & (self._loss[:, node] >= least)).tolist()
            )
        if (down := len(self._down[node, least].intersection(slots))) < 2:
            return False
        rate = max((self._strays.sum() - self._strays[node]) / self._readings, _LEAST_SPIKE_RATE)
        chance = len(self._siblings.metrics) * math.comb(len(slots), down) * rate**down
        return bool(chance <= CHANCE_OF_DEVICES or down == len(slots) > 2)

    @cached_property
    def _slots_of(self) -> dict[int, list[int]]:
        return {series: slots for slots in map(np.ndarray.tolist, self._siblings.metrics) for series in slots}
