"""Which keys a rule's patterns select, and which of them a summary rule pools."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator

from fleetvet.diagnose.rules.rule_file import Rule, SummaryRule
from fleetvet.model.fleet import Fleet
from fleetvet.model.keys import family_of, without_rank
from fleetvet.records import Finding
from fleetvet.support.errors import suggest
from fleetvet.support.patterns import Pattern


def matches(pattern: Pattern, key: str) -> bool:
    return "/" in pattern and family_of(pattern) == family_of(key) and bool(key == pattern or pattern.search(key))


def columns_matching(pattern: Pattern, fleet: Fleet) -> list[int]:
    search, keys = pattern.search, fleet.keys
    candidates = fleet.columns_of_family.get(family_of(pattern), []) if "/" in pattern else []
    return [column for column in candidates if search(keys[column]) or keys[column] == pattern]


def columns_of(rule: Rule, fleet: Fleet) -> list[int]:
    return sorted({column for pattern in rule.patterns for column in columns_matching(pattern, fleet)})


def pools_of(rule: SummaryRule, fleet: Fleet) -> dict[str, list[int]]:
    """The columns that are pooled under each name in the rule's table, sorted by name."""
    pools = defaultdict(list)
    for column in columns_of(rule, fleet):
        pools[_pooled_name(fleet.keys[column], rule.aggregate)].append(column)
    return dict(sorted(pools.items()))


def _pooled_name(key: str, aggregate: bool | Pattern) -> str:
    if aggregate is False:
        return key
    if aggregate is True or not (spans := aggregate.search(key)):
        return without_rank(key)
    name, done = "", 0
    for start, end in sorted(spans[1:]):
        if start >= done:  # skip regex groups that did not match, and nested ones
            name, done = f"{name}{key[done:start]}*", end
    return name + key[done:]


def unmatched(rules: Iterable[Rule], fleet: Fleet) -> Iterator[Finding]:
    """Warn of each rule that matches no metric. If only some of its patterns match none, that is `info`."""
    for rule in rules:
        if idle := [pattern for pattern in rule.patterns if not columns_matching(pattern, fleet)]:
            whole = len(idle) == len(rule.patterns)
            what = f"rule {rule.name} in {rule.path}"
            what = f"{what} matches no metric: " if whole else f"{what} has patterns that match no metric: "
            yield Finding(
                node=None,
                check="rules",
                severity="warn" if whole else "info",
                metric=str(idle[0]),
                message=what + ", ".join(idle) + _suggest_metrics(idle[0], fleet),
                action="Correct the pattern, run the benchmark, or remove the rule.",
            )


def _suggest_metrics(pattern: str, fleet: Fleet) -> str:
    columns = fleet.columns_of_family.get(family_of(pattern), range(len(fleet.keys)))
    names = dict.fromkeys(without_rank(fleet.keys[column]) for column in columns)
    return suggest(re.sub(r"\\.|[.*+?()\[\]^$]", "", pattern).rstrip(":"), names, most=3)
