"""Which comparisons a fleet needs. The work follows the values that there are, however ragged the fleet."""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from fleetvet.diagnose.peers.compare import Comparison, compare, is_alike_on_all_devices
from fleetvet.diagnose.peers.groups import FEWEST_PEERS, Group
from fleetvet.diagnose.peers.readings import read_siblings
from fleetvet.diagnose.peers.siblings import Series, Siblings, sort_into_siblings
from fleetvet.model.baseline import GroupBaseline
from fleetvet.model.config import Peers
from fleetvet.model.fleet import Fleet
from fleetvet.model.meanings import Meanings
from fleetvet.support.arrays import Indices
from fleetvet.support.parallel import compute_loaded

# In a group larger than this, series that few nodes have are compared on those nodes alone, about this many at a time.
BATCH_NODES = 64
RARE_BELOW = 1 / 32  # of the group


class Work(NamedTuple):
    group: Group
    siblings: Siblings
    baseline: GroupBaseline | None


def compare_all(
    fleet: Fleet,
    groups: Sequence[tuple[Group, GroupBaseline | None]],
    series: Sequence[Series],
    meanings: Meanings,
    limits: Peers,
) -> list[Comparison]:
    work = [
        Work(part, siblings, baseline)
        for group, baseline in groups
        for part, own in _parts_of(fleet, group, series, baseline)
        for siblings in sort_into_siblings(own, meanings)
    ]
    return compute_loaded(
        lambda loaded: compare(*loaded[0], loaded[1], limits),
        lambda one: (one, read_siblings(one.siblings, fleet, one.group.rows)),
        work,
    )


def holders_of(series: Sequence[Series], fleet: Fleet, rows: Indices) -> Indices:
    """Per series, how many of the nodes have any of its repeats."""
    by_column = fleet.matrix.holders(rows)
    holders = by_column[[one.columns[0] for one in series]]
    for number in np.flatnonzero(holders < len(rows)).tolist():
        if len(columns := series[number].columns) > 1 and by_column[columns[1:]].any():
            holders[number] = fleet.matrix.has_any(columns)[rows].sum()
    return holders


def _parts_of(
    fleet: Fleet, group: Group, series: Sequence[Series], baseline: GroupBaseline | None
) -> Iterator[tuple[Group, list[Series]]]:
    holders = holders_of(series, fleet, group.rows)
    held = [(series[number], int(holders[number])) for number in np.flatnonzero(holders).tolist()]
    held = [(one, nodes) for one, nodes in held if nodes > 1 or _has_a_reference(one, baseline)]
    fewest = max(FEWEST_PEERS, RARE_BELOW * len(group.rows)) if len(group.rows) > BATCH_NODES else 1
    yield group, [one for one, nodes in held if nodes >= fewest]
    rare = [one for one, nodes in held if nodes < fewest]
    if not rare:
        return
    first_holders = fleet.matrix.first_holders(group.rows).tolist()
    batches = defaultdict(list)
    for one in rare:
        batches[min(map(first_holders.__getitem__, one.columns)) // BATCH_NODES].append(one)
    for batch in batches.values():
        has = fleet.matrix.has_any([column for one in batch for column in one.columns])
        yield group.only(np.flatnonzero(has[group.rows])), batch


def _has_a_reference(series: Series, baseline: GroupBaseline | None) -> bool:
    """Other than peers."""
    return is_alike_on_all_devices(series.key) or bool(baseline and not math.isnan(baseline.normal_of(series.name)[0]))
