import os
import sys
from pathlib import Path

import fsspec
import pytest
import synthetic
from distributed import Client, WorkerPlugin
from engine import checked, stored
from services import listens, running, wait_for
from support import free_port

from fleetvet.store.store import Store
from fleetvet.support import cluster
from fleetvet.support.errors import InputError


@pytest.fixture(scope="module")
def lines():
    speeds = synthetic.healthy(60, seed=5)
    synthetic.plant(speeds, 0.1, seed=5)
    return list(synthetic.records(speeds, mixed=True))


def outcome(results):
    findings = [(it.node, it.check, it.severity, it.message) for it in results.verdicts.all_findings()]
    return results.verdicts.verdict, findings, {group: it.values for group, it in results.proposal.items()}


def test_sources_and_store_on_s3(tmp_path, lines, monkeypatch):
    port = free_port()
    variables = {"ACCESS_KEY_ID": "dummy", "SECRET_ACCESS_KEY": "dummy", "ENDPOINT_URL": f"http://127.0.0.1:{port}"}
    for name, value in (variables | {"DEFAULT_REGION": "us-east-1", "EC2_METADATA_DISABLED": "true"}).items():
        monkeypatch.setenv(f"AWS_{name}", value)
    local = stored(tmp_path / "local", lines)
    with running([sys.executable, "-m", "moto.server", "-H", "127.0.0.1", "-p", port], tmp_path / "s3.log") as server:
        wait_for(lambda: listens(port), server)
        s3 = fsspec.filesystem("s3")
        s3.mkdir("fleet")
        s3.put_file(tmp_path / "local" / "data" / "results-summary.jsonl", "fleet/results/results-summary.jsonl")
        keys = {"sources": "s3://fleet/results", "store": "s3://fleet/store", "keep_measurements_days": 7}
        first, second = (stored(tmp_path, night=night, **keys) for night in (0, 9))
        assert outcome(first) == outcome(local)
        assert (second.proposal_number, set(second.novelty.values())) == (2, {"still bad"})
        store = Store(keys["store"])
        with pytest.raises(FileExistsError):
            store._write("baselines/000001.json", b"{}", only_new=True)
        assert [bool(store.files(f"runs/{run}/measurements")) for run in store.runs()] == [False, True]
        assert store.runs() == [first.run, second.run]


def test_a_source_over_http_is_read_line_by_line(tmp_path, lines):
    local, port = checked(tmp_path, lines), free_port()
    command = [sys.executable, "-m", "http.server", "-b", "127.0.0.1", "-d", tmp_path / "data", port]
    with running(command, tmp_path / "http.log") as server:
        wait_for(lambda: listens(port), server)
        remote = checked(tmp_path / "far", sources=f"http://127.0.0.1:{port}/results-summary.jsonl")
    assert outcome(remote) == outcome(local)
    with pytest.raises(InputError, match=r"results-summary\.jsonl: .*[Cc]onnect"):
        checked(tmp_path / "far", sources=f"http://127.0.0.1:{port}/results-summary.jsonl")


def test_a_dask_cluster_that_loses_a_worker_gives_the_local_verdicts(tmp_path, lines):
    class DiesAtWork(WorkerPlugin):
        """The first worker to start a third piece of work dies with it."""

        started = 0

        def transition(self, key, start, finish, **_):
            self.started += finish == "executing" and str(key).startswith("fleetvet-")
            if self.started == 3 and not (tmp_path / "died").exists():
                (tmp_path / "died").mkdir()
                os._exit(9)

    port, dask = free_port(), Path(sys.executable).with_name("dask")
    address, local = (
        f"tcp://127.0.0.1:{port}",
        ["--host=127.0.0.1", "--no-dashboard", "--dashboard-address=127.0.0.1:0"],
    )
    worker = [dask, "worker", address, *local, "--no-nanny", "--nthreads=1", f"--local-directory={tmp_path}"]
    with (
        running([dask, "scheduler", f"--port={port}", *local], tmp_path / "scheduler.log"),
        running(worker, tmp_path / "one.log") as one,
        running(worker, tmp_path / "two.log") as two,
        Client(address, timeout=300, set_as_default=False) as client,
    ):
        client.wait_for_workers(2, timeout=300)
        client.register_plugin(DiesAtWork())
        rule = {"function": "variance", "criteria": "lambda x: x < -0.1", "metrics": ["dense/(half|single)+_.*"]}
        far, near = (
            stored(tmp_path / name, lines, rules={"dense": rule | {"categories": "dense"}}, **keys)
            for name, keys in (("far", {"dask": address}), ("near", {}))
        )
        assert outcome(far) == outcome(near)
        wait_for(lambda: {one.poll(), two.poll()} == {9, None})


def test_a_scheduler_that_does_not_answer_is_named():
    with pytest.raises(InputError, match="does not answer"), cluster.connect(f"tcp://127.0.0.1:{free_port()}", 0.2):
        pass
