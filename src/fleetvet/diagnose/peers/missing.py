"""Reports metrics that a node lacks although its peers or the baseline have them."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import cache, partial
from itertools import accumulate, compress, groupby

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
from fleetvet.support.arrays import Flags, Floats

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
    if partly.size:
        yield from _against_peers(fleet, group, [series[number] for number in partly.tolist()], shares[partly])
    if baseline and baseline.suite:
        usual = {item.name for item in compress(series, shares >= 0.5)}
        if rare := sorted(baseline.suite - usual):
            yield from _against_baseline(fleet, group, series, rare, baseline)


def _against_peers(fleet: Fleet, group: Group, series: list[Series], shares: Floats) -> Iterator[Finding]:
    only_took_part, nodes = cache(partial(_only_took_part, fleet)), [fleet.nodes[row] for row in group.rows.tolist()]
    place_of, longest = {node: place for place, node in enumerate(nodes)}, max(map(len, nodes))
    lacks = np.empty((len(series), len(nodes)), dtype=bool)  # it has no repeat
    for item, share, own in zip(series, shares.tolist(), lacks, strict=True):
        own[:] = ~fleet.matrix.has_any(item.columns)[group.rows]
        if share <= 2 / 3 and item.key.metric != RETURN_CODE:
            own &= ~only_took_part(item.key.benchmark)[group.rows]
        # A node does not test its connection to itself.
        for name in accumulate(item.key.metric[: longest + 1].split("_")[:-1], "{}_{}".format):
            if name in place_of:
                own[place_of[name]] = False
    return _report(nodes, [item.name for item in series], lacks.T, "its peers have")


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
            lacks = np.array([[name not in has for name in rare]])
            yield from _report([fleet.nodes[row]], rare, lacks, f"{baseline.name} has")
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


def _report(nodes: Sequence[str], names: Sequence[str], lacks: Flags, who_has: str) -> Iterator[Finding]:
    """`lacks` is [node, name]."""
    keys = list(map(parse_key, names))
    benchmarks = [key.benchmark.partition("/")[0] for key in keys]
    devices = [(key.device_kind, key.device) for key in keys]
    for node, own in zip(nodes, np.ascontiguousarray(lacks), strict=True):
        by_benchmark = defaultdict[str, list[int]](list)
        for benchmark, numbers in groupby(np.flatnonzero(own).tolist(), benchmarks.__getitem__):
            by_benchmark[benchmark] += numbers
        for benchmark, absent in by_benchmark.items():
            lacking = dict.fromkeys(map(devices.__getitem__, absent))
            if len(lacking) > 2:  # then the benchmark is blamed, and reported once
                in_order = (names[at] for device in lacking for at in absent if devices[at] == device)
                yield _finding(node, benchmark, (None, None), in_order, len(absent), who_has)
                continue
            for device in lacking:
                gaps = [names[at] for at in absent if devices[at] == device]
                yield _finding(node, benchmark, device, iter(gaps), len(gaps), who_has)


def _finding(node: str, benchmark: str, device: Device, names: Iterator[str], total: int, who_has: str) -> Finding:
    if RETURN_CODE in (example := next(names)):
        example = next((name for name in names if RETURN_CODE not in name), example)
    return Finding(
        node=node,
        check="missing",
        severity="unknown",
        device=device[1],
        device_kind=device[0],
        benchmark=benchmark,
        metric=without_rank(example),
        metric_count=total,
        message=f"{benchmark or 'the results'}{on_device(*device)} lacks {counted(total, 'metric')} "
        f"that {who_has}, such as {example}",
        action="Check that the device is present, and run the benchmark again.",
    )
