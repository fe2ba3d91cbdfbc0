"""Looks up a metric by name: which direction is better, which part it tests, and whether it can only warn."""

import re
from collections.abc import Sequence
from functools import cache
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


class Meanings:
    def __init__(self, own: Sequence[MetricEntry] = ()) -> None:
        self._entries = [(Pattern(item.pattern, item.pattern.origin, re.IGNORECASE), item) for item in own] + _shipped()

    def of(self, name: str) -> Meaning:
        """`name` is BENCHMARK/METRIC. Each field comes from the first matching entry that sets it."""
        fitting = [entry for pattern, entry in self._entries if pattern.search(name)]

        def first(field: str) -> Any:
            return next((getattr(entry, field) for entry in fitting if getattr(entry, field) is not None), None)

        better = first("better") or "unknown"
        return Meaning(better, first("part"), better == "unknown" or bool(first("warn_only")))


@cache
def _shipped() -> list[tuple[Any, MetricEntry]]:
    """The entries of metrics.yaml. Unlike a user's patterns, these need no time limit."""
    entries = read_yaml(Path(configs.__file__).with_name("metrics.yaml"))
    return [(re.compile(item["pattern"], re.IGNORECASE), MetricEntry.model_validate(item)) for item in entries]
