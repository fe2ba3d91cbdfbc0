"""A fleet's configuration file. docs/configuration.md explains each key."""

from collections.abc import Sequence
from datetime import date
from pathlib import Path
from typing import Annotated, Any, Literal, Self, TypeVar

from pydantic import AfterValidator, Field, ValidationError, field_validator, model_validator

from fleetvet.model import catalogue
from fleetvet.model.config.fabric import Fabric
from fleetvet.model.config.operation import Operation
from fleetvet.model.config.types import (
    FEW_NODES,
    Location,
    NodeSet,
    NodeSets,
    OneOrMore,
    Regex,
    Section,
    Share,
    as_list,
    few_enough,
)
from fleetvet.model.faults import CHECKS
from fleetvet.support.errors import InputError, suggest
from fleetvet.support.nodesets import expand
from fleetvet.support.urls import absolute
from fleetvet.support.yamlfile import read_yaml

_MOST_TOLD = 20
Schema = TypeVar("Schema", bound=Section)


class Peers(Section):
    by: OneOrMore[str] = ["sku"]
    warn_from: Share = 0.025
    fail_from: Share = 0.05

    @model_validator(mode="after")
    def _in_order(self) -> Self:
        if self.warn_from > self.fail_from:
            raise ValueError(f"warn_from ({self.warn_from}) is above fail_from ({self.fail_from})")
        return self


class MetricEntry(Section):
    pattern: Regex
    better: Literal["higher", "lower", "unknown", "ignore"] | None = None
    part: str | None = None
    warn_only: bool | None = None


class Waiver(Section):
    nodes: NodeSets
    check: str
    reason: str = Field(min_length=1)
    expires: date
    device: int | None = None
    metric: Regex | None = None
    max_loss: Share | None = None

    @field_validator("check")
    @classmethod
    def _names_a_check(cls, check: str) -> str:
        if check not in CHECKS:
            from importlib.metadata import entry_points

            if not entry_points(group="fleetvet.readers"):  # a plugin may have checks of its own
                hint = suggest(check.lower(), CHECKS) or f"; the checks are {', '.join(sorted(CHECKS))}"
                raise ValueError(f"there is no check named {check}{hint}")
        return check


class Config(Operation):
    store: Location = Field("fleetvet-store", validate_default=True)
    out: Location = Field("fleetvet-out", validate_default=True)
    sources: OneOrMore[Location] = []
    nodes: NodeSets = []
    rules: OneOrMore[Location] = []
    baseline: Location | None = None
    spec: Location | None = None
    adopt_baseline_within: Share | None = None
    attributes: Annotated[dict[NodeSet, dict[str, str]], FEW_NODES] = {}
    peers: Peers = Field(default_factory=Peers)
    metrics: list[MetricEntry] = []
    waivers: list[Waiver] = []
    faults: Annotated[dict[str, list[dict[str, Any]]], AfterValidator(catalogue.checked)] = {}

    @field_validator("waivers", mode="before")
    @classmethod
    def _waive_few_enough(cls, waivers: Any) -> Any:
        for_each = [one.get("nodes") for one in waivers if isinstance(one, dict)] if isinstance(waivers, list) else []
        few_enough([text for nodes in for_each for text in as_list(nodes)])
        return waivers

    @property
    def expected_nodes(self) -> list[str]:
        return [node for node_set in self.nodes for node in expand(node_set)]

    @property
    def listed_nodes(self) -> list[str]:
        return list(dict.fromkeys([*self.expected_nodes, *self.verified_nodes]))

    @property
    def fabric(self) -> Fabric:
        return (self.verify and self.verify.fabric) or Fabric()

    @property
    def fabric_nodes(self) -> list[str]:
        return self.verified_nodes or self.expected_nodes

    @property
    def not_evidence(self) -> set[str]:
        """Our own files, which may lie inside a source."""
        return {self.store, self.out, *self.rules, *filter(None, [self.baseline, self.spec])}


def load_config(path: Path | None, **overrides: str | Sequence[str] | None) -> Config:
    """Relative paths in the file start at the file, and those in `overrides` at the current folder."""
    document = (read_yaml(path) if path else None) or {}
    for section in ("verify", "slurm", "kubernetes"):
        if isinstance(document, dict) and document.get(section, {}) is None:
            document[section] = {}  # an empty section asks for the defaults
    if isinstance(document, dict) and isinstance(verify := document.get("verify"), dict) and "fabric" in verify:
        verify["fabric"] = {} if verify["fabric"] is None else verify["fabric"]
    config = validated(Config, document, path)
    given = {
        name: absolute(value) if isinstance(value, str) else [absolute(item) for item in value]
        for name, value in overrides.items()
        if value
    }
    return config.model_copy(update=given)


def validated(schema: type[Schema], document: Any, path: Path | None) -> Schema:
    try:
        return schema.model_validate({} if document is None else document, context=path)
    except ValidationError as error:
        raise InputError(f"{path}: {'; '.join(map(_explain, error.errors()[:_MOST_TOLD]))}") from error


def _explain(problem: Any) -> str:
    place = ".".join(map(str, problem["loc"]))
    cause = str(problem["msg"]).removeprefix("Value error, ")
    if problem["type"] not in ("value_error", "missing"):
        cause += f", not {problem['input']!r:.60}"
    return f"{place}: {cause}" if place else cause
