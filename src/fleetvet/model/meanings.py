"""What a metric's name says about it."""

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
        self._entries = [(Pattern(it.pattern, it.pattern.origin, re.IGNORECASE), it) for it in own] + _shipped()

    def of(self, name: str) -> Meaning:
        """Of BENCHMARK/METRIC."""
        fitting = [entry for pattern, entry in self._entries if pattern.search(name)]

        def first(field: str) -> Any:
            return next((getattr(entry, field) for entry in fitting if getattr(entry, field) is not None), None)

        better = first("better") or "unknown"
        return Meaning(better, first("part"), better == "unknown" or bool(first("warn_only")))


@cache
def _shipped() -> list[tuple[Any, MetricEntry]]:
    """Our own patterns need no limit on their time."""
    entries = read_yaml(Path(configs.__file__).with_name("metrics.yaml"))
    return [(re.compile(it["pattern"], re.IGNORECASE), MetricEntry.model_validate(it)) for it in entries]
