"""What a node's peers have and it lacks."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence

import numpy as np

from fleetvet.baseline.baseline import GroupBaseline
from fleetvet.fleet import INVENTORY, NCCL_GROUP, STATES, TRACE, Flags, Fleet
from fleetvet.keys import RETURN_CODE, family_of, parse_key, without_rank
from fleetvet.peers.groups import FEWEST_PEERS, Group
from fleetvet.peers.siblings import Device, Series
from fleetvet.records import Finding, counted, on_device

# Gathered only as root or only when someone asks; or held against the peers by a check of their own.
_OPTIONAL = (INVENTORY, TRACE, NCCL_GROUP, *STATES)


def missing_findings(
    fleet: Fleet, group: Group, series: Sequence[Series], baseline: GroupBaseline | None
) -> Iterator[Finding]:
    series = [one for one in series if family_of(one.key.benchmark) not in _OPTIONAL]
    measured = fleet.measured if len(group.rows) == len(fleet.nodes) else fleet.measured[group.rows]
    has = measured.take([one.columns[0] for one in series], axis=1)
    for number, one in enumerate(series):
        if len(one.columns) > 1:
            has[:, number] = measured[:, one.columns].any(axis=1)
    shares = has.sum(axis=0) / len(has)
    usual = shares >= 0.5
    for node in np.flatnonzero((usual & ~has).any(axis=1)).tolist():
        name = fleet.nodes[group.rows[node]]
        lacking = [
            series[number].name
            for number in np.flatnonzero(usual & ~has[node]).tolist()
            # A node does not test its connection to itself.
            if not series[number].key.metric.startswith(f"{name}_")
            and not (shares[number] <= 2 / 3 and _only_took_part(fleet, measured[node], series[number]))
        ]
        yield from _lacks(name, lacking, "its peers have")
    if baseline and baseline.normals:
        yield from _against_baseline(fleet, group, {one.name: has[:, n] for n, one in enumerate(series)}, baseline)


def _only_took_part(fleet: Fleet, measured: Flags, series: Series) -> bool:
    """In an MPI run only the head node has the figures, and the others a return code."""
    columns = fleet.columns_of_benchmark[series.key.benchmark]
    present = columns[measured[columns]]
    return series.key.metric != RETURN_CODE and present.size > 0 and bool(fleet.is_return_code[present].all())


def _against_baseline(fleet: Fleet, group: Group, has: dict[str, Flags], baseline: GroupBaseline) -> Iterator[Finding]:
    """Peers cannot show what most of them lack."""
    nobody = np.zeros(len(group.rows), dtype=bool)
    rare = [name for name in baseline.normals if 2 * has.get(name, nobody).sum() < len(nobody)]
    if rare and len(group.rows) < FEWEST_PEERS:
        for node, row in enumerate(group.rows.tolist()):
            yield from _lacks(
                fleet.nodes[row], [n for n in rare if not has.get(n, nobody)[node]], f"{baseline.name} has"
            )
    elif rare:
        yield Finding(
            node=None,
            check="missing",
            severity="warn",
            metric=without_rank(rare[0]),
            metric_count=len(rare),
            message=f"most nodes of peer group {group.name} lack {counted(len(rare), 'metric')} that {baseline.name} "
            f"has, such as {rare[0]}",
            action="Run those benchmarks again, or accept the smaller suite with fleetvet baseline promote.",
        )


def _lacks(node: str, names: Collection[str], who_has: str) -> Iterator[Finding]:
    grouped: dict[str, dict[Device, list[str]]] = defaultdict(lambda: defaultdict(list))
    for name in names:
        key = parse_key(name)
        grouped[key.benchmark.partition("/")[0]][key.device_kind, key.device].append(name)
    for benchmark, by_device in grouped.items():
        # Several devices at once are the benchmark's fault, and one finding.
        absent = [name for own in by_device.values() for name in own]
        for (kind, device), own in by_device.items() if len(by_device) <= 2 else [((None, None), absent)]:
            example = next((name for name in own if RETURN_CODE not in name), own[0])
            yield Finding(
                node=node,
                check="missing",
                severity="unknown",
                device=device,
                device_kind=kind,
                benchmark=benchmark,
                metric=without_rank(example),
                metric_count=len(own),
                message=f"{benchmark or 'the results'}{on_device(kind, device)} lacks {counted(len(own), 'metric')} "
                f"that {who_has}, such as {example}",
                action="Check that the device is present, and run the benchmark again.",
            )
