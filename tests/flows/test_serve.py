"""`fleetvet serve`, and the three ways in which a run starts there. The tests follow each other."""

import json
import os
import threading
import time
import uuid
from datetime import UTC, datetime
from http.server import BaseHTTPRequestHandler, HTTPServer
from types import SimpleNamespace

import psutil
import pytest
import synthetic
from engine import configure
from playwright.sync_api import expect, sync_playwright
from services import listens, need, prefect_api, running, wait_for
from support import FLEETVET, fleetvet, free_port

TOKEN = "t0ken-of-the-webhook"
FINAL = ["COMPLETED", "FAILED", "CRASHED"]
NEVER = {"cron": "0 3 29 2 *"}
AN_HOUR_AGO = datetime.fromtimestamp(time.time() - 3600, UTC).isoformat()


@pytest.fixture(scope="module")
def webhook():
    messages = []

    class Receiver(BaseHTTPRequestHandler):
        def do_POST(self):
            body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            if is_sound := self.path == f"/sound/{TOKEN}":
                messages.append(body)
            self.send_response(200 if is_sound else 500)
            self.end_headers()

    with HTTPServer(("127.0.0.1", 0), Receiver) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}", messages
        server.shutdown()


@pytest.fixture(scope="module")
def served(tmp_path_factory, webhook):
    """A synthetic fleet in which n0003 is slow."""
    folder, port = tmp_path_factory.mktemp("serve"), free_port()
    speeds = synthetic.healthy(12, seed=3)
    speeds[3, synthetic.columns_of("sm", 1)] *= 0.7
    configure(folder, synthetic.records(speeds), schedule=NEVER)
    env = os.environ | {"PREFECT_HOME": str(folder / "home"), "PREFECT_WORKER_QUERY_SECONDS": "1"}
    command, url = [FLEETVET, "serve", "--config=fleet.yaml", f"--port={port}"], f"http://127.0.0.1:{port}"
    with (
        running(command, folder / "serve.log", env=env, cwd=folder) as process,
        prefect_api(f"{url}/api") as api,
    ):
        wait_for(lambda: "fleetvet is serving" in process.log.read_text(), process)
        yield SimpleNamespace(folder=folder, process=process, api=api, url=url, port=port, env=env)


def ended(served, name, count=1):
    wanted = {"flow_runs": {"name": {"like_": name}, "state": {"type": {"any_": FINAL}}}, "sort": "START_TIME_ASC"}

    def runs():
        return found if len(found := served.api.post("/flow_runs/filter", json=wanted).json()) >= count else None

    return wait_for(runs, served.process)


def redeploy(served, schedule):
    configure(served.folder, schedule=schedule, notify=["custom-webhook/broken", "custom-webhook/sound"])
    env = served.env | {"PREFECT_API_URL": f"{served.url}/api"}
    assert fleetvet("deploy", "--config", served.folder / "fleet.yaml", env=env).returncode == 0


def test_a_schedule_fires_a_run_which_sends_one_message(served, webhook):
    api, (address, messages) = served.api, webhook
    kind = api.get("/block_types/slug/custom-webhook").json()["id"]
    (schema,) = api.post("/block_schemas/filter", json={"block_schemas": {"block_type_id": {"any_": [kind]}}}).json()
    for name in ("sound", "broken"):
        data = {"name": name, "url": f"{address}/{name}/{{{{token}}}}", "secrets": {"token": TOKEN}}
        data["json_data"] = {"subject": "{{subject}}", "body": "{{body}}"}
        block = {"name": name, "data": data, "block_type_id": kind, "block_schema_id": schema["id"]}
        api.post("/block_documents/", json=block).raise_for_status()
    redeploy(served, {"cron": "* * * * *", "timezone": "Asia/Tokyo"})
    wait_for(lambda: messages, served.process)
    redeploy(served, NEVER)
    run = ended(served, "nightly")[0]
    assert run["auto_scheduled"]
    assert (served.folder / "home" / "concurrency_leases").is_dir()  # where they outlast a restart
    assert (run["state_name"], run["state"]["message"][:20]) == ("NeedsAttention", "1 of 12 nodes failed")
    (message,) = messages
    assert (message["subject"], message["body"][:13]) == (f"fleetvet: {run['state']['message']}", "n0003 (fail):")
    assert (len(api.post("/deployments/filter").json()), len(api.post("/automations/filter").json())) == (3, 1)
    logs = wait_for(lambda: "was not sent" in (text := api.post("/logs/filter").text) and text, served.process)
    assert TOKEN not in logs + api.post("/artifacts/filter").text + served.process.log.read_text()


def test_each_event_starts_a_run_and_a_bad_one_is_reported(served, webhook):
    payloads = [
        {"nodes": ["n0001", "n0003"], "reason": 'GPU "1" & {{ 7 }}', "part": "GPU", "changed_at": AN_HOUR_AGO},
        {"nodes": "n[3-", "part": "disk"},
    ]
    about = {"event": "fleetvet.node.changed", "resource": {"prefect.resource.id": "ticket.7"}}
    now = datetime.now(UTC).isoformat()
    events = [about | {"id": str(uuid.uuid4()), "occurred": now, "payload": payload} for payload in payloads]
    served.api.post("/events", json=events).raise_for_status()
    (run,) = ended(served, "n0001,n0003 after gpu change")
    assert (run["state_name"], run["parameters"]["reason"]) == ("KeepOut", payloads[0]["reason"]), run["state"]
    assert ended(served, "after disk change")[0]["state_type"] == "FAILED"
    (broken,) = wait_for(lambda: [it for it in webhook[1] if "broke" in it["subject"]], served.process)
    assert "not a node set" in broken["body"]


def test_the_form_in_the_ui_starts_a_run_whose_answer_is_an_artifact(served):
    deployment = served.api.get("/deployments/name/fleetvet-after-change/after-change").json()["id"]
    quiet = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update"]
    with sync_playwright() as driver, driver.chromium.launch(executable_path=need("chromium"), args=quiet) as browser:
        page = browser.new_page(viewport={"width": 1400, "height": 1300})
        page.set_default_timeout(120_000)
        # The server would fetch its collections from the internet.
        page.route(lambda url: not url.startswith(served.url) or "/collections/" in url, lambda route: route.abort())
        page.goto(f"{served.url}/v2/deployments/deployment/{deployment}/run")
        for name, text in {"nodes": "n0005", "reason": "new riser", "changed_at": AN_HOUR_AGO}.items():
            page.get_by_role("textbox", name=name).fill(text)
        page.get_by_role("button", name="Select part").click()
        page.get_by_role("option", name="gpu").click()
        expect(page.get_by_role("button", name="Select part")).to_have_text("gpu", timeout=120_000)
        page.screenshot(path=served.folder / "form.png")
        page.get_by_role("button", name="Submit").click()
        (run,) = ended(served, "n0005 after gpu change")
        assert run["state_name"] == "ReturnToService", run["state"]
        page.goto(f"{served.url}/v2/runs/flow-run/{run['id']}")
        page.get_by_role("tab", name="Artifacts").click()
        page.get_by_role("link", name="fleetvet-after-change").filter(has_text="Return to service").click()
        page.get_by_role("heading", name="n0005: return to service").wait_for()
        page.get_by_role("columnheader", name="Before").wait_for()
        page.screenshot(path=served.folder / "answer.png")


def test_it_stops_cleanly(served):
    children = psutil.Process(served.process.pid).children(recursive=True)
    served.process.terminate()
    assert served.process.wait(120) == 0
    wait_for(lambda: all(not it.is_running() or it.status() == psutil.STATUS_ZOMBIE for it in children))
    assert not listens(served.port)


@pytest.mark.parametrize(
    ("command", "keys", "cause"),
    [
        (["serve", "--host=0.0.0.0"], {}, "PREFECT_SERVER_API_AUTH_STRING"),
        (["deploy"], {"schedule": {"cron": "at two"}}, "fleet.yaml: schedule: "),
        (["deploy"], {}, "set PREFECT_API_URL"),
    ],
)
def test_what_cannot_work_is_refused(tmp_path, command, keys, cause):
    configure(tmp_path, **keys)
    env = {name: value for name, value in os.environ.items() if "AUTH_STRING" not in name}
    done = fleetvet(*command, "--config", tmp_path / "fleet.yaml", env=env | {"PREFECT_HOME": str(tmp_path)})
    assert (done.returncode, cause in done.stderr) == (2, True), done.stderr
