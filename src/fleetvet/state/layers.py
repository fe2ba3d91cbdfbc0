"""Laying new evidence over old."""

from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import replace

import numpy as np

from fleetvet.model.fleet import Fleet
from fleetvet.model.keys import SENSORS, STATES
from fleetvet.model.matrix import Cells, Filling
from fleetvet.model.selection import no_fleet, only_evidence, only_nodes, sources_of, with_cells, with_results
from fleetvet.model.verify_result import FILE_NAME, PASSIVE
from fleetvet.model.verify_result import VERIFIED as VERIFIED
from fleetvet.records import Evidence, Finding
from fleetvet.support.arrays import numbers_of

_RERUN = "rerun"
PASSIVE_FOLDER = "passive"  # holds the result of a look at a busy node, which is no test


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


def overlay(new: Fleet, old: Fleet, failed: Collection[Finding] = ()) -> Fleet:
    """Old evidence stays unless its node has new evidence of the same kind, or of the same benchmark.

    So a gap in tonight's results is not filled with older ones. But the benchmarks behind the findings in `failed`
    stay until they have run again: a night with a shorter suite must not clear a node.
    """
    kinds = {(item.node, _kind(item)) for item in new.evidence}
    kinds |= {(node, PASSIVE) for node, kind in kinds if kind == VERIFIED}
    staying = only_evidence(old, lambda it: it.node is not None and (it.node, _kind(it)) not in kinds)
    repeated = _repeated(only_evidence(new, is_test), staying)
    staying = only_evidence(staying, lambda it: it not in repeated)
    return _stacked(new, _stacked(staying, _not_run_again(failed, old, [new, staying])))


def _stacked(new: Fleet, old: Fleet) -> Fleet:
    if not old.evidence and all(node in new.row_of for node in old.nodes):
        return new
    nodes, keys = list(dict.fromkeys([*new.nodes, *old.nodes])), list(dict.fromkeys([*new.keys, *old.keys]))
    row_of, column_of = ({name: place for place, name in enumerate(names)} for names in (nodes, keys))
    holders, all_columns = np.zeros(len(keys), dtype=np.intp), [numbers_of(it.keys, column_of) for it in (old, new)]
    for layer, columns in zip((old, new), all_columns, strict=True):
        holders[columns] += layer.matrix.holders()
    filling, by_node = Filling(len(nodes), holders), defaultdict[str | None, list[Evidence]](list)
    for layer, columns in zip((old, new), all_columns, strict=True):
        rows, before = (
            numbers_of(layer.nodes, row_of),
            np.array([len(by_node[it]) for it in layer.nodes], dtype=np.uint16),
        )
        for cells in layer.matrix.chunks():
            filling.put(
                Cells(rows[cells.rows], columns[cells.columns], cells.values, cells.origins + before[cells.rows])
            )
        for item in layer.evidence:
            by_node[item.node].append(item)
    carried = {item.node for item in old.evidence}
    facts = [*(it for it in old.attributes if it.node in carried), *new.attributes]
    attributes = {(it.node, it.name, it.device_kind, it.device): it for it in facts}
    told = {(it.node, it.message) for it in new.findings}
    held = {(item.node, item.path) for item in old.evidence}
    findings = [it for it in old.findings if (it.node, it.evidence) in held and (it.node, it.message) not in told]
    evidence = [item for node in (*nodes, None) for item in by_node[node]]
    return Fleet(nodes, keys, filling.done(), evidence, list(attributes.values()), [*new.findings, *findings])


def _repeated(new: Fleet, old: Fleet) -> set[Evidence]:
    again = np.zeros((len(old.columns_of_benchmark), len(old.nodes)), dtype=bool)
    benchmark_of = np.zeros(len(old.keys), dtype=np.intp)
    new_rows = np.array([new.row_of.get(node, -1) for node in old.nodes], dtype=np.intp)
    for number, (benchmark, columns) in enumerate(old.columns_of_benchmark.items()):
        benchmark_of[columns] = number
        if benchmark in new.columns_of_benchmark and not old.is_sensor[columns[0]]:
            again[number] = new.matrix.has_any(new.columns_of_benchmark[benchmark])[new_rows] & (new_rows >= 0)
    found = sources_of(old, lambda cells: again[benchmark_of[cells.columns], cells.rows]) if again.any() else set()
    # A test's result is replaced only by another: its verdict on the arithmetic is in no other file.
    return {item for item in found if item.reader != VERIFIED}


def _not_run_again(failed: Collection[Finding], old: Fleet, layers: Sequence[Fleet]) -> Fleet:
    """What `old` has of the failed benchmarks of which the layers tell nothing."""
    wanted = {(it.node, _folder(it.benchmark)) for it in failed if it.benchmark not in (None, *SENSORS, *STATES)}
    wanted = _measured_in(old, wanted)
    for layer in layers:
        wanted -= _measured_in(layer, wanted)
    if not wanted:
        return no_fleet()
    old = only_nodes(old, [node for node, _ in wanted if node])
    folders, folder_of = np.unique([_folder(key) for key in old.keys], return_inverse=True)
    stays = np.array([[(node, folder) in wanted for folder in folders] for node in old.nodes], dtype=bool)
    findings = [it for it in old.findings if (it.node, _folder(it.benchmark)) in wanted]
    old = with_cells(old, lambda cells: cells.at(stays[cells.rows, folder_of[cells.columns]]), findings=findings)
    needed, named = with_results(old), {(it.node, it.evidence) for it in findings}
    old = only_evidence(old, lambda it: it in needed or (it.node, it.path) in named)
    # Without its peers' figures or a baseline, nothing may be left to hold these against.
    cells = old.matrix.cells(range(len(old.keys)))
    places = {(row, _folder(old.keys[column])): (row, column) for row, column in cells.positions()}
    reminders = [_reminder(folder, old.evidence_of(*cell)) for (_, folder), cell in places.items()]
    return replace(old, findings=list(dict.fromkeys([*old.findings, *reminders])))


def awaits_a_rerun(finding: Finding) -> bool:
    return finding.waiver is None and (finding.severity == "fail" or finding.check == _RERUN)


def _reminder(benchmark: str, evidence: Evidence) -> Finding:
    return Finding(
        node=evidence.node,
        check=_RERUN,
        severity="unknown",
        benchmark=benchmark,
        message=f"it failed {benchmark}, which has not run on it since",
        action="Run that benchmark again.",
        evidence=evidence.path,
    )


def _measured_in(fleet: Fleet, places: set[tuple[str | None, str]]) -> set[tuple[str | None, str]]:
    """Those of the nodes and benchmarks for which it has figures."""
    folders = np.array([_folder(key) for key in fleet.keys] if places else [], dtype=object)
    has = {folder: fleet.matrix.has_any(np.flatnonzero(folders == folder)) for folder in {it for _, it in places}}
    return {(node, folder) for node, folder in places if node in fleet.row_of and has[folder][fleet.row_of[node]]}


def _folder(benchmark_or_key: str | None) -> str:
    return (benchmark_or_key or "").partition("/")[0]
