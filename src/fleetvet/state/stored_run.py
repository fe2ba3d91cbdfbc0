"""A run's dealings with the store: what it learns of earlier runs, and what it leaves for later ones."""

import platform
from collections.abc import Mapping
from dataclasses import asdict, replace
from datetime import UTC, datetime
from importlib.metadata import version

import msgspec
import pyarrow as pa

from fleetvet.diagnose.folding import fold_overlaps
from fleetvet.diagnose.health import reported_findings
from fleetvet.diagnose.inputs import Inputs
from fleetvet.diagnose.past import REMEMBERED_RUNS, Night, Past
from fleetvet.model.baseline import Proposal
from fleetvet.model.fleet import Fleet
from fleetvet.model.incidents import NEVER, Event, Incident, PastRun, Sign, State
from fleetvet.model.keys import GPU_COUNT, parse_key
from fleetvet.records import Finding
from fleetvet.state.advance import advance
from fleetvet.state.carry import Attendance, Cutoff
from fleetvet.state.judging import Judged, judge
from fleetvet.state.loading import load_state
from fleetvet.state.observation import Observation
from fleetvet.state.stored_evidence import StoredEvidence
from fleetvet.store.baselines import in_force, latest_promotions, number_proposal
from fleetvet.store.damage import about_damage, about_records
from fleetvet.store.documents import Document
from fleetvet.store.files import Damaged
from fleetvet.store.run import RunFolder
from fleetvet.store.store import AFTER_CHANGE, FORMAT, NIGHTLY, Store, time_of
from fleetvet.store.tables import microseconds
from fleetvet.support.urls import redact_all
from fleetvet.support.version import __version__


class StoredRun:
    def __init__(
        self, folder: RunFolder, inputs: Inputs, as_of: datetime, past_time: datetime | None, change: Event | None
    ) -> None:
        self.folder, self._store, self._inputs = folder, folder.store, inputs
        self._as_of, self._past_time, self._change = as_of, past_time, change
        if change:  # first of all, so that older evidence stops counting even if this run breaks
            self._store.add_event(msgspec.structs.replace(change, run=folder.run))
        self._loaded = load_state(self._store, past_time)
        self.state = advance(self._loaded.state, self._loaded.events)  # at the run's start
        self.cutoff = Cutoff(self.state, as_of - inputs.config.max_age)
        self.evidence = StoredEvidence(self._store, self.cutoff)
        self._damage: list[Finding] = []
        self._in_force: dict[str, int] = {}
        self._carried_from: list[str] = []
        self._recorded = {_name_of(one, sign) for one in self.state.incidents for sign in one.signs}

    def record_failures(self, fleet: Fleet) -> None:
        """Record the failures that the evidence shows by itself, since the run may break before its commit.

        Two kinds wait for the diagnosis: a run over several nodes blames nobody yet, and the spec or the peers may
        show that a count of GPUs is by design.
        """
        config, now = self._inputs.config, self._past_time or datetime.now(UTC)
        findings = [
            finding
            for finding in fold_overlaps(reported_findings(fleet))
            if not finding.group and parse_key(finding.metric or "").metric != GPU_COUNT
        ]
        self._record(Observation(fleet, findings, config, self._inputs.meanings, self._as_of, now))

    def _record(self, seen: Observation) -> None:
        failures = {_name_of(one, one.signs[0]): one for one in reversed(seen.failures.values())}
        if new := [failure for name, failure in reversed(failures.items()) if name not in self._recorded]:
            self._store.add_event(Event([], "", self._as_of, "", "failure", run=self.folder.run, failures=new))
            self._recorded.update(failures)

    def read_past(self, fleet: Fleet) -> Past:
        damaged: list[Damaged] = []
        promotions = latest_promotions(self._store, damaged)
        self._in_force = {group: promotion["baseline"] for group, promotion in promotions.items()}
        past, damage = read_past(self._store, self.state, promotions, fleet.tested_at)
        self._damage = damage + about_records(damaged, "it is not known which baseline is in force")
        return past

    def advance(self, seen: Observation, carried_over: bool) -> Judged:
        """Takes in the runs and events that came while this one was at work, and writes the next state."""
        self._record(seen)  # outside the run's folder too, which may be deleted
        loaded = load_state(self._store, self._past_time, self._loaded)
        damage = [*loaded.damage, *self._damage, *dict.fromkeys(self.evidence.damage)]
        # A finding about the fleet alone would leave each node's `pass` standing.
        for grave in [finding for finding in damage if finding.severity == "unknown"][:1]:
            damage += [replace(grave, node=node) for node in seen.fleet.nodes]
        self._carried_from = [run.id for run in self.state.runs if carried_over and not run.carried_on]
        run = PastRun(self.folder.run, bool(self._change))
        seen = replace(seen, findings=seen.findings + damage, run=run, carried_from=self._carried_from)
        judged = judge(loaded.state, loaded.events, seen)
        self._store.write_state(self.folder.run, judged.state)
        return judged

    def commit(self, headline: str, attendance: Attendance | None, drained: dict[str, str]) -> int | None:
        """Makes the run visible. Returns the number of its proposal."""
        store, run, inputs = self._store, self.folder.run, self._inputs
        in_force = {"baselines_in_force": self._in_force}
        documents: dict[str, Document] = {
            "attendance": {"attendance": attendance and asdict(attendance), "already_drained": drained},
            "references": {"rules": inputs.rules.texts, "given_baseline": inputs.baseline} | in_force,
        }
        for name, document in documents.items():
            store.write_json(f"{self.folder.folder}/{name}.json", document)
        manifest = {
            "format": FORMAT,
            "run": run,
            "kind": AFTER_CHANGE if self._change else NIGHTLY,
            "as_of": self._as_of.isoformat(),
            "ended": datetime.now(UTC).isoformat(),
            "attendance": attendance and str(attendance),
            "carried_from": self._carried_from,
            "headline": headline,
            "config": redact_all(inputs.config.model_dump(mode="json")),
            **in_force,
            "versions": {"fleetvet": __version__, "python": platform.python_version()}
            | {package: version(package) for package in ("numpy", "dask", "pyarrow", "prefect")},
        }
        store.commit(run, manifest)
        return number_proposal(store, run, self._as_of, inputs.config.adopt_baseline_within)


def _name_of(incident: Incident, sign: Sign) -> tuple[object, ...]:
    return incident.fault, sign.key, sign.stamp


def read_past(
    store: Store, state: State, promotions: dict[str, Document], tested_at: Mapping[str, float]
) -> tuple[Past, list[Finding]]:
    """Also returns a finding for any damage. Of the runs on one node's same evidence, only the last counts."""
    later = {node: microseconds(seconds) for node, seconds in tested_at.items()}
    runs, damage, nights = [], [], 0
    for run in reversed(state.runs):
        if nights < REMEMBERED_RUNS and run.id not in state.lost_runs:
            nights += not run.after_change  # a day of changes does not push the nights out
            try:
                with store.reading(f"runs/{run.id}"):
                    runs.append(_night(RunFolder.committed(store, run.id), later))
            except Damaged as error:
                damage.append(about_damage(error, "info", "trends leave this run out"))
    baselines: Proposal = {}
    for number in sorted({promotion["baseline"] for promotion in promotions.values()}):
        try:
            baselines |= in_force(store, {group: one for group, one in promotions.items() if one["baseline"] == number})
        except Damaged as error:
            cost = f"baseline {number} is in force, and without it a loss on every node would be missed"
            damage.append(
                about_damage(
                    error, "unknown", cost, "put the newest proposal in its place with `fleetvet baseline promote`"
                )
            )
    changed_at = {name: node.counts_from for name, node in state.nodes.items() if node.counts_from > NEVER}
    doubts = {
        name: [doubt for doubt in node.doubts if doubt.measured_at >= node.counts_from.timestamp()]
        for name, node in state.nodes.items()
        if node.doubts
    }
    failing = {incident.node for incident in state.open_incidents}
    return Past(runs[::-1], baselines, failing, doubts, changed_at, is_stored=True), damage


def _night(folder: RunFolder, later: dict[str, int | None]) -> Night:
    """`later` holds the time of each node's evidence in the runs after this one, and is brought up to date."""
    verdicts, scores = (
        folder.read("verdicts"),
        folder.read("scores", ["node", "reference", "track", "score"], ["node", "reference"]),
    )
    by_node = dict(zip(verdicts["node"].to_pylist(), verdicts["verdict"].to_pylist(), strict=True))
    times = dict(zip(by_node, verdicts["measured_at"].cast(pa.int64()).to_pylist(), strict=True))
    if repeated := {node for node, time in times.items() if time and time == later.get(node)}:
        import pyarrow.compute as pc  # slow to import, and `check` has no use for it

        # Counts stay: a busy node's counters are read each night, while the time of its test stands still.
        scores = scores.filter(~pc.field("node").isin(repeated) | pc.field("reference").isin([""]))
    later |= {node: time for node, time in times.items() if time}
    groups = dict(zip(by_node, verdicts["peer_group"].to_pylist(), strict=True))
    return Night(time_of(folder.run), by_node, scores["track"].to_numpy(), scores["score"].to_numpy(), groups)
