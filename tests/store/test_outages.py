"""S3's bad days, through a proxy that stands before a local S3 server. And a Dask cluster that starts empty."""

import json
import sys
import threading
from http.client import HTTPConnection
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from itertools import count
from types import SimpleNamespace

import pytest
from distributed import LocalCluster
from engine import not_passing, stored
from services import listens, running, wait_for
from support import free_port

from fleetvet.store.files import Damaged
from fleetvet.store.store import Store
from fleetvet.support import cluster, s3
from fleetvet.support.errors import InputError
from fleetvet.support.urls import open_filesystem

LINES = "".join(json.dumps({"node": f"n{number}", "link/a_bw": 100}) + "\n" for number in range(6))
HANG_UP = (0, "")


def error(status, code):
    return status, f"<Error><Code>{code}</Code><Message>{code}</Message></Error>"


@pytest.fixture(scope="module")
def proxy(tmp_path_factory):
    """`before` and `after` are given a request's method and path, and may answer in the server's place."""
    port, faults = free_port(), SimpleNamespace(before=lambda *_: None, after=lambda *_: None)

    class Proxy(BaseHTTPRequestHandler):
        protocol_version = "HTTP/1.1"

        def relay(self):
            body, headers = self.rfile.read(int(self.headers.get("Content-Length", 0))), {}
            if not (fault := faults.before(self.command, self.path)):
                server = HTTPConnection("127.0.0.1", port)
                server.request(self.command, self.path, body, {k: v for k, v in self.headers.items() if k != "Expect"})
                answer = server.getresponse()
                status, content, headers = answer.status, answer.read(), dict(answer.getheaders())
            if fault := fault or faults.after(self.command, self.path):
                status, content, headers = fault[0], fault[1].encode(), {"Content-Length": len(fault[1])}
            self.close_connection = True
            if status:
                self.send_response_only(status)
                for name, value in (headers | {"Connection": "close"}).items():
                    self.send_header(name, value)
                self.end_headers()
                self.wfile.write(content * (self.command != "HEAD"))

        do_GET = do_PUT = do_POST = do_HEAD = do_DELETE = relay

    log = tmp_path_factory.mktemp("s3") / "log"
    with (
        running([sys.executable, "-m", "moto.server", "-H", "127.0.0.1", "-p", port], log) as server,
        ThreadingHTTPServer(("127.0.0.1", 0), Proxy) as front,
        pytest.MonkeyPatch.context() as patch,
    ):
        threading.Thread(target=front.serve_forever, daemon=True).start()
        variables = {"ACCESS_KEY_ID": "dummy", "SECRET_ACCESS_KEY": "dummy", "DEFAULT_REGION": "us-east-1"}
        variables |= {"ENDPOINT_URL": f"http://127.0.0.1:{front.server_port}", "EC2_METADATA_DISABLED": "true"}
        for name, value in (variables | {"MAX_ATTEMPTS": "1"}).items():  # so that only our own tries count
            patch.setenv(f"AWS_{name}", value)
        patch.setattr(s3.PatientS3, "retries", 1)
        patch.setattr(s3.random, "uniform", lambda *_: 0.01)
        s3.PatientS3.clear_instance_cache()
        wait_for(lambda: listens(port), server)
        files = open_filesystem("s3://fleet")[0]
        files.mkdir("fleet")
        files.pipe_file("fleet/results/nodes/n0/results-summary.jsonl", LINES.encode())
        yield faults
        s3.PatientS3.clear_instance_cache()
        front.shutdown()


@pytest.fixture
def faults(proxy):
    yield proxy
    proxy.before = proxy.after = lambda *_: None


@pytest.fixture
def store(faults, tmp_path):
    return Store(f"s3://fleet/{tmp_path.name}", create=True)


def test_a_run_outlasts_an_outage_at_every_request(faults, store, tmp_path):
    turns, answers = count(), [error(500, "InternalError"), None, HANG_UP, None, error(503, "ServiceUnavailable"), None]
    faults.before = lambda *_: answers[next(turns) % len(answers)]
    results = stored(tmp_path, sources="s3://fleet/results", store=store.url)
    assert (not_passing(results), results.verdicts.fleet_findings, store.runs()) == ({}, [], [results.run])


@pytest.mark.parametrize("fault", [error(500, "InternalError"), HANG_UP])
def test_an_outage_that_lasts_is_neither_damage_nor_a_verdict(faults, store, tmp_path, monkeypatch, fault):
    store.write_json("a.json", {})
    monkeypatch.setattr(s3, "PATIENCE_SECONDS", 0.05)
    faults.before = lambda method, path: fault if method == "GET" and path.endswith((".json", ".jsonl")) else None
    with pytest.raises(InputError, match=r"a\.json: S3 does not answer") as raised:
        store.read_json("a.json")
    assert not isinstance(raised.value, Damaged)
    with pytest.raises(ConnectionError, match="S3 does not answer"):
        stored(tmp_path, sources="s3://fleet/results")


def test_numbering_knows_any_stores_412_and_a_write_whose_answer_was_lost(faults, store):
    refusals, losses = iter([error(412, "412")]), iter([HANG_UP])

    def refuse_once(method, _):
        if refusal := method == "PUT" and next(refusals, None):
            Store(store.url).append("notes", {"by": "another writer"})
        return refusal

    faults.before = refuse_once
    assert store.append("notes", {"by": "us"}) == 2
    faults.after = lambda method, _: method == "PUT" and next(losses, None)
    assert (store.append("notes", {"by": "us, once"}), len(store.files("notes"))) == (3, 3)


def test_a_delete_that_is_refused_is_no_success(faults, store):
    store.write_json("old/a.json", {})
    refusal = "<Error><Key>old/a.json</Key><Code>AccessDenied</Code><Message>Access Denied</Message></Error>"
    faults.before = lambda _, path: path.endswith("?delete") and (200, f"<DeleteResult>{refusal}</DeleteResult>")
    with pytest.raises(InputError, match="Access Denied"):
        store.remove("old")


def test_an_adaptive_dask_cluster_is_asked_for_a_worker():
    with LocalCluster(n_workers=0, host="127.0.0.1", dashboard_address=None, threads_per_worker=1) as empty:
        empty.adapt(minimum=0, maximum=1, interval="200ms", wait_count=1000)
        with cluster.connect(empty.scheduler_address, patience=200) as client:
            assert len(client.nthreads()) == 1
