"""What one run saw: its failures, as incidents of one sign each, and the tests that can close older ones."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from functools import cached_property
from typing import NamedTuple

import numpy as np

from fleetvet.diagnose.health import CHECKS_OF_RESULTS
from fleetvet.diagnose.scores import Scores, Subject
from fleetvet.model.config import Config
from fleetvet.model.faults import STORE, kind_of
from fleetvet.model.fleet import Fleet
from fleetvet.model.incidents import (
    Covered,
    Doubt,
    Identity,
    Incident,
    PastRun,
    Sign,
    as_identity,
    identities_in,
    incident_id,
    time_at,
)
from fleetvet.model.keys import GPU_COUNT, Key, family_of, parse_key, spell_key
from fleetvet.model.meanings import Meaning, Meanings
from fleetvet.model.parts import whole_part
from fleetvet.model.verify_result import PASSIVE, VERIFIED
from fleetvet.records import IDENTITIES, Evidence, Finding

_SAME_MOMENT = timedelta(minutes=10)


class Reading(NamedTuple):
    key: Key
    value: float
    at: datetime
    checks_results: bool  # what was computed was compared, and was right


@dataclass(frozen=True)
class Observation:
    fleet: Fleet
    findings: list[Finding]
    config: Config
    meanings: Meanings
    as_of: datetime
    now: datetime  # a run's own tests end after its `as_of`
    scores: Scores | None = None
    run: PastRun | None = None  # None without a store
    carried_from: Iterable[str] = ()  # the runs whose evidence it took over
    ruled: Collection[str] = ()  # the benchmarks that rules judged
    coverage: Mapping[str, list[Covered]] = field(default_factory=dict)  # by node
    doubts: Mapping[str, list[Doubt]] = field(default_factory=dict)
    # Format 1 recorded no reboots, and its operators were never asked to answer for a relapse or a lost reference.
    lenient: bool = False

    def time_of(self, seconds: float) -> datetime:
        """The time, but never later than now: a failure that is dated in the future could never be shown fixed."""
        return time_at(min(seconds, self.now.timestamp()))

    @cached_property
    def failures(self) -> dict[Finding, Incident]:
        """Each finding that fails a node or a switch, as the incident that it would open."""
        failing = [
            finding for finding in self.findings if (finding.node or finding.switches) and finding.severity == "fail"
        ]
        racks = self.fleet.attribute("rack") if failing else {}
        return {finding: self._incident(finding, racks.get(finding.node or "")) for finding in failing}

    @cached_property
    def identities(self) -> dict[str, list[Identity]]:
        """By node. One that is in two places at once, as the serial 0 or that of a board with two GPUs, is left out."""
        places: dict[str, list[tuple[str, Identity]]] = defaultdict(list)
        for fact in self.fleet.attributes:
            if fact.name in IDENTITIES and fact.value.strip("0 "):
                at = self.time_of(fact.measured_at or self.fleet.tested_at.get(fact.node, 0))
                value = as_identity(fact.value)
                places[value].append((fact.node, Identity(fact.name, value, fact.device_kind, fact.device, at)))
        found = defaultdict(list)
        for seen in places.values():
            *others, (node, newest) = sorted(seen, key=lambda place: place[1].at)
            if not others or newest.at - others[-1][1].at > _SAME_MOMENT:
                found[node].append(newest)
        return found

    @cached_property
    def unshown(self) -> set[tuple[str | None, str | None]]:
        """The nodes and parts of which the spec asks a fact that the evidence does not show."""
        return {(one.node, one.part) for one in self.findings if one.check == "spec" and one.severity == "unknown"}

    def _incident(self, finding: Finding, rack: str | None) -> Incident:
        kind, benchmark, device = kind_of(finding), finding.benchmark or "", (finding.device_kind, finding.device)
        own = self.fleet.evidence if finding.switches else self.fleet.evidence_by_node[finding.node]
        shown_by = [item for item in own if item.path == finding.evidence]
        stamp = max((item.measured_at for item in shown_by or own), default=0) or self.as_of.timestamp()
        reader = shown_by[0].reader.replace(PASSIVE, VERIFIED) if shown_by else ""
        # A tool that breaks off early may not have said which of its tests it was running.
        is_named = benchmark in self.fleet.columns_of_benchmark or ":" not in benchmark or "/" in benchmark
        retest = benchmark and (f"{benchmark}/" if is_named or finding.metric else f"{family_of(benchmark)}:")
        part = whole_part(finding.part, finding.device_kind) if finding.part else finding.device_kind or "gpu"
        if kind == "failed test":
            part = finding.part or self.meanings.of(finding.metric or f"{benchmark}/").part or ""
            part = part or benchmark.partition("/")[0] or finding.device_kind or "node"
        sign = Sign(finding, self.time_of(stamp), round(stamp, 3), reader, retest)
        name = incident_id(finding.node or finding.switches, device, kind, part, sign.at.timestamp())
        # A device that was first seen later may have replaced the one that failed.
        by_then = (one for one in self.identities.get(finding.node or "", ()) if one.at <= sign.at + _SAME_MOMENT)
        identities = identities_in(by_then, *device)
        return Incident(name, finding.node, *device, kind, part, sign.at, finding, [sign], identities, rack)

    def meaning(self, key: Key) -> Meaning:
        return self.meanings.of(spell_key(key.benchmark, key.metric))

    def readings(self, node: str, benchmark: str = "", since: datetime | None = None) -> Iterator[Reading]:
        """The readings of the node, alone or with other nodes, in the benchmarks whose names begin with `benchmark`."""
        fleet, doubts = self.fleet, self._unsure.get(node, ())
        for name, columns in fleet.columns_of_benchmark.items() if None not in doubts else ():
            if not f"{name}/".startswith(benchmark) or name.partition("/")[0] in doubts:
                continue
            for row in self._rows_with.get(node, ()):
                values = fleet.matrix.by_key(columns, [row])[:, 0]
                for column, value in zip(columns.tolist(), values.tolist(), strict=True):
                    if value != value:
                        continue
                    item, key = fleet.evidence_of(row, column), fleet.parsed[column]
                    at = self.time_of(item.measured_at)
                    if (item.node == node or node in fleet.members_of(item)) and not (since and at < since):
                        checked = value > 0 if CHECKS_OF_RESULTS.fullmatch(key.metric) else item.proves_correct
                        yield Reading(key, value, at, checked)

    def evidence(self, node: str, since: datetime) -> list[Evidence]:
        """The node's complete evidence since that time; none if all its results are in doubt."""
        own = self.fleet.evidence_by_node[node] if None not in self._unsure.get(node, ()) else []
        return [item for item in own if item.status == "complete" and self.time_of(item.measured_at) >= since]

    def compared(self, node: str) -> list[Subject]:
        """The benchmarks and devices of the node that were held against its peers or a baseline."""
        if self.scores is None or (row := self.fleet.row_of.get(node)) is None:
            return []
        order, rows = self._scores_by_row
        start, stop = np.searchsorted(rows, [row, row + 1])
        subjects = [self.scores.subjects[number] for number in self.scores.subject[order[start:stop]].tolist()]
        return [subject for subject in subjects if subject.reference]

    @cached_property
    def _scores_by_row(self) -> tuple[np.ndarray, np.ndarray]:
        rows = self.scores.node if self.scores else np.empty(0, dtype=np.intp)
        order = np.argsort(rows, kind="stable")
        return order, rows[order]

    @cached_property
    def _rows_with(self) -> dict[str, set[int]]:
        rows = {node: {row} for node, row in self.fleet.row_of.items()}
        for item in self.fleet.evidence:
            for member in self.fleet.members_of(item) if item.group and item.node else ():
                rows.setdefault(member, set()).add(self.fleet.row_of[item.node or ""])
        return rows

    @cached_property
    def _unsure(self) -> dict[str | None, set[str | None]]:
        """By node, the benchmarks whose results are in doubt, and so pass nothing. None stands for all of them."""
        doubts = defaultdict[str | None, set[str | None]](set)
        for finding in self.findings:
            if finding.severity == "unknown" and not finding.waiver:
                if finding.check in ("devices", STORE) or parse_key(finding.metric or "").metric == GPU_COUNT:
                    doubts[finding.node].add(None)
                elif finding.benchmark:
                    doubts[finding.node].add(finding.benchmark.partition("/")[0])
        return doubts
