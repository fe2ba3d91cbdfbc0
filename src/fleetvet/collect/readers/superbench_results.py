"""benchmarks/NAME/rankN/results.json: what one rank of one benchmark measured."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterator
from datetime import UTC, datetime
from functools import lru_cache
from itertools import chain
from typing import Any, NamedTuple

import msgspec
import numpy as np

from fleetvet.collect.files import HEAD_BYTES, File
from fleetvet.collect.readers.flat_record import null_result, null_results
from fleetvet.collect.reading import Reader, Reading
from fleetvet.model.keys import RETURN_CODE, check_keys, family_of, ranked_device_kind, spell_key, without_rank
from fleetvet.records import Finding, Severity
from fleetvet.support.arrays import Floats, Indices
from fleetvet.support.jsondata import decode
from fleetvet.support.limits import JSON_FILE, METRICS

REDUCERS: dict[str, Callable[[Floats], Any]] = {
    "avg": np.mean,
    "max": np.max,
    "min": np.min,
    "sum": np.sum,
    "last": lambda values: values[-1] + 0 * values.sum(),  # NaN if any rank's is, like the others
}
_PLACE = re.compile(r"/([^/]+)/rank([0-9]{1,4})(\.bak[0-9]*)?/[^/]+\Z")


def seconds_of(stamp: object) -> float | None:
    """Seconds since the epoch. Stamps such as "2021-12-10 04:31:03" are in UTC but do not say so."""
    if not isinstance(stamp, str):
        return None
    try:
        moment = datetime.fromisoformat(stamp)
    except ValueError:
        return None
    return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()


class Shape(NamedTuple):
    """One item of a results.json without its numbers."""

    benchmark: str
    metrics: tuple[str, ...]
    runs: tuple[int, ...]  # per metric
    reduce_ops: tuple[tuple[str, str | None], ...]


class Plan(NamedTuple):
    """The keys credited to one rank's file. Positions are in the list of all numbers of all ranks, in file order."""

    keys: tuple[str, ...]
    positions: Indices
    reduced: list[tuple[str, Indices]]  # the reducer and its positions for each of the last keys

    def values(self, flat: Floats) -> Floats:
        if not self.reduced:
            return flat[self.positions]
        return np.append(flat[self.positions], [REDUCERS[name](flat[positions]) for name, positions in self.reduced])


@lru_cache(maxsize=4096)
def plan_keys(ranks: tuple[tuple[int, tuple[Shape, ...]], ...], several_ranks: bool, all_succeeded: bool) -> list[Plan]:
    """A plan for each (rank number, shapes). Keys are those of SuperBench's summary, but with the real rank."""
    holders: dict[tuple[str, str], list[tuple[int, int, int]]] = defaultdict(list)  # (file, position, runs)
    reduce_ops: dict[tuple[str, str], str | None] = {}
    position = 0
    for file, (_, shapes) in enumerate(ranks):
        for shape in shapes:
            reduce_ops |= {(shape.benchmark, metric): name for metric, name in shape.reduce_ops}
            for metric, runs in zip(shape.metrics, shape.runs, strict=True):
                holders[shape.benchmark, metric].append((file, position, runs))
                position += runs
    plain: list[list[tuple[str, int]]] = [[] for _ in ranks]
    reduced: list[list[tuple[str, str, Indices]]] = [[] for _ in ranks]
    for (benchmark, metric), held in holders.items():
        most_runs = max(runs for _, _, runs in held)
        samples: list[int | None] = [None] if most_runs == 1 else list(range(most_runs))
        if (name := reduce_ops.get((benchmark, metric))) and metric != RETURN_CODE:
            for run, sample in enumerate(samples):
                positions = np.array([start + run for _, start, runs in held if run < runs])
                reduced[held[0][0]].append((spell_key(benchmark, metric, None, sample), name, positions))
            continue
        # A metric that one rank alone reports has no rank, unless the others may have lost it by failing.
        ranked = several_ranks and (len(held) > 1 or not (all_succeeded or without_rank(metric) != metric))
        for file, start, runs in held:
            rank = ranks[file][0] if ranked else None
            plain[file] += [(spell_key(benchmark, metric, rank, samples[run]), start + run) for run in range(runs)]
    return [
        Plan(
            (*(key for key, _ in own), *(key for key, _, _ in folded)),
            np.array([position for _, position in own], dtype=np.intp),
            [(name, positions) for _, name, positions in folded],
        )
        for own, folded in zip(plain, reduced, strict=True)
    ]


class Item(msgspec.Struct, gc=False):
    name: str
    return_code: int
    result: dict[str, list[float | None]]
    reduce_op: dict[str, str | None] = {}
    type: str = ""
    end_time: str | None = None


class Rank(NamedTuple):
    file: File
    number: int
    items: list[Item | None] | None  # None for an unreadable file; an item is None when its launch failed

    @property
    def succeeded(self) -> bool:
        return self.items is not None and all(item and item.return_code == 0 for item in self.items)


_DECODER = msgspec.json.Decoder(list[Item | None])


def read(file: File) -> list[Item | None]:
    items = decode(data := file.read(limit=JSON_FILE), _DECODER)
    if not items:
        raise ValueError("it lists no result")
    if len(data) > HEAD_BYTES:  # check limits now, before each number and name is expanded into many keys
        METRICS.check(len(items) + sum(sum(map(len, item.result.values())) for item in items if item))
        check_keys([name for item in items if item for name in (item.name, *item.result)])
    for item in filter(None, items):
        if unknown := set(item.reduce_op.values()) - {None, *REDUCERS}:
            raise ValueError(f"{item.name} has the unknown reduce_op {unknown.pop()!r}")
        if item.return_code or not item.result.get(RETURN_CODE):  # old versions leave it out of `result`
            item.result[RETURN_CODE] = [item.return_code]
    return items


def combine(files: list[tuple[File, list[Item | None] | None]]) -> Iterator[Reading]:
    latest: dict[str, list[Rank]] = defaultdict(list)
    earlier: list[tuple[str, Rank]] = []
    for file, items in files:
        place = _PLACE.search(file.path)
        folder, rank = (place[1], Rank(file, int(place[2]), items)) if place else ("", Rank(file, 0, items))
        if place and place[3]:
            earlier.append((folder, rank))
        else:
            latest[folder].append(rank)
    for folder, ranks in latest.items():
        yield from _read_benchmark(folder, sorted(ranks, key=lambda rank: rank.number))
    for folder, rank in earlier:
        findings = []
        if rank.number not in [other.number for other in latest.get(folder, ())]:
            findings.append(_finding(rank, folder, rank.number, "unknown", "has only an earlier attempt"))
        elif not rank.succeeded:
            findings.append(_finding(rank, folder, rank.number, "info", "failed in an earlier attempt"))
        if rank.items is not None or findings:
            yield Reading(rank.file, rank.file.node, findings=findings, measured_at=_end_time(rank))


def _read_benchmark(folder: str, ranks: list[Rank]) -> Iterator[Reading]:
    node, numbers = ranks[0].file.node, [rank.number for rank in ranks]
    gaps = sorted(set(range(numbers[-1])) - set(numbers))
    readable = [rank for rank in ranks if rank.items is not None]
    shapes = tuple((rank.number, _shapes_of(folder, rank)) for rank in readable)
    plans = plan_keys(shapes, numbers[-1] > 0, not gaps and all(rank.succeeded for rank in ranks))
    results = (item.result.values() for rank in readable for item in rank.items or () if item)
    flat = np.array(list(chain.from_iterable(chain.from_iterable(results))), dtype=np.float64)
    any_null = bool(np.isnan(flat).any())
    for rank, plan in zip(readable, plans, strict=True):
        values = plan.values(flat)
        findings = [_finding(rank, folder, gap, "unknown", "left no folder") for gap in gaps if rank is readable[0]]
        if not all(rank.items or ()):
            device = rank.number if numbers[-1] else None
            findings.append(null_result(node, folder or rank.file.name, ranked_device_kind(folder), device))
        if any_null:
            findings += null_results(node, (plan.keys[index] for index in np.flatnonzero(np.isnan(values))))
        yield Reading(rank.file, node, plan.keys, values, findings, measured_at=_end_time(rank))


def _shapes_of(folder: str, rank: Rank) -> tuple[Shape, ...]:
    return tuple(
        Shape(
            _benchmark_name(folder, item),
            tuple(item.result),
            tuple(map(len, item.result.values())),
            tuple(item.reduce_op.items()) if any(item.reduce_op.values()) else (),
        )
        for item in rank.items or ()
        if item
    )


def _benchmark_name(folder: str, item: Item) -> str:
    """Old versions leave the folder's name out."""
    if not folder or item.name.partition("/")[0] == folder:
        return item.name
    if item.name == family_of(folder):
        return folder
    return f"{folder}/{item.name}" if item.type == "model" or folder.endswith("_models") else item.name


def _end_time(rank: Rank) -> float | None:
    return seconds_of(max((item.end_time for item in rank.items or () if item and item.end_time), default=None))


def _finding(rank: Rank, folder: str, number: int, severity: Severity, what: str) -> Finding:
    return Finding(
        node=rank.file.node,
        check="evidence",
        severity=severity,
        device=number,
        device_kind=ranked_device_kind(folder),
        benchmark=folder,
        message=f"rank {number} of {folder} {what}",
        action="" if severity == "info" else "Check that the device is present, and run the benchmark again.",
    )


READER = Reader(
    "superbench-results",
    re.compile(rb'\s*\[\s*(?:null\s*,\s*)*\{\s*"name"\s*:[^{}]*"run_count"').match,
    read,
    combine,
    usual_path=re.compile(r"/rank[0-9]+(?:\.bak[0-9]*)?/results\.json\Z"),
    # The folder is made before the benchmark starts, and the file after it ends.
    required_in=(re.compile(r"/benchmarks/[^/]+/rank[0-9]+\Z"), "results.json"),
)
