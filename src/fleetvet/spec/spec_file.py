"""A spec as the site writes it. docs/spec.md explains each key."""

from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any, Self

import numpy as np
from pydantic import Field, model_validator

from fleetvet.model.config import validated
from fleetvet.model.config.types import NodeSets, OneOrMore, Regex, Section
from fleetvet.model.fleet import Fleet
from fleetvet.model.hardware import is_in_name
from fleetvet.support.arrays import Indices
from fleetvet.support.errors import InputError
from fleetvet.support.nodesets import expand
from fleetvet.support.yamlfile import read_yaml

Amount = Annotated[float, Field(gt=0, allow_inf_nan=False)]
Limit = Annotated[float, Field(allow_inf_nan=False)]
Count = Annotated[int, Field(ge=0)]
Text = Annotated[str, Field(min_length=1)]


class Demands(Section):
    gpus: Count | None = None
    gpu_model: Text | None = None
    gpu_memory_gb: Amount | None = None
    pcie_width: Count | None = None
    pcie_generation: Count | None = None
    ecc: bool | None = None
    power_limit_w: Amount | None = None
    ports: Count | None = None
    port_rate_gbps: Amount | None = None
    burn_seconds: Amount | None = None
    versions: dict[str, OneOrMore[Text]] = {}
    at_least: dict[Regex, Limit] = {}
    at_most: dict[Regex, Limit] = {}


class Kind(Demands):
    nodes: NodeSets = []
    sku: OneOrMore[Text] = []

    @model_validator(mode="after")
    def _names_its_nodes(self) -> Self:
        if not self.nodes and not self.sku:
            raise ValueError("each kind needs nodes or sku")
        return self


class Spec(Demands):
    kinds: list[Kind] = []


def read_spec(path: Path) -> Spec:
    spec = validated(Spec, read_yaml(path), path)
    if spec == Spec():
        raise InputError(f"{path}: the spec asks nothing")
    return spec


def skus_of(fleet: Fleet) -> dict[str, str]:
    """By node, the text that a kind's `sku` is looked for in. A later attribute overrules an earlier."""
    names = ("gpu", "gpu_type", "gpu_model", "gpus", "sku")
    return {node: sku for name in names for node, sku in fleet.attribute(name).items()}


def demands_on(fleet: Fleet, spec: Spec) -> Iterator[tuple[Demands, Indices, bool]]:
    """Each set of demands, its nodes' rows, and whether they are of any kind. A later kind overrules an earlier."""
    skus, kinds_of = skus_of(fleet), defaultdict[str, list[int]](list)
    for number, kind in enumerate(spec.kinds):
        named, wanted = {node for nodes in kind.nodes for node in expand(nodes)}, kind.sku
        fitting = {sku for sku in set(skus.values()) if any(is_in_name(one, sku) for one in wanted)}
        for node in fleet.nodes:
            if (not kind.nodes or node in named) and (not wanted or skus.get(node) in fitting):
                kinds_of[node].append(number)
    rows = defaultdict(list)
    for row, node in enumerate(fleet.nodes):
        rows[tuple(kinds_of[node])].append(row)
    for numbers, own in rows.items():
        asked: dict[str, Any] = {}
        for layer in (spec, *(spec.kinds[number] for number in numbers)):
            for name in layer.model_fields_set & Demands.model_fields.keys():
                value = getattr(layer, name)
                asked[name] = asked.get(name, {}) | value if isinstance(value, dict) else value
        yield Demands.model_construct(**asked), np.array(own), bool(numbers)
