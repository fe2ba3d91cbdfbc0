"""`fleetvet serve` on PostgreSQL, and the three ways in which a run starts there. The tests follow each other."""

import json
import os
import re
import resource
import stat
import threading
import time
import uuid
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime
from functools import partial
from http.server import BaseHTTPRequestHandler, HTTPServer
from types import SimpleNamespace

import httpx
import psutil
import pytest
import synthetic
from engine import configure, state_of
from playwright.sync_api import expect
from services import PostgreSQL, listens, serving, wait_for
from support import fleetvet

TOKEN = "t0ken-of-the-webhook"
FINAL = ["COMPLETED", "FAILED", "CRASHED"]
NEVER = {"cron": "0 3 29 2 *"}
AN_HOUR_AGO = datetime.fromtimestamp(time.time() - 3600, UTC).isoformat()


@pytest.fixture(scope="module")
def webhook():
    """By block, the messages that it took. The blocks in `down` take none."""
    hook = SimpleNamespace(messages={"sound": [], "flaky": []}, down={"flaky"})

    class Receiver(BaseHTTPRequestHandler):
        def do_POST(self):
            body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            _, name, token = self.path.split("/")
            if is_taken := token == TOKEN and name not in hook.down:
                hook.messages[name].append(body)
            self.send_response(200 if is_taken else 500)
            self.end_headers()

    with HTTPServer(("127.0.0.1", 0), Receiver) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        hook.address = f"http://127.0.0.1:{server.server_port}"
        yield hook
        server.shutdown()


@pytest.fixture(scope="module")
def database():
    with PostgreSQL() as database:
        yield database


@pytest.fixture(scope="module")
def served(tmp_path_factory, database):
    """A synthetic fleet in which n0003 is slow."""
    folder, speeds = tmp_path_factory.mktemp("serve"), synthetic.healthy(12, seed=3)
    speeds[3, synthetic.columns_of("sm", 1)] *= 0.7
    configure(folder, synthetic.records(speeds), schedule=NEVER)
    env = os.environ | {"PREFECT_SERVER_SERVICES_SCHEDULER_LOOP_SECONDS": "3"}
    with serving(folder, env | {"PREFECT_SERVER_DATABASE_CONNECTION_URL": database.url}) as served:
        yield served


@pytest.fixture
def page(browser, served):
    """Nobody has signed in yet."""
    with browser.new_context(viewport={"width": 1400, "height": 1300}) as context:
        context.set_default_timeout(60_000)
        # The server would fetch its collections from the internet.
        context.route(lambda url: not url.startswith(served.url) or "/collections/" in url, lambda it: it.abort())
        yield context.new_page()


def sign_in(page, served, address):
    page.goto(served.url + address)
    page.locator("input[type=password]").fill(served.password)
    page.keyboard.press("Enter")


def ended(served, name, count=1):
    wanted = {"flow_runs": {"name": {"like_": name}, "state": {"type": {"any_": FINAL}}}, "sort": "START_TIME_ASC"}

    def runs():
        return found if len(found := served.api.post("/flow_runs/filter", json=wanted).json()) >= count else None

    return wait_for(runs, served.process)


def redeploy(served, schedule):
    """The command is told neither the server's address nor its password."""
    configure(served.folder, schedule=schedule, notify=["custom-webhook/flaky", "custom-webhook/sound"])
    done = fleetvet("deploy", "--config", served.folder / "fleet.yaml", env=served.env)
    assert done.returncode == 0, done.stderr


def test_it_is_closed_and_says_how_to_sign_in(served):
    file, log = served.folder / "home" / "fleetvet-password", served.process.log.read_text()
    assert (stat.S_IMODE(file.stat().st_mode), f"`cat {file}`" in log, served.password in log) == (0o600, True, False)
    with httpx.Client(base_url=served.url) as stranger:
        assert stranger.post("/api/flow_runs/filter").status_code == 401
        for path in ("/api/fleetvet", "/fleetvet/", "/fleetvet/index.html"):
            assert [stranger.get(path, auth=auth).status_code for auth in (None, ("admin", "guess"))] == [401, 401]
    assert "No run is stored yet" in served.api.get(f"{served.url}/fleetvet/").text
    assert served.api.get(f"{served.url}/fleetvet/..%2F..%2Ffleet.yaml").status_code == 404
    assert (served.folder / "home" / "ui").is_dir()
    assert "flow_runs" in served.api.get("/admin/settings").json()["server"]["services"]["db_vacuum"]["enabled"]


def test_a_schedule_fires_a_run_which_sends_one_message(served, webhook):
    api = served.api
    kind = api.get("/block_types/slug/custom-webhook").json()["id"]
    (schema,) = api.post("/block_schemas/filter", json={"block_schemas": {"block_type_id": {"any_": [kind]}}}).json()
    for name, template in {"sound": {"subject": "{{subject}}", "body": "{{body}}"}, "flaky": None}.items():
        data = {"name": name, "url": f"{webhook.address}/{name}/{{{{token}}}}", "secrets": {"token": TOKEN}}
        block = {"name": name, "data": data | {"json_data": template}}
        api.post("/block_documents/", json=block | {"block_type_id": kind, "block_schema_id": schema["id"]})
    redeploy(served, {"cron": "* * * * *", "timezone": "Asia/Tokyo"})
    wait_for(lambda: list(served.folder.glob("store/*/*/*")), served.process)
    redeploy(served, NEVER)
    run = ended(served, "nightly")[0]
    assert run["auto_scheduled"]
    assert (served.folder / "home" / "concurrency_leases").is_dir()  # where they outlast a restart
    headline, _, note = run["state"]["message"].partition("; ")
    assert (run["state_name"], headline[:20]) == ("NeedsAttention", "1 of 12 nodes failed")
    assert note == "an alert was not delivered"
    (message,) = webhook.messages["sound"]
    assert (message["subject"], message["body"][:13]) == (f"fleetvet: {headline}", "n0003 (fail):")
    report, page = re.search(r"Report: (\S+)\nRun: (\S+)$", message["body"]).groups()
    assert ("Drain 1 of 12 nodes" in api.get(report).text, page) == (True, f"{served.url}/runs/flow-run/{run['id']}")
    assert (len(api.post("/deployments/filter").json()), len(api.post("/automations/filter").json())) == (4, 1)
    logs = wait_for(lambda: report in (text := api.post("/logs/filter").text) and text, served.process)
    assert "custom-webhook/flaky was not sent: status 500" in logs
    assert TOKEN not in logs + api.post("/artifacts/filter").text + served.process.log.read_text()


def test_what_is_known_is_not_told_again_and_what_was_lost_is(served, webhook, database):
    database.stop()  # and the server outlasts a restart of its database
    database.start()
    webhook.down.clear()
    done = fleetvet("run", "--config", served.folder / "fleet.yaml", env=served.env)
    assert (done.returncode, f"Report: {served.url}/fleetvet/2" in done.stdout) == (1, True), done.stdout + done.stderr
    (late,) = webhook.messages["flaky"]
    assert re.match(r"fleetvet: 1 of 12 nodes failed.*\n\(Delayed, from .*\nn0003 \(fail\)", late["text"])
    assert len(webhook.messages["sound"]) == 1
    assert len(list(served.folder.glob("out/reports/2*.html"))) == len(ended(served, "nightly", 2))


def test_doctor_finds_the_server_and_sends_a_test(served, webhook):
    done = fleetvet("doctor", "--send-test", "--config", served.folder / "fleet.yaml", env=served.env)
    assert (done.returncode, "ok   capacity: PostgreSQL" in done.stdout) == (0, True), done.stdout
    assert webhook.messages["sound"].pop()["subject"] == "fleetvet: a test"


def test_from_the_list_of_runs_to_a_report_and_the_fleets_state(served, page):
    sign_in(page, served, "/v2/runs")
    page.get_by_role("link", name=re.compile("nightly .*: 1 of 12 nodes failed")).first.click()
    page.screenshot(path=served.folder / "run.png")
    page.get_by_role("tab", name="Artifacts").click()
    page.screenshot(path=served.folder / "artifacts.png")
    page.get_by_role("link", name="fleetvet-report").click()
    page.screenshot(path=served.folder / "link.png")
    report = follow(page, page.get_by_role("link", name="Open the report"))
    expect(report.locator("h1")).to_have_text("Drain 1 of 12 nodes")  # with no second sign-in
    assert report.evaluate("origin") == "null"  # so it cannot read the password that the UI keeps
    report.locator("#map .cell.fail").click()
    report.reload()
    expect(report.locator("dialog .incident").first).to_contain_text("Open incident")
    report.get_by_role("button", name="Close").click()
    report.get_by_role("link", name="The fleet now").click()
    expect(report.locator("#incidents")).to_contain_text(re.compile("2 open incidents.*n0003.*GPU 1", re.S))
    report.screenshot(path=served.folder / "present.png")


def follow(page, link):
    """The page that a link leads to, in this tab or a new one."""
    if link.get_attribute("target") != "_blank":
        link.click()
        return page
    with page.context.expect_page() as opened:
        link.click()
    return opened.value


def test_a_link_in_a_message_leads_through_the_sign_in(served, webhook, page):
    report = re.search(r"Report: (\S+)", webhook.messages["sound"][0]["body"])[1]
    page.goto(f"{report}#node=n0003")
    page.get_by_label("Password").fill("admin:guess")
    page.keyboard.press("Enter")
    expect(page.get_by_role("status")).to_contain_text("That is not the password")
    page.get_by_label("Password").fill(served.password)
    page.keyboard.press("Enter")
    expect(page.locator("dialog h2 .name")).to_have_text("n0003")


def submit(page, served, **entries):
    deployment = served.api.get("/deployments/name/fleetvet-after-change/after-change").json()["id"]
    page.goto(f"{served.url}/v2/deployments/deployment/{deployment}/run")
    for name, text in entries.items():
        page.get_by_role("textbox", name=name).fill(text)
    page.get_by_role("button", name="Select part").click()
    page.get_by_role("option", name="gpu").click()
    expect(page.get_by_role("button", name="Select part")).to_have_text("gpu")
    page.screenshot(path=served.folder / "form.png")
    page.get_by_role("button", name="Submit").click()


def test_a_slip_in_the_form_is_named_and_leaves_no_trace(served, webhook, page):
    told, events = len(webhook.messages["sound"]), state_of(served.folder).events
    sign_in(page, served, "/v2/runs")
    page.get_by_role("link", name="Deployments").first.wait_for()
    slips = {
        "no node after": ({"reason": "new riser"}, "nodes: name the node that changed"),
        "n0004 after": ({"nodes": "n0004"}, "reason: say what was done"),
        "n7 after": ({"nodes": "n7", "reason": "new riser"}, "nodes: n7 is not in the fleet; did you mean n0007?"),
    }
    for name, (entries, sentence) in slips.items():
        submit(page, served, **entries)
        (run,) = ended(served, name)
        assert (run["state_name"], run["state"]["message"][: len(sentence)]) == ("Refused", sentence)
    page.goto(f"{served.url}/v2/runs/flow-run/{run['id']}")
    expect(page.get_by_text(sentence).first).to_be_visible()
    assert (len(webhook.messages["sound"]), state_of(served.folder).events) == (told, events)


def test_from_the_form_to_the_answer(served, page):
    sign_in(page, served, "/v2/runs")
    page.get_by_role("link", name="Deployments").first.wait_for()
    submit(page, served, nodes=" n0005 ", reason="new riser", changed_at=f" {AN_HOUR_AGO} ")
    (run,) = ended(served, "n0005 after gpu change: return to service")
    assert (run["state_name"], run["state"]["message"]) == ("ReturnToService", "Return to service: n0005.")
    page.goto(f"{served.url}/v2/runs/flow-run/{run['id']}")
    page.get_by_role("tab", name="Artifacts").click()
    page.get_by_role("link", name="fleetvet-after-change").filter(has_text="Return to service").click()
    page.get_by_role("heading", name="n0005: return to service").wait_for()
    page.get_by_role("columnheader", name="Before").wait_for()
    page.screenshot(path=served.folder / "answer.png")
    report = follow(page, page.get_by_role("link", name="Open the report"))
    expect(report.locator("h1")).to_have_text("Return to service: 1 node")


def test_each_event_starts_a_run_and_a_bad_one_is_reported(served, webhook):
    payloads = [
        {"nodes": ["n0001", "n0003"], "reason": 'GPU "1" & {{ 7 }}', "part": "GPU", "changed_at": AN_HOUR_AGO},
        {"nodes": "n[3-", "part": "disk"},
        {"part": "nic"},
    ]
    about = {"event": "fleetvet.node.changed", "resource": {"prefect.resource.id": "ticket.7"}}
    now = datetime.now(UTC).isoformat()
    events = [about | {"id": str(uuid.uuid4()), "occurred": now, "payload": payload} for payload in payloads]
    served.api.post("/events", json=events).raise_for_status()
    (run,) = ended(served, "n0001,n0003 after gpu change")
    assert (run["state_name"], run["parameters"]["reason"]) == ("KeepOut", payloads[0]["reason"]), run["state"]
    assert run["state"]["message"].startswith("Keep out: n0003. Return to service: n0001. n0003: GPU 1: compute")
    assert [ended(served, f"after {part} change")[0]["state_name"] for part in ("disk", "nic")] == ["Refused"] * 2
    messages = webhook.messages["sound"]
    wait_for(lambda: any("refused" in it["subject"] and "not a node set" in it["body"] for it in messages))
    assert not [it for it in messages if "broke" in it["subject"]]


def test_a_pipeline_that_breaks_is_reported(served, webhook):
    (served.folder / "fleet.yaml").write_text("soruces: data")
    nightly = served.api.get("/deployments/name/fleetvet-nightly/nightly").json()["id"]
    served.api.post(f"/deployments/{nightly}/create_flow_run", json={}).raise_for_status()
    (broken,) = wait_for(lambda: [it for it in webhook.messages["sound"] if "broke" in it["subject"]], served.process)
    assert "unknown key soruces" in broken["body"]


def test_a_queues_bell_is_behind_the_password_and_rings_for_that_queue_alone(served):
    bell = "/fleetvet/bells/node-n1"
    assert httpx.post(f"{served.url}/api{bell}").status_code == 401
    heard = served.api.get(bell).json()["rings"]
    with ThreadPoolExecutor() as pool:
        waiting = pool.submit(served.api.get, bell, params={"heard": heard})
        served.api.post("/fleetvet/bells/node-n2")
        served.api.post(bell)
        assert waiting.result().json()["rings"] == heard + 1


def test_it_stops_cleanly(served):
    children = psutil.Process(served.process.pid).children(recursive=True)
    served.process.terminate()
    assert served.process.wait(120) == 0
    wait_for(lambda: all(not it.is_running() or it.status() == psutil.STATUS_ZOMBIE for it in children))
    assert not listens(served.port)
    assert served.password not in (served.folder / "home" / "fleetvet-serve.json").read_text()


def test_too_few_open_files_are_refused(tmp_path, database):
    configure(tmp_path, verify={"nodes": "n[1-500]"})
    env = os.environ | {"PREFECT_HOME": str(tmp_path), "PREFECT_SERVER_DATABASE_CONNECTION_URL": database.url}
    limit = partial(resource.setrlimit, resource.RLIMIT_NOFILE, (1024, 1024))
    done = fleetvet("serve", "--config", tmp_path / "fleet.yaml", env=env, preexec_fn=limit)
    assert (done.returncode, "the server may have 1,024; raise LimitNOFILE" in done.stderr) == (2, True), done.stderr


@pytest.mark.parametrize(
    ("command", "keys", "cause"),
    [
        (["serve"], {"verify": {"nodes": "n[1-128]"}}, "with 129 workers, a server on SQLite stops answering"),
        (["deploy"], {"schedule": {"cron": "at two"}}, "fleet.yaml: schedule: "),
        (["deploy"], {}, "set PREFECT_API_URL"),
    ],
)
def test_what_cannot_work_is_refused(tmp_path, command, keys, cause):
    configure(tmp_path, **keys)
    env = {name: value for name, value in os.environ.items() if "AUTH_STRING" not in name}
    done = fleetvet(*command, "--config", tmp_path / "fleet.yaml", env=env | {"PREFECT_HOME": str(tmp_path)})
    assert (done.returncode, cause in done.stderr) == (2, True), done.stderr
