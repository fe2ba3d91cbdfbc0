"""The rules of `apply`, on a scheduler in memory. test_slurm_loop.py and test_kubernetes.py have real ones."""

import itertools
from contextlib import suppress
from datetime import UTC, datetime

import pytest
from days import command, contents
from engine import FIRST_NIGHT, configure
from hypothesis import given
from hypothesis import strategies as st
from nights import NODES, WRONG, changed, cleared, night

from fleetvet.model.incidents import Event
from fleetvet.nodes import applying
from fleetvet.nodes.cap import most_out
from fleetvet.nodes.reasons import LONGEST_REASON, short_reason
from fleetvet.nodes.scheduler import SLURM, Refused, SchedulerDown
from fleetvet.nodes.slurm import SlurmScheduler, read_leaves, read_state
from fleetvet.store.store import Store

TODAY = (datetime.now(UTC) - FIRST_NIGHT).total_seconds() / 86400
BAD, SLOW = {"findings": [WRONG]}, {"speed": 0.7}


class Killed(BaseException):
    pass


class InMemory:
    name = SLURM

    def __init__(self):
        self.reasons, self.down, self.before, self.after = {}, set(), lambda node: None, lambda node: None

    def states(self):
        return {node: self.state_of(node) for node in NODES}

    def state_of(self, node):
        if node in self.down:
            return read_state("down*", 0, "Not responding")
        return read_state("drained" if node in self.reasons else "idle", 0, self.reasons.get(node, "none"))

    def drain(self, node, reason, seen):
        self.before(node)
        self.reasons[node] = reason
        self.after(node)

    def resume(self, node, seen):
        self.before(node)
        del self.reasons[node]
        self.after(node)

    def show_verdicts(self, verdicts):
        pass


@pytest.fixture
def slurm(monkeypatch):
    scheduler = InMemory()
    monkeypatch.setattr(applying, "schedulers_of", lambda config: [scheduler])
    return scheduler


def apply(folder, for_real=True, **keys):
    applied = applying.apply(configure(folder, slurm={}, **keys), for_real)
    return {step.node: step.text if step.kind in ("leave", "blocked") else step.kind for step in applied.steps}


def repaired(folder, days_ago, node):
    changed(folder, TODAY - days_ago, "baseboard", {}, node=node)


def test_showing_changes_nothing_and_repeating_does_no_more(tmp_path, slurm):
    night(tmp_path, TODAY - 1, NODES[:-1], {"n2": BAD})
    before = contents(tmp_path / "store")
    assert (apply(tmp_path, for_real=False), slurm.reasons, contents(tmp_path / "store")) == (
        {"n2": "drain"},
        {},
        before,
    )
    assert apply(tmp_path) == {"n2": "drain"}
    before = contents(tmp_path / "store")
    assert "is drained until" in apply(tmp_path)["n2"]
    assert (list(slurm.reasons), contents(tmp_path / "store")) == (["n2"], before)


def test_only_a_fresh_pass_resumes(tmp_path, slurm):
    night(tmp_path, TODAY - 4, NODES, {"n2": BAD})
    apply(tmp_path)
    waiver = {"nodes": "n2", "check": "matmul", "reason": "known", "expires": "2999-01-01"}
    night(tmp_path, TODAY - 3.5, NODES, waivers=[waiver])
    assert "waived, but not closed" in apply(tmp_path)["n2"]
    cleared(tmp_path, TODAY - 3, "n2")
    assert "it is unknown" in apply(tmp_path)["n2"]
    night(tmp_path, TODAY - 2, NODES)
    assert "stale" in apply(tmp_path, max_age_days=1)["n2"]
    assert (apply(tmp_path), slurm.reasons) == ({"n2": "resume"}, {})


def test_a_reason_that_only_looks_like_ours_is_not(tmp_path, slurm):
    night(tmp_path, TODAY - 3, NODES, {"n2": BAD})
    apply(tmp_path)
    ours = slurm.reasons["n2"]
    repaired(tmp_path, 2, "n2")
    apply(tmp_path)
    slurm.reasons |= {"n2": ours, "n3": "fleetvet: pasted", "n4": "fleetvet health: Xid 79"}
    assert list(apply(tmp_path)) == ["n4"]
    assert len(slurm.reasons) == 3


def test_stale_verdicts_drain_nothing(tmp_path, slurm):
    night(tmp_path, TODAY - 8, NODES, {"n2": BAD})
    assert ("stale" in apply(tmp_path)["n2"], slurm.reasons) == (True, {})


def test_a_withheld_list_drains_nothing_until_it_is_released(tmp_path, slurm):
    night(tmp_path, TODAY - 2, NODES, {"n8": BAD})
    night(tmp_path, TODAY - 1, NODES[:-1], dict.fromkeys(NODES[:3], BAD))
    assert [("withheld" in why) for why in apply(tmp_path).values()] == [True] * 4
    Store(str(tmp_path / "store")).add_event(Event(NODES[:3], "real", datetime.now(UTC), "operator", "release"))
    apply(tmp_path, apply={"most_out": "50%"})
    assert len(slurm.reasons) == 4


def test_the_failure_of_a_run_that_broke_waits_for_the_next(tmp_path, slurm):
    with pytest.raises(Killed):
        night(tmp_path, TODAY - 1, odd={"n1": BAD, "n2": Killed()}, verify={"nodes": "n[1-2]", "at_once": 1})
    assert "has not ended" in apply(tmp_path)["n1"]


def test_the_cap_counts_all_that_are_out_and_the_gravest_go_first(tmp_path, slurm):
    night(tmp_path, TODAY - 4, NODES, {"n1": SLOW, "n2": BAD})
    slurm.down.add("n8")
    quarter = {"apply": {"most_out": "25%"}}
    steps = apply(tmp_path, **quarter)
    assert (steps["n2"], "2 of Slurm's 8 nodes may be out" in steps["n1"]) == ("drain", True)
    repaired(tmp_path, 3, "n2")

    def refuse(node):
        raise Refused("no")

    slurm.before = refuse
    assert "apply.most_out" in apply(tmp_path, **quarter)["n1"]  # a resume that fails makes no room
    slurm.before = lambda node: None
    assert apply(tmp_path, **quarter) == {"n2": "resume", "n1": "drain"}


@pytest.mark.parametrize(("nodes", "share", "most"), [(4, None, 3), (1000, None, 200), (100, 0.29, 29), (4, 0.1, 1)])
def test_the_cap(nodes, share, most):
    assert most_out(nodes, share) == most


def test_a_node_that_is_down_keeps_slurms_reason(tmp_path, slurm):
    night(tmp_path, TODAY - 1, NODES, {"n2": BAD})
    slurm.down.add("n2")
    assert ("Not responding" in apply(tmp_path)["n2"], slurm.reasons) == (True, {})


@pytest.mark.parametrize(
    ("moment", "node", "end"), list(itertools.product(["before", "after"], ["n1", "n2"], [Killed, SchedulerDown]))
)
def test_it_can_be_killed_or_lose_its_scheduler_at_any_point(tmp_path, slurm, moment, node, end):
    def stop(at_node):
        if at_node == node:
            raise end("gone")

    def apply_broken_and_then_whole():
        setattr(slurm, moment, stop)
        with suppress(Killed):
            assert applying.apply(configure(tmp_path, slurm={}), for_real=True).exit_status == 2
        setattr(slurm, moment, lambda node: None)
        apply(tmp_path)

    night(tmp_path, TODAY - 3, NODES, {"n1": BAD, "n2": BAD})
    apply_broken_and_then_whole()
    assert sorted(slurm.reasons) == ["n1", "n2"]
    cleared(tmp_path, TODAY - 2, "n1", "n2")
    night(tmp_path, TODAY - 1, NODES)
    apply_broken_and_then_whole()
    actions = Store(str(tmp_path / "store")).actions([])
    done = sorted((action.kind, action.node) for action in actions if action.outcome != "failed")
    assert (slurm.reasons, done) == ({}, list(itertools.product(["drain", "resume"], ["n1", "n2"])))


def test_a_damaged_record_resumes_nothing_and_is_named(tmp_path, slurm):
    night(tmp_path, TODAY - 3, NODES, {"n2": BAD})
    apply(tmp_path)
    repaired(tmp_path, 2, "n2")
    for record in (tmp_path / "store" / "actions").iterdir():
        record.write_text("{")
    configure(tmp_path, slurm={})
    said = command("apply", "--yes", "--config", tmp_path / "fleet.yaml")
    assert (said.status, "actions/000001.json: damaged" in said.text, list(slurm.reasons)) == (2, True, ["n2"])


def test_it_needs_a_scheduler_and_the_flows_apply_nothing_unasked(tmp_path):
    night(tmp_path, TODAY - 1, NODES, {"n2": BAD})
    said = command("apply", "--yes", "--config", tmp_path / "fleet.yaml")
    assert (said.status, "names no scheduler" in said.text) == (2, True)
    assert not (tmp_path / "store" / "actions").exists()


@pytest.mark.parametrize("name", ["ALL", "all", "n[1-3]", "a,b", "/etc/hosts", "-x", ""])
def test_a_name_that_slurm_would_misread_is_never_sent(name):
    with pytest.raises(Refused, match="for other nodes"):
        SlurmScheduler().drain(name, "fleetvet: bad", read_state("idle", 0, "none"))


def test_blocks_are_leaves_too():
    text = "BlockName=b1 BlockIndex=0 Nodes=n[1-2] BlockSize=2\nAggregatedBlock=b1,b2 BlockIndex=2 Nodes=n[1-4]\n"
    assert read_leaves(f"{text}SwitchName=s Level=0 LinkSpeed=1 Nodes=(null)") == {"n1": "b1", "n2": "b1"}


@given(st.text(max_size=400) | st.lists(st.sampled_from(["GPU 3", ": ", " (", ")", ", ", "slow ", '"'])).map("".join))
def test_a_reason_is_one_short_line_that_keeps_its_facts(cause):
    reason = short_reason(cause, ["GPU 3", "", f"uuid {'a' * 36}", "incident 12345678 +12"])
    assert reason.endswith(f" [GPU 3, uuid {'a' * 36}, incident 12345678 +12]")
    assert (len(reason) <= LONGEST_REASON, reason.isascii(), reason.isprintable()) == (True, True, True)


def test_a_long_cause_loses_whole_clauses():
    cause = f'GPU 1: Xid 79 at PCI 0000:08:00, a GPU that has fallen off the bus (1 time): "NVRM: {"x, " * 60}"'
    assert short_reason(cause, ["serial 7"]) == cause.partition(': "')[0] + " [serial 7]"
