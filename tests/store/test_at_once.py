"""Two writers at once."""

import json
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from days import BAD, assert_nothing_lost, assert_only_whole_runs, contents, nightly, shown
from engine import at, configure, not_passing
from nights import NODES

from fleetvet.publish.files import publish_whole
from fleetvet.store import baselines
from fleetvet.store.running import prune_measurements
from fleetvet.store.store import Store


def at_once(function, items):
    start = threading.Barrier(len(items))

    def run(item):
        start.wait()
        return function(item)

    with ThreadPoolExecutor(len(items)) as pool:
        return list(pool.map(run, items))


@pytest.mark.parametrize("first", [True, False], ids=["on an empty store", "on a used one"])
def test_runs_that_share_store_and_output(fleet, tmp_path, first):
    shared = tmp_path / "new" if first else fleet
    stored, keys = contents(shared / "store"), {"store": str(shared / "store"), "out": str(shared / "out")}
    results = at_once(lambda it: nightly(tmp_path / str(it), 2 + it / 1000, NODES, **keys), range(3))
    store = Store(keys["store"])
    assert [not_passing(it) for it in results] == [{} if first else {"n2": "fail"}] * 3
    assert sorted(it["run"] for it in store.records("baselines")) == store.runs()
    assert store.runs()[-3:] == [it.run for it in results]
    assert len({it["baseline"] for it in baselines.latest_promotions(store).values()}) == 1
    assert_nothing_lost(shared / "store", stored)
    assert_only_whole_runs(shared / "store")
    assert nightly(tmp_path, 3, NODES, **keys).proposal_number == len(store.runs())


def test_the_output_folder_ends_with_one_runs_files(fleet, tmp_path):
    results = [nightly(fleet, 2), nightly(fleet, 3, NODES)]
    sets = {}
    for it in results:
        publish_whole(it, tmp_path / it.run)
        sets[it.run] = shown(tmp_path / it.run)
    for _ in range(5):
        at_once(lambda it: publish_whole(it, fleet / "out"), results)
        files = shown(fleet / "out")
        assert files == sets[json.loads(files["verdicts.json"])["run"]]


def test_promotions_leave_one_baseline_in_force_for_all_groups(fleet):
    url = str(fleet / "store")
    for _ in range(20):
        at_once(lambda it: baselines.promote(Store(url), it, ["a", "b"][:: 3 - 2 * it], "promoted", at(2)), [1, 2])
        assert len({it.name for it in baselines.choose(Store(url), None, None).values()}) == 1
    assert [it["number"] for it in Store(url).records("promotions")] == list(range(1, 83))
    assert not_passing(nightly(fleet, 2)) == BAD


def test_a_number_is_given_once(tmp_path):
    store = Store(str(tmp_path), create=True)
    record = {"nodes": [], "at": at(0).isoformat(), "by": ""}
    numbers = at_once(lambda writer: store.append("clearances", record | {"reason": str(writer)}), range(20))
    assert {it["reason"]: it["number"] for it in store.records("clearances")} == {
        str(writer): number for writer, number in enumerate(numbers)
    }
    assert sorted(numbers) == list(range(1, 21))


def test_pruning(fleet):
    config = configure(fleet, keep_measurements_days=7)
    at_once(lambda _: prune_measurements(config, at(9)), range(4))
    assert not list(fleet.glob("store/runs/*/*/*"))
