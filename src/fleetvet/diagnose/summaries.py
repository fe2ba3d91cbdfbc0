"""Computes statistics over the fleet: a fixed set for every key, and those that summary rules ask for."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from fleetvet.diagnose.blocks import over_blocks
from fleetvet.diagnose.rules.matching import pools_of
from fleetvet.diagnose.rules.rule_file import SummaryRule
from fleetvet.model.fleet import Fleet
from fleetvet.support import progress
from fleetvet.support.arrays import Floats
from fleetvet.support.statistics import describe

STATISTICS = ("count", "mean", "std", "min", "p1", "p5", "p25", "p50", "p75", "p95", "p99", "max")


class RuleRow(NamedTuple):
    rule: str
    category: str
    metric: str  # "" for a rule that matches nothing
    statistic: str
    value: float | None


@dataclass(frozen=True)
class Summaries:
    keys: list[str]
    statistics: Floats  # [key, STATISTICS]
    rule_rows: list[RuleRow]


def summarize(fleet: Fleet, rules: Sequence[SummaryRule]) -> Summaries:
    progress.begin("Summarizing")
    each_key = list(zip(range(len(fleet.keys))))
    return Summaries(fleet.keys, _describe(fleet, each_key, STATISTICS), tabulate(fleet, rules))


def tabulate(fleet: Fleet, rules: Sequence[SummaryRule]) -> list[RuleRow]:
    rows = []
    for rule in rules:
        pools = pools_of(rule, fleet)
        table = dict(zip(pools, _describe(fleet, list(pools.values()), rule.statistics).tolist(), strict=True))
        rows += [
            RuleRow(rule.name, rule.category, metric, statistic, value)
            for metric, values in (table or {"": [None] * len(rule.statistics)}).items()
            for statistic, value in zip(rule.statistics, values, strict=True)
        ]
    return rows


def _describe(fleet: Fleet, pools: Sequence[Sequence[int]], names: Sequence[str]) -> Floats:
    return over_blocks(lambda values, _: describe(values, names), fleet, pools, len(names))
