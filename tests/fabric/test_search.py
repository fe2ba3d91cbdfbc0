"""The planner and the search on synthetic fabrics."""

import pytest
from simulated_fabric import even_fabric, planted, random_fabric, searched

from fleetvet.fabric.levels import Limits
from fleetvet.fabric.plan import plan_round
from fleetvet.fabric.topology import leaves_from


def said(outcome):
    return " ".join(f"{one.message} {one.action}" for one in outcome.findings)


@pytest.mark.parametrize("seed", range(20))
def test_exactly_the_planted_faults_are_named_within_four_rounds(seed):
    outcome = searched(fabric := random_fabric(200, seed))
    assert (outcome.failed, outcome.stopped, outcome.rounds <= 4) == (planted(fabric), set(fabric.ports), True)


@pytest.mark.parametrize("seed", range(20))
def test_a_healthy_fabric_takes_two_rounds_and_every_node_runs(seed):
    outcome = searched(fabric := random_fabric(100, seed, faulty=False))
    assert (outcome.rounds, outcome.failed, outcome.stopped) == (2, set(), set())
    assert outcome.search.sound == set(fabric.idle)


@pytest.mark.parametrize("nodes", [3, 4, 5, 6, 7, 9, 33])
def test_without_a_topology_a_port_is_still_found(nodes):
    fabric = even_fabric(nodes, 100)
    fabric.weaken(fabric.ports, "n0001", 0.3, rail=5)
    outcome = searched(fabric, with_topology=False)
    assert (outcome.failed, outcome.stopped) == ({("n0001", 5)}, {"n0001"})


@pytest.mark.parametrize("seed", range(20))
def test_without_a_topology_oversubscription_drains_nobody(seed):
    fabric = random_fabric(70, seed)
    fabric.leaves.clear()
    assert searched(fabric, with_topology=False).failed == planted(fabric)


@pytest.mark.parametrize("seed", range(10))
def test_no_node_is_in_two_pairs_of_a_round(seed):
    fabric = random_fabric(90, seed)
    for done, search in enumerate([None, *[searched(fabric).search] * 3]):
        members = [node for pair in plan_round(fabric.idle, fabric.leaf_of, search, done) for node in pair.members]
        assert len(set(members)) == len(members)
        assert set(members) <= set(fabric.idle)


@pytest.mark.parametrize(
    ("leaves", "weak"), [(3, ["leaf1"]), (4, ["leaf0", "leaf3"]), (8, ["leaf2", "leaf3", "leaf7"])]
)
def test_weak_leaves_that_spoil_most_crossing_runs_are_named(leaves, weak):
    fabric = even_fabric(16 * leaves, 16, uplinks=8)
    for leaf in weak:
        fabric.weaken(fabric.leaves, leaf, 0.15)
    outcome = searched(fabric)
    assert (outcome.failed, outcome.stopped) == (planted(fabric), set())


@pytest.mark.parametrize("uplinks", [4, 16])
def test_a_leaf_that_slows_all_its_ports_drains_none_of_them(uplinks):
    fabric = even_fabric(64, 16, uplinks=uplinks)
    for node in fabric.idle[16:32]:
        fabric.weaken(fabric.ports, node, 0.3, rail=2)
    outcome = searched(fabric)
    assert (outcome.failed, outcome.stopped) == ({(("leaf1",), None)}, set())


@pytest.mark.parametrize("seed", range(10))
def test_uplinks_that_are_shared_unevenly_are_no_fault_and_hide_no_large_one(seed):
    fabric = even_fabric(192, 24, uplinks=8, unevenness=0.05 + 0.02 * seed, seed=seed)
    assert (searched(fabric).rounds, {one.severity for one in searched(fabric).findings}) == (2, {"info"})
    fabric.weaken(fabric.leaves, "leaf3", 0.5, rail=1)
    fabric.weaken(fabric.ports, "n0007", 0.1, rail=4)
    outcome = searched(fabric)
    assert (outcome.failed, outcome.stopped) == (planted(fabric), {"n0007"})


def test_two_leaves_cannot_tell_a_weak_uplink_from_the_design_unless_it_is_given():
    fabric = even_fabric(16, 8, uplinks=4)
    assert searched(fabric).failed == searched(fabric, limits=Limits(oversubscription=2)).failed == set()
    assert "a weak uplink would look the same" in said(searched(fabric))
    assert searched(fabric, limits=Limits(oversubscription=1)).failed == {(("leaf0", "leaf1"), None)}
    assert searched(even_fabric(16, 8, uplinks=0.5)).failed == {(("leaf0", "leaf1"), None)}


def test_the_only_idle_node_of_a_slow_leaf_is_not_drained_and_the_telling_pair_is_given():
    fabric = even_fabric(32, 8)
    del fabric.idle[1:8]
    fabric.weaken(fabric.leaves, "leaf0", 0.4)
    outcome = searched(fabric)
    assert (outcome.failed, outcome.stopped) == (set(), {"n0000"})
    assert "whether the node or leaf0 is at fault Run n0000 with n0001, within leaf0." in said(outcome)


@pytest.mark.parametrize("seed", range(30))
def test_a_bad_node_under_a_weak_leaf_never_passes(seed):
    fabric = even_fabric(35 + seed % 3, 16, seed=seed)
    fabric.weaken(fabric.leaves, "leaf2", 0.1)
    fabric.weaken(fabric.ports, "n0033", 0.1)
    outcome = searched(fabric)
    assert "n0033" in outcome.stopped
    assert {name for name, _ in outcome.failed} <= {"n0033", ("leaf2",)}


def test_a_named_leaf_comes_before_the_scheduler_and_a_rack_last():
    racks = {"rack": {"a": "7", "b": "r2"}}
    assert leaves_from(racks) == {"a": "rack7", "b": "r2"}
    assert leaves_from(racks | {"ib_switch": {"a": "s1"}}, {"a": "x", "b": "y"}) == {"a": "s1", "b": "y"}
