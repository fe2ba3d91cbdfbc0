"""A file of the store that is missing, cut short or garbled. Damage never turns into a pass."""

import gzip
import json
import shutil
from dataclasses import replace

import pytest
from days import BAD, HOT, TESTED, after_change, assert_nothing_lost, command, contents, nightly
from engine import not_passing, state_of
from nights import NODES, WRONG

from fleetvet.store.store import GIVEN_UP, Store, time_of
from fleetvet.support.errors import InputError

TABLES = (
    *("attributes", "baseline", "coverage", "evidence", "findings", "keys", "measurements/part-00000", "nodes"),
    *("reader_findings", "rule_summaries", "scores", "summaries", "verdicts"),
)
DOCUMENTS = ("attendance", "baseline_groups", "doubts", "manifest", "references")
OF_A_RUN = [*(f"{name}.parquet" for name in TABLES), *(f"{name}.json" for name in DOCUMENTS), "state.json.gz"]
RECORDS = [f"{kind}/000001.json" for kind in ("baselines", "promotions")]
EVENTS = [f"{kind}/000001.json" for kind in ("clearances", "changes", "failures")]
SLOW = {node: {"speed": 0.8} for node in NODES}


def delete(path):
    path.unlink()


def cut(path):
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])


def garble(path):
    """It still parses: JSON has no fields, and Parquet has other names for its columns."""
    renamed = path.read_bytes().replace(b"node", b"nods").replace(b"key", b"kex")
    path.write_bytes({".json": b"{}", ".gz": gzip.compress(b'{"incidents": 0}')}.get(path.suffix, renamed))


HARMS = (delete, cut, garble)


def run_folder(fleet, number):
    return sorted(fleet.glob("store/runs/*"))[number]


def told(results):
    return " ".join(it.message for it in results.verdicts.all_findings() if it.check == "store")


def test_every_file_is_tried(lived):
    assert sorted(contents(run_folder(lived, 0))) == sorted(OF_A_RUN)


def test_an_undamaged_store_has_nothing_to_tell(fleet):
    results = nightly(fleet, 2)
    assert (not_passing(results), told(results)) == (BAD, "")


@pytest.mark.parametrize("run", [0, 1], ids=["with the baseline and an open failure", "with evidence to carry over"])
@pytest.mark.parametrize("name", OF_A_RUN)
def test_in_an_old_run(fleet, run, name):
    folder = run_folder(fleet, run)
    HARMS[(OF_A_RUN.index(name) + run) % 3](folder / name)
    holds_up(fleet, folder)


@pytest.mark.parametrize("harm", HARMS)
@pytest.mark.parametrize("name", RECORDS)
def test_in_a_record(fleet, name, harm):
    harm(fleet / "store" / name)
    assert name in told(holds_up(fleet, fleet / "store" / name))


@pytest.mark.parametrize(("name", "harm"), list(zip(EVENTS, HARMS, strict=True)))
def test_an_event_matters_until_a_state_has_taken_it_in(fleet, name, harm):
    harm(fleet / "store" / name)
    without_states = shutil.copytree(fleet, fleet.with_name("other"), ignore=shutil.ignore_patterns("state.*", "out"))
    assert not_passing(nightly(fleet, 2)) == BAD
    results = nightly(without_states, 2)
    assert (results.verdicts.nodes_with("pass", "warn"), name in told(results)) == ([], True)


def lose_states(fleet):
    for path in fleet.glob("store/runs/*/state.json.gz"):
        path.unlink()


def test_the_tables_give_the_same_state_again(fleet):
    after_change(fleet, 1.5, "n2")
    nightly(fleet, 2)
    stored = state_of(fleet)
    lose_states(fleet)
    assert state_of(fleet) == stored


def test_a_bug_of_ours_is_not_called_damage(fleet, monkeypatch):
    monkeypatch.setattr("fleetvet.store.run.Filling", None)
    with pytest.raises(TypeError):
        nightly(fleet, 2)


def holds_up(fleet, damaged):
    stored = contents(fleet / "store")
    for words in (["list"], ["show"], ["diff", 1, 2]):
        said = command("baseline", *words, "--store", fleet / "store")
        assert said.status == 0 or (said.status == 2 and str(damaged) in said.text), said
    said = command("history", "n2", "--store", fleet / "store")
    assert (said.status, "fail" in said.text) == (0, True), said
    assert str(damaged) in said.text or "unreadable" not in said.text
    repaired = shutil.copytree(fleet, fleet.with_name("repaired"), ignore=shutil.ignore_patterns("out"))
    assert after_change(repaired, 1.5, "n6", speed=0.9).answer.of("n6") == "keep out"
    results = nightly(fleet, 2)
    verdicts = not_passing(results)
    assert verdicts["n2"] == "fail"
    assert all(verdicts.get(node) in ("fail", "unknown") for node in BAD)
    assert verdicts == BAD or str(damaged) in told(results)
    assert_nothing_lost(fleet / "store", stored)
    return results


@pytest.mark.parametrize("field", ["format", "kind", "ended", "attendance"])
def test_a_manifest_that_lacks_a_field_is_made_up_for(fleet, field):
    lose_states(fleet)
    for path in fleet.glob("store/runs/*/manifest.json"):
        path.write_text(json.dumps({name: it for name, it in json.loads(path.read_text()).items() if name != field}))
    results = nightly(fleet, 2)
    assert not_passing(results) == BAD
    assert [field in it.message for it in results.verdicts.fleet_findings] == [True, True]


def test_no_node_passes_while_an_open_failure_could_be_hidden(fleet):
    lose_states(fleet)
    for name in ("manifest.json", "findings.parquet"):
        delete(run_folder(fleet, 0) / name)
    results = nightly(fleet, 2)
    assert not results.verdicts.nodes_with("pass", "warn")
    assert "a failure in this run would be missed" in told(results)
    assert after_change(fleet, 2.5, "n6").verdicts.verdict == {"n6": "unknown"}


@pytest.mark.parametrize("name", ["baseline.parquet", "baseline_groups.json"])
def test_a_lost_baseline_lets_no_slow_fleet_pass_and_a_promotion_mends_it(fleet, name):
    garble(run_folder(fleet, 0) / name)
    results = nightly(fleet, 2, odd=SLOW, adopt_baseline_within=0.5)
    assert not results.verdicts.nodes_with("pass", "warn")
    assert "baseline 1 is in force" in told(results)
    assert command("baseline", "promote", 2, "--store", fleet / "store").status == 0
    assert not_passing(nightly(fleet, 3, NODES)) == {"n2": "fail"}


def test_a_lost_last_promotion_is_missed_until_it_is_given_up(fleet):
    assert command("baseline", "promote", 2, "--group", "a", "--store", fleet / "store").status == 0
    nightly(fleet, 2)
    delete(last := max(fleet.glob("store/promotions/*")))
    for day in (3, 4):
        assert not nightly(fleet, day).verdicts.nodes_with("pass", "warn")
    last.write_text(GIVEN_UP)
    assert not_passing(nightly(fleet, 5)) == BAD


def test_lost_evidence_keeps_a_node_unknown_until_it_is_tested(fleet):
    cut(part := run_folder(fleet, 1) / "measurements" / "part-00000.parquet")
    for day in (2, 3):
        results = nightly(fleet, day, TESTED[1:])
        assert not_passing(results) == BAD | {"n1": "unknown"}
        assert (str(part) in told(results)) == (day == 2)
    assert not_passing(nightly(fleet, 4, NODES)) == {"n2": "fail"}


@pytest.mark.parametrize("name", ["findings.parquet", "evidence.parquet", "keys.parquet"])
def test_damage_and_a_shorter_suite_do_not_clear_a_node(tmp_path, name):
    failed = {"more": {"link/a_bw": 50}, "findings": [replace(HOT, benchmark="link")]}
    assert not_passing(nightly(tmp_path, 0, NODES, {"n1": failed})) == {"n1": "fail"}
    cut(run_folder(tmp_path, 0) / name)
    for day in (1, 2):
        verdicts = not_passing(nightly(tmp_path, day, NODES))
        assert "n1" in verdicts
    assert verdicts.keys() == {"n1"}


def test_older_evidence_never_stands_in_for_lost_evidence(fleet):
    """The night before, n1 had passed."""
    for name in ("manifest.json", "evidence.parquet"):
        cut(run_folder(fleet, 1) / name)
    nightly(fleet, 2, TESTED[1:])
    shutil.rmtree(run_folder(fleet, 1))
    assert not_passing(nightly(fleet, 3, TESTED[1:])) == BAD | {"n1": "unknown"}


@pytest.mark.parametrize("run", [0, 1], ids=["an older one", "the newest"])
def test_a_deleted_run_is_noticed_once_and_its_failures_stay(fleet, run):
    shutil.rmtree(folder := run_folder(fleet, run))
    assert folder.name in command("status", "--store", fleet / "store").text
    first, second = nightly(fleet, 2), nightly(fleet, 3)
    assert f"{folder.name}: the run's folder is missing" in told(first)
    assert "folder is missing" not in told(second)
    assert first.verdicts.nodes_with("fail") == second.verdicts.nodes_with("fail") == ["n2", "n4"]


@pytest.mark.parametrize("name", ["evidence.parquet", "keys.parquet"])
def test_a_change_is_not_cleared_without_the_nodes_figures_from_before(fleet, name):
    cut(path := run_folder(fleet, 0) / name)
    results = after_change(fleet, 1.5, "n4")
    assert (results.verdicts.verdict, str(path) in told(results)) == ({"n4": "fail"}, True)


def test_an_object_store_tells_a_lost_manifest_from_an_unfinished_run(tmp_path):
    url = f"memory://{tmp_path}"
    first = nightly(tmp_path, 0, NODES, {"n2": {"findings": [WRONG]}}, store=url).run
    store = Store(url)
    store.remove(f"runs/{first}/manifest.json")
    store.write_json(f"{store.pending(store.begin_run(time_of(first)))}/attendance.json", {})
    results = nightly(tmp_path, 1, TESTED, store=url)
    assert not_passing(results) == {"n2": "fail"}
    assert store.runs() == [first, results.run]


@pytest.mark.parametrize("harm", HARMS)
def test_a_store_without_its_marker_is_no_new_store(fleet, harm):
    harm(marker := fleet / "store" / "fleetvet-store.json")
    stored = contents(fleet / "store")
    with pytest.raises(InputError, match=r"fleetvet-store\.json: .*restore it"):
        nightly(fleet, 2)
    assert contents(fleet / "store") == stored
    marker.write_text('{"format": 1}')
    assert not_passing(nightly(fleet, 2)) == BAD
