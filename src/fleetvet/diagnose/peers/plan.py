"""Plans and runs the peer comparisons. The cost grows with the values present, even if nodes ran different tests."""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence

import numpy as np

from fleetvet.diagnose.peers.compare import Comparison, compare
from fleetvet.diagnose.peers.groups import FEWEST_PEERS, Group
from fleetvet.diagnose.peers.siblings import Readings, Siblings, read_siblings, sort_into_siblings
from fleetvet.diagnose.peers.yardsticks import is_alike_on_all_devices
from fleetvet.model.baseline import GroupBaseline
from fleetvet.model.config import Peers
from fleetvet.model.fleet import Fleet
from fleetvet.model.meanings import Meanings
from fleetvet.model.series import Series
from fleetvet.support.arrays import Indices
from fleetvet.support.parallel import compute_loaded

# In a group larger than this, series that few nodes have are compared on those nodes alone, about this many at a time.
BATCH_NODES = 64
RARE_BELOW = 1 / 32  # of the group

_Job = tuple[Group, Siblings, GroupBaseline | None]


def compare_all(
    fleet: Fleet,
    groups: Sequence[tuple[Group, GroupBaseline | None]],
    series: Sequence[Series],
    meanings: Meanings,
    limits: Peers,
) -> list[Comparison]:
    work = [
        (subgroup, siblings, baseline)
        for group, baseline in groups
        for subgroup, subset in _split_group(fleet, group, series, baseline)
        for siblings in sort_into_siblings(subset, meanings)
    ]

    def load(job: _Job) -> tuple[Group, Siblings, GroupBaseline | None, Readings, Peers]:
        group, siblings, baseline = job
        return group, siblings, baseline, read_siblings(siblings, fleet, group.rows), limits

    return compute_loaded(compare, load, work)


def holders_of(series: Sequence[Series], fleet: Fleet, rows: Indices) -> Indices:
    """Per series, how many of the nodes have any of its repeats."""
    by_column = fleet.matrix.holders(rows)
    holders = by_column[[item.columns[0] for item in series]]
    for number in np.flatnonzero(holders < len(rows)).tolist():
        if len(columns := series[number].columns) > 1 and by_column[columns[1:]].any():
            holders[number] = fleet.matrix.has_any(columns)[rows].sum()
    return holders


def _split_group(
    fleet: Fleet, group: Group, series: Sequence[Series], baseline: GroupBaseline | None
) -> Iterator[tuple[Group, list[Series]]]:
    holders = holders_of(series, fleet, group.rows)
    present = [(series[number], int(holders[number])) for number in np.flatnonzero(holders).tolist()]
    present = [(item, nodes) for item, nodes in present if nodes > 1 or _has_reference(item, baseline)]
    fewest = max(FEWEST_PEERS, RARE_BELOW * len(group.rows)) if len(group.rows) > BATCH_NODES else 1
    yield group, [item for item, nodes in present if nodes >= fewest]
    rare = [item for item, nodes in present if nodes < fewest]
    if not rare:
        return
    first_holders = fleet.matrix.first_holders(group.rows).tolist()
    batches = defaultdict(list)
    for item in rare:
        batches[min(map(first_holders.__getitem__, item.columns)) // BATCH_NODES].append(item)
    for batch in batches.values():
        has = fleet.matrix.has_any([column for item in batch for column in item.columns])
        yield group.only(np.flatnonzero(has[group.rows])), batch


def _has_reference(series: Series, baseline: GroupBaseline | None) -> bool:
    """True if a baseline or the node's other GPUs can be the reference."""
    return is_alike_on_all_devices(series.key) or bool(baseline and not math.isnan(baseline.normal_of(series.name)[0]))
