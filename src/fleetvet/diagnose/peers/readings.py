"""The values of a set of siblings, in the form in which they are compared."""

from typing import NamedTuple

import numpy as np

from fleetvet.diagnose.blocks import BLOCK_CELLS
from fleetvet.diagnose.peers.normal import Badness, badness, decimal_step, is_dead
from fleetvet.diagnose.peers.siblings import Series, Siblings
from fleetvet.model.fleet import Fleet
from fleetvet.support.arrays import Floats, Indices
from fleetvet.support.statistics import count, quantile

_FINE_STEP = 0.05


class Readings(NamedTuple):
    bad: Badness  # [series, node]: the median of the repeats
    # [series, node]: the badness that two thirds of the repeats reach, minus `bad`.
    # NaN with one repeat; None if every series has one.
    doubt_of_repeats: Badness | None
    decimal_steps: Floats  # [series]
    dead: dict[int, Indices]  # by series, the nodes that read no speed at all
    alive: Indices  # [series]: how many nodes read a positive value


@np.errstate(all="ignore")
def read_siblings(siblings: Siblings, fleet: Fleet, rows: Indices) -> Readings:
    series, signs = siblings.series, siblings.signs
    bad, steps = np.empty((len(series), len(rows)), dtype=np.float32), np.empty(len(series))
    doubt = np.full_like(bad, np.nan) if any(len(item.columns) > 1 for item in series) else None
    dead, alive = dict[int, Indices](), np.empty(len(series), dtype=np.intp)
    size = max(1, BLOCK_CELLS // len(rows))
    for block in (slice(start, start + size) for start in range(0, len(series), size)):
        typical, agreed = _combine_repeats(series[block], signs[block], fleet, rows)
        bad[block], steps[block] = badness(typical, signs[block]), decimal_step(typical)
        alive[block] = np.count_nonzero(typical > 0, axis=1)
        if (typical <= 0).any():
            # A time of zero also counts as no measurement, if most nodes take many ticks of the timer.
            is_long = (steps[block] < _FINE_STEP) & (2 * alive[block] > count(typical))
            no_speed = is_dead(typical, signs[block]) | ((typical == 0) & is_long[:, None])
            for number, nodes in enumerate(no_speed, block.start):
                if nodes.any():
                    dead[number] = np.flatnonzero(nodes)
        if doubt is not None and agreed is not None:
            doubt[block] = badness(agreed, signs[block]) - bad[block]
    return Readings(bad, doubt, steps, dead, alive)


def _combine_repeats(series: list[Series], signs: Floats, fleet: Fleet, rows: Indices) -> tuple[Floats, Floats | None]:
    """[series, node]: the median, and what two thirds of the repeats agree on."""
    some_rows = None if len(rows) == len(fleet.nodes) else rows
    typical = fleet.matrix.by_key([item.columns[0] for item in series], some_rows)
    repeated = [number for number, item in enumerate(series) if len(item.columns) > 1]
    if not repeated:
        return typical, None
    agreed = np.full_like(typical, np.nan)
    for number in repeated:
        sign = signs[number]
        best_first = np.sort(sign * fleet.matrix.by_key(series[number].columns, some_rows).T, axis=1)
        repeats = count(best_first)
        typical[number] = sign * quantile(best_first, repeats, 0.5)
        third = best_first[np.arange(len(rows)), np.maximum(repeats - 1, 0) // 3]
        agreed[number] = np.where(repeats > 1, sign * third, np.nan)
    return typical, agreed
