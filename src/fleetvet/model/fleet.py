"""All that is known about the nodes in one run, with the measurements as one matrix."""

import re
from collections import defaultdict
from dataclasses import dataclass
from functools import cached_property
from itertools import chain
from typing import Any

import numpy as np

from fleetvet.model.keys import RETURN_CODE, SENSORS, STATES, Key, family_of, parse_key, without_rank
from fleetvet.model.matrix import Cells, Matrix
from fleetvet.records import Attribute, Evidence, Finding
from fleetvet.support.arrays import Flags, Indices


@dataclass(frozen=True)
class Fleet:
    nodes: list[str]
    keys: list[str]
    matrix: Matrix
    evidence: list[Evidence]  # each node's together, in the order of `nodes`; then the fleet's
    attributes: list[Attribute]
    findings: list[Finding]  # those that the readers made

    def value(self, row: int, column: int) -> float:
        """NaN where the node has no such measurement."""
        return self.matrix.cell(row, column)[0]

    @cached_property
    def parsed(self) -> list[Key]:
        return [parse_key(key) for key in self.keys]

    @cached_property
    def row_of(self) -> dict[str, int]:
        return {node: row for row, node in enumerate(self.nodes)}

    @cached_property
    def is_return_code(self) -> Flags:
        return np.array([key.metric == RETURN_CODE for key in self.parsed], dtype=bool)

    @cached_property
    def is_sensor(self) -> Flags:
        return np.array([key.benchmark in SENSORS or key.benchmark in STATES for key in self.parsed], dtype=bool)

    @cached_property
    def has_results(self) -> Flags:
        """Per node: some test reported."""
        has = self.matrix.has_any(np.flatnonzero(~self.is_sensor))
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
        return self.evidence[int(self.first_evidence[row]) + self.matrix.cell(row, column)[1]]

    @cached_property
    def evidence_by_node(self) -> defaultdict[str | None, list[Evidence]]:
        found = defaultdict[str | None, list[Evidence]](list)
        for item in self.evidence:
            found[item.node].append(item)
        return found

    def evidence_ids(self, cells: Cells) -> Indices:
        """Their places in `evidence`."""
        return np.asarray(self.first_evidence[cells.rows] + cells.origins)

    def members_of(self, run: Evidence) -> frozenset[str]:
        """A log may give a host's full name where its folder has the short one, or the other way round."""
        return frozenset(
            host if host in self.row_of else self._by_short_name.get(host.partition(".")[0], host) for host in run.group
        )

    @cached_property
    def _by_short_name(self) -> dict[str, str]:
        return {node.partition(".")[0]: node for node in self.nodes}

    @cached_property
    def tested_at(self) -> dict[str, float]:
        """By node, when its newest test was measured."""
        times = sorted((item.measured_at, item.node) for item in self.evidence if item.node and item.is_test)
        return {node: time for time, node in times}

    @cached_property
    def benchmark_times(self) -> dict[str, dict[str, float]]:
        """By node and benchmark, without its model: when it was measured."""
        found: dict[str, dict[str, float]] = defaultdict(dict)
        for benchmark, columns in self.columns_of_benchmark.items():
            rows = np.flatnonzero((origins := self.matrix.last_origins(columns[~self.is_sensor[columns]])) >= 0)
            for number in (self.first_evidence[rows] + origins[rows]).tolist():
                item = self.evidence[number]
                found[item.node or ""][benchmark.partition("/")[0] or item.reader] = item.measured_at
        return dict(found)

    @cached_property
    def node_attributes(self) -> dict[str, dict[str, str]]:
        """By name and node. Those of devices are left out."""
        found: dict[str, dict[str, str]] = defaultdict(dict)
        for item in self.attributes:
            if item.device is None:
                found[item.name][item.node] = item.value
        return dict(found)

    def attribute(self, name: str) -> dict[str, str]:
        """By node, for the nodes that have it."""
        return self.node_attributes.get(name, {})

    def measurements_of(self, benchmark: str) -> dict[str, dict[str, float]]:
        """By node and key, for the nodes that have any."""
        cells = self.matrix.cells(self.columns_of_benchmark.get(benchmark, ()))
        found: dict[str, dict[str, float]] = defaultdict(dict)
        for (row, column), value in zip(cells.positions(), cells.values.tolist(), strict=True):
            found[self.nodes[row]][self.keys[column]] = value
        return dict(found)

    def columns_where(self, metric: str) -> Indices:
        """Those whose metric, without benchmark and rank, fits a regular expression."""
        fitting = [
            self._columns_of_metric[name] for name in filter(re.compile(metric).fullmatch, self._columns_of_metric)
        ]
        return np.sort(np.array(list(chain.from_iterable(fitting)), dtype=np.intp))

    @cached_property
    def _columns_of_metric(self) -> dict[str, list[int]]:
        columns = defaultdict(list)
        for column, key in enumerate(self.parsed):
            columns[key.metric].append(column)
        return columns

    def finding_at(self, row: int, column: int, **fields: Any) -> Finding:
        """A finding about one measurement."""
        key = self.parsed[column]
        about: dict[str, Any] = {
            "node": self.nodes[row],
            "device": key.device,
            "device_kind": key.device_kind,
            "benchmark": key.benchmark,
            "metric": without_rank(self.keys[column]),
            "value": self.value(row, column),
            "evidence": self.evidence_of(row, column).path,
        }
        return Finding(**about | fields)

    def succeeded(self, benchmark: str) -> Flags:
        """Per node: the benchmark has a return code of 0 there."""
        columns = self.columns_of_benchmark[benchmark]
        return np.asarray((self.matrix.by_key(columns[self.is_return_code[columns]]) == 0).any(axis=0))
