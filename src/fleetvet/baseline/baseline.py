"""A baseline: what the healthy nodes of one peer group reached."""

import math
from dataclasses import dataclass, field

from fleetvet.baseline.baseline_file import look_up


@dataclass(frozen=True)
class GroupBaseline:
    name: str  # for messages: "baseline 3"
    values: dict[str, float]  # SuperBench's baseline.json, for rules
    # For peer diagnosis, by key without the run: the centre, and the relative spread or NaN.
    normals: dict[str, tuple[float, float]] = field(default_factory=dict)
    versions: dict[str, str] = field(default_factory=dict)  # driver, firmware and torch at the time
    nodes: int = 0

    def normal_of(self, key: str) -> tuple[float, float]:
        return self.normals.get(key) or (look_up(self.values, key) or math.nan, math.nan)
