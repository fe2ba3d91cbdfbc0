"""A spec that one known-good node meets."""

from collections import defaultdict
from collections.abc import Iterator
from typing import Any

import numpy as np
import yaml

from fleetvet.model.fleet import Fleet
from fleetvet.model.keys import RETURN_CODE, spell_key, without_devices
from fleetvet.model.meanings import Meanings
from fleetvet.model.series import Series, series_of
from fleetvet.spec.bounds import readings_of
from fleetvet.spec.facts import Facts
from fleetvet.spec.judging import GPU_FACTS

MARGIN, UNSTEADY_MARGIN = 0.1, 0.3
MOST_PER_TEST = 8  # metrics of one benchmark and part; of a longer sweep, the largest are the steadiest
_VERSIONS = ("driver", "firmware")


def draft_spec(fleet: Fleet, node: str, meanings: Meanings) -> str:
    """As YAML."""
    facts, row = Facts(fleet), fleet.row_of[node]
    asked: dict[str, Any] = {"gpus": int(np.nan_to_num(facts.gpus_listed[row]) or facts.gpus_measured[row]) or None}
    asked["gpu_model"] = models[0] if len(models := facts.gpu_models(node)) == 1 else None
    for name, fact in GPU_FACTS.items():
        least = float(
            np.fmin.reduce(readings_of(fleet, facts.series(fact.metric), np.array([row])), None, initial=np.nan)
        )
        if least == least:
            asked[name] = bool(least) if name == "ecc" else round(least / (1024 if fact.scale > 1 else 1))
    rates = facts.port_rates[1][:, row]
    if fastest := np.fmax.reduce(rates, initial=0):  # slower ports are for storage or management
        asked |= {"ports": int((rates == fastest).sum()), "port_rate_gbps": float(fastest)}
    asked["burn_seconds"] = int(np.nan_to_num(facts.burn_seconds[row])) or None
    versions = {name: sorted({item.value for item in facts.attributes[name].get(node, ())}) for name in _VERSIONS}
    asked["versions"] = {name: own[0] if len(own) == 1 else own for name, own in versions.items() if own}
    for key, pattern, limit in _bounds(fleet, row, meanings):
        asked.setdefault(key, {})[pattern] = float(f"{limit:.3g}")
    stated = {name: value for name, value in asked.items() if value not in (None, {})}
    if not stated:
        raise ValueError(f"{node} has no facts and no speeds to draft a spec from")
    margins = f"{MARGIN:.0%}, or {UNSTEADY_MARGIN:.0%} for the host and disks"
    heading = f"# Drafted from {node!a}. Speeds have a margin of {margins}."
    return f"{heading}\n{yaml.safe_dump(stated, sort_keys=False, width=1000)}"


def _bounds(fleet: Fleet, row: int, meanings: Meanings) -> Iterator[tuple[str, str, float]]:
    """One for each metric, over all its devices."""
    series = [
        item for item in series_of(fleet) if not fleet.is_sensor[item.columns[0]] and item.key.metric != RETURN_CODE
    ]
    tests: dict[tuple[str, str | None, str], dict[str, list[float]]] = defaultdict(lambda: defaultdict(list))
    for item, value in zip(series, readings_of(fleet, series, np.array([row]))[:, 0].tolist(), strict=True):
        better, part, warn_only = meanings.of(spell_key(item.key.benchmark, item.key.metric))
        if value > 0 and better in ("higher", "lower") and not warn_only:
            tests[item.key.benchmark, part, better][_pattern_of(item)].append(value)
    for (_, part, better), metrics in tests.items():
        kept = 1 - (UNSTEADY_MARGIN if part in ("host", "disk") else MARGIN)
        for pattern in sorted(sorted(metrics, key=lambda pattern: min(metrics[pattern]))[-MOST_PER_TEST:]):
            if better == "higher":
                yield "at_least", pattern, min(metrics[pattern]) * kept
            else:
                yield "at_most", pattern, max(metrics[pattern]) / kept


def _pattern_of(series: Series) -> str:
    name = "/".join(filter(None, [series.key.benchmark, without_devices(series.key.metric)]))
    escaped = "".join(f"\\{sign}" if sign in ".^$*+?{}[]\\|()" else sign for sign in name)
    return f"^{escaped.replace('#', '[0-9]+')}(:|$)"
