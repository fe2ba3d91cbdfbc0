"""Blocks of metrics, the unit of work wherever all nodes' values of a metric are needed at once."""

from collections import defaultdict
from collections.abc import Callable, Sequence

import numpy as np

from fleetvet.fleet import Flags, Fleet, Floats, Indices
from fleetvet.parallel import compute

BLOCK_CELLS = 1 << 19  # 4 MB, so that a block and its temporaries stay in cache


def over_blocks(
    function: Callable[[Floats, Indices], Floats],
    fleet: Fleet,
    pools: Sequence[Sequence[int]],
    outputs: int,
    rows: Flags | None = None,
) -> Floats:
    """[pool, output]. A pool is the columns whose values count as one sample, such as the 8 ranks of a metric.

    `function` is given a copy of the values [pool, sample] of the nodes in `rows`, and the numbers of those pools.
    """
    by_width = defaultdict(list)
    for number, pool in enumerate(pools):
        by_width[len(pool)].append(number)
    blocks = []
    for width, numbers in by_width.items():
        step = max(1, BLOCK_CELLS // (width * len(fleet.nodes)))
        blocks += [np.array(numbers[start : start + step]) for start in range(0, len(numbers), step)]

    def work(block: Indices) -> Floats:
        values = fleet.by_key([column for number in block for column in pools[number]])
        return function((values if rows is None else values.compress(rows, axis=1)).reshape(len(block), -1), block)

    result = np.empty((len(pools), outputs))
    for block, computed in zip(blocks, compute(work, blocks), strict=True):
        result[block] = computed
    return result
