"""`status`, `incidents`, `history`, `retire` and `release`, and the Python API, on a synthetic store."""

import json
import shutil

import pandas as pd
import pytest
from days import command
from engine import at, configure, not_passing
from plain_nights import NODES, night, results
from support import fleetvet, verdicts_in

import fleetvet as api

KEYS = {
    "attributes": {"n[1-6]": {"rack": "r1"}, "n[7-12]": {"rack": "r2"}},
    "waivers": [{"nodes": "n3", "check": "peers", "reason": "fan on order", "expires": "2999-01-01"}],
}
THEN = ("--as-of", at(3.5).isoformat())


@pytest.fixture(scope="module")
def lived(tmp_path_factory):
    """n1 is slow from night 1 on, n7 was on night 1 alone, and the last night left out nccl-bw."""
    folder = tmp_path_factory.mktemp("asking")
    for day in range(4):
        slow = {"n1": ("gemm :1", 0.7 if day else 1), "n7": ("mem-bw :0", 0.5 if day == 1 else 1)}
        suite = ["gemm-flops", "mem-bw", *["nccl-bw"] * (day < 3)]
        night(folder, day, results(day, slow, suite=suite), **KEYS)
    return folder


@pytest.fixture
def folder(lived, tmp_path):
    return shutil.copytree(lived, tmp_path / "fleet")


def ask(folder, *words):
    return command(*words, "--store", folder / "store")


def test_status_gives_verdict_since_incidents_tests_and_waivers(lived):
    status, text = ask(lived, "status", "--json", *THEN)
    nodes = json.loads(text)["nodes"]
    assert (status, list(nodes)[:1], len(nodes)) == (1, ["n1"], 12)
    assert [(nodes[node]["verdict"], nodes[node]["since"][:10]) for node in ("n1", "n2", "n7")] == [
        *[("fail", "2026-03-02"), ("pass", "2026-03-01"), ("pass", "2026-03-03")]
    ]
    assert [(it["device"], it["part"], it["open"]) for it in nodes["n1"]["incidents"]] == [(1, "compute", True)]
    assert (nodes["n7"]["incidents"], nodes["n3"]["waivers"][0]["reason"]) == ([], "fan on order")
    status, text = ask(lived, "status", "n[2-3]", *THEN)
    assert (status, "n1" in text) == (0, False)
    assert all(words in text for words in ("13 h ago: gemm-flops, mem-bw", "37 h ago: nccl-bw", "until 2999-01-01"))
    assert "n[2,4-12]  pass     2026-03-03 02:00 or before" in ask(lived, "status", *THEN).text


def test_an_old_pass_expires_and_a_failure_does_not(lived):
    nodes = json.loads(ask(lived, "status", "--json").text)["nodes"]
    assert (nodes["n1"]["verdict"], nodes["n2"]["verdict"]) == ("fail", "unknown")
    assert nodes["n2"]["why"] == "overdue: it was last judged on 2026-03-04, as pass"


def test_status_as_of_an_earlier_night(lived):
    nodes = json.loads(ask(lived, "status", "--json", "--as-of", at(1).isoformat()).text)["nodes"]
    assert [node for node, row in nodes.items() if row["verdict"] == "fail"] == ["n1", "n7"]


@pytest.mark.parametrize(
    ("options", "nodes"),
    [
        ([], ["n1", "n7"]),
        (["--open"], ["n1"]),
        (["n[5-9]"], ["n7"]),
        (["--since", "2026-03-04"], ["n1"]),
        (["--until", "2026-03-02"], []),
    ],
)
def test_incidents_over_a_period(lived, options, nodes):
    assert [it["node"] for it in json.loads(ask(lived, "incidents", "--json", *options).text)["incidents"]] == nodes
    assert f"{len(nodes)} incident" in ask(lived, "incidents", *options).text


@pytest.mark.parametrize(
    ("by", "lines"),
    [
        ("node", ["n1 1 1", "n7 1 0"]),
        ("device", ["n1 GPU 1 1 1", "n7 GPU 0 1 0"]),
        ("rack", ["r1 1 1", "r2 1 0"]),
        ("check", ["peers 2 1"]),
    ],
)
def test_incidents_are_counted(lived, by, lines):
    assert [" ".join(line.split()) for line in ask(lived, "incidents", "--by", by).text.splitlines()[1:]] == lines


def test_history_takes_a_node_set_and_shows_when_things_were_measured(lived):
    rows = [line.split()[:6] for line in ask(lived, "history", "n[1,7]", "--last", 2).text.splitlines()]
    assert [" ".join(row) for row in rows if row and row[0].startswith("2026")] == [
        "2026-03-03 02:00 fail n1 2026-03-03 01:00",
        "2026-03-04 02:00 fail n1 2026-03-04 01:00",
        "2026-03-03 02:00 pass n7 2026-03-03 01:00",
        "2026-03-04 02:00 pass n7 2026-03-04 01:00",
    ]


def test_a_retired_node_is_gone_until_it_sends_new_results(folder):
    assert ask(folder, "retire", "n1", "--reason", "sold").status == 0
    assert "n1" not in json.loads(ask(folder, "status", "--json").text)["nodes"]
    assert "sold" in ask(folder, "incidents").text
    assert "n1" not in night(folder, 999, measured=3, nodes="n[1-12]").verdicts.verdict
    assert night(folder, 1000, results(4)).verdicts.verdict["n1"] == "pass"


def test_a_cleared_node_is_unknown_until_it_is_tested(folder):
    assert ask(folder, "clear", "n1", "--reason", "reseated").status == 0
    assert json.loads(ask(folder, "status", "n1", "--json").text)["nodes"]["n1"]["verdict"] == "unknown"
    assert not_passing(night(folder, 999, results(4, suite=["mem-bw"]))) == {}


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (["status", "m1"], "did you mean n1?"),
        (["status", "n[1-"], "not a node set"),
        (["status", "--as-of", "yesterday"], "not a time"),
        (["retire", "n77", "--reason", "x"], "no run has a node named n77"),
        (["clear", "n1", "--reason", " "], "give a reason"),
        (["release", "--reason", "x"], "no node is withheld"),
    ],
)
def test_a_slip_is_refused_and_nothing_is_recorded(lived, words, cause):
    before = sorted(lived.rglob("*"))
    status, text = ask(lived, *words)
    assert (status, cause in text, sorted(lived.rglob("*"))) == (2, True, before), text


def test_the_python_api_gives_frames(lived):
    store = api.open_store(lived / "store")
    assert store.status(at(3.5)).set_index("node").verdict.to_dict() == dict.fromkeys(NODES, "pass") | {"n1": "fail"}
    incidents = store.incidents()
    assert incidents[["node", "device", "open"]].values.tolist() == [["n1", 1, True], ["n7", 0, False]]
    assert (incidents.closed_at - incidents.opened_at)[1] == pd.Timedelta(days=1)
    assert list(store.incidents(until="2026-01-01").columns) == list(incidents.columns)
    checked = api.check(lived / "day1")
    assert (checked.verdicts.query("verdict == 'fail'").node.tolist(), checked.drain) == (["n1", "n7"],) * 2
    assert set(checked.findings.check) == {"peers"}
    assert checked.summaries.set_index("key").loc["mem-bw/h2d_bw:1", "count"] == 12
    with pytest.raises(api.InputError, match="no store here"):
        api.open_store(lived / "absent")


def test_the_python_api_warns_of_a_damaged_store(tmp_path):
    night(tmp_path, 0, results(0))
    (tmp_path / "store/failures").mkdir()
    (tmp_path / "store/failures/000001.json").write_text("{")
    with pytest.warns(UserWarning, match="failures/000001.json: damaged"):
        assert api.open_store(tmp_path / "store").incidents().empty


def test_a_scheduler_that_is_down_does_not_cost_a_night_its_verdicts(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))  # which has no sinfo
    verdicts = night(tmp_path, 0, results(0, {"n1": ("gemm", 0.7)}), slurm={}).verdicts
    [finding] = verdicts.fleet_findings
    assert (verdicts.nodes_with("fail"), finding.severity, "Slurm does not" in finding.message) == (
        ["n1"],
        "warn",
        True,
    )


def test_from_cron_with_a_past_night_and_rules_in_a_pipe(tmp_path, prefect_env):
    rules = {"r": {"function": "value", "criteria": "lambda x: x < 50", "categories": "C", "metrics": "mem-bw/.*"}}
    options = ["run", "--config", tmp_path / "fleet.yaml", "--carry-over", "--rules", "/dev/stdin", "--as-of"]
    for day, nodes in ((0, NODES), (3, NODES[2:])):
        configure(tmp_path, results(day, nodes=nodes))
        done = fleetvet(*options, at(day), env=prefect_env, input=json.dumps({"superbench": {"rules": rules}}))
        assert done.returncode == 0, done.stdout + done.stderr
    assert "10 tested, 2 carried over, 0 overdue." in done.stdout
    found = verdicts_in(tmp_path / "out")
    assert (found["as_of"], found["nodes"]["n1"]["measured_at"]) == (at(3).isoformat(), at(0).isoformat())
