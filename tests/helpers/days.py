"""The flows' steps without Prefect, on a synthetic fleet of two peer groups, and the promises of a bad day."""

import gc
import io
import json
import sys
from contextlib import redirect_stderr, redirect_stdout, suppress
from datetime import timedelta
from typing import NamedTuple
from unittest import mock

from engine import FIRST_NIGHT, configure
from nights import NODES, WRONG, finish, result_file

from fleetvet.cli import main
from fleetvet.nodes.dispatch import Launched
from fleetvet.publish.folder import publish_whole
from fleetvet.records import Finding
from fleetvet.state import after_change as after
from fleetvet.state import recall
from fleetvet.state.change import Change
from fleetvet.store import retention, stages
from fleetvet.store.running import running
from fleetvet.store.store import NoStore, Store

FLEET = {"verify": {"nodes": "n[1-8]"}, "attributes": {"n[1-4]": {"sku": "a"}, "n[5-8]": {"sku": "b"}}}
HOT = Finding(node=None, check="health", severity="fail", message="it is too hot")
# After `live_two_nights`, on a night that tests these:
TESTED = ["n1", "n2", "n3", "n6", "n7", "n8"]
BAD = {"n2": "fail", "n4": "fail", "n5": "unknown"}


def at(day):
    return FIRST_NIGHT + timedelta(days=day)


def live_two_nights(folder):
    """n2 has an open failure and n3 a cleared one, n4 failed its last test, and n5 was changed after its last."""
    nightly(folder, 0, NODES, {node: {"findings": [WRONG]} for node in ("n2", "n3")})
    store = Store(str(folder / "store"))
    recall.clear(store, ["n3"], "reseated", at(0.5), "operator")
    change = {"nodes": ["n5"], "reason": "new GPU", "part": "gpu", "at": at(0.5).isoformat(), "by": "operator"}
    store.append("changes", change | {"run": "none"})
    nightly(folder, 1, TESTED, {"n4": {"findings": [HOT]}})


def nightly(folder, day, tested=TESTED, odd=None, **keys):
    config = configure(folder, **FLEET | keys)
    with suppress(NoStore):
        retention.prune(Store(config.store), config, at(day))
    with running("nightly", config, at(day), folder / "home", deployed=True) as run:
        results = {node: {} for node in tested} | (odd or {})
        results = finish(run, Launched([result_file(run, node, **how) for node, how in results.items()]))
        publish_whole(results, folder / config.out)
    return results


def after_change(folder, day, node, **result):
    """Of its GPUs."""
    config, change = configure(folder, **FLEET), Change((node,), "ticket 7", "gpu", "quick", at(day))
    with running("after-change", config, at(day), folder / "home") as run:
        after.record_change(run, change)
        after.store_collection(run, change, Launched([result_file(run, node, serial="B", **result)]))
        stages.store_summaries(run)
        after.store_diagnosis(run, change)
        return after.commit(run, change)


class Said(NamedTuple):
    status: int
    text: str


def command(*words):
    """The command line in this process, which saves its start. No input may end in a traceback."""
    text, threshold = io.TextIOWrapper(io.BytesIO(), "utf-8", write_through=True), gc.get_threshold()
    with mock.patch.object(sys, "argv", ["fleetvet", *map(str, words)]), redirect_stdout(text), redirect_stderr(text):
        try:
            main()
        except SystemExit as end:
            status = end.code or 0
    gc.set_threshold(*threshold)
    said = Said(status, text.buffer.getvalue().decode())
    assert "Traceback" not in said.text, said.text
    return said


def contents(folder):
    return {str(path.relative_to(folder)): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def assert_nothing_lost(store, before):
    now = contents(store)
    assert [name for name, content in before.items() if now.get(name) != content] == []


def assert_only_whole_runs(store):
    """As DuckDB sees the store, with no help from fleetvet."""
    runs = sorted(store.glob("runs/*"))
    for run in runs:
        assert {path.name for path in runs[0].glob("*.*")} - {".pruned"} <= {path.name for path in run.iterdir()}
        assert len(list(run.glob("measurements/*"))) in (0, json.loads((run / "manifest.json").read_text())["parts"])
    assert Store(str(store)).runs() == [run.name for run in runs]


def shown(out):
    """The files of an output folder that a user sees."""
    return {path.name: path.read_bytes() for path in out.glob("[!.]*") if path.is_file()}
