"""The pairs of the next round, from the runs so far.

1. Pairs within each leaf, which no uplink can slow.
2. Each node that is not cleared meets a cleared one of its leaf. All others cross leaves, the same number from each.
3. and 4. Only what is still in doubt.
"""

import random
from bisect import bisect
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from fleetvet.fabric.levels import FEWEST_RUNS
from fleetvet.fabric.search import Search

MOST_ROUNDS = 4
CONFIRMED_BY = 2  # bad runs with sound partners
_FEWEST_UNDER_LOAD = 4
_STEPS = (-1, 0, -2, 1, -3, 2, -4, 3, -5, -6)  # from a place in a list, to find a partner that a node has not met


class Pair(NamedTuple):
    members: tuple[str, str]
    load: int  # as in GroupRun


def plan_round(
    nodes: Sequence[str], leaf_of: Mapping[str, str], search: Search | None, done: int, seed: int = 0
) -> list[Pair]:
    """`search` is of the `done` rounds so far. An empty plan ends the test."""
    if done >= MOST_ROUNDS or (done >= 2 and not (search and (search.speeds > 0).any())):
        return []
    if search and len(nodes) == 2 and (search.speeds > 0).all() and set(nodes) == search.row_of.keys():
        return []  # there is no other pair
    sound = search.sound if search else set()
    needy = _in_doubt(nodes, search) if search and done >= 2 else {node for node in nodes if node not in sound}
    is_full_round = done < 2 or bool(search and _needs_full_round(nodes, search))
    # Without a topology, neighbours by name are the likeliest to share a leaf.
    order = random.Random(f"{seed} {done}").sample(list(nodes), len(nodes)) if leaf_of else sorted(nodes, key=_by_name)
    seating = _Seating([node for node in order if node in sound], leaf_of, search)
    spared = seating.spare_one_each() if done == 1 and leaf_of else []
    seating.seat([node for node in order if node in needy], _quiet_load(search) if search and done > 1 else 1)
    if is_full_round and done:
        seating.free(spared)
        seating.cross(max((run.load for run in search.runs), default=0) if search and done > 1 else 0)
        seating.pair_within_leaves()
    return seating.with_loads()


def partners_for(suspects: Iterable[str], search: Search) -> dict[str, str]:
    """For each suspect, a sound node with which a run would tell."""
    seating = _Seating(sorted(search.sound, key=_by_name), search.leaf_of, search)
    return {node: partner for node in suspects if (partner := seating.take_near(node) or seating.take_far(node))}


def _in_doubt(nodes: Sequence[str], search: Search) -> set[str]:
    """A loss that could only warn is not worth a round."""
    is_near_full = 1 - search.speeds / search.full < np.maximum(search.tolerance, search.limits.fail_from)
    is_open = ~(search.best_of_node(is_near_full) > 0) & ~np.isnan(search.speeds).all(axis=0)
    doubted, names = set(nodes) - search.row_of.keys(), list(search.row_of)
    for row, rail in np.argwhere(is_open).tolist():
        node, blame = names[row], search.rails[rail]
        partners = [other for run in blame.culprits.get(node, ()) for other in search.runs[run].members]
        if sum(other in search.sound for other in partners) < CONFIRMED_BY:
            doubted.add(node)
    return doubted.intersection(nodes)


def _quiet_load(search: Search) -> int:
    """How many pairs a leaf's uplinks have carried at full speed."""
    carried = search.expected / search.full * np.array([[run.load] for run in search.runs])
    return int(np.max(carried[np.isfinite(carried)], initial=1) + 0.05)


def _needs_full_round(nodes: Sequence[str], search: Search) -> bool:
    """True while there are too few runs for a level, or some leaf's uplinks are neither cleared nor confirmed weak."""
    if len(search.runs) < FEWEST_RUNS and len(nodes) > 2:
        return True
    leaves = {search.leaf_of.get(node) for node in search.sound.intersection(nodes)} - {None}
    is_judged = (search.among_sound & (search.is_good | search.is_bad)).any(axis=1)
    tried = set[str]().union(*(search.leaves[run] for run in np.flatnonzero(search.crosses & is_judged)))
    is_unsure = any(
        len(runs) < CONFIRMED_BY or 1 < len(suspects) < len(leaves)
        for rail, blame in enumerate(search.rails)
        for suspects, runs in blame.uplinks.items()
        if search.loss[runs, rail].max() >= search.limits.fail_from
    )
    return len(leaves) > 1 and (is_unsure or not leaves <= tried)


class _Seating:
    def __init__(self, sound: Iterable[str], leaf_of: Mapping[str, str], search: Search | None) -> None:
        self._leaf_of, self._free = leaf_of, _by_leaf(sound, leaf_of)
        self._met = {frozenset(run.members) for run in search.runs} if search else set()
        self._weak = {leaf for blame in (search.rails if search else ()) for own in blame.uplinks for leaf in own}
        self._pairs: list[tuple[str, str]] = []
        self._loads = Counter[str]()

    def seat(self, needy: Sequence[str], most_across: int) -> None:
        """With a sound node of its leaf, else of another, else with its like. An odd one waits for the next round."""
        left = _by_leaf((node for node in needy if not self._add(node, self.take_near(node))), self._leaf_of)
        for leaf, own in left.items():
            if len(own) == 3:  # the two that have not met stay
                met = {node: sum(frozenset((node, other)) in self._met for other in own) for node in own}
                own.sort(key=met.__getitem__)
            most = min(most_across, (len(own) + 1) // 3 or 1)  # runs within the leaf tell a node from the uplinks
            while own and self._loads[leaf] < most and self._add(own[-1], self.take_far(own[-1])):
                own.pop()
        self._free, sound = left, self._free
        # A node that is alone in its leaf crosses now, while the uplinks are quiet.
        for leaf in [leaf for leaf, own in left.items() if len(own) == 1 and not self._met]:
            if self._free[leaf]:
                self._add(node := self._free[leaf].pop(), self.take_far(node))
        self.pair_within_leaves()
        self._free = sound

    def spare_one_each(self) -> list[str]:
        """So that a small leaf does not spend all its sound nodes as partners, and leave its uplinks untried."""
        return [own.pop() for own in self._free.values() if len(own) > 1] if len(self._free) > 1 else []

    def free(self, nodes: Iterable[str]) -> None:
        for node in nodes:
            self._free[self._leaf_of.get(node, "")].append(node)

    def take_near(self, node: str) -> str | None:
        return self._take(node, self._free.get(self._leaf_of.get(node, ""), []))

    def take_far(self, node: str) -> str | None:
        others = (leaf for leaf, own in self._free.items() if own and leaf != self._leaf_of.get(node, ""))
        leaf = min(
            others, key=lambda leaf: (leaf in self._weak, self._loads[leaf], -len(self._free[leaf])), default=None
        )
        return None if leaf is None else self._take(node, self._free[leaf])

    def cross(self, load_before: int) -> None:
        """Leaves and rounds under the same load can be compared even where the uplinks are the bottleneck."""
        leaves = [leaf for leaf, own in self._free.items() if leaf and own]
        if len(leaves) < 2:
            return
        sizes = sorted(len(self._free[leaf]) for leaf in leaves)
        quota = min(int(np.repeat(sizes, sizes)[sum(sizes) // 4]), sum(sizes[:-1]))
        if len(sizes) > 2 and sizes[-3] >= _FEWEST_UNDER_LOAD:  # it takes three under one load to tell which is weak
            quota = min(quota, sizes[-3])
        quota = min(quota, load_before) if load_before > 1 else quota

        def room(leaf: str) -> int:
            return min(len(self._free[leaf]), quota - self._loads[leaf])

        # Each pass shifts the partners by one, as in a tournament, so that a leaf meets many others.
        for shift in range(1, 2 * quota + 2):
            if len(ready := [leaf for leaf in leaves if room(leaf) > 0]) < 2:
                break
            for place, leaf in enumerate(ready):
                other = ready[(place + 1 + (shift - 1) % (len(ready) - 1)) % len(ready)]
                if room(leaf) > 0 and room(other) > 0:
                    self._add(node := self._free[leaf].pop(), self._take(node, self._free[other]))

    def pair_within_leaves(self) -> None:
        for own in self._free.values():
            self._pair_off(own)

    def with_loads(self) -> list[Pair]:
        return [Pair(pair, max(map(self._loads.__getitem__, self._crossed(pair)), default=0)) for pair in self._pairs]

    def _pair_off(self, nodes: list[str]) -> None:
        while len(nodes) > 1:
            self._add(node := nodes.pop(), self._take(node, nodes))

    def _take(self, node: str, candidates: list[str]) -> str | None:
        near = len(candidates) if self._leaf_of else bisect(candidates, _by_name(node), key=_by_name)
        places = [near + step for step in _STEPS if 0 <= near + step < len(candidates)]
        new = (place for place in places if frozenset((node, candidates[place])) not in self._met)
        return candidates.pop(next(new, places[0])) if places else None

    def _add(self, node: str, partner: str | None) -> bool:
        if partner:
            self._pairs.append((node, partner))
            self._loads.update(self._crossed((node, partner)))
        return bool(partner)

    def _crossed(self, pair: tuple[str, str]) -> Collection[str]:
        first, second = map(self._leaf_of.get, pair)
        return (first, second) if first and second and first != second else ()


def _by_name(node: str) -> tuple[int, str]:
    return len(node), node  # n9 before n10


def _by_leaf(nodes: Iterable[str], leaf_of: Mapping[str, str]) -> dict[str, list[str]]:
    """Nodes without a leaf are under ""."""
    found = defaultdict(list)
    for node in nodes:
        found[leaf_of.get(node, "")].append(node)
    return dict(found)
