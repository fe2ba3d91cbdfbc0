"""Comparisons become findings."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from functools import partial
from statistics import median

import numpy as np

from fleetvet.diagnose.peers.compare import PEERS, Comparison, Shown
from fleetvet.diagnose.peers.normal import as_share
from fleetvet.diagnose.peers.shared_loss import SharedLoss
from fleetvet.model.config import Peers
from fleetvet.model.fleet import Fleet
from fleetvet.model.keys import without_rank
from fleetvet.model.parts import advice_for, how_slow
from fleetvet.records import Finding, counted, name_device, on_device

MOST_EXCUSED = 1 / 3  # with a larger shared loss a node is not drained, but not trusted either
_BACKING = {
    "siblings": "sibling metrics agree",
    "repeats": "its repeats agree",
    "size": "no sibling metric or repeat can confirm it",
    "nothing": "its sibling metrics are healthy",
}


def slow_findings(comparisons: Sequence[Comparison], fleet: Fleet, limits: Peers) -> list[Finding]:
    # A benchmark's only metric of a part has its siblings in other benchmarks, if there are any.
    scored = defaultdict(list)
    for one in comparisons:
        for device, scores in one.scores.items() if one.siblings.part and not one.siblings.warn_only else ():
            scored[device, one.siblings.part].append(one.group.rows[~np.isnan(scores)])
    askable = {place: np.bincount(np.concatenate(rows), minlength=len(fleet.nodes)) for place, rows in scored.items()}
    agreeing = Counter(
        (shown.hit.device, one.siblings.part, one.group.rows[shown.hit.node])
        for one in comparisons
        for shown in one.shown
        if not one.siblings.warn_only
    )
    findings = []
    for one in comparisons:
        for shown in one.shown:
            hit, place, row = shown.hit, (shown.hit.device, one.siblings.part), one.group.rows[shown.hit.node]
            if hit.backing == "size" and not one.siblings.warn_only and place in askable and askable[place][row] > 1:
                if agreeing[*place, row] == 1:
                    hit = hit._replace(severity="info", backing="nothing")
                else:
                    failing = as_share(hit.loss) >= limits.fail_from
                    hit = hit._replace(severity="fail" if failing else "warn", backing="siblings")
            findings.append(_slow(one, shown._replace(hit=hit), fleet, limits))
    return findings


def _slow(comparison: Comparison, shown: Shown, fleet: Fleet, limits: Peers) -> Finding:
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
    """A reading of no speed that did not fail its device is still no evidence of health."""
    told = {(it.node, it.benchmark, it.device) for it in slow if it.severity == "fail"}
    for one in comparisons:
        for number, nodes in one.dead.items():
            series = one.siblings.series[number]
            for row in one.group.rows[nodes].tolist():
                ends = [
                    (fleet.nodes[row], one.siblings.benchmark, it) for it in (series.key.device, series.key.peer_device)
                ]
                if ends[0] in told or (series.key.peer_device is not None and ends[1] in told):
                    continue
                told.add(ends[0])
                column = next(column for column in series.columns if fleet.value(row, column) <= 0)
                yield fleet.finding_at(
                    row,
                    column,
                    check="peers",
                    severity="unknown",
                    loss=1.0,
                    message=f"{without_rank(series.name)}{on_device(series.key.device_kind, series.key.device)} is "
                    f"{fleet.value(row, column):g}, so it measured nothing, where peers or the baseline have a speed",
                    action="Read the benchmark's log on the node, fix the cause and run it again.",
                )


def shared_findings(comparisons: Sequence[Comparison], fleet: Fleet) -> Iterator[Finding]:
    """One finding about the fleet for each cause, and a warning for each of its nodes."""
    by_cause: dict[tuple[str | None, str | None], list[tuple[Comparison, SharedLoss]]] = defaultdict(list)
    for one in comparisons:
        for shared in one.shared:
            by_cause[shared.version, shared.value if shared.version else one.group.name].append((one, shared))
    for (version, value), found in by_cause.items():
        rows = sorted({row for one, shared in found for row in one.group.rows[shared.nodes].tolist()})
        first = found[0][1]
        share = float(as_share(np.median([shared.loss for _, shared in found])))
        parts = ", ".join(dict.fromkeys(one.siblings.topic for one, _ in found))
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
        crippled = {
            row for one, it in found if as_share(it.loss) >= MOST_EXCUSED for row in one.group.rows[it.nodes].tolist()
        }
        for row in rows:
            message = f"like other nodes {cause}, it is {what}"
            yield finding(node=fleet.nodes[row], severity="unknown" if row in crippled else "warn", message=message)
