"""benchmarks/NAME/rankN/results.json: what one rank of one benchmark measured."""

import re
from collections import defaultdict
from collections.abc import Iterator
from itertools import chain
from typing import NamedTuple

import msgspec
import numpy as np

from fleetvet.collect.files import HEAD_BYTES, File
from fleetvet.collect.readers.flat_record import null_result, null_results
from fleetvet.collect.readers.superbench_ranks import REDUCERS, Shape, plan_keys
from fleetvet.collect.readers.superbench_time import seconds_of
from fleetvet.collect.reading import Reader, Reading
from fleetvet.model.keys import RETURN_CODE, check_keys, family_of, ranked_device_kind
from fleetvet.records import Finding, Severity
from fleetvet.support.jsondata import decode
from fleetvet.support.limits import JSON_FILE, METRICS

_PLACE = re.compile(r"/([^/]+)/rank([0-9]{1,4})(\.bak[0-9]*)?/[^/]+\Z")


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
