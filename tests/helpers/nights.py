"""Nights and repairs of a fleet whose verifier's results are synthetic, without Prefect."""

from datetime import timedelta

import numpy as np
import yaml
from engine import FIRST_NIGHT, configure

from fleetvet.model.verify_result import Result
from fleetvet.nodes.dispatch import Launched
from fleetvet.records import Attribute, Finding
from fleetvet.state import after_change as after
from fleetvet.state.change import Change
from fleetvet.store import stages

NODES = [f"n{number}" for number in range(1, 9)]
WRONG = Finding(node=None, check="matmul", severity="fail", message="a wrong product", device=1, device_kind="gpu")
# For the real verifier on a shared CPU, whose speeds say nothing.
SPEEDS_ONLY_WARN = [{"pattern": "^cpu-", "warn_only": True}]


def tiny_suite(folder):
    (folder / "tiny.yaml").write_text(yaml.safe_dump({"cases": [{"name": "tiny", "m": 5, "n": 7, "k": 9}]}))
    return str(folder / "tiny.yaml")


def result_file(run, node, speed=1.0, serial="A", findings=(), passive=False, more=None):
    result = Result(node, run.as_of.timestamp(), 0, not findings and not passive, passive=passive)
    noise = np.random.default_rng([int(node[1:]), int(run.as_of.timestamp())])
    for gpu in () if passive else range(2):
        result.add(Attribute(node, "serial", f"{serial}-{node}-{gpu}", gpu, "gpu"))
        result.add(Attribute(node, "uuid", f"uuid-{serial}-{node}-{gpu}", gpu, "gpu"))
        for kind in ("fp32", "bf16"):
            for sample in range(5):
                result.measurements[f"verify-matmul/{sample}/{kind}_flops:{gpu}"] = speed * noise.normal(1000, 1)
    result.measurements |= more or {}
    for finding in findings:
        result.add(finding)
    path = run.results_folder / node / ("passive" if passive else "") / "verify-result.json"
    path.parent.mkdir(parents=True)
    path.write_text(result.to_json())
    return str(path)


def begin(folder, day, kind="nightly", **keys):
    config = configure(folder, **{"verify": {"nodes": "n[1-8]"}} | keys)
    return stages.begin(kind, config, FIRST_NIGHT + timedelta(days=day), deployed=True)


def night(folder, day, tested=(), odd=None, **keys):
    """`odd` has, by node, the arguments of a result that is not healthy."""
    run = begin(folder, day, **keys)
    files = [result_file(run, node, **how) for node, how in ({node: {} for node in tested} | (odd or {})).items()]
    return finish(run, Launched(files))


def finish(run, launched=None):
    stages.store_collection(run, launched)
    for stage in (stages.store_summaries, stages.store_diagnosis, stages.store_proposal):
        stage(run)
    return stages.commit(run)


def repair(folder, day, part, result=None, hours_ago=0, **keys):
    """Of n1. With `result` None, the verifier gives nothing."""
    run = begin(folder, day, "after-change", **keys)
    change = Change(("n1",), "ticket 7", part, "quick", run.as_of - timedelta(hours=hours_ago))
    after.record_change(run, change)
    after.store_collection(run, change, Launched([] if result is None else [result_file(run, "n1", **result)]))
    stages.store_summaries(run)
    after.store_diagnosis(run, change)
    return after.commit(run, change)
