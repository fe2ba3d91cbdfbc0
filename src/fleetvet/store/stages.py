"""The stages of a stored run. Each reads what the earlier ones wrote, so they pass only a small record between them."""

import platform
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from importlib.metadata import version
from pathlib import Path
from typing import Any

from fleetvet import __version__
from fleetvet.baseline.stage import propose_baseline
from fleetvet.collect.configured import collect_fleet
from fleetvet.config import Config
from fleetvet.diagnose.stage import diagnose
from fleetvet.inputs import Inputs
from fleetvet.publish.results import Results
from fleetvet.store.baselines import latest_promotions, number_proposal
from fleetvet.store.recall import failures_to_record, recall
from fleetvet.store.run import RunFolder
from fleetvet.store.store import FORMAT, Store
from fleetvet.summarize.stage import summarize
from fleetvet.urls import redact


@dataclass(frozen=True)
class Run:
    id: str
    kind: str
    as_of: datetime
    config: Config

    def folder(self) -> RunFolder:
        store = Store(self.config.store)
        return RunFolder(store, self.id, store.pending(self.id))


def begin(kind: str, config: Config, as_of: datetime) -> Run:
    return Run(Store(config.store, create=True).begin_run(as_of), kind, as_of, config)


def store_collection(run: Run, more_sources: Sequence[str] = ()) -> int:
    """Returns the number of nodes."""
    fleet = collect_fleet(run.config, more_sources)
    run.folder().write_fleet(fleet)
    return len(fleet.nodes)


def store_summaries(run: Run) -> None:
    folder = run.folder()
    folder.write_summaries(summarize(folder.read_fleet(), Inputs.read(run.config).rules.summary))


def store_diagnosis(run: Run) -> str:
    """Returns the headline."""
    folder, inputs = run.folder(), Inputs.read(run.config)
    promotions, past = latest_promotions(folder.store), recall(folder.store)
    diagnosis = diagnose(folder.read_fleet(), inputs, past, run.as_of)
    folder.write_diagnosis(diagnosis, run.as_of)
    held_against = {
        "rules": {path: Path(path).read_text(errors="replace") for path in run.config.rules},
        "given_baseline": inputs.baseline,
        "baselines_in_force": {group: promotion["baseline"] for group, promotion in promotions.items()},
    }
    folder.store.write_json(f"{folder.folder}/references.json", held_against)
    return diagnosis.verdicts.headline


def store_proposal(run: Run) -> None:
    folder = run.folder()
    verdicts = folder.read_diagnosis().verdicts
    folder.write_proposal(propose_baseline(folder.read_fleet(), verdicts, Inputs.read(run.config)))


def commit(run: Run) -> Results:
    """Makes the run visible, numbers its proposal, and returns all that there is to publish."""
    folder = run.folder()
    store, fleet, diagnosis = folder.store, folder.read_fleet(), folder.read_diagnosis()
    summaries, proposal, past = folder.read_summaries(), folder.read_proposal(), recall(folder.store)
    manifest = {
        "format": FORMAT,
        "run": run.id,
        "kind": run.kind,
        "as_of": run.as_of.isoformat(),
        "headline": diagnosis.verdicts.headline,
        "config": _without_secrets(run.config),
        "baselines_in_force": store.read_json(f"{folder.folder}/references.json")["baselines_in_force"],
        "versions": {"fleetvet": __version__, "python": platform.python_version()}
        | {package: version(package) for package in ("numpy", "dask", "pyarrow", "prefect")},
        "correctness_failures": failures_to_record(diagnosis.verdicts.all_findings(), fleet.attributes),
    }
    store.commit(run.id, manifest)
    number = number_proposal(store, run.id, run.as_of, run.config.adopt_baseline_within)
    return Results(fleet, summaries, diagnosis, proposal, past, run.as_of, run.id, number)


def abandon(run: Run) -> None:
    Store(run.config.store).abandon(run.id)


def _without_secrets(config: Config) -> dict[str, Any]:
    return config.model_dump(mode="json") | {
        "store": redact(config.store),
        "sources": list(map(redact, config.sources)),
    }
