"""Rows and logs that repeat a measurement are its samples."""

from collections import Counter
from collections.abc import Sequence
from itertools import chain, islice

from fleetvet.fleet import INVENTORY, STATES
from fleetvet.keys import parse_key, spell_key, without_rank

Layout = tuple[str, ...]


def number_samples(layouts: Sequence[Layout]) -> Sequence[Layout]:
    """The keys of one node's files, with a sample number in each key that occurs more than once."""
    keys = list(chain.from_iterable(layouts))
    if len(set(keys)) == len(keys):
        return layouts
    series = [_series_of(key) for key in keys]
    totals, seen = Counter(series), Counter[tuple[str, str]]()
    for index, one in enumerate(series):
        if totals[one] > 1 and one[0] not in (INVENTORY, *STATES):  # a state has no samples: the last one counts
            keys[index] = spell_key(*one, sample=seen[one])
            seen[one] += 1
    numbered = iter(keys)
    return [tuple(islice(numbered, len(layout))) for layout in layouts]


def _series_of(key: str) -> tuple[str, str]:
    """The benchmark, and the metric with its rank."""
    parsed = parse_key(key)
    return parsed.benchmark or parsed.metric, parsed.metric + key[len(without_rank(key)) :]
