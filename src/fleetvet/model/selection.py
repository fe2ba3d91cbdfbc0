"""Selects part of a fleet: some of its evidence, nodes, keys or cells."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from datetime import datetime
from itertools import compress
from typing import Any

import numpy as np

from fleetvet.model.fleet import Fleet
from fleetvet.model.matrix import Cells, matrix_of, no_values, renumbering
from fleetvet.records import Evidence
from fleetvet.support.arrays import Flags


def no_fleet(nodes: Sequence[str] = ()) -> Fleet:
    return Fleet(list(nodes), [], no_values(len(nodes)), [], [], [])


def only_evidence(fleet: Fleet, keep: Callable[[Evidence], bool]) -> Fleet:
    """Drop the evidence that `keep` rejects, with its values and findings."""
    kept = np.array([keep(item) for item in fleet.evidence], dtype=bool)
    if kept.all():
        return fleet
    evidence = list(compress(fleet.evidence, kept))
    gone = {(item.node, item.path) for item in fleet.evidence} - {(item.node, item.path) for item in evidence}
    findings = [finding for finding in fleet.findings if (finding.node, finding.evidence) not in gone]
    kept_before = np.concatenate([[0], kept.cumsum()])

    def renumbered(cells: Cells) -> Cells:
        ids = fleet.evidence_ids(cells)
        origins = kept_before[ids] - kept_before[fleet.first_evidence[cells.rows]]
        return cells._replace(origins=origins.astype(np.uint16)).at(kept[ids])

    return with_cells(fleet, renumbered, evidence=evidence, findings=findings)


def only_nodes(fleet: Fleet, nodes: Sequence[str]) -> Fleet:
    """Keep only `nodes`, ignoring unknown ones. Evidence and findings about the whole fleet stay."""
    wanted = {*nodes, None}
    rows = [row for row, node in enumerate(fleet.nodes) if node in wanted]
    if len(rows) == len(fleet.nodes):
        return fleet
    new_row = renumbering(rows, len(fleet.nodes))
    return with_cells(
        fleet,
        lambda cells: cells._replace(rows=new_row[cells.rows]).at(new_row[cells.rows] >= 0),
        nodes=[fleet.nodes[row] for row in rows],
        evidence=[item for item in fleet.evidence if item.node in wanted],
        attributes=[item for item in fleet.attributes if item.node in wanted],
        findings=[finding for finding in fleet.findings if finding.node in wanted],
    )


def only_keys(fleet: Fleet, keys: set[str]) -> Fleet:
    return _only_columns(fleet, np.array([key in keys for key in fleet.keys], dtype=bool))


def with_results(fleet: Fleet) -> set[Evidence]:
    """The evidence that supplied at least one of the fleet's values, other than sensor readings."""
    return sources_of(fleet, lambda cells: ~fleet.is_sensor[cells.columns])


def sources_of(fleet: Fleet, choose: Callable[[Cells], Flags]) -> set[Evidence]:
    is_source = np.zeros(len(fleet.evidence), dtype=bool)
    for cells in fleet.matrix.chunks():
        is_source[fleet.evidence_ids(cells)[choose(cells)]] = True
    return set(compress(fleet.evidence, is_source))


def with_cells(fleet: Fleet, change: Callable[[Cells], Cells], **fields: Any) -> Fleet:
    """A copy with `change` applied to its cells, and without the keys that have no cells left."""
    changed = replace(fleet, **fields)
    # Size the matrix for the nodes that still have evidence: room for all would be wasted if few are left.
    rows = [fleet.row_of[node] for node in dict.fromkeys(item.node for item in changed.evidence) if node is not None]
    chunks = map(change, fleet.matrix.chunks()) if rows else ()
    changed = replace(changed, matrix=matrix_of(len(changed.nodes), fleet.matrix.holders(rows), chunks))
    return _only_columns(changed, changed.matrix.holders() > 0)


def _only_columns(fleet: Fleet, kept: Flags) -> Fleet:
    return replace(fleet, keys=list(compress(fleet.keys, kept)), matrix=fleet.matrix.only_columns(kept))


def dated_by(fleet: Fleet, moment: datetime | None) -> Fleet:
    """The files of a past night often have the time of their copying, so later ones take that night's time."""
    if moment is None:
        return fleet
    latest = moment.timestamp()
    evidence = [item._replace(measured_at=min(item.measured_at, latest)) for item in fleet.evidence]
    facts = [
        fact._replace(measured_at=latest) if (fact.measured_at or 0) > latest else fact for fact in fleet.attributes
    ]
    return replace(fleet, evidence=evidence, attributes=facts)
