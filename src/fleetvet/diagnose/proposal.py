"""The baseline that a run proposes."""

from collections.abc import Mapping, Sequence
from functools import partial
from itertools import compress

import numpy as np

from fleetvet.diagnose.baseline_values import generate_baseline
from fleetvet.diagnose.diagnosis import Diagnosis
from fleetvet.diagnose.inputs import Inputs
from fleetvet.diagnose.peers.groups import FEWEST_PEERS, group_nodes
from fleetvet.diagnose.peers.normal import learn, value_of
from fleetvet.diagnose.peers.plan import holders_of
from fleetvet.diagnose.peers.siblings import Readings, Siblings, read_siblings, sort_into_siblings
from fleetvet.diagnose.shared_findings import SHARED_LOSS
from fleetvet.model.baseline import GroupBaseline, Proposal
from fleetvet.model.fleet import Fleet
from fleetvet.model.series import series_of
from fleetvet.records import Finding
from fleetvet.support import progress
from fleetvet.support.arrays import Indices
from fleetvet.support.parallel import compute_loaded
from fleetvet.support.statistics import count


def propose_baseline(fleet: Fleet, diagnosis: Diagnosis, inputs: Inputs, with_normals: bool = True) -> Proposal:
    """From the nodes that did not fail. A group of which none is left gets no proposal."""
    progress.begin("Proposing a baseline")
    series = series_of(fleet) if with_normals else []
    proposal, verdicts = {}, diagnosis.verdicts
    for group in group_nodes(fleet, inputs.config.peers.by)[0]:
        fit = group.only(_fit_to_feed([verdicts.findings.get(fleet.nodes[row]) for row in group.rows]))
        if fleet.matrix.holders(fit.rows).any():
            rows = np.zeros(len(fleet.nodes), dtype=bool)
            rows[fit.rows] = True
            values = generate_baseline(fleet, inputs.rules, inputs.baseline, rows)
            usual = list(compress(series, 2 * holders_of(series, fleet, fit.rows) > len(fit.rows)))
            load = partial(_with_readings, fleet, fit.rows)
            learnt = compute_loaded(_normals, load, sort_into_siblings(usual, inputs.meanings))
            normals = {name: normal for own in learnt for name, normal in own.items()}
            proposal[group.name] = GroupBaseline(
                *("the proposal", values, normals, fit.usual_versions(), len(fit.rows)),
                accepted=diagnosis.losses_by_version.get(group.name, {}),
                is_behind=group.name in diagnosis.behind_inherited,
            )
    return proposal


def _fit_to_feed(findings: Sequence[Sequence[Finding] | None]) -> Indices:
    """A waiver keeps a node in service, not in the baseline. A slowed cohort feeds it only if no other node can."""
    judged = {node: own for node, own in enumerate(findings) if own is not None}  # a retired node is not
    sound = [node for node, own in judged.items() if not any(finding.severity == "fail" for finding in own)]
    unslowed = [node for node in sound if not any(finding.check == SHARED_LOSS for finding in judged[node])]
    return np.array(unslowed or sound, dtype=np.intp)


def _with_readings(fleet: Fleet, rows: Indices, siblings: Siblings) -> tuple[Siblings, Readings]:
    return siblings, read_siblings(siblings, fleet, rows)


def _normals(siblings: Siblings, readings: Readings) -> Mapping[str, tuple[float, float]]:
    normal, nodes = learn(readings.bad, readings.decimal_steps, siblings.metrics), count(readings.bad)
    centres = value_of(normal.centre, siblings.signs)
    spreads = np.where(nodes >= FEWEST_PEERS, np.maximum(normal.spread, normal.step / 2), np.nan)
    return {
        series.name: (float(f"{centre:.6g}"), spread)
        for series, centre, spread, holders in zip(siblings.series, centres, spreads.tolist(), nodes, strict=True)
        if 2 * holders > readings.bad.shape[1]
    }
