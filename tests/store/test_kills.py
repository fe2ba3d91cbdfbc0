"""SIGKILL at each write."""

import json
import shutil

from days import (
    BAD,
    after_change,
    assert_nothing_lost,
    assert_only_whole_runs,
    command,
    contents,
    killed_in,
    nightly,
    shown,
)
from engine import not_passing, open_on
from nights import NODES

from fleetvet.publish.files import publish_whole
from fleetvet.state.status import present_state
from fleetvet.store.baselines import latest_promotions
from fleetvet.store.store import Store

KINDS = ("runs", "baselines", "promotions", "clearances", "changes", "failures", "committed")


def with_another_store(folders):
    """One for each state that a reader of the store can find: the last, which has the most litter."""
    seen = [[len(list(it.glob(f"store/{kind}/[0-9]*"))) for kind in KINDS] for it in folders]
    return [it for it, now, then in zip(folders, seen, [*seen[1:], None], strict=True) if now != then]


def in_force(folder):
    return {group: it["baseline"] for group, it in latest_promotions(Store(str(folder / "store"))).items()}


def test_in_a_night(fleet):
    """It prunes, stores and publishes, and its drain list is not the last night's."""
    shutil.copy(fleet / "out" / "baseline.json", fleet / "out" / "mine.json")
    stored, last_night = contents(fleet / "store"), shown(fleet / "out")
    first = min(fleet.glob("store/runs/*")).name
    kept = {name: content for name, content in stored.items() if not name.startswith(f"runs/{first}/measurements")}
    left = killed_in(fleet, "nightly(folder, 7.5, [*TESTED, 'n4'], keep_measurements_days=7)")
    assert len(left) > 40
    assert shown(left[-1] / "out")["drain.txt"] != last_night["drain.txt"]
    for folder in left:
        assert_nothing_lost(folder / "store", kept)
        assert_only_whole_runs(folder / "store")
        files = shown(folder / "out")
        assert files.pop("mine.json")
        old = {name for name in ("drain.txt", "report.html", "verdicts.json") if files.get(name) == last_night[name]}
        assert not old or files.items() <= last_night.items()
        if "verdicts.json" in files:
            assert {*json.loads(files["verdicts.json"])["files"], "verdicts.json"} == files.keys()
    for folder in {*left[:4], *with_another_store(left)}:
        results = nightly(folder, 7.75, keep_measurements_days=7)
        assert {"n2": "fail", "n5": "unknown"}.items() <= not_passing(results).items()
        store = Store(str(folder / "store"))
        assert [it["run"] for it in store.records("baselines")] == store.runs()
        assert not list(folder.glob(f"store/runs/{first}/*/*"))
    # A set with fewer files: those of the killed run must not stay beside it.
    results.proposal.clear()
    for folder in left:
        names = publish_whole(results, folder / "out")
        assert shown(folder / "out").keys() == {*names, "mine.json"}
        assert not (folder / "out" / ".publishing").exists()


def test_in_the_first_night(tmp_path):
    """Once its run is visible, the next night is held to its baseline, whether or not it had numbered it."""
    (tmp_path / "fleet").mkdir()
    left = killed_in(tmp_path / "fleet", "nightly(folder, 0, NODES, publishes=False)")
    unnumbered = 0
    for folder in {*left[:2], *with_another_store(left)}:
        was_stored = bool(list(folder.glob("store/runs/*")))
        unnumbered += was_stored and not list(folder.glob("store/baselines/0*"))
        results = nightly(folder, 1, odd={node: {"speed": 0.8} for node in NODES})
        assert results.verdicts.exit_status == was_stored
        assert in_force(folder) == {"a": 1, "b": 1}
        assert_only_whole_runs(folder / "store")
    assert unnumbered


def test_in_a_promotion_of_two_groups(fleet):
    stored = contents(fleet / "store")
    left = killed_in(fleet, "command('baseline', 'promote', 2, '--store', folder / 'store')")
    assert [in_force(folder) for folder in left] == [{"a": 1, "b": 1}] + [{"a": 2, "b": 2}] * (len(left) - 1)
    for folder in left:
        assert_nothing_lost(folder / "store", stored)
        assert command("baseline", "promote", 1, "--group", "b", "--store", folder / "store").status == 0
        assert in_force(folder)["b"] == 1
    assert not_passing(nightly(left[1], 2)) == BAD


def test_in_a_clearance(fleet):
    stored = contents(fleet / "store")
    left = killed_in(fleet, "command('clear', 'n2', '--reason', 'reseated', '--store', folder / 'store')")
    for folder, still_open in zip(left, (["n2"], [], []), strict=True):
        assert_nothing_lost(folder / "store", stored)
        assert (open_on(folder), present_state(Store(str(folder / "store")))[1]) == ([*still_open, "n4"], [])
    assert command("clear", "n2", "--reason", "again", "--store", left[0] / "store").status == 0


def test_after_a_change(fleet):
    """The node's failure is closed only once the run that cleared it is stored."""
    stored = contents(fleet / "store")
    left = killed_in(fleet, "after_change(folder, 1.5, 'n2')")
    for folder in left:
        assert_nothing_lost(folder / "store", stored)
        assert_only_whole_runs(folder / "store")
        store = Store(str(folder / "store"))
        assert "n2" in open_on(folder) or len(store.runs()) == 3
    assert "n2" not in open_on(folder)
    for folder in with_another_store(left):
        assert after_change(folder, 1.75, "n2").answer.of("n2") == "return to service"
        assert "n2" not in open_on(folder)
