"""Each device against its own earlier scores. GPUs differ by 1% for life and repeat within 0.3%, so this sees most."""

from collections import defaultdict
from collections.abc import Iterator
from functools import cached_property
from typing import NamedTuple

import numpy as np

from fleetvet.diagnose.past import Past
from fleetvet.diagnose.peers.normal import doubt, robust_spread
from fleetvet.diagnose.scores import Scores
from fleetvet.support.arrays import Flags, Floats, Indices
from fleetvet.support.statistics import count, median, quantile

CLEAR = 5.0  # standard errors
LEAST_NOISE = 0.0005
FEWEST_FOR_OWN_NOISE = 8  # earlier runs
SHARED_FROM, FEWEST_SHARING = 1 / 4, 3  # a step on more of the nodes than this is no fault of each
_MEDIAN_VARIANCE = 1.57  # in those of a mean
_FEWEST_FOR_COMMON_STEP = 5  # scores

Test = tuple[str, str, str]  # peer group, benchmark and part


class Step(NamedTuple):
    score: int  # its place in the scores
    size: float  # a loss, in badness
    least: float  # the size from which it is clear of the noise
    runs: int  # that its level rests on
    is_shared: bool


class History:
    """The earlier values of tonight's scores."""

    def __init__(self, scores: Scores, past: Past) -> None:
        self.scores, self.past = scores, past

    @cached_property
    def earlier(self) -> Floats:
        """[score, run]"""
        return self.past.scores_of(self.scores.track)

    @cached_property
    def failed(self) -> Flags:
        """[node, run]. A night on which a node failed is no reference."""
        failed = [[run.verdicts.get(node) == "fail" for run in self.past.runs] for node in self.scores.nodes]
        return np.array(failed, dtype=bool).reshape(len(self.scores.nodes), len(self.past.runs))

    @cached_property
    def _outdated(self) -> Flags:
        """[node, run]: the run came before the node's last change."""
        changes = [self.past.changed_at.get(node) for node in self.scores.nodes]
        times = np.array([run.as_of.timestamp() for run in self.past.runs])
        return np.asarray(np.array([at.timestamp() if at else 0 for at in changes])[:, None] > times)

    @cached_property
    def _places(self) -> dict[Test, Indices]:
        """The scores of all devices in one test have one noise."""
        spans = defaultdict(list)
        for subject, span in zip(self.scores.subjects, self.scores.spans, strict=True):
            spans[subject[:3]].append(np.arange(span.start, span.stop))
        return {test: np.concatenate(own) for test, own in spans.items()}

    def _since_change(self, places: Indices) -> Floats:
        """[score, run] in badness, with tonight last. Evidence that was read again counts once."""
        earlier = np.where(self._outdated[self.scores.node[places]], np.nan, self.earlier[places])
        history = np.column_stack([earlier, self.scores.score[places]])
        history[:, :-1][(history[:, :-1] == history[:, 1:]) & (history[:, 1:] != 0)] = np.nan
        return np.asarray(-np.log1p(-np.minimum(history, 1 - 1e-7)))

    def steps(self, least: float) -> Iterator[Step]:
        """The scores that are at least `least` worse than their device's usual one."""
        for places in self._places.values() if self.past.runs else ():
            history, nodes = self._since_change(places), self.scores.node[places]
            history[:, :-1][self.failed[nodes]] = np.nan
            yield from _steps_in(history, places, nodes, least)

    def nodes_with_a_past(self) -> Iterator[tuple[Test, Indices]]:
        for test, places in self._places.items() if self.past.runs else ():
            nodes = self.scores.node[places]
            counts = ~(np.isnan(self.earlier[places]) | self.failed[nodes] | self._outdated[nodes])
            yield test, nodes[counts.any(axis=1)]

    def spike_size(self, test: Test) -> float:
        """How far single readings of a test stray by chance: those that are too fast, and dips that passed."""
        if (places := self._places.get(test)) is None:
            return 0.0
        history = self._since_change(places)
        strays = np.column_stack([-history[:, -1], history[:, :-1] - history[:, 1:]])
        by_node = np.zeros(len(self.scores.nodes) + 1)
        np.maximum.at(by_node, self.scores.node[places], np.nan_to_num(strays).max(axis=1))
        return float(np.sort(by_node)[-2])  # on one node alone it may have been a fault


def _steps_in(history: Floats, places: Indices, nodes: Indices, least: float) -> Iterator[Step]:
    spread, samples = robust_spread(np.diff(packed(history)).reshape(1, -1))
    if not samples[0]:
        return
    noise = max(float(spread[0] * doubt(float(samples[0]))) / np.sqrt(2), LEAST_NOISE)
    # The level is that of its better nights, so that a step does not become the usual within a few nights.
    earlier = np.sort(history[:, :-1], axis=1)
    runs = count(earlier)
    good = np.take_along_axis(earlier, np.where(runs > 2, np.maximum(runs // 4, 1), 0)[:, None], axis=1)
    better = np.count_nonzero(earlier <= good + max(4 * noise, least / 2), axis=1)
    level = quantile(earlier, better, 0.5)
    size = history[:, -1] - level
    if count(size) >= _FEWEST_FOR_COMMON_STEP:  # the peers' centre moves when nodes come and go
        size -= max(float(median(size[None])[0]), 0)
    own_noise = np.full(len(size), noise)
    if (known := np.flatnonzero((size >= least) & (runs >= FEWEST_FOR_OWN_NOISE))).size:
        own_noise[known] = np.maximum(noise, robust_spread(np.diff(packed(history[known, :-1])))[0] / np.sqrt(2))
    clear_from = CLEAR * own_noise * np.sqrt(1 + _MEDIAN_VARIANCE / np.maximum(better, 1))
    stepped = np.flatnonzero(size >= np.maximum(least, clear_from))
    is_shared = len(set(nodes[stepped].tolist())) > max(SHARED_FROM * len(np.unique(nodes)), FEWEST_SHARING - 1)
    for one in stepped.tolist():
        yield Step(int(places[one]), float(size[one]), float(clear_from[one]), int(better[one]), is_shared)


def packed(history: Floats) -> Floats:
    """Each row's scores move to its end."""
    return np.take_along_axis(history, np.argsort(~np.isnan(history), axis=1, kind="stable"), axis=1)
