"""Taking evidence out of a fleet, and laying new evidence over old."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from fleetvet.fleet import Fleet
from fleetvet.records import Evidence
from fleetvet.verify.result import FILE_NAME, PASSIVE

VERIFIED = "verify"  # the reader of a test's result
PASSIVE_FOLDER = "passive"  # holds the result of a look at a busy node, which is no test


def no_fleet(nodes: Sequence[str] = ()) -> Fleet:
    return Fleet(list(nodes), [], np.empty((len(nodes), 0)), np.zeros((len(nodes), 0), np.uint16), [], [], [])


def is_test(item: Evidence) -> bool:
    return item.status != "ignored" and _kind(item) != PASSIVE


def _kind(item: Evidence) -> str:
    """Evidence replaces older evidence of its kind. A tool's output inside a result file is FILE#TOOL."""
    folder, inside, tool = item.path.rpartition(f"/{FILE_NAME}#")
    if inside:
        return PASSIVE if folder.endswith(f"/{PASSIVE_FOLDER}") else f"#{tool}"
    return item.reader


def newest_tests(fleet: Fleet) -> dict[str, float]:
    """By node, when its newest evidence was measured."""
    times = sorted((item.measured_at, item.node) for item in fleet.evidence if item.node and is_test(item))
    return {node: time for time, node in times}


def only_evidence(fleet: Fleet, keep: Callable[[Evidence], bool]) -> Fleet:
    """The values and findings of the other evidence go with it."""
    kept = np.array([keep(item) for item in fleet.evidence], dtype=bool)
    if kept.all():
        return fleet
    values, origin = fleet.values.copy(), fleet.origin.copy()
    dropped = [fleet.evidence[number] for number in np.flatnonzero(~kept)]
    for row in {fleet.row_of[item.node] for item in dropped if item.node is not None}:
        own = kept[_span(fleet, row)]
        values[row, ~own[origin[row]]] = np.nan
        origin[row] = np.maximum(own.cumsum() - 1, 0)[origin[row]]
    evidence = [fleet.evidence[number] for number in np.flatnonzero(kept)]
    gone = {(item.node, item.path) for item in dropped} - {(item.node, item.path) for item in evidence}
    findings = [it for it in fleet.findings if (it.node, it.evidence) not in gone]
    return _compact(Fleet(fleet.nodes, fleet.keys, values, origin, evidence, fleet.attributes, findings))


def only_nodes(fleet: Fleet, nodes: Sequence[str]) -> Fleet:
    """Those of `nodes` that it has. What is about the fleet as a whole stays."""
    wanted = {*nodes, None}
    rows = [row for row, node in enumerate(fleet.nodes) if node in wanted]
    if len(rows) == len(fleet.nodes):
        return fleet
    return _compact(
        Fleet(
            [fleet.nodes[row] for row in rows],
            fleet.keys,
            fleet.values[rows],
            fleet.origin[rows],
            [it for it in fleet.evidence if it.node in wanted],
            [it for it in fleet.attributes if it.node in wanted],
            [it for it in fleet.findings if it.node in wanted],
        )
    )


def overlay(new: Fleet, old: Fleet) -> Fleet:
    """Old evidence stays unless its node has new evidence of the same kind, or of the same benchmark."""
    kinds = {(item.node, _kind(item)) for item in new.evidence}
    kinds |= {(node, PASSIVE) for node, kind in kinds if kind == VERIFIED}
    old = only_evidence(old, lambda it: it.node is not None and (it.node, _kind(it)) not in kinds)
    repeated = _repeated(only_evidence(new, is_test), old)
    old = only_evidence(old, lambda it: it not in repeated)

    nodes, keys = list(dict.fromkeys([*new.nodes, *old.nodes])), list(dict.fromkeys([*new.keys, *old.keys]))
    row_of, column_of = ({name: place for place, name in enumerate(names)} for names in (nodes, keys))
    values, origin = np.full((len(nodes), len(keys)), np.nan), np.zeros((len(nodes), len(keys)), np.uint16)
    by_node: dict[str | None, list[Evidence]] = defaultdict(list)
    for layer in (old, new):
        cells = np.ix_([row_of[node] for node in layer.nodes], [column_of[key] for key in layer.keys])
        before = np.array([len(by_node[node]) for node in layer.nodes], dtype=np.uint16)[:, None]
        values[cells] = np.where(layer.measured, layer.values, values[cells])
        origin[cells] = np.where(layer.measured, layer.origin + before, origin[cells])
        for item in layer.evidence:
            by_node[item.node].append(item)
    carried = {item.node for item in old.evidence}
    facts = [*(it for it in old.attributes if it.node in carried), *new.attributes]
    attributes = {(it.node, it.name, it.device_kind, it.device): it for it in facts}
    told = {(it.node, it.message) for it in new.findings}
    held = {(item.node, item.path) for item in old.evidence}
    findings = [it for it in old.findings if (it.node, it.evidence) in held and (it.node, it.message) not in told]
    evidence = [item for node in (*nodes, None) for item in by_node[node]]
    return Fleet(nodes, keys, values, origin, evidence, list(attributes.values()), [*new.findings, *findings])


def only_keys(fleet: Fleet, keys: set[str]) -> Fleet:
    kept = np.array([key in keys for key in fleet.keys], dtype=bool)
    return _compact(replace(fleet, values=np.where(kept, fleet.values, np.nan)))


def with_results(fleet: Fleet) -> set[Evidence]:
    """The evidence that some believed figure of a test came from."""
    rows, columns = np.nonzero(fleet.measured & ~fleet.is_sensor)
    numbers = np.bincount(fleet.first_evidence[rows] + fleet.origin[rows, columns])
    return {fleet.evidence[number] for number in np.flatnonzero(numbers)}


def _repeated(new: Fleet, old: Fleet) -> set[Evidence]:
    found = set()
    shared = [node for node in old.nodes if node in new.row_of]
    old_rows, new_rows = (np.array([fleet.row_of[node] for node in shared], dtype=np.intp) for fleet in (old, new))
    for benchmark, columns in old.columns_of_benchmark.items():
        if benchmark in new.columns_of_benchmark and not old.is_sensor[columns[0]]:
            rows = old_rows[new.measured[np.ix_(new_rows, new.columns_of_benchmark[benchmark])].any(axis=1)]
            cells = np.ix_(rows, columns)
            numbers = (old.first_evidence[rows, None] + old.origin[cells])[old.measured[cells]]
            found |= {old.evidence[number] for number in np.unique(numbers)}
    # A test's result is replaced only by another: its verdict on the arithmetic is in no other file.
    return {item for item in found if item.reader != VERIFIED}


def _span(fleet: Fleet, row: int) -> slice:
    start = stop = int(fleet.first_evidence[row])
    while stop < len(fleet.evidence) and fleet.evidence[stop].node == fleet.nodes[row]:
        stop += 1
    return slice(start, stop)


def _compact(fleet: Fleet) -> Fleet:
    used = np.asarray(fleet.measured.any(axis=0))
    keys = [key for key, is_used in zip(fleet.keys, used, strict=True) if is_used]
    return replace(fleet, keys=keys, values=fleet.values.compress(used, 1), origin=fleet.origin.compress(used, 1))
