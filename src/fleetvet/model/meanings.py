"""Looks up a metric by name: which direction is better, which part it tests, and whether it can only warn."""

import re
from collections.abc import Sequence
from functools import cache, lru_cache
from pathlib import Path
from typing import Any, NamedTuple

from fleetvet import configs
from fleetvet.model.config import MetricEntry
from fleetvet.support.patterns import Pattern
from fleetvet.support.yamlfile import read_yaml


class Meaning(NamedTuple):
    better: str
    part: str | None
    warn_only: bool


# The shipped patterns tell numbers apart only as in h2d, p99.9 and 95.0, so all others count as 1.
# A test of all pairs has 100,000 names that differ in nothing else.
_PLAIN_NUMBER = re.compile(r"[0-8](?<![0-9]{2})(?:[0-9]+|(?<![02]))")

_Fields = tuple[str | None, str | None, bool | None]


class Meanings:
    def __init__(self, own: Sequence[MetricEntry] = ()) -> None:
        self._own = [(Pattern(item.pattern, item.pattern.origin, re.IGNORECASE), item) for item in own]

    def of(self, name: str) -> Meaning:
        """`name` is BENCHMARK/METRIC. Each field comes from the first matching entry that sets it."""
        fields = _shipped_fields(_PLAIN_NUMBER.sub("1", name))
        if self._own:
            fields = _fields_of(name, self._own, fields)
        return _meaning(*fields)


@cache
def _meaning(better: str | None, part: str | None, warn_only: bool | None) -> Meaning:
    return Meaning(better or "unknown", part, better in (None, "unknown") or bool(warn_only))


def _fields_of(
    name: str, entries: Sequence[tuple[Any, MetricEntry]], otherwise: _Fields = (None, None, None)
) -> _Fields:
    better, part, warn_only = otherwise
    for pattern, entry in reversed(entries):
        if pattern.search(name):
            better = better if entry.better is None else entry.better
            part = part if entry.part is None else entry.part
            warn_only = warn_only if entry.warn_only is None else entry.warn_only
    return better, part, warn_only


@lru_cache(1 << 16)
def _shipped_fields(name: str) -> _Fields:
    return _fields_of(name, _shipped())


@cache
def _shipped() -> list[tuple[Any, MetricEntry]]:
    """The entries of metrics.yaml. Unlike a user's patterns, these need no time limit."""
    entries = read_yaml(Path(configs.__file__).with_name("metrics.yaml"))
    return [(re.compile(item["pattern"], re.IGNORECASE), MetricEntry.model_validate(item)) for item in entries]
