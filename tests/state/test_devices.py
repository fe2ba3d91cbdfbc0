"""Swaps, renames, and incidents that go with their device. All figures are synthetic."""

import json

import pytest
from days import command
from engine import at, not_passing, open_on, state_of
from nights import NODES as VERIFIED
from nights import WRONG
from nights import changed as verified_after_change
from nights import night as verified_night
from plain_nights import NODES, break_at_commit, changed, night, planned, results
from tool_output import gpu_burn

from fleetvet.support.commands import NoAnswer

ONE_BY_ONE = {"nodes": "n[1-8]", "at_once": 1}


def burns(faulty=(), nodes=NODES, **gpu_1):
    """Each node's log, whose GPU 1 is the node's own unless `gpu_1` names another."""
    logs = {}
    for node in nodes:
        text = gpu_burn(gpus=2, **({"errors": "3 ", "verdict": "FAULTY"} if node in faulty else {}))
        own = {"GPU-00000000": f"GPU-{node}-0", "GPU-00000001": f"GPU-{gpu_1.get(node, node)}-1"}
        for usual, uuid in own.items():
            text = text.replace(usual, uuid)
        logs[node] = {"burn.log": text}
    return logs


def history(folder, name):
    return command("history", name, "--store", folder / "store").text


def test_a_gpu_that_computed_wrongly_fails_each_node_that_it_is_put_in(tmp_path):
    night(tmp_path, 0, logs=burns(faulty=["n1"]))
    assert changed(tmp_path, 1, "gpu", logs=burns(nodes=["n1"], n1="spare")).answer.of("n1") == "return to service"
    assert open_on(tmp_path) == [""]
    judged = night(tmp_path, 2, logs=burns(n1="spare", n2="n1"))
    assert (not_passing(judged), "when the device was in n1" in judged.causes["n2"][0]) == ({"n2": "fail"}, True)
    assert not_passing(changed(tmp_path, 3, "gpu", logs=burns(nodes=["n2"], n2="n1"), node="n2")) == {"n2": "fail"}
    assert not_passing(night(tmp_path, 4, logs=burns(n1="spare", n3="n1"))) == {"n3": "fail"}
    assert [line.split()[3] for line in history(tmp_path, "GPU-n1-1").splitlines() if line[17:22] == " fail"] == [
        *("n1", "n2", "n2", "n3")
    ]
    counted = command("incidents", "--by", "device", "--store", tmp_path / "store").text
    assert counted.splitlines()[1:] == ["n1-1    1          1"]
    assert command("clear", "GPU-n1-1", "--reason", "mended", "--store", tmp_path / "store").status == 0
    assert open_on(tmp_path) == []


def test_two_bad_gpus_from_one_slot_each_keep_their_incident(tmp_path):
    night(tmp_path, 0, logs=burns(faulty=["n1"]))
    night(tmp_path, 1, logs=burns(faulty=["n1"], n1="second", n2="n1"))
    judged = night(tmp_path, 2, logs=burns(n1="third", n2="n1", n3="second"))
    assert judged.verdicts.nodes_with("fail") == open_on(tmp_path) == ["n2", "n3"]


def test_a_gpu_that_was_said_to_be_replaced_fails_again_where_it_shows_up(tmp_path):
    night(tmp_path, 0, logs=burns(faulty=["n1"]))
    tested = changed(tmp_path, 1, "gpu", [{"node": "n1", "gpu-burn/gpu_1_pass": 1, "a/flops:1": 5}])
    assert [finding.check for finding in tested.verdicts.findings["n1"] if finding.severity != "info"] == ["reference"]
    assert night(tmp_path, 2, logs=burns()).verdicts.nodes_with("fail") == ["n1"]


@pytest.mark.parametrize("names_its_gpus", [True, False])
def test_what_a_broken_run_found_stays_with_the_gpu_through_a_later_change(tmp_path, names_its_gpus):
    night(tmp_path, 0, results(0), burns())
    broken = planned(tmp_path, 1, results(1, {"n1": ("mem-bw :1", 0.5)}), burns() if names_its_gpus else None)
    break_at_commit(broken)
    changed(tmp_path, 2, "other", results(2, nodes=["n1"]), burns(nodes=["n1"], n1="spare"))
    judged = night(tmp_path, 3, results(3, suite=["nccl-bw"]), burns(n1="spare", n2="n1"))
    assert judged.verdicts.nodes_with("fail") == ["n2"]


def test_a_slow_gpu_takes_its_incident_along_and_its_slot_keeps_one(tmp_path):
    night(tmp_path, 0, results(0, {"n1": ("mem-bw :1", 0.5)}), burns())
    exchanged = burns(n1="n2", n2="n1")
    assert night(tmp_path, 1, results(1, suite=["nccl-bw"]), exchanged).verdicts.nodes_with("fail") == ["n1", "n2"]
    assert not_passing(night(tmp_path, 2, results(2, {"n1": ("mem-bw :1", 0.5)}), exchanged)) == {"n1": "fail"}
    assert "swapped  n2" in history(tmp_path, "n2")
    assert "GPU 1: uuid n2-1 became n1-1" in history(tmp_path, "n2")


def test_a_new_gpu_in_a_busy_node_is_unknown_until_it_is_tested(tmp_path):
    verified_night(tmp_path, 0, VERIFIED)
    (tmp_path / "data" / "gpus.csv").write_text("node,gpu,serial\nn1,1,B-new\n")
    assert not_passing(verified_night(tmp_path, 1)) == {"n1": "unknown"}


def test_an_identity_that_many_devices_have_is_none(tmp_path):
    alike = {node: {"burn.log": gpu_burn(verdict="FAULTY" if node == "n1" else "OK")} for node in NODES}
    assert not_passing(night(tmp_path, 0, logs=alike)) == {"n1": "fail"}
    assert not_passing(night(tmp_path, 1, logs={node: {"burn.log": gpu_burn()} for node in NODES})) == {"n1": "fail"}


def test_a_renamed_node_keeps_its_incidents_and_its_history(tmp_path):
    night(tmp_path, 0, results(0, {"n1": ("nccl", 0.5)}), burns())
    logs = burns()
    logs["r1n1"] = logs.pop("n1")
    judged = night(tmp_path, 1, logs=logs)
    assert (not_passing(judged), "n1" in judged.verdicts.verdict) == ({"r1n1": "fail"}, False)
    assert "got no verdict" not in str(judged.verdicts.fleet_findings)
    shown = history(tmp_path, "r1n1")
    assert (shown.count("\n2026-03-"), "renamed  r1n1" in shown, "it was n1" in shown) == (3, True, True)
    assert [incident.node for incident in state_of(tmp_path).incidents] == ["r1n1"]


def test_a_test_that_reached_nobody_is_mended_by_later_results(tmp_path):
    def deployed(day):
        (tmp_path / "data" / "r.jsonl").write_text("".join(json.dumps(line) + "\n" for line in results(day)))
        return verified_night(tmp_path, day, verify=None)

    (tmp_path / "data").mkdir()
    deployed(0)
    (tmp_path / "data" / "r.jsonl").unlink()
    for node in ("n1", "mistyped"):
        judged = verified_after_change(tmp_path, 1, "gpu", NoAnswer("no worker"), node=node)
        assert not_passing(judged) == {node: "unknown"}
    assert not_passing(deployed(2)) == {}
    assert command("status", "--as-of", at(2), "--store", tmp_path / "store").status == 0


def test_what_a_node_answered_outlives_a_run_that_is_stopped_among_its_tests(tmp_path):
    with pytest.raises(KeyboardInterrupt):
        verified_night(tmp_path, 0, odd={"n1": {"findings": [WRONG]}, "n2": KeyboardInterrupt()}, verify=ONE_BY_ONE)
    assert not_passing(verified_night(tmp_path, 1, VERIFIED)) == {"n1": "fail"}
