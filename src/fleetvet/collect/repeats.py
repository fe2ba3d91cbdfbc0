"""Rows, logs and rounds that repeat a measurement become its samples."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from itertools import chain, islice

from fleetvet.collect.entry import Entry
from fleetvet.model.keys import INVENTORY, STATES, parse_key, spell_key, without_rank

Layout = tuple[str, ...]

# Copying a folder gives its files times this close together, in any order.
SAME_TIME_SECONDS = 600
ROUNDS_SECONDS = 12 * 3600  # how long a test of all pairs may take


def with_rounds_joined(entries: list[Entry]) -> list[Entry]:
    """A node's runs with different partners are one test, even where each round has a folder of its own."""
    joined = list(entries)
    newest: dict[object, Entry] = {}  # by node, and by node, group and benchmark
    in_groups = [index for index, entry in enumerate(entries) if entry.evidence.group]
    for index in sorted(in_groups, key=lambda index: -entries[index].evidence.measured_at):
        entry, evidence = entries[index], entries[index].evidence
        key = entry.keys and entry.keys[0 if entry.places is None else entry.places[0]]
        benchmark = key.partition("/")[0] if key else next((finding.benchmark for finding in entry.findings), "")
        newest_of_node = newest.setdefault(evidence.node, entry)
        newest_of_group = newest.setdefault((evidence.node, frozenset(evidence.group), benchmark), entry)
        if _is_later_run(newest_of_group, entry, SAME_TIME_SECONDS):
            joined[index] = entry._replace(
                evidence=evidence._replace(group=()), keys=(), places=None, values=entry.values[:0], findings=()
            )
        elif not _is_later_run(newest_of_node, entry, ROUNDS_SECONDS):
            joined[index] = entry._replace(run=f"{newest_of_node.run}#groups")
    return joined


def _is_later_run(entry: Entry, other: Entry, seconds: float) -> bool:
    return entry.run != other.run and entry.evidence.measured_at - other.evidence.measured_at >= seconds


def with_samples(entries: list[Entry]) -> list[Entry]:
    together: dict[tuple[str | None, str], list[int]] = defaultdict(list)
    for index, entry in enumerate(entries):
        if entry.repeatable and entry.keys:
            together[entry.evidence.node, entry.run].append(index)
    numbered = list(entries)
    known: dict[tuple[int, ...], Sequence[Layout]] = {}
    for indices in together.values():
        layouts = [entries[index].keys for index in indices]
        if (identity := tuple(map(id, layouts))) not in known:
            known[identity] = _number_samples(layouts)
        for index, keys in zip(indices, known[identity], strict=True):
            numbered[index] = entries[index]._replace(keys=keys)
    return numbered


def _number_samples(layouts: Sequence[Layout]) -> Sequence[Layout]:
    """The keys of one node's files, with a sample number in each key that occurs more than once."""
    keys = list(chain.from_iterable(layouts))
    if len(set(keys)) == len(keys):
        return layouts
    all_series = [_series_of(key) for key in keys]
    totals, seen = Counter(all_series), Counter[tuple[str, str]]()
    for index, series in enumerate(all_series):
        if totals[series] > 1 and series[0] not in (INVENTORY, *STATES):  # a state has no samples: the last one counts
            keys[index] = spell_key(*series, sample=seen[series])
            seen[series] += 1
    numbered = iter(keys)
    return [tuple(islice(numbered, len(layout))) for layout in layouts]


def _series_of(key: str) -> tuple[str, str]:
    """The benchmark, and the metric with its rank."""
    parsed = parse_key(key)
    return parsed.benchmark or parsed.metric, parsed.metric + key[len(without_rank(key)) :]
