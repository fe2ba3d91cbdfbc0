"""A fleet with a pool on each scheduler, while one of them is down."""

import pytest
from engine import configure
from nights import result_of

from fleetvet.nodes import pools
from fleetvet.nodes.campaign import verify_nodes
from fleetvet.nodes.jobs import Job
from fleetvet.nodes.kubernetes import KubernetesScheduler
from fleetvet.nodes.scheduler import SchedulerDown
from fleetvet.nodes.slurm import SlurmScheduler, read_state

CAUSE = "Kubernetes does not list its nodes: connection refused"


def down(_scheduler):
    raise SchedulerDown(CAUSE)


@pytest.fixture
def config(tmp_path, monkeypatch):
    states = {"n1": read_state("idle", 0, "none"), "n2": read_state("drained", 0, "ticket 7")}
    monkeypatch.setattr(SlurmScheduler, "states", lambda _: states)
    monkeypatch.setattr(SlurmScheduler, "leaves", lambda _: {"n1": "left"})
    monkeypatch.setattr(KubernetesScheduler, "_nodes", down)
    return configure(tmp_path, slurm={}, kubernetes={}, verify={"nodes": "n[1-3]", "passive": False})


@pytest.mark.parametrize("part", [None, "gpu"], ids=["nightly", "after a change"])
def test_only_the_pool_that_answers_is_tested(config, tmp_path, part):
    jobs = [Job(node, part) for node in ("n1", "n3")]
    launched = verify_nodes(config, jobs, lambda job, _: result_of(job, 0).to_json(), tmp_path, print)
    assert (launched.files, launched.left_out) == ([str(tmp_path / "n1/verify-result.json")], {"n3": CAUSE})


def test_what_the_other_scheduler_knows_still_counts(config):
    drained, [finding] = pools.already_drained(config)
    assert (drained, pools.leaves(config), CAUSE in finding.message) == ({"n2": "ticket 7"}, {"n1": "left"}, True)


def test_no_test_starts_when_no_scheduler_answers(config, monkeypatch):
    monkeypatch.setattr(SlurmScheduler, "states", down)
    with pytest.raises(SchedulerDown):
        pools.node_states(config)
