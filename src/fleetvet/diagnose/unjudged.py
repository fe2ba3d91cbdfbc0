"""Nodes that sent no results, or had no peers, baseline or rule to compare with."""

from collections.abc import Collection, Sequence

import numpy as np

from fleetvet.diagnose.peers.compare import PEERS, Comparison
from fleetvet.diagnose.peers.groups import FEWEST_PEERS
from fleetvet.model.fleet import Fleet
from fleetvet.model.keys import STATES
from fleetvet.records import Finding
from fleetvet.support.arrays import Flags


def unjudged(
    fleet: Fleet,
    comparisons: Sequence[Comparison],
    held: Flags,
    findings: Sequence[Finding],
    took_part: Collection[str],
    watched: Collection[str],
) -> list[Finding]:
    """Missing evidence is never a pass, and neither is evidence that nothing was compared with."""
    held, found = held.copy(), []
    reported_state = {item.node for item in fleet.evidence if item.reader in STATES}
    on_baseline: dict[int, str] = {}
    for one in comparisons:
        if not fleet.is_sensor[one.siblings.series[0].columns[0]]:
            held[one.group.rows[one.held]] = True
            if one.against != PEERS:
                on_baseline |= dict.fromkeys(one.group.rows[one.held].tolist(), one.against)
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
            message = (
                f"its figures have nothing to be held against: no rule, no baseline and fewer than {FEWEST_PEERS} "
                "nodes of its kind; and no correctness check passed"
            )
            action = "Give a baseline, test more nodes of this kind, or run fleetvet verify on it."
            found.append(Finding(node=node, check="reference", severity="warn", message=message, action=action))
        elif node in watched:
            message, action = "no test ran on it; only its state was read", "Run a benchmark or fleetvet verify on it."
            found.append(Finding(node=node, check="reference", severity="warn", message=message, action=action))
        else:
            found.append(no_results(node, ", only its state" * (node in reported_state)))
    return found + [
        Finding(
            node=fleet.nodes[row], check="reference", severity="info", message=f"too few peers: held against {name}"
        )
        for row, name in on_baseline.items()
    ]


def no_results(node: str, detail: str = "") -> Finding:
    """No waiver is ever applied to this finding."""
    action = "Check that the node is up, and run the benchmarks on it."
    return Finding(node=node, check="missing", severity="unknown", message=f"it sent no results{detail}", action=action)


def _has_a_result(fleet: Fleet, node: str) -> bool:
    """A figure above zero or a passed check: return codes and sensors do not show that it works."""
    figures = fleet.matrix.by_key(np.flatnonzero(~fleet.is_sensor & ~fleet.is_return_code), [fleet.row_of[node]])
    return bool((figures > 0).any()) or any(item.proves_correct for item in fleet.evidence_by_node[node])
