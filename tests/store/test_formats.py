"""Each format opens in every release, and a newer format is refused untouched."""

import hashlib
import json
import shutil
import zipfile

import pandas as pd
import pytest
from days import after_change, assert_nothing_lost, command, contents, killed_in, nightly
from engine import configure, not_passing, open_on, state_of, stored
from support import ROOT, fleetvet

from fleetvet.store.run import RunFolder
from fleetvet.store.store import Store
from fleetvet.support.errors import InputError

FIXTURES = ROOT / "tests" / "fixtures"
STORE, BUNDLE = FIXTURES / "store-format-1", FIXTURES / "bundle-format-1.fvb"
STORE_COMMANDS = [
    ["history", "n2"],
    ["clear", "n2", "--reason", "reseated"],
    *(["baseline", name] for name in ("list", "show", "diff", "export")),
    ["baseline", "promote", 1],
]


@pytest.fixture
def store(tmp_path):
    return shutil.copytree(STORE, tmp_path / "store")


def test_every_table_is_as_recorded():
    opened, found = Store(str(STORE)), {}
    for run in opened.runs():
        for name in [*opened.files(f"runs/{run}"), *opened.files(f"runs/{run}/measurements")]:
            if name.endswith(".parquet"):
                rows = opened.read_table(name).to_pylist()
                digest = hashlib.sha256(json.dumps(rows, default=lambda it: it.isoformat()).encode()).hexdigest()
                found[name.removeprefix("runs/")] = f"{len(rows)} rows, {digest[:16]}"
    assert found == json.loads((FIXTURES / "store-format-1.json").read_text())


def test_every_run_is_read_whole():
    opened = Store(str(STORE))
    folders = [RunFolder.committed(opened, run) for run in opened.runs()]
    failed = [sorted({one.node for one in it.read_findings() if one.severity == "fail"}) for it in folders]
    assert failed == [[], ["n2", "n3"], [], ["n2"]]
    assert [one.still_open for one in folders[-1].read_findings() if one.severity == "fail"] == [True]
    assert [len(it.read_fleet().nodes) for it in folders] == [8, 8, 1, 8]
    assert [list(it.read_proposal()) for it in folders] == [["default"], ["default"], [], ["default"]]
    assert [bool(len(it.read("rule_summaries"))) for it in folders] == [True, False, False, False]


def test_the_commands_work_on_it(store):
    def said(*words):
        status, text = command(*words, "--store", store)
        assert status == 0, text
        return text

    assert "still open: on 2026-03-02, a wrong product" in said("history", "n2")
    assert "reseated GPU 1" in said("history", "n3")
    assert "gpu: ticket 7" in said("history", "n1")
    assert [line.split()[0] for line in said("baseline", "list").splitlines() if "in force" in line] == ["2"]
    assert "baseline 2, from 6 nodes" in said("baseline", "show")
    assert "from baseline 2 to baseline 3" in said("baseline", "diff")
    assert json.loads(said("baseline", "export"))["verify-matmul/0/fp32_flops"] == pytest.approx(1000, abs=3)
    assert "Baseline 3 is in force" in said("baseline", "promote", 3)
    assert "Cleared n2" in said("clear", "n2", "--reason", "reseated")
    assert_nothing_lost(store, contents(STORE))


def test_the_next_night_and_repair_build_on_it(tmp_path, store):
    results = nightly(tmp_path, 4, [], {"n1": {"serial": "B", "passive": True}}, attributes={})
    assert (not_passing(results), results.verdicts.fleet_findings) == ({"n2": "fail"}, [])
    assert (results.proposal_number, results.past.baselines["default"].name) == (4, "baseline 2")
    last, carried = (
        pd.read_parquet(run / "measurements").set_index(["node", "key"]).value.to_dict()
        for run in sorted(store.glob("runs/*"))[-2:]
    )
    assert carried == last
    assert after_change(tmp_path, 5, "n2").answer.of("n2") == "return to service"
    assert_nothing_lost(store, contents(STORE) | {"fleetvet-store.json": b'{\n "format": 2\n}\n'})


@pytest.fixture
def forgotten(tmp_path):
    return shutil.copytree(FIXTURES / "store-format-1-forgotten", tmp_path / "fleet" / "store").parent


def test_the_failures_that_format_1_forgot_become_open_incidents(forgotten):
    """n1's benchmark never ran again and n2 went silent. n3 rebooted, n4 recovered, and n5 did so three times."""
    before = contents(forgotten)
    assert (open_on(forgotten), len(state_of(forgotten).incidents)) == (["n1", "n2"], 7)
    assert contents(forgotten) == before
    line = {"gemm-flops/fp32_flops:0": 100, "gemm-flops/fp16_flops:0": 100}
    results = stored(forgotten, [{"node": f"n{number}"} | line for number in range(1, 21)], 6)
    assert (results.verdicts.nodes_with("fail"), open_on(forgotten)) == (["n1"], ["n1"])


@pytest.mark.parametrize("names", [["findings.parquet"], ["measurements/part-00000.parquet", "manifest.json"]])
def test_an_open_failure_of_format_1_outlives_damage(tmp_path, store, names):
    for name in names:
        (sorted(store.glob("runs/*"))[1] / name).write_text("")
    assert open_on(tmp_path) == ["n2"]


def test_a_kill_at_any_point_of_the_first_run_on_format_1(forgotten):
    before = {name: it for name, it in contents(forgotten / "store").items() if name != "fleetvet-store.json"}
    left = killed_in(forgotten, "nightly(folder, 6, [], publishes=False)")
    assert {json.loads((it / "store" / "fleetvet-store.json").read_text())["format"] for it in left} == {1, 2}
    for folder in left:
        assert_nothing_lost(folder / "store", before)
    for folder in (*left[:4], *left[4::6], left[-1]):
        assert open_on(folder) == ["n1", "n2"]
        assert nightly(folder, 7, []).verdicts.nodes_with("fail") == ["n1", "n2"]


def test_format_2_opens(tmp_path):
    shutil.copytree(FIXTURES / "store-format-2", tmp_path / "store")
    state = state_of(tmp_path)
    assert {(it.node, it.kind, it.closed_by) for it in state.incidents} == {
        ("n2", "wrong result", "a passed test"),
        (None, "wrong result", ""),
        ("n3", "wrong result", "cleared by operator: reseated"),
        ("n4", "error", ""),
    }
    assert [event.kind for event in state.events] == ["change", "clearance", "change", "swap", "swap"]
    assert not_passing(nightly(tmp_path, 2, [])) == {"n4": "fail", "n5": "unknown"}
    for path in tmp_path.glob("store/runs/*/state.json.gz"):
        path.unlink()
    assert state_of(tmp_path).incidents == state.incidents


def test_the_bundle_verifies():
    assert "format 1, made with torch 2.13" in command("bundle", "show", BUNDLE).text
    from fleetvet.bundle import load_bundle, run_bundle

    assert [it.status for it in run_bundle(load_bundle(BUNDLE))] == ["passed", "passed", "not compared"]


@pytest.mark.parametrize("words", STORE_COMMANDS, ids=lambda words: " ".join(map(str, words[:2])))
def test_a_newer_store_is_refused(store, words):
    (store / "fleetvet-store.json").write_text('{"format": 3}')
    before = contents(store)
    status, text = command(*words, "--store", store)
    assert (status, "format 3" in text, contents(store)) == (2, True, before)


@pytest.mark.parametrize("words", [["run"], ["after-change", "--nodes=n1", "--reason=new GPU"]], ids=lambda it: it[0])
def test_a_newer_store_is_refused_by_the_flows(tmp_path, store, prefect_env, words):
    (store / "fleetvet-store.json").write_text('{"format": 3}')
    configure(tmp_path, [{"node": "n1", "link/a_bw": 1}], keep_measurements_days=1)
    before = sorted(tmp_path.rglob("*")), contents(tmp_path)
    done = fleetvet(*words, "--config", tmp_path / "fleet.yaml", env=prefect_env)
    assert (done.returncode, "format 3" in done.stderr) == (2, True)
    assert (sorted(tmp_path.rglob("*")), contents(tmp_path)) == before


def test_a_newer_store_is_refused_by_doctor(tmp_path, store):
    from fleetvet.nodes.doctor import examine_fleet

    (store / "fleetvet-store.json").write_text('{"format": 3}')
    before, check = contents(store), next(examine_fleet(configure(tmp_path)))
    assert (check.ok, "format 3" in check.message, contents(store)) == (False, True, before)


def test_a_newer_run_is_not_taken_for_a_damaged_one(tmp_path, store):
    max(store.glob("runs/*/manifest.json")).write_text('{"format": 3}')
    before = contents(store)
    with pytest.raises(InputError, match="format 3"):
        nightly(tmp_path, 4)
    assert contents(store) == before


@pytest.mark.parametrize("words", [["bundle", "show"], ["bundle", "run"], ["verify", "--device=cpu", "--bundle"]])
def test_a_newer_bundle_is_refused(tmp_path, monkeypatch, words):
    monkeypatch.chdir(tmp_path)
    with zipfile.ZipFile(BUNDLE) as old, zipfile.ZipFile("new.fvb", "w") as new:
        for name in old.namelist():
            new.writestr(name, '{"format": 2}' if name == "manifest.json" else old.read(name))
    before = contents(tmp_path)
    status, text = command(*words, "new.fvb")
    assert (status, "new.fvb" in text, "format 2" in text, contents(tmp_path)) == (2, True, True, before)
