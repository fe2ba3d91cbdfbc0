"""The speed that each run should have reached, learnt from the other runs.

Runs of one size that stay within a leaf have one level, and those that cross leaves another, since a fabric may be
oversubscribed by design. A larger or crossing group is never the faster by design, so its level is a floor.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from fleetvet.fabric.blame import Members
from fleetvet.fabric.runs import GroupRun
from fleetvet.model.config import Config
from fleetvet.support.arrays import Floats, Indices, numbering, numbers_of

FEWEST_RUNS = 3  # for a spread
CLEAR_OF_SPREAD = 4.0
WIDEST_MARGIN = 0.15
_NARROW = 0.05
_SLOW_IN_ANY_CROWD = 0.9


class Limits(NamedTuple):
    warn_from: float = 0.025
    fail_from: float = 0.05
    oversubscription: float | None = None  # by design; None if it is not known

    @classmethod
    def of(cls, config: Config) -> "Limits":
        return cls(config.peers.warn_from, config.peers.fail_from, config.fabric.oversubscription)


class Levels(NamedTuple):
    """Each is [run, rail]."""

    expected: Floats  # NaN where a run has no reference
    margin: Floats  # the loss from which a run is slow
    scatter: Floats  # of crossing runs that share crowded uplinks unevenly; else 0
    full: Floats  # what a group of its size reaches where no uplink holds it back


class _Level(NamedTuple):
    """Each is per rail."""

    speed: Floats
    margin: Floats
    runs: Floats


def levels_of(runs: Sequence[GroupRun], speeds: Floats, leaves: Sequence[Members], limits: Limits) -> Levels:
    """`leaves` has each run's."""
    by_kind = defaultdict(list)
    for number, run in enumerate(runs):
        by_kind[len(run.members), len(leaves[number]) > 1].append(number)
    measured, loads = np.where(speeds > 0, speeds, np.nan), np.array([[run.load] for run in runs])
    expected, margin, full = (np.full(speeds.shape, np.nan) for _ in range(3))
    found, scatter = dict[tuple[int, bool], _Level](), np.zeros(speeds.shape)
    for (size, crosses), own in sorted(by_kind.items()):  # within a leaf first
        if crosses:
            found[size, crosses], scatter[own] = _of_uplinks(measured, loads[:, 0], leaves, own, limits)
        else:
            found[size, crosses] = _level_near(_upper_quartile(measured[own]), measured[own], limits)
        level, shares = found[size, crosses], np.maximum(loads[own], 1) if crosses else 1
        if crosses and (local := found.get((size, False))):
            expected[own] = _across(level.speed, local.speed, loads[own], limits)
        else:
            expected[own] = level.speed / shares
        margin[own] = level.margin
    groups = numbers_of([" ".join(sorted(run.members)) for run in runs], numbering())[:, None] + 0 * measured
    has_one_group = np.fmin.reduce(groups, axis=0) == np.fmax.reduce(groups, axis=0)  # it is no reference for itself
    learnt, best = expected.copy(), np.fmax.reduce(measured, axis=0)
    for (size, crosses), own in by_kind.items():
        floor = np.full(speeds.shape[1], np.nan)
        for kind, others in by_kind.items():
            is_harder = kind != (size, crosses) and kind[0] >= size and kind[1] >= crosses
            if is_harder and (kind[0] == size or len(own) < FEWEST_RUNS):
                floor = np.fmax(floor, np.fmax.reduce(learnt[others], axis=0))
        expected[own] = _raised(learnt[own], floor)
        # One or two runs may all be slow, so they clear nobody unless they come near the best of any size.
        is_few = (found[size, crosses].runs < FEWEST_RUNS) & (measured[own] >= (1 - WIDEST_MARGIN) * expected[own])
        is_below_best = measured[own] < (1 - WIDEST_MARGIN) * best
        expected[own] = np.where((is_few & is_below_best) | has_one_group, np.nan, expected[own])
    for size in {size for size, _ in by_kind}:
        own = [*by_kind.get((size, False), ()), *by_kind.get((size, True), ())]
        full[own] = np.fmax.reduce(expected[own], axis=0)
    return Levels(expected, margin, scatter, full)


def _of_uplinks(
    measured: Floats, loads: Indices, leaves: Sequence[Members], crossing: list[int], limits: Limits
) -> tuple[_Level, float]:
    """What the usual leaf carries under the usual load, since groups that cross at once share it; and the scatter."""
    load = int(np.bincount(loads[crossing], weights=loads[crossing] + 1).argmax())
    own = [number for number in crossing if loads[number] == load]
    values, own_leaves = measured[own] * max(load, 1), [leaves[number] for number in own]
    level = _level_near(_of_most_leaves(values, own_leaves), values, limits)
    # Where the better runs agree closely, the others are spoilt by faults, however many they are.
    if uneven := _unevenness(values, own_leaves) if level.margin.max() >= WIDEST_MARGIN else 0.0:
        margin = min(CLEAR_OF_SPREAD * uneven, _SLOW_IN_ANY_CROWD)
        level = _Level(_middle(values), np.full(values.shape[1], margin), level.runs)
    return level, uneven


def _across(uplinks: Floats, port: Floats, loads: Floats, limits: Limits) -> Floats:
    """What crossing runs should reach. `uplinks` is what the usual leaf carried on each rail."""
    # With two leaves, a weak one is in every crossing run. The other rails and the design can still show it.
    ratios = np.sort((uplinks / port)[np.isfinite(uplinks / port)])
    uplinks = _raised(uplinks, ratios[len(ratios) // 2] * port) if len(ratios) else uplinks
    uplinks = np.where(loads > 0, _raised(uplinks, port), uplinks)  # no design gives a leaf less than one port
    share = uplinks / np.maximum(loads, 1)
    share = np.where(loads > 0, np.fmin(share, port), share)
    return _raised(share, port / limits.oversubscription) if limits.oversubscription else share


def _raised(level: Floats, floor: Floats) -> Floats:
    return np.where(level < (1 - WIDEST_MARGIN) * floor, floor, level)


def _upper_quartile(values: Floats) -> Floats:
    """Per rail. Few bad nodes can spoil most of the large groups, so normal is learnt from the better runs."""
    counts = np.isfinite(values).sum(axis=0)
    places = np.ceil(0.75 * np.maximum(counts - 1, 0)).astype(np.intp)
    return np.asarray(np.sort(values, axis=0)[places, np.arange(values.shape[1])])


def _middle(values: Floats) -> Floats:
    """Per rail; the upper of two."""
    return np.asarray(np.sort(values, axis=0)[np.isfinite(values).sum(axis=0) // 2, np.arange(values.shape[1])])


def runs_by_leaf(leaves: Iterable[tuple[int, Members]]) -> dict[str, list[int]]:
    runs_of = defaultdict(list)
    for number, own in leaves:
        for leaf in sorted(own):
            runs_of[leaf].append(number)
    return runs_of


def _of_most_leaves(values: Floats, leaves: Sequence[Members]) -> Floats:
    """What half of the leaves reach in their better runs: one weak leaf of three spoils two thirds of all runs."""
    runs_of = runs_by_leaf(enumerate(leaves)).values()
    return _middle(np.repeat([_upper_quartile(values[own]) for own in runs_of], list(map(len, runs_of)), axis=0))


def _unevenness(values: Floats, leaves: Sequence[Members]) -> float:
    """How far runs lie from the middle of their slowest leaf, if that is too far for a run to be judged by itself."""
    explained = np.full(values.shape, np.nan)
    for own in runs_by_leaf(enumerate(leaves)).values():
        explained[own] = np.fmin(explained[own], _middle(values[own]))
    for pair, count in Counter(leaves).items():
        if count > FEWEST_RUNS:  # among few leaves, many of a sound leaf's runs are with a weak one
            own = [number for number, one in enumerate(leaves) if one == pair]
            explained[own] = _middle(values[own])
    distances = np.abs(values / explained - 1)[np.isfinite(values)]
    spread = 1.4826 * float(np.median(distances)) if len(distances) else 0.0
    return spread if CLEAR_OF_SPREAD * spread > WIDEST_MARGIN else 0.0


def _level_near(anchors: Floats, values: Floats, limits: Limits) -> _Level:
    """The rails share one spread, which few runs would not give for each."""
    speeds, margin = anchors.copy(), WIDEST_MARGIN
    # The narrow window keeps out many runs that lost a little. It will do only where the runs scatter less.
    for window in (_NARROW, WIDEST_MARGIN):
        near = [own[np.abs(own / anchor - 1) <= window] for anchor, own in zip(anchors, values.T, strict=True)]
        if rails := [rail for rail, own in enumerate(near) if len(own) >= FEWEST_RUNS - (window > _NARROW)]:
            speeds[rails] = [np.median(near[rail]) for rail in rails]
            distances = np.concatenate([np.abs(near[rail] / speeds[rail] - 1) for rail in rails])
            scatter = CLEAR_OF_SPREAD * 1.4826 * float(np.median(distances))
            margin = min(scatter * (1 + 6 * np.sqrt(len(rails)) / len(distances)), WIDEST_MARGIN)
            if scatter < window + _NARROW / 4:
                break
    counts = np.isfinite(values).sum(axis=0)
    return _Level(speeds, np.maximum(np.where(counts >= FEWEST_RUNS, margin, WIDEST_MARGIN), limits.warn_from), counts)
