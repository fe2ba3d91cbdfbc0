"""The whole test on a real network: 8 nodes, 2 rails and 2 leaves, over SSH and gloo."""

import json
import os
import sys

import pytest
from engine import configure, not_passing, state_of
from namespaces import PORT_MBITS, RAILS, network_with_ssh

from fleetvet.diagnose.inputs import Inputs
from fleetvet.pipeline import Run, execute


@pytest.fixture
def network(tmp_path, monkeypatch):
    with network_with_ssh(tmp_path / "ssh") as made:
        monkeypatch.setenv("PATH", f"{tmp_path}/ssh/bin:{os.environ['PATH']}")
        yield made


def run_fabric(folder, network):
    fabric = {"rails": list(RAILS), "seconds": 1.5}
    verify = {"nodes": "n[1-8]", "launcher": "ssh", "python": [sys.executable], "fabric": fabric}
    # The nodes share this machine's cores, so speeds scatter more than on a real fabric.
    peers = {"warn_from": 0.35, "fail_from": 0.4}
    config = configure(folder, sources=[], verify=verify, peers=peers, attributes=network.attributes)
    results = execute(Run(Inputs.read(config), carry_over=True, fabric_nodes=config.fabric_nodes, on_worker=print))
    pairs = json.loads((folder / "out" / "fabric" / results.run / "fabric-result.json").read_text())["pairs"]
    return results, pairs


def test_a_slow_port_a_dead_node_and_a_slow_uplink_are_named_and_then_shown_fixed(tmp_path, network):
    network.limit("n2", "rail0", PORT_MBITS / 4)
    network.run("switch", "ip link set n7mgmt down")
    network.limit("switch", "up-leaf1rail1", PORT_MBITS / 4)
    results, pairs = run_fabric(tmp_path, network)

    assert not_passing(results) == {"n2": "fail", "n7": "unknown"}, results.verdicts.all_findings()
    [port], dead = results.verdicts.findings["n2"], results.verdicts.findings["n7"][0]
    assert (port.device_kind, port.device, port.loss) == ("nic", 0, pytest.approx(0.75, abs=0.1))
    assert "n7 gave no answer" in dead.message
    [uplink] = (finding for finding in results.verdicts.fleet_findings if finding.severity != "info")
    assert (uplink.switches, uplink.severity, "on rail1" in uplink.message) == (("leaf1", "leaf2"), "fail", True)
    assert max(pair["round"] for pair in pairs) <= 4
    assert json.loads((tmp_path / "out" / "verdicts.json").read_text())["drain"] == ["n2"]
    assert {one.node or one.switch for one in state_of(tmp_path).open_incidents} == {"n2", "leaf1,leaf2"}
    one_way = next(
        pair["figures"][pair["members"].index("n2")] for pair in pairs if {"n2"} == {"n2", "n7"} & {*pair["members"]}
    )
    assert one_way["fabric-test:pair/nic0_bw_out"] < one_way["fabric-test:pair/nic0_bw_in"] / 2

    network.limit("n2", "rail0", PORT_MBITS)
    network.run("switch", "ip link set n7mgmt up")
    network.run("switch", "tc qdisc delete dev up-leaf1rail1 root")
    results, pairs = run_fabric(tmp_path, network)
    assert (not_passing(results), results.verdicts.exit_status) == ({}, 0), results.verdicts.all_findings()
    assert (max(pair["round"] for pair in pairs), state_of(tmp_path).open_incidents) == (2, [])
    assert "an all-reduce over n[1-8] reached" in results.verdicts.fleet_findings[-1].message
