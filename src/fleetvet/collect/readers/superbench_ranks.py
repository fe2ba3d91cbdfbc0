"""How the ranks and runs of one benchmark become keys. Nodes are alike, so this is worked out once per layout."""

from collections import defaultdict
from collections.abc import Callable
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from fleetvet.model.keys import RETURN_CODE, spell_key, without_rank
from fleetvet.support.arrays import Floats, Indices

REDUCERS: dict[str, Callable[[Floats], Any]] = {
    "avg": np.mean,
    "max": np.max,
    "min": np.min,
    "sum": np.sum,
    "last": lambda values: values[-1] + 0 * values.sum(),  # NaN if any rank's is, like the others
}


class Shape(NamedTuple):
    """One item of a results.json without its numbers."""

    benchmark: str
    metrics: tuple[str, ...]
    runs: tuple[int, ...]  # per metric
    reduce_ops: tuple[tuple[str, str | None], ...]


class Plan(NamedTuple):
    """The keys credited to one rank's file. Positions are in the list of all numbers of all ranks, in file order."""

    keys: tuple[str, ...]
    positions: Indices
    reduced: list[tuple[str, Indices]]  # the reducer and its positions for each of the last keys

    def values(self, flat: Floats) -> Floats:
        if not self.reduced:
            return flat[self.positions]
        return np.append(flat[self.positions], [REDUCERS[name](flat[positions]) for name, positions in self.reduced])


@lru_cache(maxsize=4096)
def plan_keys(ranks: tuple[tuple[int, tuple[Shape, ...]], ...], several_ranks: bool, all_succeeded: bool) -> list[Plan]:
    """A plan for each (rank number, shapes). Keys are those of SuperBench's summary, but with the real rank."""
    holders: dict[tuple[str, str], list[tuple[int, int, int]]] = defaultdict(list)  # (file, position, runs)
    reduce_ops: dict[tuple[str, str], str | None] = {}
    position = 0
    for file, (_, shapes) in enumerate(ranks):
        for shape in shapes:
            reduce_ops |= {(shape.benchmark, metric): name for metric, name in shape.reduce_ops}
            for metric, runs in zip(shape.metrics, shape.runs, strict=True):
                holders[shape.benchmark, metric].append((file, position, runs))
                position += runs
    plain: list[list[tuple[str, int]]] = [[] for _ in ranks]
    reduced: list[list[tuple[str, str, Indices]]] = [[] for _ in ranks]
    for (benchmark, metric), held in holders.items():
        most_runs = max(runs for _, _, runs in held)
        samples: list[int | None] = [None] if most_runs == 1 else list(range(most_runs))
        if (name := reduce_ops.get((benchmark, metric))) and metric != RETURN_CODE:
            for run, sample in enumerate(samples):
                positions = np.array([start + run for _, start, runs in held if run < runs])
                reduced[held[0][0]].append((spell_key(benchmark, metric, None, sample), name, positions))
            continue
        # A metric that one rank alone reports has no rank, unless the others may have lost it by failing.
        ranked = several_ranks and (len(held) > 1 or not (all_succeeded or without_rank(metric) != metric))
        for file, start, runs in held:
            rank = ranks[file][0] if ranked else None
            plain[file] += [(spell_key(benchmark, metric, rank, samples[run]), start + run) for run in range(runs)]
    return [
        Plan(
            (*(key for key, _ in own), *(key for key, _, _ in folded)),
            np.array([position for _, position in own], dtype=np.intp),
            [(name, positions) for _, name, positions in folded],
        )
        for own, folded in zip(plain, reduced, strict=True)
    ]
