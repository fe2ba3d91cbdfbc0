"""The baseline stage."""

from collections.abc import Mapping

import numpy as np

from fleetvet.baseline.generate import generate_baseline
from fleetvet.fleet import Fleet
from fleetvet.rules.rule_file import Rules
from fleetvet.verdicts import Verdicts


def propose_baseline(fleet: Fleet, verdicts: Verdicts, rules: Rules, previous: Mapping[str, float]) -> dict[str, float]:
    """From the nodes that did not fail. Empty when none of them has figures."""
    rows = np.array([verdicts.verdict[node] != "fail" for node in fleet.nodes]) & fleet.measured.any(axis=1)
    return generate_baseline(fleet, rules, previous, rows) if rows.any() else {}
