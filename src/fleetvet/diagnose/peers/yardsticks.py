"""Each reference as numbers: a centre and a spread, for the nodes and series of which it can tell something."""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from fleetvet.diagnose.peers.groups import FEWEST_PEERS
from fleetvet.diagnose.peers.normal import Badness, Normal, badness, doubt, learn
from fleetvet.diagnose.peers.siblings import Siblings
from fleetvet.model.baseline import GroupBaseline
from fleetvet.model.keys import Key
from fleetvet.model.references import FASTER_PEERS, FASTEST_PEER, OWN_DEVICES, PEERS, Reference
from fleetvet.support.arrays import Flags, Floats, Indices
from fleetvet.support.statistics import count, median

# Where no spread was measured. Between nodes or devices it must also cover the far socket, 3 to 6% for transfers.
SPREAD_TO_BASELINE, SPREAD_TO_OTHERS = 0.01, 0.02
UNSTEADY_FACTOR = 4
SPREADS_BESIDE_SPEEDS: dict[str | None, float] = {"cooling": 0.03, "clocks": 0.02}
SPREAD_OF_TAILS = 0.08  # such as a 99th percentile
FEWEST_DEVICES = 3
FAR_APART = 0.1
NEVER_ORDINARY = 0.55  # a loss of 42% does not pass, however widely its metric scatters
_WIDEST_SPREAD = 0.06
# The best sixteenth and the best quarter of healthy nodes are 0.75 spreads apart. Doubled, since few nodes show it.
_GAP_TO_SPREAD = 2 / 0.75
_MOST_SAMPLED = 128  # nodes
_SAME_IN_EVERY_SLOT = ("compute", "device memory")
_SAME_SLOT = OWN_DEVICES._replace(authority="warn")


class Yardstick(NamedTuple):
    reference: Reference
    centre: Badness  # [series, node], or one column for all nodes; NaN where it tells nothing
    normal: Normal  # for its spread, step and samples
    nodes: Indices | None = None  # some of the group's
    coarse_from: float = 0  # if set, it is too noisy to show anything but a whole device with at least this loss


def of_peers(bad: Badness, siblings: Siblings, steps: Floats, failing: Flags) -> Iterator[Yardstick]:
    """Learnt from 5 nodes on. Fewer are held against the faster of them, with a spread that is assumed."""
    nodes = count(bad)
    if (many := nodes >= FEWEST_PEERS).any():
        normal = learn(_without_failing(bad, failing), steps, siblings.metrics)
        yield Yardstick(PEERS, only(many, normal.centre[:, None]), normal)
        yield from _of_faster_peers(bad, siblings, steps, normal) if not siblings.warn_only else ()
    if (few := (nodes > 1) & ~many).any():
        ordered, normal = np.sort(bad, axis=1), _assumed(siblings, SPREAD_TO_OTHERS, steps)
        yield Yardstick(PEERS, only(few, np.where(nodes[:, None] > 2, ordered[:, 1:2], ordered[:, :1])), normal)
        if not siblings.warn_only and (few & (nodes > 2) & (ordered[:, 1] - ordered[:, 0] > FAR_APART)).any():
            yield Yardstick(FASTEST_PEER, only(few & (nodes > 2), ordered[:, :1]), normal, coarse_from=FAR_APART)


def _of_faster_peers(bad: Badness, siblings: Siblings, steps: Floats, learnt: Normal) -> Iterator[Yardstick]:
    """Many slow nodes move the median and widen the spread, and so hide each other. They cannot move the fast end."""
    ordered = np.sort(bad[:, :: bad.shape[1] // _MOST_SAMPLED | 1], axis=1)
    nodes = count(ordered)
    quarter = np.maximum(nodes // 4, 2)
    centre = np.take_along_axis(ordered, np.minimum(quarter, ordered.shape[1])[:, None] - 1, axis=1)
    is_hidden = 4 * np.count_nonzero(ordered - centre > FAR_APART, axis=1) > nodes
    is_hidden |= learnt.spread * doubt(learnt.samples) > 2 * SPREAD_TO_OTHERS
    if 2 * is_hidden.sum() * len(siblings.devices) < len(bad):
        return
    gaps = centre[:, 0] - np.take_along_axis(ordered, (quarter[:, None] - 1) // 4, axis=1)[:, 0]
    assumed, centre = _assumed(siblings, SPREAD_TO_OTHERS, steps), only(nodes >= FEWEST_PEERS, centre)
    spread = assumed.spread.copy()
    for slots in siblings.metrics:
        spread[slots] = np.fmax(spread[slots], _GAP_TO_SPREAD * np.nan_to_num(gaps[slots]).mean())
    yield Yardstick(FASTER_PEERS, centre, replace(assumed, spread=spread), coarse_from=FAR_APART)
    at_most = replace(assumed, spread=np.minimum(spread, _WIDEST_SPREAD))
    yield Yardstick(FASTER_PEERS._replace(authority="warn"), centre, at_most, coarse_from=NEVER_ORDINARY)


def of_baseline(baseline: GroupBaseline, siblings: Siblings, steps: Floats) -> Yardstick:
    centres, spreads = np.array([baseline.normal_of(series.name) for series in siblings.series]).T
    centre, known = badness(centres[:, None], siblings.signs), ~np.isnan(spreads)
    assumed = _assumed(siblings, SPREAD_TO_BASELINE, steps)
    spread, samples = np.where(known, spreads, assumed.spread), np.where(known, baseline.nodes, np.inf)
    normal = Normal(centre[:, 0], spread, np.zeros(len(spread)), samples)
    return Yardstick(Reference(baseline.name), centre, normal)


def of_own_devices(bad: Badness, siblings: Siblings, steps: Floats, scores: Badness) -> Iterator[Yardstick]:
    """Where peers cannot show one slow device. `scores` [device, node] are against 5 peers or more, else NaN."""
    alike = [slots for slots in siblings.metrics if len(slots) >= FEWEST_DEVICES]
    alike = [slots for slots in alike if is_alike_on_all_devices(siblings.series[slots[0]].key)]
    if not alike:
        return
    normal, is_few = _assumed(siblings, SPREAD_TO_OTHERS, steps), count(bad) < FEWEST_PEERS
    if is_few.any():
        yield Yardstick(OWN_DEVICES, only(is_few, _across(bad, alike)), normal)
    if siblings.warn_only:
        return
    # A node that is far ahead of its peers is of a newer model.
    if (ahead := np.flatnonzero(np.count_nonzero(scores < -FAR_APART, axis=0) > 1)).size:
        yield Yardstick(OWN_DEVICES, only(~is_few, _across(bad[:, ahead], alike)), normal, ahead, coarse_from=FAR_APART)
    # Each slot has a centre of its own, so peers hide a slot that is slow in most nodes. It may be built so.
    if siblings.part in _SAME_IN_EVERY_SLOT and not is_few.all():
        centres = median(bad[:, :: bad.shape[1] // 32 | 1])[:, None]
        if (centres - _across(centres, alike) > FAR_APART).any():
            yield Yardstick(_SAME_SLOT, only(~is_few, _across(bad, alike)), normal, coarse_from=FAR_APART)


def is_alike_on_all_devices(key: Key) -> bool:
    """A node's disks and NICs need not be of one model, and paths between two places differ by the topology."""
    return key.device_kind == "gpu" and key.peer_device is None and "numa" not in key.metric


def only(series: Flags, centre: Badness) -> Badness:
    return np.where(series[:, None], centre, np.float32(np.nan)).astype(np.float32)


def _without_failing(bad: Badness, failing: Flags) -> Badness:
    """Nodes with an open incident are no reference, wherever enough others are left to be one."""
    if not failing.any():
        return bad
    enough = count(bad[:, ~failing]) >= FEWEST_PEERS
    return np.where(enough[:, None] & failing, np.float32(np.nan), bad)


def _assumed(siblings: Siblings, spread: float, steps: Floats) -> Normal:
    if siblings.warn_only and siblings.directed:
        spread = SPREADS_BESIDE_SPEEDS.get(siblings.part, SPREAD_OF_TAILS)
    spreads = np.full(len(steps), spread * (UNSTEADY_FACTOR if siblings.is_unsteady else 1))
    return Normal(np.zeros(len(steps)), spreads, believed(steps), np.full(len(steps), np.inf))


def believed(steps: Floats) -> Floats:
    """A few readings may be round by chance, so a large rounding step counts as none."""
    return np.where(steps < 0.3, steps, 0)


def _across(bad: Badness, metrics: list[Indices]) -> Badness:
    """[series, node]: the median of the node's devices, rounded to the faster, since half of them may be slow."""
    centre = np.full_like(bad, np.nan)
    for slots in metrics:
        own = np.sort(bad[slots].T, axis=1)
        devices = count(own)
        centre[slots] = np.where(devices >= FEWEST_DEVICES, own[np.arange(len(own)), (devices - 1) // 2], np.nan)
    return centre
