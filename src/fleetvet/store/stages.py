"""The stages of a stored run. Each reads what the earlier ones wrote, so they pass only a small record between them."""

import platform
from dataclasses import asdict, dataclass
from datetime import UTC, datetime
from importlib.metadata import version
from itertools import compress
from pathlib import Path
from typing import Any

from fleetvet.collect.arrivals import listed_nodes, read_arrivals
from fleetvet.diagnose.diagnosis import Diagnosis, diagnose
from fleetvet.diagnose.inputs import Inputs
from fleetvet.diagnose.proposal import propose_baseline
from fleetvet.diagnose.summaries import summarize
from fleetvet.model.config import Config
from fleetvet.model.fleet import Fleet
from fleetvet.model.selection import only_nodes
from fleetvet.nodes.campaign import drained_in
from fleetvet.nodes.dispatch import Launched
from fleetvet.nodes.jobs import Job
from fleetvet.nodes.slurm import node_states
from fleetvet.publish.results import Results
from fleetvet.state.carry import Attendance, Limits, carry_over
from fleetvet.state.damage import STORE
from fleetvet.state.latest import last_findings, last_repairs, last_tested, latest_evidence
from fleetvet.state.layers import awaits_a_rerun, newest_tests
from fleetvet.state.recall import failures_to_record, recall
from fleetvet.store.baselines import latest_promotions, number_proposal
from fleetvet.store.run import RunFolder
from fleetvet.store.store import FORMAT, Store
from fleetvet.support.cluster import on_cluster
from fleetvet.support.nodesets import is_plain
from fleetvet.support.urls import redact
from fleetvet.support.version import __version__
from fleetvet.verify.remote import this_node


@dataclass(frozen=True)
class Run:
    id: str
    kind: str
    as_of: datetime
    config: Config
    deployed: bool = False  # unattended, so that old files must not pass for tonight's

    @property
    def carries_over(self) -> bool:
        return self.deployed or bool(self.config.verified_nodes)

    @property
    def results_folder(self) -> Path:
        return Path(self.config.out, "verify", self.id)

    def folder(self) -> RunFolder:
        store = Store(self.config.store)
        return RunFolder(store, self.id, store.pending(self.id))


def begin(kind: str, config: Config, as_of: datetime, deployed: bool = False) -> Run:
    return Run(Store(config.store, create=True).begin_run(as_of), kind, as_of, config, deployed)


def nightly_jobs(run: Run) -> list[Job]:
    """The longest untested first."""
    store = run.folder().store
    repairs = last_repairs(store)
    if not (nodes := run.config.verified_nodes):
        return [Job(this_node(), since=repairs.get(this_node()))]
    tested = last_tested(store, run.as_of - run.config.max_age)
    tested = {node: time for node, time in tested.items() if time >= repairs.get(node, 0)}
    return [Job(node, since=repairs.get(node)) for node in sorted(nodes, key=lambda node: tested.get(node, 0))]


def store_collection(run: Run, launched: Launched | None = None) -> int:
    """Returns the number of nodes."""
    config, folder, attendance = run.config, run.folder(), None
    launched = launched or Launched(drained=drained_in(node_states()) if config.uses_slurm else {})
    if run.carries_over:
        oldest = run.as_of - config.max_age
        stored = latest_evidence(folder.store, oldest)
        # Where the configuration lists the nodes, one that was taken off the list is gone.
        known = [] if listed_nodes(config) else _judged_before(stored)
        tonight = read_arrivals(config, launched.files, known)
        failed = [it for it in last_findings(folder.store, tonight.nodes, oldest) if awaits_a_rerun(it)]
        limits = Limits(oldest.timestamp(), last_repairs(folder.store), failed)
        stored = only_nodes(stored, tonight.nodes)
        fleet, attendance = carry_over(tonight, stored, config, limits, launched.left_out, run.deployed)
    else:
        fleet = read_arrivals(config, launched.files)
    folder.write_fleet(fleet)
    note_attendance(run, attendance, launched.drained)
    return len(fleet.nodes)


def _judged_before(stored: Fleet) -> list[str]:
    hidden = (it.node for it in stored.findings if it.node and it.check == STORE)
    return list(filter(is_plain, dict.fromkeys([*compress(stored.nodes, stored.has_results), *hidden])))


def note_attendance(run: Run, attendance: Attendance | None, drained: dict[str, str]) -> None:
    folder = run.folder()
    document = {"attendance": attendance and asdict(attendance), "already_drained": drained}
    folder.store.write_json(f"{folder.folder}/attendance.json", document)


def store_summaries(run: Run) -> None:
    folder = run.folder()
    with on_cluster(run.config.dask):
        folder.write_summaries(summarize(folder.read_fleet(), Inputs.read(run.config).rules.summary))


def store_diagnosis(run: Run) -> str:
    """Returns the headline."""
    folder, inputs = run.folder(), Inputs.read(run.config)
    fleet = folder.read_fleet()
    with on_cluster(run.config.dask):
        diagnosis = diagnose(fleet, inputs, recall(folder.store, newest_tests(fleet)), run.as_of)
    write_diagnosis(run, fleet, diagnosis, inputs)
    return diagnosis.verdicts.headline


def write_diagnosis(run: Run, fleet: Fleet, diagnosis: Diagnosis, inputs: Inputs) -> None:
    folder = run.folder()
    promotions = latest_promotions(folder.store)
    folder.write_diagnosis(diagnosis, run.as_of, newest_tests(fleet))
    held_against = {
        "rules": {path: Path(path).read_text(errors="replace") for path in run.config.rules},
        "given_baseline": inputs.baseline,
        "baselines_in_force": {group: promotion["baseline"] for group, promotion in promotions.items()},
    }
    folder.store.write_json(f"{folder.folder}/references.json", held_against)


def store_proposal(run: Run) -> None:
    folder = run.folder()
    verdicts = folder.read_diagnosis().verdicts
    with on_cluster(run.config.dask):
        folder.write_proposal(propose_baseline(folder.read_fleet(), verdicts, Inputs.read(run.config)))


def commit(run: Run) -> Results:
    """Makes the run visible, numbers its proposal, and returns all that there is to publish."""
    folder = run.folder()
    store, fleet, diagnosis = folder.store, folder.read_fleet(), folder.read_diagnosis()
    summaries, proposal, past = folder.read_summaries(), folder.read_proposal(), recall(folder.store)
    noted = store.read_json(f"{folder.folder}/attendance.json")
    attendance = Attendance(**noted["attendance"]) if noted["attendance"] else None
    drained = {node: reason for node, reason in noted["already_drained"].items() if node in fleet.row_of}
    manifest = {
        "format": FORMAT,
        "run": run.id,
        "kind": run.kind,
        "as_of": run.as_of.isoformat(),
        "ended": datetime.now(UTC).isoformat(),
        "attendance": attendance and str(attendance),
        "headline": diagnosis.verdicts.headline,
        "config": _without_secrets(run.config.model_dump(mode="json")),
        "baselines_in_force": store.read_json(f"{folder.folder}/references.json")["baselines_in_force"],
        "versions": {"fleetvet": __version__, "python": platform.python_version()}
        | {package: version(package) for package in ("numpy", "dask", "pyarrow", "prefect")},
        "correctness_failures": failures_to_record(diagnosis.verdicts.all_findings(), fleet, run.as_of),
    }
    store.commit(run.id, manifest)
    number = number_proposal(store, run.id, run.as_of, run.config.adopt_baseline_within)
    return Results(fleet, summaries, diagnosis, proposal, past, run.as_of, run.id, number, drained, attendance)


def abandon(run: Run) -> None:
    Store(run.config.store).abandon(run.id)


def _without_secrets(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _without_secrets(item) for key, item in value.items()}
    if isinstance(value, list):
        return list(map(_without_secrets, value))
    return redact(value) if isinstance(value, str) else value
