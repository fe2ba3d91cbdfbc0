"""Reports metrics that a node lacks although its peers or the baseline have them."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from functools import cache, partial
from itertools import compress

import numpy as np

from fleetvet.diagnose.peers.groups import FEWEST_PEERS, Group
from fleetvet.diagnose.peers.plan import holders_of
from fleetvet.diagnose.peers.siblings import Device
from fleetvet.model.baseline import GroupBaseline, promotion_of
from fleetvet.model.fleet import Fleet
from fleetvet.model.keys import (
    GROUP_FAMILIES,
    INVENTORY,
    RETURN_CODE,
    STATES,
    TRACE,
    family_of,
    parse_key,
    without_rank,
)
from fleetvet.model.series import Series
from fleetvet.records import Finding, counted, on_device
from fleetvet.support.arrays import Flags

# Not reported here: these are collected only as root or on request, or another check compares them with the peers.
_OPTIONAL = (INVENTORY, TRACE, *GROUP_FAMILIES, *STATES)


def missing_findings(
    fleet: Fleet, group: Group, series: Sequence[Series], baseline: GroupBaseline | None
) -> Iterator[Finding]:
    shares = holders_of(series, fleet, group.rows) / len(group.rows)
    for number in np.flatnonzero(shares >= 0.5).tolist():
        if family_of(series[number].key.benchmark) in _OPTIONAL:
            shares[number] = 0
    partly = np.flatnonzero((shares >= 0.5) & (shares < 1))
    gaps = [~fleet.matrix.has_any(series[number].columns)[group.rows] for number in partly.tolist()]
    lacks = np.array(gaps, dtype=bool).reshape(len(partly), len(group.rows)).T  # [node, series]: it has no repeat
    only_took_part = cache(partial(_only_took_part, fleet))
    for node in np.flatnonzero(lacks.any(axis=1)).tolist():
        row = int(group.rows[node])
        lacking = [
            item.name
            for number in partly[lacks[node]].tolist()
            # A node does not test its connection to itself.
            if not (item := series[number]).key.metric.startswith(f"{fleet.nodes[row]}_")
            and not (
                shares[number] <= 2 / 3 and item.key.metric != RETURN_CODE and only_took_part(item.key.benchmark)[row]
            )
        ]
        yield from _report(fleet.nodes[row], lacking, "its peers have")
    if baseline and baseline.suite:
        usual = {item.name for item in compress(series, shares >= 0.5)}
        if rare := sorted(baseline.suite - usual):
            yield from _against_baseline(fleet, group, series, rare, baseline)


def _only_took_part(fleet: Fleet, benchmark: str) -> Flags:
    """True for each node with a return code but no figures. In an MPI run only the head node has the figures."""
    columns = fleet.columns_of_benchmark[benchmark]
    is_code = fleet.is_return_code[columns]
    return fleet.matrix.has_any(columns[is_code]) & ~fleet.matrix.has_any(columns[~is_code])


def _against_baseline(
    fleet: Fleet, group: Group, series: Sequence[Series], rare: list[str], baseline: GroupBaseline
) -> Iterator[Finding]:
    """Report the baseline's metrics that most of the group lacks, which a comparison with peers cannot notice."""
    if len(group.rows) < FEWEST_PEERS:
        for row in group.rows.tolist():
            has = {item.name for item in compress(series, holders_of(series, fleet, np.array([row])))}
            yield from _report(fleet.nodes[row], [name for name in rare if name not in has], f"{baseline.name} has")
    else:
        yield Finding(
            node=None,
            check="missing",
            severity="warn",
            metric=without_rank(rare[0]),
            metric_count=len(rare),
            message=f"most nodes of peer group {group.name} lack {counted(len(rare), 'metric')} that {baseline.name} "
            f"has, such as {rare[0]}",
            action=f"Run those benchmarks again, or accept the smaller suite with {promotion_of(group.name)}.",
        )


def _report(node: str, names: Collection[str], who_has: str) -> Iterator[Finding]:
    grouped: dict[str, dict[Device, list[str]]] = defaultdict(lambda: defaultdict(list))
    for name in names:
        key = parse_key(name)
        grouped[key.benchmark.partition("/")[0]][key.device_kind, key.device].append(name)
    for benchmark, by_device in grouped.items():
        # If more than two devices lack metrics, blame the benchmark and report it once.
        absent = [name for gaps in by_device.values() for name in gaps]
        for (kind, device), gaps in by_device.items() if len(by_device) <= 2 else [((None, None), absent)]:
            example = next((name for name in gaps if RETURN_CODE not in name), gaps[0])
            yield Finding(
                node=node,
                check="missing",
                severity="unknown",
                device=device,
                device_kind=kind,
                benchmark=benchmark,
                metric=without_rank(example),
                metric_count=len(gaps),
                message=f"{benchmark or 'the results'}{on_device(kind, device)} lacks {counted(len(gaps), 'metric')} "
                f"that {who_has}, such as {example}",
                action="Check that the device is present, and run the benchmark again.",
            )
