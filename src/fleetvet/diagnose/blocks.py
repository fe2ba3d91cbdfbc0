"""Blocks of metrics, the unit of work wherever all nodes' values of a metric are needed at once."""

from collections.abc import Callable, Sequence
from itertools import chain

import numpy as np

from fleetvet.model.fleet import Fleet
from fleetvet.support.arrays import Flags, Floats, Indices
from fleetvet.support.parallel import compute_loaded

BLOCK_CELLS = 1 << 19  # 4 MB, so that a block and its temporaries stay in cache


def over_blocks(
    function: Callable[[Floats, Indices], Floats],
    fleet: Fleet,
    pools: Sequence[Sequence[int]],
    outputs: int,
    rows: Flags | None = None,
) -> Floats:
    """Apply `function` to all pools, giving [pool, output]. A pool is columns taken together, such as a metric's ranks.

    `function` is given a copy of the values [pool, sample] of the nodes in `rows`, and the numbers of those pools.
    """
    widths = np.fromiter(map(len, pools), np.intp, len(pools))
    columns, starts = np.fromiter(chain.from_iterable(pools), np.intp), widths.cumsum() - widths
    # A block has pools of one width, with about as many values each.
    depth_bits = np.frexp(np.maximum.reduceat(fleet.matrix.depths[columns], starts))[1]
    blocks = []
    for width, bits in sorted(set(zip(widths.tolist(), depth_bits.tolist(), strict=True))):
        numbers, step = np.flatnonzero((widths == width) & (depth_bits == bits)), max(1, BLOCK_CELLS // (width << bits))
        blocks += np.split(numbers, range(step, len(numbers), step))

    def load(block: Indices) -> tuple[Floats, Indices]:
        block_columns = columns[starts[block, None] + np.arange(widths[block[0]])]
        return fleet.matrix.packed(block_columns.ravel(), rows).reshape(len(block), -1), block

    result = np.empty((len(pools), outputs))
    for block, computed in zip(blocks, compute_loaded(function, load, blocks), strict=True):
        result[block] = computed
    return result
