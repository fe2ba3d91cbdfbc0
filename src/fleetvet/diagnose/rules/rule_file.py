"""Reading and checking rule files."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from difflib import get_close_matches
from pathlib import Path
from typing import Any

import numpy as np

from fleetvet.diagnose.rules.criteria import Array, Criteria, Stored
from fleetvet.support.errors import InputError, as_input_error, suggest
from fleetvet.support.limits import YAML_FILE, read_file
from fleetvet.support.patterns import Pattern
from fleetvet.support.yamlfile import read_yaml

FUNCTIONS = ("variance", "value", "failure_check", "multi_rules")
STATISTICS = ("count", "max", "mean", "min", "std")
_FIELDS = ("aggregate", "categories", "criteria", "function", "metrics", "statistics", "store")
_TRUTHS = {"true": True, "yes": True, "on": True, "false": False, "no": False, "off": False}


@dataclass(frozen=True)
class Rule:
    name: str
    path: Path
    category: str
    patterns: tuple[Pattern, ...]


@dataclass(frozen=True)
class SummaryRule(Rule):
    statistics: tuple[str, ...]
    aggregate: bool | Pattern


@dataclass(frozen=True)
class DiagnosisRule(Rule):
    function: str | None  # None, like `criteria`, in a rule that only stores values
    criteria: Criteria | None
    store: bool


@dataclass(frozen=True)
class Rules:
    summary: list[SummaryRule]
    diagnosis: list[DiagnosisRule]
    texts: dict[str, str]  # by file, for the store


def read_rules(paths: Iterable[Path]) -> Rules:
    """A rule with `statistics` is a summary rule, whichever file it is in."""
    rules = Rules([], [], {})
    for path in paths:
        labels: dict[str, Array | Stored] = {}  # a sample of what each stored rule gives
        rules.texts[str(path)] = (content := read_file(path, YAML_FILE)).decode(errors="replace")
        for name, fields in _rules_in(path, content).items():
            with as_input_error(f"{path}: rule {name}"):
                _check_fields(fields)
                if "statistics" in fields:
                    rules.summary.append(_summary_rule(str(name), path, fields))
                else:
                    rules.diagnosis.append(rule := _diagnosis_rule(str(name), path, fields, labels))
                    if rule.store:
                        labels[rule.name] = np.zeros(1) if rule.criteria else Stored([], np.zeros((0, 1)))
    return rules


def _rules_in(path: Path, content: bytes) -> dict[Any, Any]:
    match read_yaml(path, content):
        case {"superbench": {"rules": dict() as rules}} if rules:
            return rules
    raise InputError(f"{path}: no rules under superbench.rules")


def _check_fields(fields: Any) -> None:
    if not isinstance(fields, dict):
        raise ValueError("it must be a mapping with categories and metrics")
    # SuperBench ignores other fields, so files carry notes in them. Only a likely slip is refused.
    for field in fields:
        if field not in _FIELDS and (near := get_close_matches(str(field).lower(), _FIELDS, 1, cutoff=0.75)):
            raise ValueError(f"unknown field {field}; did you mean {near[0]}?")


def _summary_rule(name: str, path: Path, fields: dict[str, Any]) -> SummaryRule:
    statistics = _texts(fields, "statistics")
    for statistic in statistics:
        if statistic not in STATISTICS and not re.fullmatch(r"p(0?[1-9]|[1-9][0-9])", statistic):
            raise ValueError(f"unknown statistic {statistic}; choose from {', '.join(STATISTICS)} and p1 to p99")
    written = _text(fields, "aggregate", "false")
    aggregate = _TRUTHS[written.lower()] if written.lower() in _TRUTHS else Pattern(written, f"{path}: rule {name}")
    if isinstance(aggregate, Pattern) and not aggregate.groups:
        raise ValueError("aggregate must be true, false or a regular expression with a (group)")
    return SummaryRule(name, path, _text(fields, "categories"), _patterns(name, path, fields), statistics, aggregate)


def _diagnosis_rule(name: str, path: Path, fields: dict[str, Any], labels: dict[str, Array | Stored]) -> DiagnosisRule:
    category, store = _text(fields, "categories"), _TRUTHS.get(_text(fields, "store", "false").lower())
    if store is None:
        raise ValueError("store must be true or false")
    if store and "criteria" not in fields:
        return DiagnosisRule(name, path, category, _patterns(name, path, fields), None, None, store)
    function, text = _text(fields, "function"), _text(fields, "criteria")
    if function not in FUNCTIONS:
        raise ValueError(f"unknown function {function}{suggest(function.lower(), FUNCTIONS)}")
    try:
        criteria = Criteria.parse(text, labels if function == "multi_rules" else np.zeros(1))
    except ValueError as error:
        raise ValueError(f"criteria refused: {error}") from error
    patterns = () if function == "multi_rules" else _patterns(name, path, fields)
    return DiagnosisRule(name, path, category, patterns, function, criteria, store)


def _patterns(name: str, path: Path, fields: dict[str, Any]) -> tuple[Pattern, ...]:
    return tuple(Pattern(text, f"{path}: rule {name}") for text in _texts(fields, "metrics"))


def _text(fields: dict[str, Any], name: str, default: str | None = None) -> str:
    value = default if fields.get(name) is None else fields[name]
    if not isinstance(value, str):
        raise ValueError(f"{name} is missing" if value is None else f"{name} must be one value")
    return value


def _texts(fields: dict[str, Any], name: str) -> tuple[str, ...]:
    value = fields.get(name)
    values = value if isinstance(value, list) else [value]
    if not values or not all(isinstance(item, str) for item in values):
        raise ValueError(f"{name} must be one value or a list of values" if value else f"{name} is missing")
    return tuple(map(str, values))
