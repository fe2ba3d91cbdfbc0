"""Disks that are full, read-only or gone."""

import os
import resource
import shutil
import subprocess
import sys
import tempfile

import pytest
from days import BAD, FLEET, assert_nothing_lost, assert_only_whole_runs, command, contents, nightly, shown
from disks import own_mounts
from engine import configure, not_passing
from engine import stored as stored_night
from nights import planned
from support import fleetvet, verdicts_in

from fleetvet.collect.over_ssh import copy_from_nodes
from fleetvet.model.config.operation import Ssh
from fleetvet.pipeline import collect, execute
from fleetvet.state.status import present_state
from fleetvet.store.store import Store
from fleetvet.support.errors import InputError, describe

FULL = "No space left on device"
LINES = [{"node": f"n{number}", "link/a_bw": 100, "link/return_code": 0} for number in range(8)]
UNMOUNTED = """
import pathlib, subprocess, sys
from days import *
folder = pathlib.Path(sys.argv[1])
share, keys = folder / "share", {"store": "share/store", "out": "share/out"}
subprocess.run("mount -t tmpfs far far && mount --bind far share", shell=True, cwd=folder, check=True)
nightly(folder, 0, NODES, {"n2": {"findings": [WRONG]}}, **keys)
subprocess.run(["umount", share], check=True)
try:
    nightly(folder, 1, NODES, **keys)
except Exception as error:
    print(type(error).__name__, error, list(share.iterdir()))
subprocess.run(["mount", "--bind", folder / "far", share], check=True)
print(nightly(folder, 2, NODES, **keys).verdicts.nodes_with("fail"))
"""


def test_a_store_that_fills_up_at_any_point(fleet, disk):
    store = shutil.copytree(fleet / "store", disk.path / "store")
    stored, last_night, refusals = contents(store), shown(fleet / "out"), []
    for room in range(0, 1 << 20, 16384):
        disk.leave(room)
        try:
            results = nightly(fleet, 2, store=str(store))
            break
        except InputError as error:
            refusals.append(str(error))
        assert_nothing_lost(store, stored)
        assert_only_whole_runs(store)
        assert (list(store.glob("staging/*")), shown(fleet / "out")) == ([], last_night)
    assert len(refusals) > 3
    assert all(it.startswith(str(store)) and it.endswith(FULL) for it in refusals)
    assert not_passing(results) == BAD


def test_retention_frees_a_full_store(tmp_path, disk, prefect_env):
    config = configure(tmp_path, LINES, store=str(disk.path / "store"), keep_measurements_days=7)
    for day in range(2):
        stored_night(tmp_path, night=day, store=config.store, keep_measurements_days=7)
    oldest = min(disk.path.glob("store/runs/*"))
    (oldest / "measurements" / "part-00001.parquet").write_bytes(bytes(1 << 20))
    disk.leave(0)
    done = fleetvet("run", "--config", tmp_path / "fleet.yaml", env=prefect_env)
    assert (done.returncode, len(Store(config.store).runs())) == (0, 3), done.stderr


def test_a_full_output_folder_keeps_the_last_set_and_the_run_is_stored(tmp_path, disk, prefect_env):
    out = disk.path / "out"
    configure(tmp_path, LINES, out=str(out))
    assert command("check", "--config", tmp_path / "fleet.yaml").status == 0
    last_set = contents(out)
    disk.leave(8192)
    done = fleetvet("run", "--config", tmp_path / "fleet.yaml", env=prefect_env)
    [run] = Store(str(tmp_path / "store")).runs()
    assert done.returncode == 2
    assert all(words in done.stderr for words in (str(out), FULL, f"run {run} is in the store")), done.stderr
    assert (shown(out), list(out.glob("*/*"))) == (last_set, [])
    disk.leave(1 << 24)
    assert command("check", "--config", tmp_path / "fleet.yaml").status == 0
    assert verdicts_in(out)["as_of"].encode() not in last_set["verdicts.json"]


@pytest.mark.parametrize("place", ["store", "out"])
def test_files_that_cannot_grow(fleet, place):
    """As on a full disk, for a machine that lets the tests mount none."""
    configure(fleet, LINES)
    words = {"store": ["clear", "n2", "--reason", "x" * 9000], "out": ["check"]}[place]
    words += ["--config", fleet / "fleet.yaml"]
    before = contents(fleet / place)
    done = fleetvet(*words, preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (4096, 4096)))
    assert (done.returncode, str(fleet / place) in done.stderr, "File too large" in done.stderr) == (2, True, True)
    assert contents(fleet / place) == before
    assert command(*words).status == 0


@pytest.mark.parametrize("room", [0, 1 << 16, 3 << 19], ids=["at the start", "in the transfer", "in unpacking"])
def test_a_full_temporary_folder_is_no_fault_of_a_node(tmp_path, disk, ssh, monkeypatch, room):
    (tmp_path / "n1").write_bytes(bytes(1 << 20))
    monkeypatch.setattr(tempfile, "tempdir", str(disk.path))
    (disk.path / "filler").write_text("x")
    arguments = (f"ssh://{{node}}{tmp_path}/{{node}}", ["n1"], Ssh(**ssh), disk.path / "copies")
    disk.leave(room)
    with pytest.raises(OSError, match=FULL) as caught:
        copy_from_nodes(*arguments)
    assert describe(caught.value) == f"{disk.path}: {FULL}"
    disk.leave(1 << 24)
    assert [copy.error for copy in copy_from_nodes(*arguments)] == [""]


def test_a_read_only_store_is_read_and_not_written(fleet, disk):
    store = shutil.copytree(fleet / "store", disk.path / "store")
    stored = contents(store)
    disk.remount("ro")
    for words in (["history", "n2"], *(["baseline", it] for it in ("list", "show", "diff"))):
        assert command(*words, "--store", store).status == 0
    for words in (["baseline", "promote", 2], ["clear", "n2", "--reason", "reseated"]):
        said = command(*words, "--store", store)
        assert (said.status, "Read-only file system" in said.text) == (2, True)
    with pytest.raises(InputError, match="Read-only file system"):
        nightly(fleet, 2, odd={"n1": AssertionError("it was tested")}, store=str(store))  # before any node is tested
    disk.remount("rw")
    assert contents(store) == stored
    assert not_passing(nightly(fleet, 2, store=str(store))) == BAD


@pytest.mark.parametrize("leaves_mount_point", [False, True])
def test_a_store_that_vanishes_in_mid_run(fleet, leaves_mount_point):
    store = fleet / "store"
    stored = contents(store)

    def vanishing(stage, run):
        if stage is collect:
            store.rename(fleet / "away")
            if leaves_mount_point:
                store.mkdir()
            for use in (lambda: present_state(run.stored.folder.store), lambda: run.stored.folder.write_proposal({})):
                with pytest.raises(InputError, match="has vanished"):
                    use()
        stage(run)

    with pytest.raises(InputError, match=f"{store}: the store has vanished"):
        execute(planned(fleet, 2, **FLEET), vanishing)
    assert (store.exists(), list(store.glob("*"))) == (leaves_mount_point, [])
    (fleet / "away").replace(store)
    assert contents(store) == stored
    assert not_passing(nightly(fleet, 2)) == BAD


@pytest.mark.parametrize("left", ["nothing", "an empty folder", "an empty store"])
def test_a_store_that_vanishes_between_nights(fleet, left):
    nightly(fleet, 2)
    store = (fleet / "store").rename(fleet / "away")
    if left == "an empty folder":
        (fleet / "store").mkdir()
    elif left == "an empty store":  # as fleetvet doctor makes
        Store(str(fleet / "store"), create=True)
    before = contents(fleet)
    with pytest.raises(InputError, match="the store of earlier runs has vanished") as caught:
        nightly(fleet, 3)
    assert contents(fleet) == before
    assert not_passing(nightly(fleet, 3, store=str(store))) == BAD
    os.unlink(str(caught.value).rpartition("delete ")[2])
    assert nightly(fleet, 3).proposal_number == 1


def test_deleting_store_and_output_is_a_fresh_start(fleet):
    nightly(fleet, 2)
    for name in ("store", "out"):
        shutil.rmtree(fleet / name)
    assert nightly(fleet, 3).proposal_number == 1


def test_a_share_that_is_unmounted_with_the_output_folder_on_it(tmp_path):
    for name in ("far", "share"):
        (tmp_path / name).mkdir()
    env = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)}
    said = subprocess.check_output([*own_mounts(), sys.executable, "-c", UNMOUNTED, tmp_path], env=env, text=True)
    refusal, failed = said.splitlines()
    assert refusal.startswith("InputError")
    assert (f"{tmp_path}/share is not mounted" in refusal, refusal[-2:], failed) == (True, "[]", "['n2']")
