"""The Prefect server's bad days, with the real command."""

import fcntl
import os
import resource
import sqlite3
from contextlib import closing, contextmanager
from functools import partial

import psutil
from days import assert_only_whole_runs
from engine import configure
from services import prefect_api, running, wait_for
from support import FLEETVET, fleetvet, verdicts_in

from fleetvet.flows.embedded import broken_server
from fleetvet.store.store import Store

LINES = [{"node": "good", "link/a_bw": 100, "link/return_code": 0}]


@contextmanager
def held_before_publishing(folder, env):
    """Yields a `fleetvet run` that has stored its run, and waits for the output folder; and what lets it go on."""
    (folder / "out").mkdir(exist_ok=True)
    lock = os.open(folder / "out", os.O_RDONLY)
    fcntl.flock(lock, fcntl.LOCK_EX)
    try:
        for _ in range(5):  # a run that may not retry gives up on a database that is busy for a moment
            with running([FLEETVET, "run", "--config", folder / "fleet.yaml"], folder / "run.log", env=env) as run:
                wait_for(lambda: list(folder.glob("store/runs/*")) or run.poll() is not None)
                if run.poll() is None or "503" not in run.log.read_text():
                    assert run.poll() is None, run.log.read_text()
                    yield run, lambda: fcntl.flock(lock, fcntl.LOCK_UN)
                    return
    finally:
        os.close(lock)


def test_a_server_that_restarts_and_one_that_stays_away(tmp_path, prefect_server):
    patient, hasty = tmp_path / "patient", tmp_path / "hasty"
    for folder in (patient, hasty):
        configure(folder, LINES)
    env = prefect_server.env
    with (
        held_before_publishing(patient, env | {"PREFECT_CLIENT_MAX_RETRIES": "8"}) as (waits, let_it_go),
        held_before_publishing(hasty, env | {"PREFECT_CLIENT_MAX_RETRIES": "0"}) as (gives_up, let_that_go),
    ):
        prefect_server.kill()
        try:
            let_that_go()
            wait_for(lambda: "Files in" in gives_up.log.read_text() or gives_up.poll() is not None)
            let_it_go()
            wait_for((patient / "out" / "verdicts.json").exists, waits)
        finally:
            prefect_server.start()
        assert (waits.wait(), gives_up.wait()) == (0, 0), (waits.log.read_text(), gives_up.log.read_text())
    assert "Prefect server" not in waits.log.read_text()
    assert "The Prefect server has not heard that this run ended" in gives_up.log.read_text()
    for folder in (patient, hasty):
        assert "Traceback" not in (folder / "run.log").read_text()
        assert Store(str(folder / "store")).runs() == [verdicts_in(folder / "out")["run"]]
    with prefect_api(env["PREFECT_API_URL"]) as api:
        runs = api.post("/flow_runs/filter", json={"sort": "START_TIME_DESC"}).json()
        [run] = [it for it in runs if it["parameters"].get("config") == str(patient / "fleet.yaml")]
        artifacts = api.post("/artifacts/filter", json={"artifacts": {"flow_run_id": {"any_": [run["id"]]}}}).json()
    assert (run["state_name"], "fleetvet-verdicts" in [it["key"] for it in artifacts]) == ("Healthy", True)


def test_the_embedded_server_on_a_full_disk_then_twice_at_once_and_killed(tmp_path):
    """One story, since each start takes seconds. The first leaves a database that is half made."""
    for name in ("killed", "other"):
        configure(tmp_path / name, LINES)
    env, config = os.environ | {"PREFECT_HOME": str(tmp_path / "home")}, tmp_path / "other" / "fleet.yaml"
    limit = partial(resource.setrlimit, resource.RLIMIT_FSIZE, (2 << 20, 2 << 20))
    done = fleetvet("run", "--config", config, env=env, preexec_fn=limit)
    assert done.returncode == 2
    assert f"{tmp_path}/home: the embedded Prefect server failed" in done.stderr
    with (
        running([FLEETVET, "run", "--config", config], tmp_path / "other.log", env=env) as other,
        held_before_publishing(tmp_path / "killed", env) as (killed, _),
    ):
        children = psutil.Process(killed.pid).children(recursive=True)
        (server,) = (it for it in children if "fleetvet.flows.server" in it.cmdline())
        (port,) = {it.laddr.port for it in server.net_connections() if it.status == psutil.CONN_LISTEN}
        with prefect_api(f"http://127.0.0.1:{port}/api") as api:
            assert api.post("/flow_runs/filter").status_code == 401
        killed.kill()
        wait_for(lambda: not any(map(is_alive, children)))
        assert other.wait() == 0, other.log.read_text()
    assert_only_whole_runs(tmp_path / "killed" / "store")
    with closing(sqlite3.connect(tmp_path / "home" / "prefect.db")) as database:
        assert ("Healthy",) in database.execute("select state_name from flow_run").fetchall()


def test_a_full_prefect_home_is_named_whatever_the_database_says(disk):
    (disk.path / "filler").write_text("x")
    disk.leave(0)
    assert "No space left on device" in str(broken_server(disk.path, "disk I/O error"))


def is_alive(process):
    try:
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False
