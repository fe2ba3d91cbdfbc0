"""A baseline from a fleet's figures: SuperBench's `mean`, or with diagnosis rules its `fix_threshold`."""

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from functools import partial

import numpy as np

from fleetvet.diagnose.blocks import over_blocks
from fleetvet.diagnose.rules.matching import columns_of, matches, pools_of
from fleetvet.diagnose.rules.outcomes import figures_of
from fleetvet.diagnose.rules.rule_file import DiagnosisRule, Rules, SummaryRule
from fleetvet.model.baseline import look_up
from fleetvet.model.fleet import Fleet
from fleetvet.model.keys import INVENTORY, TRACE, without_rank
from fleetvet.support.arrays import Flags, Floats, Indices
from fleetvet.support.statistics import count, mean, median, to_places

SIGNIFICANT_DIGITS = 6


def generate_baseline(
    fleet: Fleet, rules: Rules, previous: Mapping[str, float], rows: Flags | None = None, places: int | None = None
) -> dict[str, float]:
    """Compute a baseline from the nodes in `rows`. A metric that `previous` has keeps its value."""
    all_pools = _pools(fleet, rules.summary, rows)
    pools = {name: pool for name, pool in all_pools.items() if not previous or look_up(previous, name) is None}
    judging = [rule for rule in rules.diagnosis if rule.patterns]
    covered = np.zeros((len(judging), len(pools)), dtype=bool)
    for covers, rule in zip(covered, judging, strict=True):
        # A pattern may name the pool, or only its members: mem-bw/h2d_bw:\d+ needs the pooled value too.
        columns = set(columns_of(rule, fleet))
        covers[:] = [
            not columns.isdisjoint(pool) or (len(pool) > 1 and any(matches(text, name) for text in rule.patterns))
            for name, pool in pools.items()
        ]
    wanted = np.flatnonzero(covered.any(axis=0)) if judging else np.arange(len(pools))
    names = np.array(list(pools), dtype=object)[wanted].tolist()
    average = partial(_average_block, judging, covered[:, wanted])
    exact = over_blocks(average, fleet, [pools[name] for name in names], 1, rows)[:, 0]
    rounded = (
        [float(f"{value:.{SIGNIFICANT_DIGITS}g}") for value in exact.tolist()]
        if places is None
        else to_places(exact, places)
    )
    # The fingerprints of a deterministic training run are compared for equality, and keep every digit.
    values = np.where(["deterministic" in name for name in names], exact, rounded).tolist()
    return {name: value for name, value in zip(names, values, strict=True) if math.isfinite(value)} | dict(previous)


def _pools(fleet: Fleet, rules: Sequence[SummaryRule], rows: Flags | None) -> dict[str, list[int]]:
    """The columns behind each baseline name. Without summary rules: every metric present, with its ranks pooled."""
    pools: dict[str, list[int]] = defaultdict(list)
    if not rules:
        for column in np.flatnonzero(fleet.matrix.holders(None if rows is None else np.flatnonzero(rows))).tolist():
            if fleet.parsed[column].benchmark not in (INVENTORY, TRACE):
                pools[without_rank(fleet.keys[column])].append(column)
    for rule in rules:
        for name, pool in pools_of(rule, fleet).items():
            # A name with * in it would match no key later, so each member gets the pool's value.
            for member in [name] if isinstance(rule.aggregate, bool) else [fleet.keys[column] for column in pool]:
                pools[member] = pool
    return pools


def _average_block(rules: Sequence[DiagnosisRule], covered: Flags, values: Floats, pools: Indices) -> Floats:
    for rule, covers in zip(rules, covered[:, pools], strict=True):
        if rule.criteria and covers.any():
            values[covers] = _fix_threshold(rule, values[covers])
    return mean(values)[:, None]


def _fix_threshold(rule: DiagnosisRule, values: Floats) -> Floats:
    """The values [pool, sample] that are kept, with NaN for the others."""
    kept = _drop_violations(rule, values.copy())
    # One reading of 5x lifts the mean so far that all healthy nodes violate the rule, and it alone would remain.
    if rule.function == "variance" and rule.criteria and (spoilt := 2 * count(kept) < count(values)).any():
        again = values[spoilt]
        deviations = figures_of(rule.function, again, median(again)[:, None])
        again[rule.criteria(deviations) | rule.criteria(-deviations)] = np.nan
        again = _drop_violations(rule, again)
        # With an even split, the median can lie far from every reading.
        kept[spoilt] = np.where(count(again)[:, None] > 0, again, kept[spoilt])
    return kept


def _drop_violations(rule: DiagnosisRule, values: Floats) -> Floats:
    unsettled = np.arange(len(values))
    while unsettled.size and rule.criteria:
        rest = values[unsettled]
        means = mean(rest)[:, None]
        violated = rule.criteria(figures_of(rule.function, rest, means)) & ~np.isnan(rest) & (means != 0)
        changed = violated.any(axis=1)
        unsettled = unsettled[changed]
        values[unsettled] = np.where(violated[changed], np.nan, rest[changed])
    return values
