"""A configuration with the files that it names, read once."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from fleetvet.diagnose.rules.rule_file import Rules, read_rules
from fleetvet.model.baseline import read_baseline
from fleetvet.model.config import Config, load_config
from fleetvet.model.meanings import Meanings


@dataclass(frozen=True)
class Inputs:
    config: Config
    rules: Rules
    baseline: dict[str, float]
    meanings: Meanings

    @classmethod
    def load(cls, path: Path | None, **overrides: str | Sequence[str] | None) -> "Inputs":
        return cls.read(load_config(path, **overrides))

    @classmethod
    def read(cls, config: Config) -> "Inputs":
        baseline = read_baseline(Path(config.baseline) if config.baseline else None)
        return cls(config, read_rules(map(Path, config.rules)), baseline, Meanings(config.metrics))
