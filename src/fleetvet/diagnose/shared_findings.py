"""Findings about the fleet: a loss that many nodes share, and what slow nodes have in common."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from fleetvet.diagnose.peers.compare import Comparison
from fleetvet.diagnose.peers.groups import Group
from fleetvet.diagnose.peers.normal import as_share
from fleetvet.diagnose.peers.shared_loss import SharedLoss
from fleetvet.diagnose.shared_figures import with_figures
from fleetvet.model.baseline import GroupBaseline, promotion_of
from fleetvet.model.config import Peers
from fleetvet.model.fleet import Fleet
from fleetvet.records import Finding, counted
from fleetvet.support.arrays import Indices

SHARED_LOSS = "shared-loss"
MOST_EXCUSED = 1 / 3  # a shared loss this large makes its nodes `unknown`: not drained, but not trusted either
LEVEL_EXCUSED = 2.0  # times `fail_from`; less, since nothing explains a level
SEPARATES_FROM = 0.9  # of each level's nodes
FEWEST_IN_COMMON = 3
CHANCE_IN_COMMON = 0.02  # report only if luck is less likely than this to give any one value so many slow nodes
_MOST_VALUES_TOLD = 8


def losses_by_version(comparisons: Sequence[Comparison]) -> dict[str, dict[str, float]]:
    """By peer group and version, the largest share that is lost: what a promotion of tonight's proposal accepts."""
    found: dict[str, dict[str, float]] = defaultdict(dict)
    for compared in comparisons:
        for shared in (shared for shared in compared.shared if shared.version):
            own, version = found[compared.group.name], f"{shared.version} {shared.value}"
            own[version] = max(own.get(version, 0), float(as_share(shared.loss)))
    return dict(found)


def shared_findings(
    comparisons: Sequence[Comparison],
    fleet: Fleet,
    baselines: Mapping[str, GroupBaseline | None],
    limits: Peers,
    can_promote: bool,
) -> Iterator[Finding]:
    """One finding about the fleet for each cause, and one for each of its nodes. `baselines` are by peer group."""
    by_cause: dict[tuple[str, ...], list[tuple[Comparison, SharedLoss]]] = defaultdict(list)
    seen: dict[str, list[tuple[set[int], tuple[str, ...]]]] = defaultdict(list)  # by group: nodes and their cause
    losses = [(compared, shared) for compared in comparisons for shared in compared.shared]
    for compared, shared in sorted(losses, key=lambda pair: pair[1].cause == "level"):
        name, baseline = compared.group.name, baselines[compared.group.name]
        own = set(compared.group.rows[shared.nodes].tolist())
        cause: tuple[str, ...] = (name, shared.version or shared.cause, shared.value)
        if shared.cause == "level":  # much the same nodes in another benchmark are the same level, or the same cohort
            alike = (known for rows, known in seen[name] if 3 * len(rows & own) >= 2 * len(rows | own))
            cause = next(alike, (*cause, str(len(seen[name]))))
        if shared.version or shared.cause == "level":
            seen[name].append((own, cause))
        accepted = baseline.accepted.get(f"{cause[1]} {cause[2]}") if baseline else None
        if accepted is None or as_share(shared.loss) >= accepted + limits.warn_from:
            by_cause[cause].append((compared, shared))
    for found in by_cause.values():
        cohorts = [(shared, compared.group.rows[shared.nodes].tolist()) for compared, shared in found]
        rows, (group, first) = (
            sorted({row for _, cohort in cohorts for row in cohort}),
            (found[0][0].group, found[0][1]),
        )
        loss = float(np.median([shared.loss for _, shared in found]))
        parts = ", ".join(dict.fromkeys(compared.siblings.topic for compared, _ in found))
        if first.cause == "gain":
            yield _gain(group, first, math.expm1(-loss), parts)
            continue
        which, against, action = _words(first, group, fleet, can_promote)
        what = f"{as_share(loss):.1%} slower than {against} ({parts})"
        finding = partial(Finding, check=SHARED_LOSS, loss=float(as_share(loss)), action=action)
        about_fleet = finding(node=None, severity="warn", message=f"{counted(len(rows), 'node')} {which} are {what}")
        yield with_figures(about_fleet, found[0][0], first, fleet, baselines[group.name])
        excused = min(MOST_EXCUSED, LEVEL_EXCUSED * limits.fail_from) if first.cause == "level" else MOST_EXCUSED
        crippled = {row for shared, cohort in cohorts if as_share(shared.loss) >= excused for row in cohort}
        for row in rows:
            message = f"like other nodes {which}, it is {what}"
            yield finding(node=fleet.nodes[row], severity="unknown" if row in crippled else "warn", message=message)


def _words(shared: SharedLoss, group: Group, fleet: Fleet, can_promote: bool) -> tuple[str, str, str]:
    """Which nodes they are, what they are behind, and what to do."""
    which = f"of peer group {group.name}"
    if shared.faster is not None:
        others = f"its {len(shared.faster)} faster nodes"
        if separating := _what_separates(fleet, group.rows[shared.nodes], group.rows[shared.faster]):
            name, slow, fast = separating
            part_them = f"If they are built differently, add {name} to peers.by in the configuration."
            action = f"Look at what the nodes with {name} {slow} share. {part_them}"
            return f"with {name} {slow}", f"{len(shared.faster)} like nodes with {name} {fast}", action
        action = "Find what they share. If they are another model, give them a sku in the configuration."
        return which, f"{others}; no attribute tells them apart", action
    accept = f"accept the loss with {promotion_of(group.name)}" if can_promote else f"waive the check {SHARED_LOSS}"
    if not shared.version:
        against = f"{shared.baseline}; no change of driver, firmware or torch is on record"
        return which, against, f"Find what changed for all of them, or {accept}."
    before = f"{shared.version} {shared.before}"
    against = f"{shared.baseline}, which had {before}" if shared.baseline else f"nodes with {before}"
    return f"with {shared.version} {shared.value}", against, f"Go back to {before}, or {accept}."


def _gain(group: Group, shared: SharedLoss, gain: float, parts: str) -> Finding:
    message = (
        f"peer group {group.name} is {gain:.0%} faster than {shared.baseline} ({parts}), which is provisional, "
        "so a loss of that size on all of its nodes would not be seen"
    )
    action = f"Put tonight's figures in its place with {promotion_of(group.name)}."
    return Finding(node=None, check="reference", severity="info", message=message, action=action)


def _what_separates(fleet: Fleet, slow: Indices, fast: Indices) -> tuple[str, str, str] | None:
    """The attribute with the fewest values that tells two levels apart, and its values on each."""
    attributes = {name: dict(values) for name, values in fleet.node_attributes.items()}
    for item in fleet.attributes:
        if item.device is not None:
            attributes.setdefault(item.name, {}).setdefault(item.node, item.value)
    found = []
    for name, of_node in attributes.items():
        slower, faster = (Counter(of_node.get(fleet.nodes[row], "(none)") for row in rows) for rows in (slow, fast))
        of_slow = {value for value in slower if slower[value] / len(slow) > faster[value] / len(fast)}
        of_fast, values = faster.keys() - of_slow, len(slower | faster)
        shares = sum(map(slower.__getitem__, of_slow)) / len(slow), sum(map(faster.__getitem__, of_fast)) / len(fast)
        if min(shares) >= SEPARATES_FROM and 2 * values <= len(slow) + len(fast):
            on_slow, on_fast = (", ".join(sorted(own)[:_MOST_VALUES_TOLD]) for own in (of_slow, of_fast))
            found.append((values, name, on_slow, on_fast))
    return min(found)[1:] if found else None


def said_once(findings: Sequence[Finding], groups: Sequence[Group], fleet: Fleet, what: str) -> Iterator[Finding]:
    """A finding about the fleet for each peer group in which most nodes have one of the `findings`."""
    of_node = {finding.node: finding for finding in reversed(findings) if not finding.waiver}
    for group in groups if of_node else ():
        own = [of_node[node] for row in group.rows.tolist() if (node := fleet.nodes[row]) in of_node]
        if len(own) > max(len(group.rows) / 2, 1):
            message = (
                f"{counted(len(own), 'node')} of peer group {group.name} {what}; on {own[0].node}, {own[0].message}"
            )
            yield replace(own[0], node=None, device=None, device_kind=None, message=message)


def things_in_common(findings: Sequence[Finding], fleet: Fleet, groups: Sequence[Group]) -> Iterator[Finding]:
    """Report each attribute value, such as a rack, that far more of the slow nodes share than chance explains."""
    losses = (finding for finding in findings if finding.loss and finding.check == "peers")
    slow = {finding.node for finding in losses if finding.node and finding.severity != "info"}
    if len(slow) < FEWEST_IN_COMMON:
        return
    judged = {fleet.nodes[row] for group in groups for row in group.rows.tolist()}
    for name, values in fleet.node_attributes.items():
        of_node = {node: value for node, value in values.items() if node in judged}
        sizes, hits = Counter(of_node.values()), Counter(of_node[node] for node in slow if node in of_node)
        for value, count in sorted(hits.items()):
            chance = len(sizes) * _chance_of_at_least(count, sizes[value], hits.total(), len(of_node))
            if count >= FEWEST_IN_COMMON and chance < CHANCE_IN_COMMON:
                message = f"{count} of the {len(slow)} slow nodes share {name} {value}, which has {sizes[value]} nodes"
                action = f"Look at what the nodes of {name} {value} share before repairing them one by one."
                yield Finding(node=None, check="in-common", severity="info", message=message, action=action)


def _chance_of_at_least(count: int, size: int, slow: int, total: int) -> float:
    """The tail of the hypergeometric distribution."""

    def log_choose(n: int, k: int) -> float:
        return math.lgamma(n + 1) - math.lgamma(k + 1) - math.lgamma(n - k + 1)

    return sum(
        math.exp(log_choose(size, k) + log_choose(total - size, slow - k) - log_choose(total, slow))
        for k in range(count, min(size, slow) + 1)
    )
