"""A server, and workers under different node names."""

import json
import os
import signal
import subprocess
import sys
from contextlib import ExitStack, suppress
from itertools import product
from pathlib import Path

import psutil
import pytest
from engine import configure
from nights import tiny_suite
from services import prefect_api, running, wait_for
from support import FLEETVET, ROOT, fleetvet, verdicts_in
from verify.sabotage import FLIP, sabotaged

# `fleetvet`, with a clock for the deadline that leaps when a file appears, so that no test waits for one.
WITH_A_LEAPING_CLOCK = """
import os, time, types
from fleetvet.support import commands
commands.time = types.SimpleNamespace(monotonic=lambda: time.monotonic() + 3600 * os.path.exists("leap"))
from fleetvet.cli import main
main()
"""


@pytest.fixture(scope="module")
def api(prefect_env):
    with prefect_api(prefect_env["PREFECT_API_URL"]) as client:
        yield client


def deployments(api):
    return {it["name"]: it for it in api.post("/deployments/filter").json()}


def runs_named(api, name):
    """Newest first."""
    wanted = {"flow_runs": {"name": {"any_": [name]}}, "sort": "EXPECTED_START_TIME_DESC"}
    return api.post("/flow_runs/filter", json=wanted).json()


@pytest.fixture(scope="module")
def fleet(tmp_path_factory, prefect_env, api):
    """Node a is healthy, b computes wrongly, c stops in its first product, and d has no worker."""
    folder = tmp_path_factory.mktemp("workers")
    verify = {"nodes": "a,b,c,d", "suites": tiny_suite(folder), "deadline": 3600}
    never = {"cron": "0 3 29 2 *", "timezone": "Europe/Berlin"}
    configure(folder, verify=verify, metrics=[{"pattern": "^cpu-", "better": "ignore"}], schedule=never)
    assert fleetvet("deploy", "--config", folder / "fleet.yaml", env=prefect_env).returncode == 0
    faults = {
        "a": "pass",
        "b": FLIP,
        "c": f"os.symlink(f'/proc/{{os.getpid()}}', '{folder}/c-at-work'); signal.pause()",
    }
    with ExitStack() as stack:
        workers = {}
        for node, fault in faults.items():
            env = prefect_env | {"PYTHONPATH": sabotaged(folder / node, fault)["PYTHONPATH"], "OMP_NUM_THREADS": "1"}
            env |= {"PREFECT_WORKER_QUERY_SECONDS": "1"}
            command = [FLEETVET, "worker", "--node", node]
            workers[node] = stack.enter_context(running(command, folder / f"{node}.log", env=env))
        for node, worker in workers.items():
            queue = f"/work_pools/fleetvet/queues/node-{node}"
            wait_for(lambda queue=queue: api.get(queue).json().get("status") == "READY", worker)
        yield folder, workers


def test_a_hung_test_that_is_cancelled_stops_on_its_node(fleet, api):
    url, marker = f"/deployments/{deployments(api)['verify-node']['id']}/create_flow_run", fleet[0] / "c-at-work"
    run = api.post(url, json={"parameters": {"node": "c"}, "work_queue_name": "node-c"}).json()["id"]
    try:
        wait_for(marker.exists, fleet[1]["c"])
        api.post(f"/flow_runs/{run}/set_state", json={"state": {"type": "CANCELLED"}, "force": True})
        wait_for(lambda: not marker.exists(), fleet[1]["c"])  # it links to the process
    finally:
        marker.unlink(missing_ok=True)
    assert not api.post("/artifacts/filter", json={"artifacts": {"flow_run_id": {"any_": [run]}}}).json()


def test_a_healthy_a_wrong_and_a_killed_worker(fleet, prefect_env, api):
    folder, workers = fleet
    command = [sys.executable, "-c", WITH_A_LEAPING_CLOCK, "run", "--config=fleet.yaml"]
    with running(command, folder / "run.log", env=prefect_env, cwd=folder) as run:
        wait_for((folder / "c-at-work").exists, run)
        victim = psutil.Process(workers["c"].pid)
        # Stopped first, so that none lives to report the death of another.
        for number, process in product((signal.SIGSTOP, signal.SIGKILL), [victim, *victim.children(recursive=True)]):
            with suppress(ProcessLookupError):
                os.kill(process.pid, number)
        wait_for(lambda: len(list(folder.glob("out/verify/*/[ab]/verify-result.json"))) == 2, run)
        assert runs_named(api, "verify c")[0]["state_type"] == "RUNNING"
        (folder / "leap").touch()
        assert run.wait(400) == 1, run.log.read_text()
    nodes = verdicts_in(folder / "out")["nodes"]
    assert {node: it["verdict"] for node, it in nodes.items()} == {
        "a": "pass",
        "b": "fail",
        "c": "unknown",
        "d": "unknown",
    }
    assert "no answer by the deadline" in json.dumps(nodes["c"])
    assert "no worker serves its queue" in json.dumps(nodes["d"])
    assert runs_named(api, "verify c")[0]["state_type"] == "CANCELLED"
    assert (runs_named(api, "verify d"), api.get("/work_pools/fleetvet/queues/node-d").status_code) == ([], 404)
    (parent,) = (
        it for it in runs_named(api, runs_named(api, "verify a")[0]["tags"][0]) if "of 4" in it["state"]["message"]
    )
    assert (parent["state_name"], parent["state"]["message"]) == (
        "NeedsAttention",
        "1 of 4 nodes failed, 2 unknown, 1 pass",
    )


def test_a_worker_refuses_another_nodes_run_an_expired_one_and_any_command(fleet, api, tmp_path):
    url = f"/deployments/{deployments(api)['verify-node']['id']}/create_flow_run"
    asked = {"request for z reached a": {"node": "z"}, "had expired": {"node": "a", "expires": 1}}
    variables = {"command": f"touch {tmp_path}/ran"}
    runs = {
        cause: api.post(url, json={"parameters": given, "work_queue_name": "node-a", "job_variables": variables}).json()
        for cause, given in asked.items()
    }
    for cause, run in runs.items():

        def state(run=run):
            return api.get(f"/flow_runs/{run['id']}").json()["state"]

        wait_for(lambda: state()["type"] in ("COMPLETED", "FAILED", "CRASHED"), fleet[1]["a"])
        assert (state()["type"], cause in state()["message"]) == ("FAILED", True), state()
    assert not (tmp_path / "ran").exists()


def test_doctor_names_what_to_fix(fleet, prefect_env):
    done = fleetvet("doctor", "--config", fleet[0] / "fleet.yaml", env=prefect_env)
    (problem,) = (line for line in done.stdout.splitlines() if not line.startswith("ok"))
    assert done.returncode == 1
    assert problem.startswith("FIX  workers: start fleetvet worker --head")
    assert problem.endswith("d")
    assert "ok   deployments: nightly at 0 3 29 2 * (Europe/Berlin)" in done.stdout


def test_prefect_deploy_registers_the_same_deployments(fleet, prefect_env, api):
    def essence():
        fields = "id", "entrypoint", "work_queue_name", "parameter_openapi_schema", "enforce_parameter_schema"
        found = {
            name: [it[field] for field in fields] + [it["concurrency_options"] or {}, it["pull_steps"] or []]
            for name, it in deployments(api).items()
        }
        return found, [(it["name"], it["actions"]) for it in api.post("/automations/filter").json()]

    ours = essence()
    command = [Path(sys.executable).with_name("prefect"), "--no-prompt", "deploy", "--all", "--prefect-file"]
    subprocess.run([*command, ROOT / "deployments" / "prefect.yaml"], env=prefect_env, cwd=fleet[0], check=True)
    assert essence() == ours
    nightly, after_change = (deployments(api)[name] for name in ("nightly", "after-change"))
    assert [it["schedule"]["cron"] for it in nightly["schedules"]] == ["0 2 * * *"]
    assert nightly["global_concurrency_limit"]["limit"] == 1
    strategies = [it["concurrency_options"]["collision_strategy"] for it in (nightly, after_change)]
    assert strategies == ["CANCEL_NEW", "ENQUEUE"]
    assert not nightly["parameter_openapi_schema"]["properties"]
