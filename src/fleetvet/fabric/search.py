"""The search for blame: from the speeds of groups to ports, nodes and switches. Each rail is searched apart."""

import math
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from fleetvet.fabric.blame import Members, assign_blame
from fleetvet.fabric.levels import WIDEST_MARGIN, Limits, levels_of, runs_by_leaf
from fleetvet.fabric.runs import GroupRun
from fleetvet.support.arrays import Flags, Floats, numbering, numbers_of

Runs = list[int]  # places in `Search.runs`

_NEARLY_SLOW = 0.6  # of the margin; such a run clears nobody of a small loss
_FEWEST_FOR_A_SWITCH = 3  # nodes and slow runs, for a leaf on which nothing is sound
_CLEAR_IN_A_CROWD = 6.0  # spreads of a mean; a median's is a quarter wider, and there are many leaves
_MOST_OF_A_LEAF = 0.9


@dataclass
class RailBlame:
    culprits: dict[str, Runs] = field(default_factory=dict)
    undecided: list[tuple[Runs, Members]] = field(default_factory=list)  # a bad group, and who in it is not cleared
    shadowed: set[str] = field(default_factory=set)  # ran only beside a culprit, or through a weak switch
    # Leaves that are slow to others, with their slow runs. Several in a key: the runs cannot tell which of them.
    uplinks: dict[Members, Runs] = field(default_factory=dict)
    whole_leaves: dict[str, Runs] = field(default_factory=dict)  # slow in every run of every node


class Search:
    def __init__(self, runs: Sequence[GroupRun], leaf_of: Mapping[str, str], limits: Limits) -> None:
        """`leaf_of` may lack nodes, and should have those that were not tested too."""
        self.runs, self.leaf_of, self.limits = runs, leaf_of, limits
        self.leaves = [frozenset(filter(None, map(leaf_of.get, run.members))) for run in runs]
        self.crosses = np.array([len(leaves) > 1 for leaves in self.leaves])
        row_of, sizes = numbering(), np.array([len(run.members) for run in runs])
        # One entry for each member of each run.
        self._rows = numbers_of([node for run in runs for node in run.members], row_of)
        self._starts, order = sizes.cumsum() - sizes, np.argsort(self._rows, kind="stable")
        self._runs_by_node = np.repeat(np.arange(len(runs)), sizes)[order]
        self._node_starts = np.searchsorted(self._rows[order], np.arange(len(row_of)))
        self.row_of = dict(row_of)

        self.speeds = np.array([run.speeds for run in runs], dtype=np.float64)
        self.expected, self.margin, self.scatter, self.full = levels_of(runs, self.speeds, self.leaves, limits)
        self.loss = np.where(self.speeds == 0, 1.0, 1 - self.speeds / self.expected)
        self.is_bad = self.loss >= self.margin
        self.tolerance = np.where(self.scatter > 0, self.margin.min(axis=0), self.margin)  # for a port, not a crowd
        # A run that uplinks held to half speed cannot clear a port that has lost a tenth.
        at_full_speed = (1 - self.speeds / self.full < self.tolerance) & np.isfinite(self.expected)
        fastest_bad = self.of_members(self.best_of_node(np.where(self.is_bad, self.speeds, np.nan)), np.fmax)
        is_masked = ~at_full_speed & (self.speeds * (1 - self.tolerance) <= fastest_bad)
        is_far_better = (self.loss < self.margin) & (self.speeds * (1 - 2 * self.margin) > fastest_bad)
        self.is_good = ((self.loss <= _NEARLY_SLOW * self.margin) | is_far_better) & ~is_masked
        self.is_cleared = self.best_of_node(at_full_speed) > 0  # [node, rail]
        # [run, rail]: each member has done well in some run, so that a loss lies between them.
        self.among_sound = self.of_members(self.best_of_node(self.is_good | at_full_speed), np.fmin) > 0
        self.rails = [self._blame(rail) for rail in range(self.speeds.shape[1])]

    def best_of_node(self, values: Floats | Flags) -> Floats:
        """[run, rail] becomes [node, rail], with the highest value of each node's runs."""
        return np.asarray(np.fmax.reduceat(values[self._runs_by_node].astype(np.float64), self._node_starts))

    def of_members(self, values: Floats, combine: np.ufunc) -> Floats:
        """[node, rail] becomes [run, rail]."""
        return np.asarray(combine.reduceat(values[self._rows], self._starts))

    @cached_property
    def sound(self) -> set[str]:
        """The nodes that have reached full speed on every rail, and are under no suspicion."""
        is_sound = np.asarray((self.is_cleared | np.isnan(self.speeds).all(axis=0)).all(axis=1))
        blamed = {node for blame in self.rails for node in blame.culprits}
        return {node for node, row in self.row_of.items() if is_sound[row]} - blamed

    @cached_property
    def compared(self) -> set[str]:
        """The nodes in a run that had a reference."""
        has_reference = self.best_of_node(np.isfinite(self.expected) & (self.speeds > 0)).max(axis=1)
        return {node for node, row in self.row_of.items() if has_reference[row]}

    @cached_property
    def top_speeds(self) -> Floats:
        """[node, rail]"""
        return self.best_of_node(self.speeds)

    @cached_property
    def _is_a_leaf_per_node(self) -> bool:
        """Such a topology can tell no node from its switch, and must not keep every node from blame."""
        return len(self.leaf_of) < 1.5 * len(set(self.leaf_of.values()))

    def _blame(self, rail: int) -> RailBlame:
        blame, is_bad, is_crowded = RailBlame(), self.is_bad[:, rail], self.scatter[:, rail].any()
        if not is_bad.any() and not is_crowded:
            return blame
        is_judged = is_bad | self.is_good[:, rail]
        # A test that did not start, or a port that is known to be down, says nothing of a switch.
        on_the_wire = np.ones(len(self.runs), dtype=bool)
        for number in np.flatnonzero(self.speeds[:, rail] == 0).tolist():
            on_the_wire[number] = (trouble := self.runs[number].troubles.get(rail)) is None or trouble.kind == "hung"
        between_sound = self.crosses & self.among_sound[:, rail] & on_the_wire & np.isfinite(self.loss[:, rail])
        if is_crowded:
            blame.uplinks = self._weak_in_a_crowd(np.flatnonzero(between_sound).tolist(), rail)
        elif (between_sound & is_bad).any():
            blame.uplinks = self._weak_uplinks(np.flatnonzero(between_sound & is_judged).tolist(), rail)
        weak = set[str]().union(*blame.uplinks)
        is_explained = np.zeros(len(self.runs), dtype=bool)
        for number in np.flatnonzero(is_bad & self.crosses & on_the_wire).tolist() if weak else ():
            is_explained[number] = not weak.isdisjoint(self.leaves[number])

        # Only the runs of nodes that were in a bad one bear on the blame.
        is_open = is_bad & ~is_explained
        bears = self.of_members(self.best_of_node(is_open[:, None]), np.fmax)[:, 0] > 0
        numbers = np.flatnonzero(bears & is_judged & ~is_explained).tolist()
        is_spoilt, bad_runs = self._by_group(numbers, rail, lambda number: frozenset(self.runs[number].members))
        found = assign_blame(is_spoilt)
        blame.culprits = {
            node: [number for group in groups for number in bad_runs[group]] for node, groups in found.culprits.items()
        }
        blame.undecided = [(bad_runs[group], uncleared) for group, uncleared in found.undecided]
        has_run = self.best_of_node((is_judged & ~is_explained)[:, None])[:, 0] > 0
        hidden = {node for number in np.flatnonzero(is_explained).tolist() for node in self.runs[number].members}
        blame.shadowed = found.shadowed | {node for node in hidden if not has_run[self.row_of[node]]}
        if self.leaf_of:
            self._find_whole_leaves(blame, np.flatnonzero(is_open & on_the_wire).tolist())
            self._doubt_behind_untried_uplinks(blame, rail, on_the_wire)
        return blame

    def _by_group(
        self, numbers: Iterable[int], rail: int, group_of: Callable[[int], Members]
    ) -> tuple[dict[Members, bool], dict[Members, Runs]]:
        """Whether each group is bad in most of its runs, and its bad runs."""
        is_bad, balance, bad_runs = self.is_bad[:, rail].tolist(), defaultdict[Members, int](int), defaultdict(list)
        for number in numbers:
            balance[group := group_of(number)] += 1 if is_bad[number] else -1
            if is_bad[number]:
                bad_runs[group].append(number)
        return {group: lead > 0 for group, lead in balance.items()}, bad_runs

    def _weak_uplinks(self, numbers: Runs, rail: int) -> dict[Members, Runs]:
        """The same search as for nodes, with leaves as the members."""
        is_spoilt, bad_runs = self._by_group(numbers, rail, self.leaves.__getitem__)
        found = assign_blame(is_spoilt)
        weak = {
            frozenset([leaf]): [number for group in groups for number in bad_runs[group]]
            for leaf, groups in found.culprits.items()
        }
        if open_groups := [(group, uncleared) for group, uncleared in found.undecided if uncleared]:
            suspects = frozenset[str]().union(*(uncleared for _, uncleared in open_groups))
            weak[suspects] = [number for group, _ in open_groups for number in bad_runs[group]]
        return weak

    def _weak_in_a_crowd(self, numbers: Runs, rail: int) -> dict[Members, Runs]:
        """Where single runs scatter widely, a leaf is judged by the middle of its runs, and the worst leaf first."""
        runs_of, weak = runs_by_leaf((number, self.leaves[number]) for number in numbers), dict[Members, Runs]()
        per_run = _CLEAR_IN_A_CROWD * float(self.scatter[:, rail].max())

        def excess(runs: Runs) -> float:
            left = max(1 - float(np.median(self.loss[runs, rail])), 1e-9)  # shares scatter by factors, hence logarithms
            return -math.log(left) / max(per_run / math.sqrt(len(runs)), -math.log(1 - WIDEST_MARGIN))

        while runs_of and excess(worst := max(runs_of.values(), key=excess)) >= 1:
            weak[frozenset(leaf for leaf, own in runs_of.items() if own == worst)] = worst
            runs_of = {leaf: left for leaf, own in runs_of.items() if (left := sorted(set(own).difference(worst)))}
        return weak

    def _find_whole_leaves(self, blame: RailBlame, slow_runs: Runs) -> None:
        """One bad switch is likelier than a leaf of nothing but bad nodes."""
        suspects = {*blame.culprits, *blame.shadowed, *(node for _, own in blame.undecided for node in own)}
        runs_of, nodes_of = defaultdict[str, set[int]](set), defaultdict[str, set[str]](set)
        for number in slow_runs:
            for node in suspects.intersection(self.runs[number].members) & self.leaf_of.keys():
                runs_of[self.leaf_of[node]].add(number)
                nodes_of[self.leaf_of[node]].add(node)
        tested = Counter(map(self.leaf_of.get, self.row_of))
        if not self.is_good.any():  # then nothing shows that the test works at all
            return
        for leaf, nodes in nodes_of.items():
            is_enough = min(len(nodes), len(runs_of[leaf])) >= _FEWEST_FOR_A_SWITCH
            local = [set(self.runs[number].members) for number in runs_of[leaf] if not self.crosses[number]]
            if local and set.intersection(*local):  # one bad node and weak uplinks would look the same
                continue
            if is_enough and len(nodes) >= _MOST_OF_A_LEAF * tested[leaf] and not nodes <= blame.shadowed:
                blame.whole_leaves[leaf] = sorted(runs_of[leaf])
                blame.shadowed |= nodes
                blame.culprits = {node: own for node, own in blame.culprits.items() if node not in nodes}
                blame.undecided = [(own, left - nodes) for own, left in blame.undecided if not left or left - nodes]

    def _doubt_behind_untried_uplinks(self, blame: RailBlame, rail: int, on_the_wire: Flags) -> None:
        """A node that is slow only across leaves is not to blame until some run shows that its leaf can do better."""
        tried = set[str]().union(*(self.leaves[run] for run in np.flatnonzero(self.is_good[:, rail] & self.crosses)))
        for node, own in list(blame.culprits.items()):
            if (leaf := self.leaf_of.get(node)) is None or leaf in tried or self._is_a_leaf_per_node:
                continue
            local = (self.runs[number].members for number in own if not self.crosses[number])
            beside_cleared = any(
                all(other == node or self.is_cleared[self.row_of[other], rail] for other in members)
                for members in local
            )
            if not beside_cleared and on_the_wire[own].all():
                beside = {other for number in own for other in self.runs[number].members} & blame.shadowed
                blame.undecided.append((blame.culprits.pop(node), frozenset([node, *beside])))
