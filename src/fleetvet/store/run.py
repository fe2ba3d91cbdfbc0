"""One run's folder: what the stages write there, and reading it back."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import UTC, datetime

import msgspec
import numpy as np
import pyarrow as pa
from msgspec.structs import asdict, astuple

from fleetvet.diagnose.diagnosis import Diagnosis
from fleetvet.diagnose.scores import Scores, Subject
from fleetvet.diagnose.summaries import Summaries
from fleetvet.model.baseline import GroupBaseline, Proposal
from fleetvet.model.fleet import Fleet
from fleetvet.model.incidents import Covered, Doubt, time_at
from fleetvet.model.matrix import Cells, Filling, no_values
from fleetvet.records import Attribute, Evidence, Finding, Hardware
from fleetvet.store import tables
from fleetvet.store.format_1 import with_new_columns
from fleetvet.store.store import Store
from fleetvet.store.tables import findings_table, microseconds, repeat_rows, rows_of, table_of
from fleetvet.support.arrays import Indices, numbers_of
from fleetvet.support.parallel import compute_here

_TEXTS, _TIME = pa.list_(pa.string()), tables.VERDICTS.field("measured_at").type
_COVERAGE = pa.schema([("node", pa.string()), ("parts", _TEXTS), ("references", _TEXTS), ("measured_at", _TIME)])


class _AboutGroup(msgspec.Struct):
    nodes: int
    versions: dict[str, str]
    accepted: dict[str, float] = {}
    is_behind: bool = False


@dataclass(frozen=True)
class RunFolder:
    store: Store
    run: str
    folder: str

    @classmethod
    def committed(cls, store: Store, run: str) -> "RunFolder":
        return cls(store, run, f"runs/{run}")

    def write(self, name: str, table: pa.Table) -> None:
        self.store.write_table(f"{self.folder}/{name}.parquet", tables.with_run(self.run, table))

    def read(self, name: str, columns: list[str] | None = None, categories: list[str] | None = None) -> pa.Table:
        return self.store.read_table(f"{self.folder}/{name}.parquet", columns, categories)

    def _read_whole(self, name: str) -> pa.Table:
        return with_new_columns(name, self.read(name))

    def write_fleet(self, fleet: Fleet) -> None:
        nodes = table_of(tables.NODES, zip(fleet.nodes))
        keys = table_of(tables.KEYS, ((text, *key) for text, key in zip(fleet.keys, fleet.parsed, strict=True)))
        evidence = [(n, *item[:3], microseconds(item.measured_at), *item[4:]) for n, item in enumerate(fleet.evidence)]
        attributes = [(*fact[:-1], microseconds(fact.measured_at)) for fact in fleet.attributes]
        self.write("nodes", nodes)
        self.write("keys", keys.append_column("nodes", pa.array(fleet.matrix.holders(), pa.int32())))
        self.write("evidence", table_of(tables.EVIDENCE, evidence))
        self.write("attributes", table_of(tables.ATTRIBUTES, attributes))
        self.write("reader_findings", findings_table(fleet.findings))

        def write_part(number: int) -> None:
            cells = fleet.matrix.chunk(number)
            own = {"value": cells.values, "evidence_id": fleet.evidence_ids(cells).astype(np.int32)}
            table = pa.table(repeat_rows(nodes, cells.rows) | repeat_rows(keys, cells.columns) | own)
            self.write(f"measurements/part-{number:05d}", table)

        compute_here(write_part, range(fleet.matrix.chunk_count))

    def remove_measurements(self) -> None:
        """Before the fleet is written again, perhaps in fewer parts."""
        self.store.remove(f"{self.folder}/measurements")

    def read_evidence(self) -> list[Evidence]:
        rows = rows_of(tables.EVIDENCE, self._read_whole("evidence"))
        return [Evidence._make((*row[1:7], tuple(row[7]), *row[8:])) for row in rows]

    def read_findings(self, name: str = "findings") -> list[Finding]:
        table = self._read_whole(name).drop_columns("run")
        if strange := set(table.column_names).difference(tables.FINDINGS.names):
            raise ValueError(f"{name}.parquet has the column {min(strange)}")
        rows = table.to_pylist()
        return [Finding(**row | {name: tuple(row.get(name, ())) for name in ("group", "switches")}) for row in rows]

    def read_fleet(self) -> Fleet:
        """With no values, if its measurements were pruned."""
        nodes, key_table = self.read("nodes")["node"].to_pylist(), self.read("keys")
        keys = key_table["key"].to_pylist()
        evidence, parts = self.read_evidence(), self.store.files(f"{self.folder}/measurements")
        facts = rows_of(tables.ATTRIBUTES, self._read_whole("attributes"))
        attributes = [
            Attribute(node, name, value, device, kind, hardware and Hardware(**hardware), time)
            for node, name, value, device, kind, hardware, time in facts
        ]
        # The counts only choose how the values are held, so a run can do without them.
        holders = key_table["nodes"].to_numpy() if "nodes" in key_table.column_names else np.full(len(keys), len(nodes))
        filling, findings = Filling(len(nodes), holders), self.read_findings("reader_findings")
        fleet = Fleet(nodes, keys, no_values(len(nodes)), evidence, attributes, findings)
        column_of, first_evidence = {key: column for column, key in enumerate(keys)}, fleet.first_evidence

        def read_part(name: str) -> None:
            table = self.store.read_table(name, ["node", "key", "value", "evidence_id"], ["node", "key"])
            rows, columns = _numbered(table["node"], fleet.row_of), _numbered(table["key"], column_of)
            origins = (table["evidence_id"].to_numpy() - first_evidence[rows]).astype(np.uint16)
            filling.put(Cells(rows, columns, table["value"].to_numpy(), origins))

        compute_here(read_part, parts)
        return replace(fleet, matrix=filling.done())

    def write_summaries(self, summaries: Summaries) -> None:
        self.write("summaries", tables.summaries_table(summaries))
        self.write("rule_summaries", table_of(tables.RULE_SUMMARIES, summaries.rule_rows))

    def write_diagnosis(self, diagnosis: Diagnosis, as_of: datetime, measured_at: Mapping[str, float]) -> None:
        verdicts, scores = diagnosis.verdicts, diagnosis.scores
        rows = (
            (node, verdict, diagnosis.peer_group.get(node), as_of.astimezone(UTC), microseconds(measured_at.get(node)))
            for node, verdict in verdicts.verdict.items()
        )
        self.write("verdicts", table_of(tables.VERDICTS, rows))
        self.write("findings", findings_table(verdicts.all_findings()))
        columns = repeat_rows(table_of(tables.NODES, zip(scores.nodes)), scores.node)
        columns |= repeat_rows(table_of(tables.SUBJECTS, scores.subjects), scores.subject)
        self.write("scores", pa.table(columns | {"score": scores.score, "track": scores.track}))

    def read_scores(self, fleet: Fleet) -> Scores:
        table = self.read("scores")
        # A subject's scores lie together.
        described = table.select(tables.SUBJECTS.names).to_pandas().fillna({"device_kind": "", "device": -1})
        starts = (described != described.shift()).any(axis=1).to_numpy()
        subjects = [Subject(*row) for row in rows_of(tables.SUBJECTS, table.filter(starts))]
        rows, values = _numbered(table["node"].dictionary_encode(), fleet.row_of), table["score"].to_numpy()
        return Scores(fleet.nodes, subjects, rows, starts.cumsum() - 1, values, table["track"].to_numpy())

    def write_checks(self, diagnosis: Diagnosis) -> None:
        """What only the state would hold otherwise, so that a damaged one can be made again."""
        rows = ((node, *astuple(covered)) for node, own in diagnosis.coverage.items() for covered in own)
        self.write("coverage", table_of(_COVERAGE, rows))
        self.store.write_json(f"{self.folder}/doubts.json", {"doubts": msgspec.to_builtins(diagnosis.doubts)})

    def read_checks(self) -> tuple[dict[str, list[Covered]], dict[str, list[Doubt]]]:
        coverage, doubts = defaultdict(list), self.store.read_json(f"{self.folder}/doubts.json")["doubts"]
        for node, parts, references, time in rows_of(_COVERAGE, self.read("coverage")):
            coverage[node].append(Covered(tuple(parts), tuple(references), time_at(time or 0)))
        return coverage, msgspec.convert(doubts, dict[str, list[Doubt]])

    def write_figures(self, figures: Iterable[Sequence[object]]) -> None:
        self.write("before_after", table_of(tables.BEFORE_AFTER, figures))

    def write_proposal(self, proposal: Proposal) -> None:
        rows = (
            (group, key, baseline.values.get(key), *baseline.normals.get(key, (None, None)))
            for group, baseline in proposal.items()
            for key in baseline.values | baseline.normals
        )
        self.write("baseline", table_of(tables.BASELINE, rows))
        about = _AboutGroup.__struct_fields__
        groups = {group: {name: getattr(own, name) for name in about} for group, own in proposal.items()}
        self.store.write_json(f"{self.folder}/baseline_groups.json", groups)

    def read_proposal(self, name: str = "the proposal") -> Proposal:
        groups = self.store.read_json(f"{self.folder}/baseline_groups.json")
        about = msgspec.convert(groups, dict[str, _AboutGroup])
        proposal = {group: GroupBaseline(name, {}, **asdict(own)) for group, own in about.items()}
        for group, key, value, centre, spread in rows_of(tables.BASELINE, self.read("baseline")):
            if value is not None:
                proposal[group].values[key] = value
            if centre is not None:
                proposal[group].normals[key] = (centre, np.nan if spread is None else spread)
        return proposal


def _numbered(column: pa.ChunkedArray, number_of: dict[str, int]) -> Indices:
    """Of a dictionary column."""
    parts = [numbers_of(one.dictionary.to_pylist(), number_of)[one.indices.to_numpy()] for one in column.chunks]
    return np.concatenate([np.empty(0, dtype=np.intp), *parts])
