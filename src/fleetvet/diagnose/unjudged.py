"""Nodes that nothing was held against."""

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
    explained = {it.node for it in findings if it.severity in ("fail", "unknown") and it.waiver is None}
    for row in np.flatnonzero(~held).tolist():
        node = fleet.nodes[row]
        if node in explained:
            continue
        if fleet.has_results[row] or node in took_part:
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
            message = "it sent no results" + ", only its state" * (node in reported_state)
            action = "Check that the node is up, and run the benchmarks on it."
            found.append(Finding(node=node, check="missing", severity="unknown", message=message, action=action))
    return found + [
        Finding(
            node=fleet.nodes[row], check="reference", severity="info", message=f"too few peers: held against {name}"
        )
        for row, name in on_baseline.items()
    ]
