"""A configuration with the files that it names, read once."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from fleetvet.diagnose.rules.rule_file import Rules, read_rules
from fleetvet.model.baseline import read_baseline
from fleetvet.model.config import Config, load_config
from fleetvet.model.meanings import Meanings
from fleetvet.spec.spec_file import Spec, read_spec
from fleetvet.support.advice import options_for


@dataclass(frozen=True)
class Inputs:
    config: Config
    rules: Rules
    baseline: dict[str, float]
    meanings: Meanings
    spec: Spec | None = None
    options: Sequence[str] = ()  # with which a command finds this configuration and store

    @classmethod
    def load(cls, path: Path | None, **overrides: str | Sequence[str] | None) -> "Inputs":
        return cls.read(load_config(path, **overrides), path, bool(overrides.get("store")))

    @classmethod
    def read(cls, config: Config, path: Path | None = None, other_store: bool = False) -> "Inputs":
        baseline = read_baseline(Path(config.baseline) if config.baseline else None)
        spec = read_spec(Path(config.spec)) if config.spec else None
        options = options_for(path, config.store if other_store or not path else "")
        return cls(config, read_rules(map(Path, config.rules)), baseline, Meanings(config.metrics), spec, options)
