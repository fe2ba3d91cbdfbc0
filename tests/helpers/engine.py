"""Driving the pipeline from tests, without Prefect and without a new process."""

import json
from datetime import UTC, datetime, timedelta

import yaml

from fleetvet.diagnose.inputs import Inputs
from fleetvet.model.config import load_config
from fleetvet.pipeline import Run, execute
from fleetvet.state.status import present_state
from fleetvet.store.store import Store

FIRST_NIGHT = datetime(2026, 3, 1, 2, tzinfo=UTC)


def at(day):
    return FIRST_NIGHT + timedelta(days=day)


def configure(folder, lines=None, **keys):
    """A configuration in `folder`, whose source is `folder`/data. `lines` become its results-summary.jsonl."""
    (folder / "data").mkdir(parents=True, exist_ok=True)
    if lines is not None:
        (folder / "data" / "results-summary.jsonl").write_text("".join(json.dumps(line) + "\n" for line in lines))
    if isinstance(keys.get("rules"), dict):
        (folder / "rules.yaml").write_text(yaml.safe_dump({"superbench": {"rules": keys["rules"]}}, sort_keys=False))
        keys["rules"] = "rules.yaml"
    if isinstance(keys.get("baseline"), dict):
        (folder / "baseline.json").write_text(json.dumps(keys["baseline"]))
        keys["baseline"] = "baseline.json"
    (folder / "fleet.yaml").write_text(yaml.safe_dump({"sources": "data", "store": "store", "out": "out", **keys}))
    return load_config(folder / "fleet.yaml")


def check(config):
    """The `Results` of `fleetvet check`."""
    return execute(Run(Inputs.read(config), keep=False, out=None))


def checked(folder, lines=None, **keys):
    return check(configure(folder, lines, **keys))


def stored(folder, lines=None, night=0, **keys):
    """The `Results` of `fleetvet run`, as of the given night."""
    return execute(Run(Inputs.read(configure(folder, lines, **keys)), past_time=at(night), out=None))


def state_of(folder):
    return present_state(Store(str(folder / "store")))[0]


def open_on(folder):
    """The nodes of the open incidents."""
    return sorted(incident.node or "" for incident in state_of(folder).open_incidents)


def not_passing(results):
    return {node: verdict for node, verdict in results.verdicts.verdict.items() if verdict != "pass"}
