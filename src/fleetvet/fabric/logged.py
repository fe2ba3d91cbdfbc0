"""The runs over several nodes that a fleet's evidence holds, sorted into tests whose speeds can be compared."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping
from statistics import median
from typing import NamedTuple

import numpy as np

from fleetvet.fabric.runs import GroupRun, Rail
from fleetvet.model.fleet import Fleet
from fleetvet.model.keys import FABRIC, GROUP_FAMILIES, NCCL_GROUP, Key, family_of, parse_key
from fleetvet.records import Evidence

OUR_TEST = "the fabric test"
_LARGEST_SIZES = 3
_METRIC = re.compile(r"(?!inplace)(?P<rail>.*?)(?:(?<![^_])(?P<size>[0-9]+))?_(?P<figure>busbw|bw|typical_lat)")
_SHAPE = re.compile(r"_x(?P<ranks>[0-9]+)(?P<split>_split[0-9]+)?_on(?P<hosts>[0-9]+)")


class Test(NamedTuple):
    name: str
    rails: list[Rail]
    runs: list[GroupRun]


class _Figure(NamedTuple):
    rail: str
    size: int  # of the messages; for a latency its negative, since the smallest tell most
    is_latency: bool


def logged_tests(fleet: Fleet, peer_group: Mapping[str, str], families: Collection[str] = GROUP_FAMILIES) -> list[Test]:
    """A group that ran several times, or whose log each member holds, counts once with its median."""
    found = defaultdict[tuple[object, ...], dict[tuple[str, frozenset[str]], dict[Rail, list[float]]]](dict)
    newest: dict[tuple[str, frozenset[str]], Evidence] = {}
    for benchmark, columns in fleet.columns_of_benchmark.items():
        if family_of(benchmark) not in families:
            continue
        by_rail = defaultdict[tuple[str, bool], dict[int, list[int]]](lambda: defaultdict(list))
        for column in columns.tolist():
            if figure := _figure_of(fleet.parsed[column]):
                by_rail[figure.rail, figure.is_latency][figure.size].append(column)
        for (name, is_latency), by_size in by_rail.items():
            size, speeds = _speeds(fleet, by_size, is_latency)
            key = fleet.parsed[by_size[size][0]]
            rail = Rail(key.metric if name else "busbw", name, key.device, is_latency)
            for run, speed in speeds:
                if run.group:
                    group = benchmark, fleet.members_of(run)
                    kind = _without_size(benchmark), size, peer_group.get(run.node or "", "")
                    found[kind].setdefault(group, defaultdict(list))[rail].append(speed)
                    newest[group] = max(newest.get(group, run), run, key=lambda one: one.measured_at)
    return [_test(groups, newest) for groups in found.values()]


def speed_in(keys: Iterable[str], values: Iterable[float]) -> float | None:
    """One run's bandwidth at its largest size."""
    figures = ((_figure_of(parse_key(key)), value) for key, value in zip(keys, values, strict=True))
    return max(((one.size, value) for one, value in figures if one and not one.is_latency), default=(0, None))[1]


def _figure_of(key: Key) -> _Figure | None:
    if not (found := _METRIC.fullmatch(key.metric)):
        return None
    rail, size, is_latency = found["rail"].rstrip("_"), int(found["size"] or 0), found["figure"].endswith("lat")
    if family_of(key.benchmark) == FABRIC:  # its keys have no size, so the 3 of mlx5_3 is none
        rail, size = key.metric.rpartition("_")[0], 0
    return _Figure(
        "" if found["figure"] == "busbw" else rail or "its adapter", -size if is_latency else size, is_latency
    )


def _speeds(fleet: Fleet, by_size: dict[int, list[int]], is_latency: bool) -> tuple[int, list[tuple[Evidence, float]]]:
    """At the largest sizes that most runs have, scaled to the largest, so that a run may lack one of them."""
    cells = {size: fleet.matrix.cells(columns) for size, columns in by_size.items()}
    most = max(len(own.values) for own in cells.values())
    usual = sorted(size for size, own in cells.items() if 2 * len(own.values) > most)[-_LARGEST_SIZES:]
    ratios: list[tuple[Evidence, float]] = []
    largest = 0.0
    for size in usual:
        if (middle := float(np.median(cells[size].values))) > 0:
            runs = [fleet.evidence[place] for place in fleet.evidence_ids(cells[size]).tolist()]
            ratios += zip(runs, (cells[size].values / middle).tolist(), strict=True)
            largest = middle
    speeds = [(run, 1 / (ratio * largest) if is_latency and ratio else ratio * largest) for run, ratio in ratios]
    return max(usual, default=max(by_size)), speeds


def _without_size(benchmark: str) -> str:
    """Bus bandwidth hardly depends on the number of hosts, but it does on the ranks that each has."""
    return _SHAPE.sub(lambda found: f"_{int(found['ranks']) / int(found['hosts'])}{found['split']}", benchmark)


def _test(
    groups: dict[tuple[str, frozenset[str]], dict[Rail, list[float]]],
    newest: dict[tuple[str, frozenset[str]], Evidence],
) -> Test:
    rails = sorted({rail for own in groups.values() for rail in own}, key=lambda rail: (rail.device or 0, rail.name))
    runs = [
        GroupRun(
            tuple(sorted(members)),
            tuple(median(own[rail]) if rail in own else np.nan for rail in rails),
            benchmark,
            evidence=newest[benchmark, members].path,
            measured_at=newest[benchmark, members].measured_at,
        )
        for (benchmark, members), own in groups.items()
    ]
    family, _, tag = runs[0].benchmark.partition(":")
    name = {NCCL_GROUP: tag.partition("_")[0], FABRIC: OUR_TEST}.get(family, f"perftest {tag}")
    return Test(name + "'s latency" * rails[0].is_latency, rails, runs)
