"""All that is known about the nodes in one run, with the measurements as one matrix."""

import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import numpy.typing as npt

from fleetvet import trace
from fleetvet.keys import RETURN_CODE, Key, family_of, parse_key, without_rank
from fleetvet.records import Attribute, Evidence, Finding

Floats = npt.NDArray[np.float64]
Flags = npt.NDArray[np.bool_]
Indices = npt.NDArray[np.intp]

# Readings that are no test's result have these for their benchmark.
MONITOR = "monitor"  # taken beside the tests: temperatures, power, error counts
INVENTORY = "inventory"  # taken once, at rest
SENSORS = (MONITOR, INVENTORY)
# Tools that report a node's state and test nothing. Each is also the name of its reader.
STATES = ("nvidia-smi", "rocm-smi", "kernel-log", "ibstat")
NCCL_GROUP = "nccl-group"  # runs over several nodes, whose figures belong to none of them
TRACE = trace.BENCHMARK  # of a user's job, which no two nodes share


@dataclass(frozen=True)
class Fleet:
    nodes: list[str]
    keys: list[str]
    values: Floats  # [node, key]; NaN where the node has no such measurement
    # [node, key]: which of the node's evidence a value came from. All zeros, and so free, with one file a node.
    origin: npt.NDArray[np.uint16]
    evidence: list[Evidence]  # each node's together, in the order of `nodes`; then the fleet's
    attributes: list[Attribute]
    findings: list[Finding]  # those that the readers made

    def by_key(self, columns: Indices | Sequence[int]) -> Floats:
        """[column, node], with each key's values next to each other in memory."""
        return np.ascontiguousarray(self.values[:, columns].T)

    @cached_property
    def parsed(self) -> list[Key]:
        return [parse_key(key) for key in self.keys]

    @cached_property
    def row_of(self) -> dict[str, int]:
        return {node: row for row, node in enumerate(self.nodes)}

    @cached_property
    def measured(self) -> Flags:
        return ~np.isnan(self.values)

    @cached_property
    def is_return_code(self) -> Flags:
        return np.array([key.metric == RETURN_CODE for key in self.parsed], dtype=bool)

    @cached_property
    def is_sensor(self) -> Flags:
        return np.array([key.benchmark in SENSORS or key.benchmark in STATES for key in self.parsed], dtype=bool)

    @cached_property
    def has_results(self) -> Flags:
        """Per node: some test reported."""
        has = np.asarray(self.measured.any(axis=1, where=~self.is_sensor))
        has[[self.row_of[item.node] for item in self.evidence if item.proves_correct and item.node]] = True
        return has

    @cached_property
    def columns_of_family(self) -> dict[str, list[int]]:
        columns = defaultdict(list)
        for column, key in enumerate(self.keys):
            if "/" in key:
                columns[family_of(key)].append(column)
        return dict(columns)

    @cached_property
    def columns_of_benchmark(self) -> dict[str, Indices]:
        columns = defaultdict(list)
        for column, key in enumerate(self.parsed):
            columns[key.benchmark].append(column)
        return {benchmark: np.array(found) for benchmark, found in columns.items()}

    @cached_property
    def first_evidence(self) -> Indices:
        """Per node, where its evidence starts in `evidence`."""
        rows = [self.row_of[item.node] for item in self.evidence if item.node is not None]
        return np.searchsorted(rows, np.arange(len(self.nodes)))

    def evidence_of(self, row: int, column: int) -> Evidence:
        return self.evidence[int(self.first_evidence[row]) + int(self.origin[row, column])]

    def attribute(self, name: str) -> dict[str, str]:
        """By node, for the nodes that have it."""
        return {item.node: item.value for item in self.attributes if item.name == name and item.device is None}

    def measurements_of(self, benchmark: str) -> dict[str, dict[str, float]]:
        """By node and key, for the nodes that have any."""
        columns = self.columns_of_benchmark.get(benchmark, np.empty(0, dtype=np.intp))
        found: dict[str, dict[str, float]] = defaultdict(dict)
        for row, index in np.argwhere(self.measured[:, columns]).tolist():
            found[self.nodes[row]][self.keys[columns[index]]] = float(self.values[row, columns[index]])
        return dict(found)

    def columns_where(self, metric: str) -> Indices:
        """Those whose metric, without benchmark and rank, fits a regular expression."""
        fits = re.compile(metric).fullmatch
        return np.flatnonzero([bool(fits(key.metric)) for key in self.parsed])

    def finding_at(self, row: int, column: int, **fields: Any) -> Finding:
        """A finding about one measurement."""
        key = self.parsed[column]
        about: dict[str, Any] = {
            "node": self.nodes[row],
            "device": key.device,
            "device_kind": key.device_kind,
            "benchmark": key.benchmark,
            "metric": without_rank(self.keys[column]),
            "value": float(self.values[row, column]),
            "evidence": self.evidence_of(row, column).path,
        }
        return Finding(**about | fields)

    def succeeded(self, benchmark: str) -> Flags:
        """Per node: the benchmark has a return code of 0 there."""
        columns = self.columns_of_benchmark[benchmark]
        return np.asarray((self.values[:, columns[self.is_return_code[columns]]] == 0).any(axis=1))
