"""Nights and changes of a fleet whose verifier's results are synthetic, without Prefect."""

from datetime import timedelta

import numpy as np
import yaml
from engine import at, configure, state_of
from msgspec.structs import replace

from fleetvet.diagnose.inputs import Inputs
from fleetvet.model.incidents import Event
from fleetvet.model.verify_result import Result
from fleetvet.nodes.jobs import Busy
from fleetvet.pipeline import Run, execute
from fleetvet.records import Attribute, Finding
from fleetvet.state.events import clearance
from fleetvet.store.store import Store

NODES = [f"n{number}" for number in range(1, 9)]
WRONG = Finding(node=None, check="matmul", severity="fail", message="a wrong product", device=1, device_kind="gpu")
# For the real verifier on a shared CPU, whose speeds say nothing.
SPEEDS_ONLY_WARN = [{"pattern": "^cpu-", "warn_only": True}]


def tiny_suite(folder):
    (folder / "tiny.yaml").write_text(yaml.safe_dump({"cases": [{"name": "tiny", "m": 5, "n": 7, "k": 9}]}))
    return str(folder / "tiny.yaml")


def result_of(job, day, speed=1.0, serial="A", findings=(), passive=False, more=None):
    node = job.node
    result = Result(node, 0, job.seed, not findings and not passive, passive=passive)
    noise = np.random.default_rng([int(node[1:]), int(at(day).timestamp())])
    for gpu in () if passive else range(2):
        result.add(Attribute(node, "serial", f"{serial}-{node}-{gpu}", gpu, "gpu"))
        result.add(Attribute(node, "uuid", f"uuid-{serial}-{node}-{gpu}", gpu, "gpu"))
        for kind in ("fp32", "bf16"):
            for sample in range(5):
                result.measurements[f"verify-matmul/{sample}/{kind}_flops:{gpu}"] = speed * noise.normal(1000, 1)
    result.measurements |= more or {}
    for finding in findings:
        result.add(finding)
    return result


def planned(folder, day, answers=None, change=None, **keys):
    """A deployed run. `answers` has, by node, the arguments of its result or an exception; other nodes are busy."""

    def on_worker(job, _deadline):
        answer = (answers or {}).get(job.node, Busy())
        if isinstance(answer, BaseException):
            raise answer
        return result_of(job, day, **answer).to_json()

    keys = {name: value for name, value in ({"verify": {"nodes": "n[1-8]"}} | keys).items() if value is not None}
    inputs = Inputs.read(configure(folder, **keys))
    return Run(inputs, True, at(day), change, carry_over=True, on_worker=on_worker, home=folder / "home", out=None)


def night(folder, day, tested=(), odd=None, **keys):
    """`odd` has the answers of the nodes that are not healthy."""
    return execute(planned(folder, day, {node: {} for node in tested} | (odd or {}), **keys))


def changed(folder, day, part, result=None, hours_ago=0, node="n1", **keys):
    """`fleetvet after-change`. With `result` None, the node is busy."""
    change = Event([node], "ticket 7", at(day) - timedelta(hours=hours_ago), "operator", "change", part=part)
    return execute(planned(folder, day, {} if result is None else {node: result}, change, **keys))


def cleared(folder, day, *nodes):
    event = clearance(state_of(folder), list(nodes), "reseated")
    Store(str(folder / "store")).add_event(replace(event, at=at(day)))
