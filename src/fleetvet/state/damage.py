"""What stands in for the damaged parts of a store, so that no node passes for want of them."""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import replace
from datetime import datetime
from typing import Any

from fleetvet.model.fleet import Fleet
from fleetvet.model.selection import no_fleet
from fleetvet.records import Evidence, Finding, Severity
from fleetvet.store.files import Damaged
from fleetvet.store.run import RunFolder
from fleetvet.store.store import time_of

STORE = "store"  # the check of such a finding, and the reader of such evidence
MOVE_OUT = "move the run's folder out of the store"


def about_damage(error: Exception, severity: Severity, cost: str, or_else: str = MOVE_OUT) -> Finding:
    """`unknown` is for damage that could let a bad node pass."""
    action = f"Restore the file from a backup, or {or_else}."
    return Finding(node=None, check=STORE, severity=severity, message=f"{error}; {cost}", action=action)


def doubting(nodes: Iterable[str], about_store: Sequence[Finding]) -> list[Finding]:
    """A fleet finding alone would leave each node's `pass` standing."""
    grave = [it for it in about_store if it.node is None and it.severity == "unknown"]
    return [replace(grave[0], node=node) for node in nodes] if grave else []


def hiding(error: Damaged, nodes: Iterable[str], cost: str) -> list[Finding]:
    return [replace(about_damage(error, "unknown", cost), node=node) for node in sorted(nodes)]


def among(folder: RunFolder, wanted: set[str]) -> set[str]:
    """Those that the run has, or may have."""
    nodes = _nodes_of(folder)
    return set(wanted) if nodes is None else wanted.intersection(nodes)


def lost_findings(folder: RunFolder, nodes: set[str], error: Damaged) -> list[Finding]:
    """A node that was not sound may have failed any of the run's benchmarks."""
    unsound = nodes - _with_verdict(folder, "pass", "warn")
    found = hiding(error, unsound, "what the node had failed is not known")
    benchmarks = sorted(set(_column(folder, "keys", "benchmark") or ()))
    return found + [replace(it, severity="fail", benchmark=benchmark) for it in found for benchmark in benchmarks]


def lost_evidence(folder: RunFolder, oldest: datetime) -> list[Evidence] | None:
    """In the order of the nodes; None if even they are not known.

    No test replaces a piece of the reader STORE. A node that had failed gets one, since a new test may leave out what
    it failed. Where the list of evidence is lost too, every node gets one that lasts for this night.
    """
    if (nodes := _nodes_of(folder)) is None:
        return None
    path, failed = f"{folder.store.url}/{folder.folder}", _with_verdict(folder, "fail")
    try:
        with folder.store.reading(folder.folder):
            lost = [it for it in folder.read_evidence() if it.node and it.status != "ignored"]
    except Damaged:
        lost = [Evidence(node, path, STORE, oldest.timestamp()) for node in nodes if node not in failed]
    lost += [Evidence(node, path, STORE, time_of(folder.run).timestamp()) for node in failed]
    return sorted(lost, key=lambda it: it.node or "")


def as_unreadable(lost: Sequence[Evidence], damage: Finding) -> Fleet:
    """Each piece makes its node `unknown` until it is replaced or too old, as a file that cannot be read does."""
    one_of_each_kind = {(it.node, it.reader, it.path.partition("#")[2]): it for it in lost}.values()
    return replace(
        no_fleet(list(dict.fromkeys(it.node for it in lost if it.node))),
        evidence=[it._replace(status="unreadable", proves_correct=False) for it in lost],
        findings=[replace(damage, node=it.node, severity="unknown", evidence=it.path) for it in one_of_each_kind],
    )


def _nodes_of(folder: RunFolder) -> list[str] | None:
    return _column(folder, "nodes", "node") or _column(folder, "verdicts", "node")


def _with_verdict(folder: RunFolder, *verdicts: str) -> set[str]:
    nodes, given = (_column(folder, "verdicts", name) or () for name in ("node", "verdict"))
    return {node for node, verdict in zip(nodes, given, strict=False) if verdict in verdicts}


def _column(folder: RunFolder, table: str, name: str) -> list[Any] | None:
    with suppress(Damaged), folder.store.reading(folder.folder):
        return list(folder.read(table, [name])[name].to_pylist())
    return None
