"""Turns peer comparisons into findings: slow devices, readings of no speed, and what slow nodes share."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from functools import partial
from statistics import median

import numpy as np

from fleetvet.diagnose.peers.compare import PEERS, Comparison, Shown
from fleetvet.diagnose.peers.groups import Group
from fleetvet.diagnose.peers.normal import as_share
from fleetvet.diagnose.peers.shared_loss import SharedLoss
from fleetvet.model.config import Peers
from fleetvet.model.fleet import Fleet
from fleetvet.model.keys import without_rank
from fleetvet.model.parts import advice_for, how_slow
from fleetvet.records import Finding, counted, name_device, on_device

MOST_EXCUSED = 1 / 3  # a shared loss this large makes its nodes `unknown`: not drained, but not trusted either
FEWEST_IN_COMMON = 3
CHANCE_IN_COMMON = 0.02  # report only if luck is less likely than this to give any one value so many slow nodes
_BACKING = {
    "siblings": "sibling metrics agree",
    "repeats": "its repeats agree",
    "size": "no sibling metric or repeat can confirm it",
    "nothing": "its sibling metrics are healthy",
}


def slow_findings(comparisons: Sequence[Comparison], fleet: Fleet, limits: Peers) -> list[Finding]:
    # If a benchmark has only one metric for a part, other benchmarks of that part confirm or refute its loss.
    scored = defaultdict(list)
    for comparison in comparisons:
        if comparison.siblings.part and not comparison.siblings.warn_only:
            for device, scores in comparison.scores.items():
                scored[device, comparison.siblings.part].append(comparison.group.rows[~np.isnan(scores)])
    tests = {place: np.bincount(np.concatenate(rows), minlength=len(fleet.nodes)) for place, rows in scored.items()}
    agreeing = Counter(
        (shown.hit.device, comparison.siblings.part, comparison.group.rows[shown.hit.node])
        for comparison in comparisons
        for shown in comparison.shown
        if not comparison.siblings.warn_only
    )
    findings = []
    for comparison in comparisons:
        for shown in comparison.shown:
            hit, siblings = shown.hit, comparison.siblings
            place, row = (hit.device, siblings.part), comparison.group.rows[hit.node]
            if hit.backing == "size" and not siblings.warn_only and place in tests and tests[place][row] > 1:
                if agreeing[*place, row] == 1:
                    hit = hit._replace(severity="info", backing="nothing")
                else:
                    failing = as_share(hit.loss) >= limits.fail_from
                    hit = hit._replace(severity="fail" if failing else "warn", backing="siblings")
            findings.append(_slow_finding(comparison, shown._replace(hit=hit), fleet, limits))
    return findings


def _slow_finding(comparison: Comparison, shown: Shown, fleet: Fleet, limits: Peers) -> Finding:
    siblings, hit = comparison.siblings, shown.hit
    row, series = int(comparison.group.rows[hit.node]), siblings.series[shown.series]
    repeats = {column: value for column in series.columns if not math.isnan(value := fleet.value(row, column))}
    column, value = next(iter(repeats)), median(repeats.values())
    metric, deviation = without_rank(series.name), value / shown.reference - 1
    against = f"its {counted(len(comparison.group.rows) - 1, 'peer')}" if shown.against == PEERS else shown.against
    if siblings.directed and not siblings.warn_only:
        what = f"{siblings.topic} {how_slow(as_share(hit.loss))}"
    else:
        what = f"{siblings.topic} reads {abs(deviation):.0%} {'high' if deviation > 0 else 'low'}"
    device = name_device(*hit.device)
    return fleet.finding_at(
        row,
        column,
        check="peers",
        severity=hit.severity,
        device_kind=hit.device[0],
        device=hit.device[1],
        benchmark=siblings.benchmark,
        part=siblings.topic,
        metric=metric,
        metric_count=len(hit.series),
        value=value,
        reference=shown.reference,
        deviation=deviation,
        loss=float(as_share(hit.loss)) if siblings.directed and not siblings.warn_only else None,
        threshold=f"clear of a spread of {shown.spread:.1%}; warns from {limits.warn_from:.1%}, "
        + ("never fails" if siblings.warn_only else f"fails from {limits.fail_from:.1%}"),
        message=f"{device}{': ' * bool(device)}{what} in {counted(len(hit.series), 'metric')}: {metric} is "
        f"{value:.4g} against {shown.reference:.4g} for {against}; {_BACKING[hit.backing]}",
        action="" if hit.severity == "info" else advice_for(siblings.part),
    )


def dead_findings(comparisons: Sequence[Comparison], fleet: Fleet, slow: Sequence[Finding]) -> Iterator[Finding]:
    """Report a reading of zero or less as `unknown`, unless its device has already failed that benchmark."""
    reported = {(finding.node, finding.benchmark, finding.device) for finding in slow if finding.severity == "fail"}
    for comparison in comparisons:
        for number, nodes in comparison.dead.items():
            series = comparison.siblings.series[number]
            for row in comparison.group.rows[nodes].tolist():
                place, key = (fleet.nodes[row], comparison.siblings.benchmark), series.key
                source, target = (*place, key.device), (*place, key.peer_device)
                if source in reported or (key.peer_device is not None and target in reported):
                    continue
                reported.add(source)
                column = next(column for column in series.columns if fleet.value(row, column) <= 0)
                yield fleet.finding_at(
                    row,
                    column,
                    check="peers",
                    severity="unknown",
                    loss=1.0,
                    message=f"{without_rank(series.name)}{on_device(key.device_kind, key.device)} is "
                    f"{fleet.value(row, column):g}, so it measured nothing, where peers or the baseline have a speed",
                    action="Read the benchmark's log on the node, fix the cause and run it again.",
                )


def shared_findings(comparisons: Sequence[Comparison], fleet: Fleet) -> Iterator[Finding]:
    """One finding about the fleet for each cause, and a warning for each of its nodes."""
    by_cause: dict[tuple[str | None, str | None], list[tuple[Comparison, SharedLoss]]] = defaultdict(list)
    for compared in comparisons:
        for shared in compared.shared:
            by_cause[shared.version, shared.value if shared.version else compared.group.name].append((compared, shared))
    for (version, value), found in by_cause.items():
        cohorts = [(shared, compared.group.rows[shared.nodes].tolist()) for compared, shared in found]
        rows = sorted({row for _, cohort in cohorts for row in cohort})
        first = found[0][1]
        share = float(as_share(np.median([shared.loss for _, shared in found])))
        parts = ", ".join(dict.fromkeys(compared.siblings.topic for compared, _ in found))
        if version:
            cause = f"with {version} {value}"
            change = "" if first.before in first.against.split() else f", which had {version} {first.before}"
            action = f"Go back to {version} {first.before}, or accept the loss with fleetvet baseline promote."
        else:
            cause, change = f"of peer group {value}", "; no change of driver, firmware or torch is on record"
            action = "Find what changed for all of them, or accept the loss with fleetvet baseline promote."
        what = f"{share:.1%} slower than {first.against}{change} ({parts})"
        finding = partial(Finding, check="shared-loss", loss=share, action=action)
        yield finding(node=None, severity="warn", message=f"{counted(len(rows), 'node')} {cause} are {what}")
        crippled = {row for shared, cohort in cohorts if as_share(shared.loss) >= MOST_EXCUSED for row in cohort}
        for row in rows:
            message = f"like other nodes {cause}, it is {what}"
            yield finding(node=fleet.nodes[row], severity="unknown" if row in crippled else "warn", message=message)


def things_in_common(findings: Sequence[Finding], fleet: Fleet, groups: Sequence[Group]) -> Iterator[Finding]:
    """Report each attribute value, such as a rack, that far more of the slow nodes share than chance explains."""
    losses = (finding for finding in findings if finding.loss and finding.check == "peers")
    slow = {finding.node for finding in losses if finding.node and finding.severity != "info"}
    if len(slow) < FEWEST_IN_COMMON:
        return
    judged = {fleet.nodes[row] for group in groups for row in group.rows.tolist()}
    values: dict[str, dict[str, str]] = defaultdict(dict)
    for item in fleet.attributes:
        if item.device is None and item.node in judged:
            values[item.name][item.node] = item.value
    for name, of_node in values.items():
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
