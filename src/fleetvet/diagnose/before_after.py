"""Diagnosis after a change, which also holds a node against its own figures from before it."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from datetime import datetime
from statistics import median
from typing import NamedTuple

import numpy as np

from fleetvet.diagnose.diagnosis import Diagnosis, diagnose
from fleetvet.diagnose.inputs import Inputs
from fleetvet.diagnose.past import Past
from fleetvet.diagnose.waivers import apply_waivers
from fleetvet.model.config import Peers
from fleetvet.model.fleet import Fleet
from fleetvet.model.keys import family_of
from fleetvet.model.layers import stacked
from fleetvet.model.meanings import Meanings
from fleetvet.model.verdicts import Verdicts
from fleetvet.records import Finding, name_device, on_device
from fleetvet.support.statistics import count

BEFORE_AFTER = "before-after"
FEWEST_READINGS = 3  # one noisy reading keeps no node out
_IDENTITIES = ("serial", "uuid", "model", "firmware", "driver", "sku")


class Figure(NamedTuple):
    node: str
    benchmark: str
    metric: str
    device_kind: str | None
    device: int | None
    before: float | None
    after: float
    peers: float | None
    loss: float | None  # of its speed, against `before`
    readings: int
    warn_only: bool


def diagnose_change(
    fleet: Fleet, peers: Fleet, before: Fleet, inputs: Inputs, past: Past, as_of: datetime
) -> tuple[Diagnosis, list[Figure]]:
    """Of the nodes in `fleet` alone: beside the stored evidence of their `peers`, and their own figures `before`."""
    whole = diagnose(together := stacked(fleet, peers), inputs, past, as_of)
    figures = _figures_of(fleet, before, peers, whole.peer_group, inputs.meanings)
    own = [*_slower_than_before(figures, inputs.config.peers), *_changed_identities(fleet, before)]
    findings = [one for node in fleet.nodes for one in whole.verdicts.findings[node] if _was_asked_for(one, fleet)]
    findings += [*apply_waivers(own, inputs.config.waivers, as_of.date()), *before.findings]
    kept = np.flatnonzero(whole.scores.node < len(fleet.nodes))  # the changed nodes come first
    columns = {name: getattr(whole.scores, name)[kept] for name in ("node", "subject", "score", "track")}
    groups = {node: group for node, group in whole.peer_group.items() if node in fleet.row_of}
    scores = replace(whole.scores, **columns)
    verdicts = Verdicts.of(fleet.nodes, findings)
    return replace(whole, verdicts=verdicts, scores=scores, peer_group=groups, beside=(together, whole)), figures


def _was_asked_for(finding: Finding, fleet: Fleet) -> bool:
    """The peers may have a suite that this test does not run. The state demands a test of what changed or failed."""
    family = family_of(finding.benchmark or "")
    if finding.evidence or not family or "verify-" in family or finding.check != "missing":
        return True
    row = fleet.row_of[finding.node or ""]
    return not fleet.has_results[row] or bool(fleet.matrix.has_any(fleet.columns_of_family.get(family, []))[row])


def _figures_of(after: Fleet, before: Fleet, peers: Fleet, groups: dict[str, str], meanings: Meanings) -> list[Figure]:
    """The median of each metric's samples. `groups` gives every node's peer group."""
    samples = [_samples(fleet) for fleet in (after, before, peers)]
    alike = {
        group: [row for row, node in enumerate(peers.nodes) if groups.get(node) == group]
        for group in {groups.get(node) for node in after.nodes}
    }
    figures = []
    for name, columns in samples[0].items():
        meaning = meanings.of(f"{name[0]}/{name[1]}")
        if meaning.better not in ("higher", "lower") or after.is_sensor[columns[0]]:
            continue
        usual = {group: _median(peers, rows, samples[2].get(name, [])) for group, rows in alike.items()}
        for row, node in enumerate(after.nodes):
            if (now := _median(after, [row], columns)) is None:
                continue
            was = _median(before, [before.row_of[node]], samples[1].get(name, [])) if node in before.row_of else None
            loss = _loss(was, now, meaning.better)
            readings = int(count(after.matrix.by_key(columns, [row]).ravel()))
            figures.append(Figure(node, *name, was, now, usual[groups.get(node)], loss, readings, meaning.warn_only))
    return figures


def _loss(was: float | None, now: float, better: str) -> float | None:
    if was is None or was <= 0 or (now == 0 and better == "lower"):
        return None
    return 1.0 if now <= 0 else 1 - (now / was if better == "higher" else was / now)


def _slower_than_before(figures: list[Figure], limits: Peers) -> Iterator[Finding]:
    """Two single runs differ by more than a node does from the median of many, so the limits are twice the peers'."""
    together: dict[tuple[str, str, str | None, int | None], list[Figure]] = defaultdict(list)
    for figure in figures:
        if figure.loss is not None:
            together[figure.node, figure.benchmark, figure.device_kind, figure.device].append(figure)
    for (node, benchmark, kind, device), own in together.items():
        loss, worst = median(figure.loss or 0 for figure in own), max(own, key=lambda figure: figure.loss or 0)
        if loss >= 2 * limits.warn_from:
            is_sure = sum(figure.readings for figure in own if not figure.warn_only) >= FEWEST_READINGS
            yield Finding(
                node=node,
                check=BEFORE_AFTER,
                severity="fail" if is_sure and loss >= 2 * limits.fail_from else "warn",
                device=device,
                device_kind=kind,
                benchmark=benchmark,
                metric=f"{benchmark}/{worst.metric}",
                value=worst.after,
                reference=worst.before,
                loss=loss,
                message=f"{benchmark}{on_device(kind, device)} is {loss:.0%} slower than before the change",
                action="Check the seating, cables and firmware of what was changed.",
            )


def _changed_identities(after: Fleet, before: Fleet) -> Iterator[Finding]:
    was = {(fact.node, fact.name, fact.device_kind, fact.device): fact.value for fact in before.attributes}
    for fact in after.attributes:
        old = was.get((fact.node, fact.name, fact.device_kind, fact.device), fact.value)
        if fact.name in _IDENTITIES and old != fact.value:
            what = f"{name_device(fact.device_kind, fact.device)} {fact.name}".strip()
            yield Finding(
                node=fact.node,
                check=BEFORE_AFTER,
                severity="info",
                device=fact.device,
                device_kind=fact.device_kind,
                message=f"{what} changed from {old} to {fact.value}",
            )


def _samples(fleet: Fleet) -> dict[tuple[str, str, str | None, int | None], list[int]]:
    columns = defaultdict(list)
    for column, key in enumerate(fleet.parsed):
        columns[key.benchmark, key.metric, key.device_kind, key.device].append(column)
    return columns


def _median(fleet: Fleet, rows: list[int], columns: list[int]) -> float | None:
    values = fleet.matrix.by_key(columns, rows)
    return float(np.nanmedian(values)) if not np.isnan(values).all() else None
