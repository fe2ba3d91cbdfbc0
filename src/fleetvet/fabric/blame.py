"""Who spoilt the bad groups. A bad member spoils all its groups, so a good group clears its members."""

from collections import Counter, defaultdict
from collections.abc import Collection, Mapping
from typing import NamedTuple

Members = frozenset[str]  # nodes, or leaves

CLEARED_FROM = 0.25  # a member is cleared if this share of its groups went well; a bad one is lucky now and then
_OFTEN = 3


class Blame(NamedTuple):
    culprits: dict[str, list[Members]]  # with their bad groups
    undecided: list[tuple[Members, Members]]  # each bad group without a culprit, and its members that are not cleared
    shadowed: set[str]  # those that ran only together with a culprit


def assign_blame(is_bad: Mapping[Members, bool]) -> Blame:
    all_bad = [group for group, bad in is_bad.items() if bad]
    explained = _supersets(all_bad)
    runs = Counter(node for group in is_bad if group not in explained for node in group)
    good = Counter(node for group, bad in is_bad.items() if not bad for node in group)
    uncleared_in = {
        group: frozenset(node for node in group if good[node] < CLEARED_FROM * max(runs[node], 1)) for group in all_bad
    }
    suspects = {group: uncleared for group, uncleared in uncleared_in.items() if group not in explained}
    culprits = {node for uncleared in suspects.values() if len(uncleared) == 1 for node in uncleared}
    while True:
        unexplained = {group: uncleared for group, uncleared in suspects.items() if culprits.isdisjoint(group)}
        # A fault of one adapter spoils only some of a node's groups.
        spoilt = Counter(node for group in unexplained for node in group)
        mostly_bad = {node for node, count in spoilt.items() if count >= _OFTEN and 2 * count > runs[node]}
        unexplained = {group: uncleared or group & mostly_bad for group, uncleared in unexplained.items()}
        counts = Counter(node for uncleared in unexplained.values() for node in uncleared)
        # With no good run to go by, a node is blamed when it is in more bad groups than any of its partners.
        ahead = set(counts)
        for uncleared in unexplained.values():
            most = max((counts[node] for node in uncleared), default=0)
            leaders = {node for node in uncleared if counts[node] == most}
            ahead -= uncleared - leaders if len(leaders) == 1 else uncleared
        if not ahead:
            break
        culprits |= ahead
    groups_of: dict[str, list[Members]] = {node: [] for node in sorted(culprits)}
    for group in all_bad:
        for node in group & culprits:
            groups_of[node].append(group)
    shadowed = set[str]().union(*uncleared_in.values()) - culprits - set(counts)
    return Blame(groups_of, list(unexplained.items()), shadowed)


def _supersets(groups: Collection[Members]) -> set[Members]:
    """Those that hold another of the groups, as in a bisection. The smaller one explains them."""
    if len(set(map(len, groups))) < 2:
        return set()
    by_first = defaultdict(list)
    for group in groups:
        by_first[min(group)].append(group)
    return {group for group in groups if any(other < group for node in group for other in by_first[node])}
