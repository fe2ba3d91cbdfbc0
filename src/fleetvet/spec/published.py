"""Holds nodes to the figures that others have published for their GPU model: configs/published.yaml."""

import re
from collections import defaultdict
from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from fleetvet import configs
from fleetvet.model.fleet import Fleet
from fleetvet.model.hardware import is_in_name
from fleetvet.model.parts import advice_for
from fleetvet.model.references import PUBLISHED
from fleetvet.model.series import Series
from fleetvet.spec.bounds import Bound, Held
from fleetvet.spec.facts import Facts
from fleetvet.support.yamlfile import read_yaml

CHECK = "published"


@cache
def published() -> Any:
    return read_yaml(Path(configs.__file__).with_name("published.yaml"))


def hold_to_published(fleet: Fleet, series: Sequence[Series]) -> Held:
    found, facts, rows = Held(), Facts(fleet), defaultdict(list)
    for row, node in enumerate(fleet.nodes):
        sku = fleet.attribute("sku").get(node) or fleet.attribute("gpus").get(node) or ""
        names = facts.gpu_models(node) or [sku]
        if len(names) == 1 and names[0] and "MIG" not in sku:  # a slice of a GPU has a slice of its speed
            rows[_model_of(names[0])].append(row)
    for model in filter(None, rows):
        for name, (figure, _source) in published()["models"][model]["figures"].items():
            quantity = published()["quantities"][name]
            if own := [item for item in series if re.match(quantity["keys"], item.name)]:
                usual, share = float(figure) * float(quantity.get("scale", 1)), float(quantity["share"])
                why = f"under {share:.0%} of the {usual:g} that is published for the {model}"
                action = f"{advice_for(quantity['part'])} If it is built so, waive the check {CHECK}."
                found.hold(fleet, np.array(rows[model]), own, Bound(PUBLISHED, CHECK, share * usual, why, action))
    return found


@cache
def _model_of(name: str) -> str | None:
    fitting = (
        model for model, entry in published()["models"].items() if any(is_in_name(one, name) for one in entry["names"])
    )
    return next(fitting, None)
