"""Findings on single nodes: slow devices, and readings of no speed."""

import math
import re
from collections.abc import Iterator, Sequence

from fleetvet.diagnose.peers.agreement import DEVICES, NO_SPIKES, NOTHING, REPEATS, SECOND_TEST, SIBLINGS, SIZE
from fleetvet.diagnose.peers.compare import Comparison
from fleetvet.diagnose.peers.normal import as_share
from fleetvet.diagnose.slowness import Slow
from fleetvet.model.fleet import Fleet
from fleetvet.model.keys import without_rank
from fleetvet.model.parts import advice_for, how_slow
from fleetvet.model.references import PEERS
from fleetvet.records import Finding, counted, name_device, on_device
from fleetvet.support.figures import figure

_BACKING = {
    SIBLINGS: "sibling metrics agree",
    REPEATS: "its repeats agree",
    DEVICES: "several of its devices show it",
    SECOND_TEST: "its last {tests} tests show it",
    SIZE: "no sibling metric or repeat can confirm it",
    NO_SPIKES: "its sibling metrics are healthy, but no other node has such a spike",
    NOTHING: "its sibling metrics are healthy",
}


def slow_finding(slow: Slow) -> Finding:
    siblings, hit, shown, (column, value) = slow.comparison.siblings, slow.hit, slow.shown, slow.reading
    metric, deviation = without_rank(slow.series.name), value / shown.expected - 1
    against = f"its {counted(shown.peers, 'peer')}" if shown.reference == PEERS else shown.reference.name
    is_speed = siblings.directed and not siblings.warn_only
    what = (
        how_slow(as_share(hit.loss)) if is_speed else f"reads {abs(deviation):.0%} {'high' if deviation > 0 else 'low'}"
    )
    device = name_device(*hit.device)
    return slow.fleet.finding_at(
        slow.row,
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
        reference=shown.expected,
        deviation=deviation,
        loss=float(as_share(hit.loss)) if is_speed else None,
        threshold=_thresholds(slow),
        message=f"{device}{': ' * bool(device)}{siblings.topic} {what} in {counted(len(hit.series), 'metric')}: "
        f"{metric} is {figure(value)} against {figure(shown.expected)} for {against}; "
        + _BACKING[hit.backing].format(tests=slow.tests),
        action=_action(slow),
    )


def _thresholds(slow: Slow) -> str:
    hit, authority = slow.hit, slow.shown.reference.authority
    limits = {"warns from {:.1%}": min(hit.warns_from, hit.fails_from)}
    if authority != "warn":
        limits[f"{'fails' if authority == 'fail' else 'is unknown'} from {{:.1%}}"] = hit.fails_from
    if authority == "fail" and hit.twice_from < hit.fails_from:
        limits[f"fails from a mean of {{:.1%}} once {hit.tests_needed} tests in a row show it"] = hit.twice_from
    told = [words.format(as_share(loss)) for words, loss in limits.items() if math.isfinite(loss)]
    return "; ".join([*told, *["never fails"] * (authority == "warn" or slow.comparison.siblings.warn_only)])


def _action(slow: Slow) -> str:
    siblings = slow.comparison.siblings
    if not siblings.directed:
        pattern = re.escape(slow.series.key.metric).replace("'", "''")
        return (
            "It is not known whether more of this metric is better, so it cannot fail. Declare it in the "
            f"configuration, with higher, lower or ignore: metrics: [{{pattern: '{pattern}', better: higher}}]"
        )
    if slow.hit.severity == "info":
        return ""
    is_open = slow.is_in_doubt and slow.hit.severity != "fail" and slow.tests < slow.hit.tests_needed
    return advice_for(siblings.part) + f" Run {siblings.benchmark} on it again to settle this." * is_open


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
