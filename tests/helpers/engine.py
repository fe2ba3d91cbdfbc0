"""Driving the engine from tests, without Prefect and without a new process."""

import json
from datetime import UTC, datetime, timedelta

import yaml

from fleetvet.model.config import load_config
from fleetvet.pipeline import check
from fleetvet.store import stages

FIRST_NIGHT = datetime(2026, 3, 1, 2, tzinfo=UTC)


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


def checked(folder, lines=None, **keys):
    """The `Results` of `fleetvet check`."""
    return check(configure(folder, lines, **keys))


def stored(folder, lines=None, night=0, **keys):
    """The `Results` of the stages of `fleetvet run`, on the given night."""
    run = stages.begin("nightly", configure(folder, lines, **keys), FIRST_NIGHT + timedelta(days=night))
    for stage in (stages.store_collection, stages.store_summaries, stages.store_diagnosis, stages.store_proposal):
        stage(run)
    return stages.commit(run)


def not_passing(results):
    return {node: verdict for node, verdict in results.verdicts.verdict.items() if verdict != "pass"}
