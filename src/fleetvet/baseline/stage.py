"""The baseline stage."""

from collections.abc import Mapping, Sequence
from functools import partial

import numpy as np

from fleetvet import progress
from fleetvet.baseline.baseline import GroupBaseline
from fleetvet.baseline.generate import generate_baseline
from fleetvet.fleet import Fleet, Indices
from fleetvet.inputs import Inputs
from fleetvet.parallel import compute
from fleetvet.peers.groups import FEWEST_PEERS, Group, group_nodes
from fleetvet.peers.normal import badness, learn, value_of
from fleetvet.peers.siblings import Siblings, read_siblings, series_of, sort_into_siblings
from fleetvet.records import Finding
from fleetvet.summarize.statistics import count
from fleetvet.verdicts import Verdicts

Proposal = dict[str, GroupBaseline]  # by peer group, largest first


def propose_baseline(fleet: Fleet, verdicts: Verdicts, inputs: Inputs, with_normals: bool = True) -> Proposal:
    """From the nodes that did not fail. A group of which none is left gets no proposal."""
    progress.begin("Proposing a baseline")
    all_siblings = sort_into_siblings(series_of(fleet), inputs.meanings) if with_normals else []
    proposal = {}
    for group in group_nodes(fleet, inputs.config.peers.by)[0]:
        kept = _fit_to_feed([verdicts.findings[fleet.nodes[row]] for row in group.rows])
        rows = np.zeros(len(fleet.nodes), dtype=bool)
        rows[group.rows[kept]] = True
        if rows.any() and fleet.measured[rows].any():
            values = generate_baseline(fleet, inputs.rules, inputs.baseline, rows)
            learnt = compute(partial(_normals, fleet, group.rows[kept]), all_siblings)
            normals = {name: normal for own in learnt for name, normal in own.items()}
            versions = {name: [own[node] for node in kept] for name, own in group.versions.items()}
            usual = Group(group.name, group.rows[kept], versions).usual_versions()
            proposal[group.name] = GroupBaseline("the proposal", values, normals, usual, len(kept))
    return proposal


def _fit_to_feed(findings: Sequence[Sequence[Finding]]) -> list[int]:
    """A waiver keeps a node in service, not in the baseline. A slowed cohort feeds it only if no other node can."""
    sound = [node for node, own in enumerate(findings) if not any(it.severity == "fail" for it in own)]
    return [node for node in sound if not any(it.check == "shared-loss" for it in findings[node])] or sound


def _normals(fleet: Fleet, rows: Indices, siblings: Siblings) -> Mapping[str, tuple[float, float]]:
    values = read_siblings(siblings, fleet, rows).typical
    bad = badness(values, siblings.signs)
    normal, nodes = learn(bad, values, siblings.metrics), count(bad)
    centres = value_of(normal.centre, siblings.signs)
    spreads = np.where(nodes >= FEWEST_PEERS, np.maximum(normal.spread, normal.step / 2), np.nan)
    return {
        series.name: (float(f"{centre:.6g}"), spread)
        for series, centre, spread, holders in zip(siblings.series, centres, spreads.tolist(), nodes, strict=True)
        if 2 * holders > len(rows)
    }
