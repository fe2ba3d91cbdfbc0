"""Merge all readings into one matrix. If several files report one benchmark on one node, only one is used."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import compress

import numpy as np

from fleetvet.collect.entry import Entry
from fleetvet.collect.reading import bad_evidence
from fleetvet.collect.repeats import SAME_TIME_SECONDS, with_rounds_joined, with_samples
from fleetvet.model.fleet import Fleet
from fleetvet.model.keys import SENSORS, STATES
from fleetvet.model.matrix import Cells, Filling
from fleetvet.records import Attribute, Finding
from fleetvet.support.arrays import Flags, Floats, Indices, numbering, numbers_of
from fleetvet.support.errors import InputError
from fleetvet.support.limits import FILES_OF_NODE, FLEET_METRICS

_BATCH_ROWS = 256


@dataclass(frozen=True)
class _Columns:
    keys: list[str]
    of_layout: dict[tuple[int, int], Indices]
    holders: Indices  # per key, at most how many nodes have it
    benchmarks: dict[str, int]  # by folder name: with the tag, without the model
    benchmark_of: Indices
    is_sensor: Flags

    def of(self, entry: Entry) -> Indices:
        return self.of_layout[_layout(entry)]


def _layout(entry: Entry) -> tuple[int, int]:
    """Identify an entry's keys by object, since entries with equal keys mostly share the objects."""
    return id(entry.keys), id(entry.places)


def merge(entries: list[Entry], expected: Iterable[str] = ()) -> Fleet:
    entries = with_samples(with_rounds_joined(entries))
    by_node: dict[str, list[Entry]] = defaultdict(list)
    about_fleet: list[Entry] = []
    for entry in entries:
        (about_fleet if entry.evidence.node is None else by_node[entry.evidence.node]).append(entry)
    nodes = list(dict.fromkeys([*by_node, *expected]))
    columns = _number_columns(entries)
    filling, used = Filling(len(nodes), columns.holders), np.zeros(len(columns.keys), dtype=bool)
    # Scratch arrays with a slot per key. They hold one node's values and are reused for the next.
    values, origins = np.full(len(columns.keys), np.nan), np.zeros(len(columns.keys), dtype=np.uint16)
    findings = [finding for entry in about_fleet for finding in entry.findings]
    attributes: list[Attribute] = []
    only_entries: dict[int, Entry] = {}  # by row
    for row, (node, node_entries) in enumerate(by_node.items()):
        if len(node_entries) > FILES_OF_NODE.most:
            raise InputError(f"node {node} has {len(node_entries):,} files; the limit is {FILES_OF_NODE.figure}")
        if len(node_entries) == 1:
            only_entries[row] = node_entries[0]
            findings += node_entries[0].findings
            attributes += node_entries[0].attributes
            continue
        groups = _group_by_priority(node_entries)
        node_entries[:] = [entry for group in groups for entry in group]
        findings += _merge_node(node, groups, columns, values, origins, used)
        touched = np.concatenate(list(map(columns.of, node_entries)))
        touched = touched[~np.isnan(values[touched])]
        filling.put(Cells(np.full(len(touched), row), touched, values[touched], origins[touched]))
        values[touched] = np.nan
        # What the site states in a table overrules what a tool reports.
        ordered = sorted(node_entries, key=lambda entry: entry.evidence.reader != "table")[::-1]
        latest = {(item.name, item.device_kind, item.device): item for entry in ordered for item in entry.attributes}
        attributes += latest.values()
    batches = defaultdict(list)
    for row, entry in only_entries.items():
        batches[row // _BATCH_ROWS, _layout(entry)].append(row)
    for rows in batches.values():
        used[where := columns.of(only_entries[rows[0]])] = True
        filling.put_rows(np.array(rows), where, np.array([only_entries[row].values for row in rows]))
    evidence = [entry.evidence for node_entries in (*by_node.values(), about_fleet) for entry in node_entries]
    keys, matrix = list(compress(columns.keys, used)), filling.done().only_columns(used)
    return Fleet(nodes, keys, matrix, evidence, attributes, findings)


def _number_columns(entries: list[Entry]) -> _Columns:
    column_of, of_keys = numbering(), dict[int, Indices]()
    for entry in {id(entry.keys): entry for entry in entries}.values():
        of_keys[id(entry.keys)] = numbers_of(entry.keys, column_of).astype(np.int32)
        if len(column_of) > FLEET_METRICS.most:
            cause = f"with it, the fleet has more than {FLEET_METRICS.figure} different metrics"
            raise InputError(f"{entry.evidence.path}: {cause}")
    of_layout = {
        layout: of_keys[id(entry.keys)] if entry.places is None else of_keys[id(entry.keys)][entry.places]
        for layout, entry in {_layout(entry): entry for entry in entries}.items()
    }
    holders = np.zeros(len(column_of), dtype=np.intp)
    for layout, times in Counter(map(_layout, entries)).items():
        holders[of_layout[layout]] += times
    benchmarks: dict[str, int] = {}
    folders = [key.partition("/")[0] for key in column_of]
    is_sensor = np.array([folder in SENSORS or folder in STATES for folder in folders], dtype=bool)
    # Any file may add a sensor's reading, and two readings of one sensor may differ.
    names = [key if folder in SENSORS else folder for key, folder in zip(column_of, folders, strict=True)]
    benchmark_of = np.array([benchmarks.setdefault(name, len(benchmarks)) for name in names], dtype=np.intp)
    return _Columns(list(column_of), of_layout, holders, benchmarks, benchmark_of, is_sensor)


def _group_by_priority(entries: list[Entry]) -> list[list[Entry]]:
    """The newest run first, and within a run the raw files before their digests."""
    groups: dict[tuple[str, int], list[Entry]] = defaultdict(list)
    for entry in entries:
        groups[entry.run, entry.digest_level].append(entry)
    run_time: dict[str, float] = {}
    for run, level in sorted(groups, key=lambda group: (not any(entry.keys for entry in groups[group]), group[1])):
        run_time.setdefault(run, _time_of(groups[run, level]))
    return [groups[group] for group in sorted(groups, key=lambda group: (-run_time[group[0]], group))]


def _time_of(group: list[Entry]) -> float:
    """The group's earliest time, since a file that records no time has the later time at which it was copied."""
    return min(entry.evidence.measured_at for entry in [entry for entry in group if entry.keys] or group)


def _merge_node(
    node: str, groups: list[list[Entry]], columns: _Columns, row: Floats, origin: np.ndarray, used: Flags
) -> list[Finding]:
    """Fill `row`, `origin` and `used`, and return the findings that still apply."""
    findings: list[Finding] = []
    owner = np.full(len(columns.benchmarks), -1)  # per benchmark, the group whose values are used
    first = 0
    for number, group in enumerate(groups):
        where = np.concatenate(list(map(columns.of, group)))
        values = np.concatenate([entry.values for entry in group])
        source = np.repeat(np.arange(len(group)), [len(entry.values) for entry in group])
        measured = ~np.isnan(values)
        owners = owner[columns.benchmark_of[where]]
        new = measured & (owners < 0)
        used[where[owners < 0]] = True
        row[where[new]], origin[where[new]] = values[new], first + source[new]
        rivals = [
            earlier
            for earlier, other in enumerate(groups[:number])
            if other[0].run != group[0].run and abs(_time_of(other) - _time_of(group)) < SAME_TIME_SECONDS
        ]
        contested = (new | (measured & np.isin(owners, rivals))) if rivals else new
        if (differing := np.flatnonzero(contested & (row[where] != values) & ~columns.is_sensor[where])).size:
            column = where[differing[0]]
            kept = [entry for entries in groups for entry in entries][origin[column]]
            findings.append(_conflict_finding(node, columns.keys[column], kept, group[source[differing[0]]]))
        older_run = group[0].run != groups[0][0].run
        if rivals or not (older_run and measured.any() and not new.any()):
            findings += [
                finding
                for entry in group
                for finding in entry.findings
                if _owner_of(finding, columns, owner) in (-1, *rivals)
            ]
        owner[columns.benchmark_of[where[new]]] = number
        first += len(group)
    return findings


def _owner_of(finding: Finding, columns: _Columns, owner: Indices) -> int:
    benchmark = columns.benchmarks.get((finding.benchmark or "").partition("/")[0])
    return -1 if finding.benchmark is None or benchmark is None else int(owner[benchmark])


def _conflict_finding(node: str, key: str, kept: Entry, other: Entry) -> Finding:
    places = " and ".join(dict.fromkeys([kept.evidence.path, other.evidence.path]))
    message = f"two different results for {key} in {places}, and nothing tells which is newer"
    action = "Give one run's results for this node."
    return bad_evidence(node, message, action, metric=key, evidence=other.evidence.path)
