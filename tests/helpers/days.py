"""The pipeline on a synthetic fleet of two peer groups, and the promises of a bad day."""

import gc
import io
import itertools
import json
import os
import subprocess
import sys
from contextlib import redirect_stderr, redirect_stdout
from pathlib import Path
from typing import NamedTuple
from unittest import mock

from engine import at
from nights import NODES, WRONG, changed, cleared, planned

from fleetvet.cli import main
from fleetvet.model.incidents import Event
from fleetvet.pipeline import execute
from fleetvet.records import Finding
from fleetvet.store.store import Store

FLEET = {"verify": {"nodes": "n[1-8]"}, "attributes": {"n[1-4]": {"sku": "a"}, "n[5-8]": {"sku": "b"}}}
HOT = Finding(node=None, check="health", severity="fail", message="it is too hot")
# After `live_two_nights`, on a night that tests these:
TESTED = ["n1", "n2", "n3", "n6", "n7", "n8"]
BAD = {"n2": "fail", "n4": "fail", "n5": "unknown"}


def live_two_nights(folder):
    """n2 has an open incident and n3 a cleared one, n4 failed its last test, and n5 was changed after its last."""
    nightly(folder, 0, NODES, {node: {"findings": [WRONG]} for node in ("n2", "n3")})
    cleared(folder, 0.5, "n3")
    Store(str(folder / "store")).add_event(Event(["n5"], "new GPU", at(0.5), "operator", "change", part="gpu"))
    nightly(folder, 1, TESTED, {"n4": {"findings": [HOT]}})


def nightly(folder, day, tested=TESTED, odd=None, publishes=True, **keys):
    run = planned(folder, day, {node: {} for node in tested} | (odd or {}), **FLEET | keys)
    run.out = "" if publishes else None
    return execute(run)


def after_change(folder, day, node, **result):
    """Of its GPUs."""
    return changed(folder, day, "gpu", {"serial": "B"} | result, node=node, **FLEET)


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


def killed_in(folder, call):
    """What each kill left, and last what `call` leaves when it is let be."""
    env = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)}
    subprocess.run([sys.executable, "-m", "killer", folder, call], env=env, check=True)
    return list(itertools.takewhile(Path.exists, (Path(f"{folder}-{step}") for step in itertools.count())))
