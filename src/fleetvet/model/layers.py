"""Laying new evidence over old."""

from collections import defaultdict

import numpy as np

from fleetvet.model.fleet import Fleet
from fleetvet.model.matrix import Cells, Filling
from fleetvet.model.selection import only_evidence, sources_of
from fleetvet.model.verify_result import PASSIVE, VERIFIED
from fleetvet.records import Evidence
from fleetvet.support.arrays import numbers_of


def overlay(new: Fleet, old: Fleet) -> Fleet:
    """Old evidence stays unless its node has new evidence of the same kind, or of the same benchmark.

    So a gap in tonight's results is not filled with older ones.
    """
    kinds = {(item.node, _kind(item)) for item in new.evidence}
    kinds |= {(node, PASSIVE) for node, kind in kinds if kind == VERIFIED}
    staying = only_evidence(old, lambda item: item.node is not None and (item.node, _kind(item)) not in kinds)
    repeated = _repeated(only_evidence(new, lambda item: item.is_test), staying)
    return stacked(new, only_evidence(staying, lambda item: item not in repeated))


def _kind(item: Evidence) -> str:
    return PASSIVE if item.passive else f"command {item.command}" if item.command else item.reader


def stacked(new: Fleet, old: Fleet) -> Fleet:
    """All the evidence of both. The nodes of `new` come first, and its values and attributes win."""
    if not old.evidence and all(node in new.row_of for node in old.nodes):
        return new
    nodes, keys = list(dict.fromkeys([*new.nodes, *old.nodes])), list(dict.fromkeys([*new.keys, *old.keys]))
    row_of, column_of = ({name: place for place, name in enumerate(names)} for names in (nodes, keys))
    holders, all_columns = np.zeros(len(keys), dtype=np.intp), [numbers_of(one.keys, column_of) for one in (old, new)]
    for layer, columns in zip((old, new), all_columns, strict=True):
        holders[columns] += layer.matrix.holders()
    filling, by_node = Filling(len(nodes), holders), defaultdict[str | None, list[Evidence]](list)
    for layer, columns in zip((old, new), all_columns, strict=True):
        rows = numbers_of(layer.nodes, row_of)
        before = np.array([len(by_node[node]) for node in layer.nodes], dtype=np.uint16)
        for cells in layer.matrix.chunks():
            filling.put(
                Cells(rows[cells.rows], columns[cells.columns], cells.values, cells.origins + before[cells.rows])
            )
        for item in layer.evidence:
            by_node[item.node].append(item)
    carried = {item.node for item in old.evidence}
    facts = [*(fact for fact in old.attributes if fact.node in carried), *new.attributes]
    attributes = {(fact.node, fact.name, fact.device_kind, fact.device): fact for fact in facts}
    held = {(item.node, item.path) for item in old.evidence}
    findings = [finding for finding in old.findings if (finding.node, finding.evidence) in held]
    evidence = [item for node in (*nodes, None) for item in by_node[node]]
    return Fleet(
        nodes, keys, filling.done(), evidence, list(attributes.values()), list(dict.fromkeys(new.findings + findings))
    )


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
