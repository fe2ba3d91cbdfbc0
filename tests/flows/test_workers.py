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
            command = [FLEETVET, "worker", "--node", node]
            workers[node] = stack.enter_context(running(command, folder / f"{node}.log", env=env))
        for node, worker in workers.items():
            queue = f"/work_pools/fleetvet/queues/node-{node}"
            wait_for(lambda queue=queue: api.get(queue).json().get("status") == "READY", worker)
        yield folder, workers


def test_a_test_outlasts_a_restart_of_the_server_and_a_queue_that_is_not_ready_yet(
    fleet, prefect_server, api, tmp_path
):
    """Node e is at work when the server dies. The worker of node f comes back after its test is due."""
    verify = {"nodes": "e,f", "suites": tiny_suite(tmp_path)}
    configure(
        tmp_path, verify=verify, metrics=[{"pattern": "^cpu-", "better": "ignore"}], schedule={"cron": "0 3 29 2 *"}
    )
    env, config = prefect_server.env | {"OMP_NUM_THREADS": "1"}, f"--config={tmp_path}/fleet.yaml"
    waits = f"open('{tmp_path}/at-work', 'w'); os.system('until [ -e {tmp_path}/go ]; do sleep 0.2; done')"
    held = env | {"PYTHONPATH": sabotaged(tmp_path / "e", waits)["PYTHONPATH"]}
    with ExitStack() as stack:
        stack.callback(fleetvet, "deploy", "--config", fleet[0] / "fleet.yaml", env=env)
        assert fleetvet("deploy", config, env=env).returncode == 0
        api.post("/work_pools/fleetvet/queues", json={"name": "node-f"}).raise_for_status()
        worker = stack.enter_context(running([FLEETVET, "worker", "--node=e"], tmp_path / "e.log", env=held))
        wait_for(lambda: api.get("/work_pools/fleetvet/queues/node-e").json().get("status") == "READY", worker)
        impatient = env | {"PREFECT_CLIENT_MAX_RETRIES": "1"}  # so that the outage outlasts Prefect's own tries
        run = stack.enter_context(running([FLEETVET, "run", config], tmp_path / "run.log", env=impatient))
        wait_for((tmp_path / "at-work").exists, run, worker)
        prefect_server.kill()
        try:
            (tmp_path / "go").touch()
        finally:
            prefect_server.start()
        stack.enter_context(running([FLEETVET, "worker", "--node=f"], tmp_path / "f.log", env=env))
        assert run.wait(400) == 0, run.log.read_text()
    assert {node: it["verdict"] for node, it in verdicts_in(tmp_path / "out")["nodes"].items()} == dict.fromkeys(
        "ef", "pass"
    )


def test_a_hung_test_that_is_cancelled_stops_on_its_node(fleet, api):
    url, marker = f"/deployments/{deployments(api)['verify-node']['id']}/create_flow_run", fleet[0] / "c-at-work"
    run = api.post(url, json={"parameters": {"node": "c"}, "work_queue_name": "node-c"}).json()["id"]
    try:
        wait_for(marker.exists, fleet[1]["c"])
        api.post(f"/flow_runs/{run}/set_state", json={"state": {"type": "CANCELLING"}})
        wait_for(lambda: not marker.exists(), fleet[1]["c"])  # it links to the process
    finally:
        marker.unlink(missing_ok=True)
    assert not api.post("/artifacts/filter", json={"artifacts": {"flow_run_id": {"any_": [run]}}}).json()
    wait_for(lambda: api.get(f"/flow_runs/{run}").json()["state"]["message"] == "Its worker stopped it.", fleet[1]["c"])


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
    task = api.get(f"/task_runs/{runs_named(api, 'verify a')[0]['parent_task_run_id']}").json()
    parent = api.get(f"/flow_runs/{task['flow_run_id']}").json()
    assert parent["name"].endswith(" UTC: 1 of 4 nodes failed, 2 unknown, 1 pass")
    assert (parent["state_name"], parent["state"]["message"]) == (
        "NeedsAttention",
        "1 of 4 nodes failed, 2 unknown, 1 pass",
    )


def test_a_worker_refuses_another_nodes_run_an_expired_one_and_any_command(fleet, api, prefect_env, tmp_path):
    url = f"/deployments/{deployments(api)['verify-node']['id']}/create_flow_run"
    asked = {"request for z reached a": {"node": "z"}, "had expired": {"node": "a", "expires": 1}}
    (tmp_path / "sitecustomize.py").write_text(f"open('{tmp_path}/ran', 'w')")
    variables = {"command": f"touch {tmp_path}/ran", "env": {"PYTHONPATH": str(tmp_path)}}
    template = {"job_configuration": variables, "variables": {"type": "object", "properties": {}}}
    api.patch("/work_pools/fleetvet", json={"base_job_template": template}).raise_for_status()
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
    assert fleetvet("deploy", "--config", fleet[0] / "fleet.yaml", env=prefect_env).returncode == 0
    assert "command" not in api.get("/work_pools/fleetvet").json()["base_job_template"]["job_configuration"]


@pytest.mark.parametrize(
    ("entrypoint", "cause"),
    [("elsewhere.flow", "only fleetvet's own flows"), ("fleetvet.flows.verify_node.verify_node", "had expired")],
)
def test_a_worker_runs_no_other_flow_and_no_step(fleet, api, tmp_path, entrypoint, cause):
    step = {"prefect.deployments.steps.run_shell_script": {"script": f"touch {tmp_path}/ran"}}
    about = {"flow_id": api.post("/flows/", json={"name": "other"}).json()["id"], "name": "other"}
    where = {"work_pool_name": "fleetvet", "work_queue_name": "node-a", "enforce_parameter_schema": False}
    other = api.post("/deployments/", json=about | where | {"entrypoint": entrypoint, "pull_steps": [step]}).json()
    try:
        given = {"parameters": {"node": "a", "expires": 1}}
        run = api.post(f"/deployments/{other['id']}/create_flow_run", json=given).json()["id"]
        wait_for(lambda: api.get(f"/flow_runs/{run}").json()["end_time"] or is_crashed(api, run), fleet[1]["a"])
        assert cause in api.get(f"/flow_runs/{run}").json()["state"]["message"]
    finally:
        api.delete(f"/deployments/{other['id']}")
    assert not (tmp_path / "ran").exists()


def is_crashed(api, run):
    return api.get(f"/flow_runs/{run}").json()["state_type"] == "CRASHED"


def test_a_run_whose_lease_has_lapsed_goes_on(fleet, prefect_env):
    """As it has after the server was away for five minutes."""
    script = (
        "import time, uuid; from fleetvet.flows.engine import _keep_lease\n"
        "with _keep_lease(uuid.uuid4(), 300, raise_on_lease_renewal_failure=True):\n"
        "    import threading\n"
        "    while any('lease' in thread.name for thread in threading.enumerate()): time.sleep(0.1)\n"
        "    time.sleep(0.5); print('went on')"
    )
    done = subprocess.run([sys.executable, "-c", script], env=prefect_env, capture_output=True, text=True, check=False)
    assert ("went on" in done.stdout, "renewal failed" in done.stderr) == (True, True), done.stderr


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
