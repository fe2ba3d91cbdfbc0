"""Evidence that a node must have, because the configuration says so or because its peers have it."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence

import numpy as np

from fleetvet.diagnose.peers.groups import Group
from fleetvet.model.fleet import Fleet
from fleetvet.model.keys import STATES, family_of
from fleetvet.model.selection import with_results
from fleetvet.model.verify_result import VERIFIED
from fleetvet.records import Finding
from fleetvet.support.arrays import Flags
from fleetvet.support.errors import suggest

_GATHER = "Run it on the node, and add its output to the sources."


def _lacks(node: str, message: str, benchmark: str | None = None) -> Finding:
    return Finding(node=node, check="missing", severity="unknown", benchmark=benchmark, message=message, action=_GATHER)


def required_findings(fleet: Fleet, required: Sequence[str], took_part: Collection[str]) -> Iterator[Finding]:
    """A name is a reader's, or a benchmark's with or without its tag."""
    if not required:
        return
    has: dict[str, Flags] = defaultdict(lambda: np.zeros(len(fleet.nodes), dtype=bool))
    for item in fleet.evidence:
        if item.node and item.status == "complete":
            has[item.reader][fleet.row_of[item.node]] = True
    for benchmark, columns in fleet.columns_of_benchmark.items():
        for name in {benchmark, benchmark.partition("/")[0], family_of(benchmark)}:
            has[name] |= fleet.matrix.has_any(columns)
    for name in ("nccl-tests", "nccl-group") if took_part else ():
        has[name] |= np.array([node in took_part for node in fleet.nodes])
    known = list(has)
    for name in required:
        hint = "" if name in known else f", and neither has any other node{suggest(name, known)}"
        for row in np.flatnonzero(~has[name]).tolist():
            yield _lacks(fleet.nodes[row], f"it has no {name} result, which the configuration requires{hint}", name)


def partly_verified(fleet: Fleet) -> Iterator[Finding]:
    """`verify --device` leaves devices out, and all of a fleet may have been run that way."""
    explained = {(it.node, it.evidence) for it in fleet.findings if it.severity != "info"}
    partial = {it for it in fleet.evidence if it.reader == VERIFIED and not it.proves_correct}
    tested = {it.node for it in with_results(fleet) - partial} if partial else set()
    tested |= {it.node for it in fleet.evidence if it.proves_correct}
    for it in filter(partial.__contains__, fleet.evidence):
        if it.node and it.node not in tested and (it.node, it.path) not in explained:
            message, action = (
                "its only test left some devices or cases out",
                "Run fleetvet verify without --device or --case.",
            )
            yield Finding(
                node=it.node, check="missing", severity="unknown", message=message, action=action, evidence=it.path
            )


def lacking_beside_peers(fleet: Fleet, groups: Sequence[Group], took_part: Collection[str]) -> Iterator[Finding]:
    """Of the kinds whose figures peer diagnosis does not compare."""
    have: dict[str, set[str | None]] = defaultdict(set)
    tried: dict[str, set[str | None]] = defaultdict(set)
    for item in fleet.evidence:
        kind = "run with other nodes" if item.group else f"{item.reader} output" if item.reader in STATES else None
        if kind:
            tried[kind].add(item.node)
            # The verifier asks whichever tools a node has, so its answers set no standard for other nodes.
            if item.group or not item.command:
                have[kind].add(item.node)
    if took_part:
        have["run with other nodes"].update(took_part)
    for kind, nodes in have.items():
        for group in groups:
            names = [fleet.nodes[row] for row in group.rows.tolist()]
            if 2 * len(nodes.intersection(names)) >= len(names):
                without = (node for node in names if node not in nodes and node not in tried[kind])
                yield from (_lacks(node, f"it has no {kind}, which its peers have") for node in without)


def watched_only(fleet: Fleet, groups: Sequence[Group]) -> set[str]:
    """The nodes that have a tool's report of their state and no test, where their peers have no test either.

    What `verify --passive` gathers does not count: it stands in for a test that the node was too busy for.
    """
    watched = {it.node for it in fleet.evidence if it.reader in STATES and not it.command}
    mostly_untested = (group for group in groups if 2 * fleet.has_results[group.rows].sum() < len(group.rows))
    # A node without tests may lack what would show its kind, and so be in a group of its own.
    if 2 * fleet.has_results.sum() >= len(fleet.nodes):
        return set()
    names = {fleet.nodes[row] for group in mostly_untested for row in group.rows.tolist() if not fleet.has_results[row]}
    return names & watched
