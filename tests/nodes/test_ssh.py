import json
import os
import sys
import time
from pathlib import Path

import pytest
from engine import configure, not_passing
from nights import tiny_suite
from services import wait_for

from fleetvet.collect.arrivals import check_sources
from fleetvet.diagnose.inputs import Inputs
from fleetvet.nodes.campaign import verify_nodes
from fleetvet.nodes.jobs import Job, launch_over_ssh
from fleetvet.pipeline import Run, execute
from fleetvet.support.commands import Deadline, NoAnswer
from fleetvet.support.errors import InputError


def test_collection_from_reachable_unreachable_and_stale_nodes(tmp_path, ssh):
    def leave(node, days_old=0, of=None):
        path = tmp_path / "on nodes" / node / "it's; latest" / "results-summary.jsonl"
        path.parent.mkdir(parents=True)
        path.write_text(json.dumps({"node": of or node, "gpu-burn/gpu_0_pass": 1}) + "\n")
        os.utime(path, (time.time() - 86400 * days_old,) * 2)

    for node in ("n1", "down", "stranger"):
        leave(node)
    leave("n2", days_old=30)
    leave("n3", of="n4")
    source = f"ssh://{{node}}{tmp_path}/on nodes/{{node}}/it's; latest"
    config = configure(tmp_path, sources=source, nodes="n[1-4],down,stranger", ssh=ssh)
    results = execute(Run(Inputs.read(config), carry_over=True))

    causes = {
        "n2": "7 days ago",
        "n3": "results of n4",
        "n4": "No such file",
        "down": "refused",
        "stranger": "Host key",
    }
    assert not_passing(results) == dict.fromkeys(causes, "unknown")
    for node, cause in causes.items():
        assert any(cause in finding.message for finding in results.verdicts.findings[node]), node
    assert [item.path for item in results.fleet.evidence] == [source.format(node="n1") + "/results-summary.jsonl"]


def test_a_first_try_that_breaks_off_is_repeated(tmp_path, ssh, monkeypatch):
    (tmp_path / "bin").mkdir()
    (tmp_path / "bin" / "ssh").write_text('#!/bin/sh\nrm "$0"; exit 255\n')
    (tmp_path / "bin" / "ssh").chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path}/bin:{os.environ['PATH']}")
    (tmp_path / "one.jsonl").write_text('{"node": "n1", "gpu-burn/gpu_0_pass": 1}\n')
    config = configure(tmp_path, sources=f"ssh://{{node}}{tmp_path}/one.jsonl", nodes="n1", ssh=ssh)
    assert execute(Run(Inputs.read(config))).verdicts.verdict == {"n1": "pass"}
    assert not (tmp_path / "bin" / "ssh").exists()


@pytest.mark.parametrize(
    ("source", "nodes", "cause"),
    [("ssh://{node}/x", [], "list the nodes"), ("ssh://me:secret@{node}/x", "n1", r"^ssh://me@\S+ .*password")],
)
def test_a_pattern_that_cannot_work_is_refused(tmp_path, source, nodes, cause):
    with pytest.raises(InputError, match=cause):
        check_sources(configure(tmp_path, sources=source, nodes=nodes))


def test_the_launcher_refuses_the_wrong_host_and_an_unpinned_bundle(tmp_path, ssh):
    (tmp_path / "model.fvb").write_bytes(b"not what was pinned")
    causes = {"alias": "reached other", "down": "refused", "stranger": "Host key", "n1": "SHA-256"}
    bundles = [{"path": "model.fvb", "sha256": "0" * 64}]
    verify = {"nodes": list(causes), "launcher": "ssh", "python": [sys.executable], "bundles": bundles}
    launched = verify_nodes(configure(tmp_path, verify=verify, ssh=ssh), list(map(Job, causes)), None, tmp_path, str)
    results = [json.loads(Path(path).read_text()) for path in launched.files]
    assert {it["node"]: causes[it["node"]] in it["findings"][0]["message"] for it in results} == dict.fromkeys(
        causes, True
    )


def test_a_test_that_is_given_up_stops_on_the_node(tmp_path, ssh):
    marker = tmp_path / "pid"
    hangs = ["/bin/sh", "-c", f"echo $$ > {marker}.part; mv {marker}.part {marker}; exec sleep 3600"]
    verify = {"python": [sys.executable], "suites": tiny_suite(tmp_path), "tools": [{"name": "t", "command": hangs}]}
    config = configure(tmp_path, verify=verify, ssh=ssh)

    class OnceStarted(Deadline):
        left = property(lambda _: 0 if marker.exists() else 3000)

    with pytest.raises(NoAnswer, match="deadline"):
        launch_over_ssh(config.ssh, config.verify, Job("n1"), OnceStarted(0))
    wait_for(lambda: not Path("/proc", marker.read_text().strip()).exists())
