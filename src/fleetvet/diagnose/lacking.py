"""Evidence that a node lacks: what is required of it, what its peers have, or anything to compare it with."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace

import numpy as np

from fleetvet.diagnose.peers.groups import Group
from fleetvet.model.fleet import Fleet
from fleetvet.model.keys import FABRIC, STATES, family_of
from fleetvet.model.selection import with_results
from fleetvet.model.verify_result import VERIFIED
from fleetvet.records import Finding
from fleetvet.support.arrays import Flags
from fleetvet.support.errors import suggest

_GATHER = "Run it on the node, and add its output to the sources."


def _missing(node: str, message: str, benchmark: str | None = None) -> Finding:
    return Finding(node=node, check="missing", severity="unknown", benchmark=benchmark, message=message, action=_GATHER)


def required_findings(fleet: Fleet, required: Sequence[str], took_part: Collection[str]) -> Iterator[Finding]:
    """Report nodes that lack a `required` result. Each names a reader, or a benchmark with or without its tag."""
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
            yield _missing(fleet.nodes[row], f"it has no {name} result, which the configuration requires{hint}", name)


def partly_verified(fleet: Fleet) -> Iterator[Finding]:
    """Report nodes whose only test was a partial `verify`. Peers cannot reveal it if all were run that way."""
    stopping = (finding for finding in fleet.findings if finding.severity in ("fail", "unknown"))
    explained = {(finding.node, finding.evidence) for finding in stopping}
    partial = {item for item in fleet.evidence if item.reader == VERIFIED and not item.proves_correct}
    tested = {item.node for item in with_results(fleet) - partial} if partial else set()
    tested |= {item.node for item in fleet.evidence if item.proves_correct}
    for item in fleet.evidence:
        if item in partial and item.node and item.node not in tested and (item.node, item.path) not in explained:
            finding = _missing(item.node, "its only test left some devices or cases out")
            yield replace(finding, action="Run the whole test on it: `fleetvet verify`.", evidence=item.path)


def lacking_beside_peers(fleet: Fleet, groups: Sequence[Group], took_part: Collection[str]) -> Iterator[Finding]:
    """Report nodes without a multi-node run or state report that half their peers have. Peer diagnosis skips these."""
    have: dict[str, set[str | None]] = defaultdict(set)
    tried: dict[str, set[str | None]] = defaultdict(set)
    for item in fleet.evidence:
        kind = "run with other nodes" if item.group else f"{item.reader} output" if item.reader in STATES else None
        if kind and item.reader != FABRIC:  # which leaves busy nodes out
            tried[kind].add(item.node)
            # The verifier runs whichever tools a node has, so their output is not expected of other nodes.
            if item.group or not item.command:
                have[kind].add(item.node)
    if took_part and "run with other nodes" in have:
        have["run with other nodes"].update(took_part)
    for kind, nodes in have.items():
        for group in groups:
            names = [fleet.nodes[row] for row in group.rows.tolist()]
            if 2 * len(nodes.intersection(names)) >= len(names):
                without = (node for node in names if node not in nodes and node not in tried[kind])
                yield from (_missing(node, f"it has no {kind}, which its peers have") for node in without)


def watched_only(fleet: Fleet, groups: Sequence[Group]) -> set[str]:
    """The nodes that have a tool's report of their state and no test, where their peers have no test either.

    What `verify --passive` gathers does not count: it stands in for a test that the node was too busy for.
    """
    watched = {item.node for item in fleet.evidence if item.reader in STATES and not item.command}
    mostly_untested = (group for group in groups if 2 * fleet.has_results[group.rows].sum() < len(group.rows))
    # An untested node may lack the data that shows its kind and end up in its own group, so check the whole fleet too.
    if 2 * fleet.has_results.sum() >= len(fleet.nodes):
        return set()
    names = {fleet.nodes[row] for group in mostly_untested for row in group.rows.tolist() if not fleet.has_results[row]}
    return names & watched


def unjudged(
    fleet: Fleet,
    held: Flags,
    findings: Sequence[Finding],
    took_part: Collection[str],
    watched: Collection[str],
) -> list[Finding]:
    """Missing evidence is never a pass, and neither is evidence that nothing was compared with."""
    held, found = held.copy(), []
    reported_state = {item.node for item in fleet.evidence if item.reader in STATES}
    stopping = [finding for finding in findings if finding.severity in ("fail", "unknown")]
    explained = {finding.node for finding in stopping if finding.waiver is None}
    dead = {
        node
        for node in {finding.node for finding in stopping} - explained
        if node and node not in took_part and node not in watched and not _has_a_result(fleet, node)
    }
    held[[fleet.row_of[node] for node in dead]] = False
    for row in np.flatnonzero(~held).tolist():
        node = fleet.nodes[row]
        if node in explained:
            continue
        if (fleet.has_results[row] or node in took_part) and node not in dead:
            message = "its speeds met no reference: it has no like node, and no baseline, spec or rule covers them"
            action = "Test a second node of its kind, or give a baseline or a spec."
            found.append(Finding(node=node, check="reference", severity="warn", message=message, action=action))
        elif node in watched:
            message, action = (
                "no test ran on it; only its state was read",
                "Benchmark it, or run `fleetvet verify`.",
            )
            found.append(Finding(node=node, check="reference", severity="warn", message=message, action=action))
        else:
            found.append(no_results(node, ", only its state" * (node in reported_state)))
    return found


def no_results(node: str, detail: str = "") -> Finding:
    """No waiver is ever applied to this finding."""
    action = "Check that the node is up, and run the benchmarks on it."
    return Finding(node=node, check="missing", severity="unknown", message=f"it sent no results{detail}", action=action)


def _has_a_result(fleet: Fleet, node: str) -> bool:
    """A figure above zero or a passed check: return codes and sensors do not show that it works."""
    figures = fleet.matrix.by_key(np.flatnonzero(~fleet.is_sensor & ~fleet.is_return_code), [fleet.row_of[node]])
    return bool((figures > 0).any()) or any(item.proves_correct for item in fleet.evidence_by_node[node])
