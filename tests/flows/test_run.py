import json
from contextlib import contextmanager
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from threading import Thread

import pandas as pd
import pytest
from engine import configure
from services import prefect_api
from support import SHARED, fleetvet, needs_shared, verdicts_in

LINES = [{"node": node, "link/a_bw": 100, "link/return_code": code} for node, code in (("good", 0), ("../x", 124))]


def test_run_is_a_completed_flow_with_artifacts(tmp_path, prefect_env):
    configure(tmp_path, LINES, report_url="https://ops.example.com/reports/")
    done = fleetvet("run", "--config", tmp_path / "fleet.yaml", env=prefect_env)
    assert done.returncode == 1
    assert done.stdout.index("../x") < done.stdout.index("1 of 2") < done.stdout.index(str(tmp_path / "out"))
    assert {path.name for path in tmp_path.iterdir()} == {"data", "fleet.yaml", "out", "store"}
    assert json.loads((tmp_path / "out" / "baseline.json").read_text())["link/a_bw"] == 100
    with prefect_api(prefect_env["PREFECT_API_URL"]) as api:
        runs = api.post("/flow_runs/filter", json={"sort": "START_TIME_DESC"}).json()
        [run] = [it for it in runs if it["parameters"].get("config") == str(tmp_path / "fleet.yaml")]
        artifacts = api.post("/artifacts/filter", json={"artifacts": {"flow_run_id": {"any_": [run["id"]]}}}).json()
    assert (run["state"]["type"], run["state"]["message"]) == ("COMPLETED", "1 of 2 nodes failed, 1 pass")
    data = {artifact["key"]: artifact["data"] for artifact in artifacts}
    assert [row["verdict"] for row in json.loads(data["fleetvet-verdicts"])] == ["fail", "pass"]
    (report,) = (tmp_path / "out" / "reports").glob("2*.html")
    assert "Drain 1 of 2 nodes" in report.read_text()
    assert f"Report: https://ops.example.com/reports/{report.name}" in done.stdout
    assert data["fleetvet-report"] == f"[Open the report](https://ops.example.com/reports/{report.name})"
    assert f'href="{report.name}"' in report.with_name("index.html").read_text()
    assert "timed out" in data["fleetvet-findings"]
    assert "1 of 2 nodes failed" in data["fleetvet-summary"]


@needs_shared
def test_a_real_superbench_run(tmp_path, prefect_env):
    assert fleetvet("run", SHARED / "data" / "superbench-run", cwd=tmp_path, env=prefect_env).returncode == 1
    node = verdicts_in(tmp_path / "fleetvet-out")["nodes"]["gpu-node-02"]
    assert node["verdict"] == "fail"
    assert [it["benchmark"].rpartition("pytorch-")[2] for it in node["findings"]] == ["bert-large", "gpt2-large"]
    [measurements] = tmp_path.glob("fleetvet-store/runs/*/measurements")
    assert set(pd.read_parquet(measurements).node) == {"gpu-node-02"}
    assert not (tmp_path / "fleetvet-out" / "baseline.json").exists()


def test_input_that_turns_out_unusable_fails_the_flow_and_stores_nothing(tmp_path, prefect_env):
    configure(tmp_path)
    done = fleetvet("run", "--config", tmp_path / "fleet.yaml", env=prefect_env)
    assert (done.returncode, "no results" in done.stderr) == (2, True)
    assert not list(tmp_path.glob("store/*/*"))


@pytest.mark.parametrize("command", ["run", "check"])
@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("soruces: data", "unknown key soruces; did you mean sources?"),
        ("sources: data\npeers: {fail_form: 0.1}", "did you mean fail_from?"),
        ("sources: data\nnodes: gpu[1-", "nodes"),
        ("sources: data\nnodes: gpu[1-99999]x[1-99999]", "1,000,000 nodes"),
        ("sources: data\nrules: absent.yaml", "absent.yaml: No such file"),
        ("sources: absent", "absent: no such file"),
        ("store: s", "give a SOURCE"),
        ("- a list", "fleet.yaml"),
    ],
)
def test_a_bad_configuration_is_refused_with_the_cause(tmp_path, command, text, cause):
    configure(tmp_path, LINES)
    (tmp_path / "fleet.yaml").write_text(text)
    done = fleetvet(command, "--config", "fleet.yaml", cwd=tmp_path)
    assert (done.returncode, cause in done.stderr) == (2, True), done.stderr


def test_a_password_in_a_url_reaches_neither_prefect_nor_the_store(tmp_path, prefect_env):
    data = tmp_path / "data"
    configure(tmp_path, LINES)
    with http_server(data) as port:
        url = f"http://reader:hunter2@127.0.0.1:{port}/results-summary.jsonl"
        done = fleetvet("run", url, cwd=tmp_path, env=prefect_env)
    assert done.returncode == 1, done.stderr
    with prefect_api(prefect_env["PREFECT_API_URL"]) as api:
        told = [api.post(f"/{kind}/filter", json={}).text for kind in ("flow_runs", "logs", "artifacts")]
    written = [path.read_bytes().decode("latin-1") for path in tmp_path.glob("fleetvet-*/**/*.*") if path.is_file()]
    written += [pd.read_parquet(path).to_csv() for path in tmp_path.glob("fleetvet-store/runs/*/*.parquet")]
    assert not [text for text in (done.stdout, *told, *written) if "hunter2" in text]


@contextmanager
def http_server(folder):
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=folder)) as server:
        Thread(target=server.serve_forever, daemon=True).start()
        yield server.server_port
        server.shutdown()
