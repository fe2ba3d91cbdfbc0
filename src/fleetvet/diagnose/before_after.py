"""A node against its own figures from before the change."""

from collections import defaultdict
from collections.abc import Iterator
from statistics import median
from typing import NamedTuple

import numpy as np

from fleetvet.model.config import Peers
from fleetvet.model.fleet import Fleet
from fleetvet.model.meanings import Meanings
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


def figures_of(after: Fleet, before: Fleet, peers: Fleet, groups: dict[str, str], meanings: Meanings) -> list[Figure]:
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


def slower_than_before(figures: list[Figure], limits: Peers) -> Iterator[Finding]:
    """Two single runs differ by more than a node does from the median of many, so the limits are twice the peers'."""
    together: dict[tuple[str, str, str | None, int | None], list[Figure]] = defaultdict(list)
    for it in figures:
        if it.loss is not None:
            together[it.node, it.benchmark, it.device_kind, it.device].append(it)
    for (node, benchmark, kind, device), own in together.items():
        loss, worst = median(it.loss or 0 for it in own), max(own, key=lambda it: it.loss or 0)
        if loss >= 2 * limits.warn_from:
            is_sure = sum(it.readings for it in own if not it.warn_only) >= FEWEST_READINGS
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


def changed_identities(after: Fleet, before: Fleet) -> Iterator[Finding]:
    was = {(it.node, it.name, it.device_kind, it.device): it.value for it in before.attributes}
    for it in after.attributes:
        old = was.get((it.node, it.name, it.device_kind, it.device), it.value)
        if it.name in _IDENTITIES and old != it.value:
            what = f"{name_device(it.device_kind, it.device)} {it.name}".strip()
            yield Finding(
                node=it.node,
                check=BEFORE_AFTER,
                severity="info",
                device=it.device,
                device_kind=it.device_kind,
                message=f"{what} changed from {old} to {it.value}",
            )


def _samples(fleet: Fleet) -> dict[tuple[str, str, str | None, int | None], list[int]]:
    columns = defaultdict(list)
    for column, key in enumerate(fleet.parsed):
        columns[key.benchmark, key.metric, key.device_kind, key.device].append(column)
    return columns


def _median(fleet: Fleet, rows: list[int], columns: list[int]) -> float | None:
    values = fleet.matrix.by_key(columns, rows)
    return float(np.nanmedian(values)) if not np.isnan(values).all() else None
