"""The fabric test within the pipeline, on nodes whose answers are scripted."""

import json
import re
from datetime import UTC, datetime

import pytest
from checked import checked
from engine import configure, not_passing, open_on, stored
from nights import result_of
from support import fleetvet

from fleetvet.model import fabric_request as words
from fleetvet.nodes import pools
from fleetvet.nodes.jobs import Busy
from fleetvet.nodes.scheduler import NodeState
from fleetvet.state.events import read_change
from fleetvet.support.commands import NoAnswer
from fleetvet.support.errors import InputError


def about_fleet(results):
    return "\n".join(f"{one.severity}: {one.message}" for one in results.verdicts.fleet_findings)


def new_nic(nodes):
    return read_change(nodes, "new cable", "nic", "quick", "", datetime.now(UTC))


def test_a_healthy_fabric_passes_after_two_rounds_and_a_collective(fleet):
    results = fleet.run()
    assert (not_passing(results), results.verdicts.exit_status, set(fleet.jobs.values())) == ({}, 0, {3})
    assert "runs with other nodes" in {part for covered in results.coverage_of("n1") for part in covered["parts"]}


@pytest.mark.parametrize(
    ("fault", "verdict", "device", "told"),
    [
        ({"slow": {("n6", "mlx5_4"): 0.8}}, "fail", 4, "20% slow on mlx5_4"),
        ({"slow": {("n6", "mlx5_4"): 0.8, ("n6", "mlx5_0"): 0.8}}, "fail", None, "20% slow on every rail"),
        ({"down": {("n6", "mlx5_4")}}, "fail", 4, "mlx5_4 is down or absent on n6"),
        ({"findings": {"n6": (words.HUNG, "mlx5_0")}}, "fail", 0, "carried nothing on mlx5_0"),
        ({"findings": {"n6": (words.WRONG, "mlx5_0")}}, "fail", 0, "carried wrong data on mlx5_0"),
        ({"findings": {"n6": (words.OWN_TROUBLE, "mlx5_0")}}, "unknown", 0, "on n6, as told"),
        ({"findings": {"n6": (words.NO_MEETING, None)}}, "unknown", None, "did not run"),
        ({"raising": {"n6": NoAnswer("it is off", 255)}}, "unknown", None, "n6 gave no answer: it is off"),
    ],
    ids=["port", "node", "down", "hang", "wrong data", "fall-back", "no meeting", "dead"],
)
def test_a_fault_costs_its_own_node_alone(fleet, fault, verdict, device, told):
    vars(fleet).update(fault)
    results = fleet.run()
    [finding] = results.verdicts.findings["n6"]
    assert (not_passing(results), finding.device, told in finding.message) == ({"n6": verdict}, device, True)
    assert "an all-reduce over n[1-5,7-12] reached" in about_fleet(results)
    assert checked(fleet.folder / "out/fabric" / results.run).not_passing == {"n6": verdict}


@pytest.mark.parametrize("nodes", [range(1, 13), range(5, 9)], ids=["all", "a leaf"])
def test_nodes_that_do_not_answer_blame_no_switch_and_drain_nobody(fleet, nodes):
    fleet.raising = {f"n{number}": NoAnswer("no torch", 1) for number in nodes}
    results = fleet.run()
    assert (not_passing(results), open_on(fleet.folder)) == (dict.fromkeys(fleet.raising, "unknown"), [])


def test_a_node_that_goes_away_after_a_good_run_warns(fleet, monkeypatch):
    answer = type(fleet).__call__

    def once(self, job, deadline):
        if job.node == "n6" and self.jobs["n6"] == 1:
            self.jobs["n6"] += 1
            raise NoAnswer("it is off", 255)
        return answer(self, job, deadline)

    monkeypatch.setattr(type(fleet), "__call__", once)
    assert not_passing(fleet.run()) == {"n6": "warn"}


def test_only_idle_nodes_are_used_and_the_others_keep_their_verdicts(fleet, monkeypatch):
    assert not_passing(fleet.run(carry_over=True)) == {}
    states = {"n1": NodeState("Slurm", "mixed", in_use=True), "n5": NodeState("Slurm", "drained", drained=True)}
    monkeypatch.setattr(pools, "node_states", lambda _: states)
    fleet.raising["n9"] = Busy()
    results = fleet.run()
    assert (not_passing(results), fleet.jobs["n1"], fleet.jobs["n5"], fleet.jobs["n9"]) == ({}, 0, 0, 1)
    assert "left out n1: Slurm has it as mixed" in about_fleet(results)


def test_the_nightly_flow_has_the_stage_unless_it_is_turned_off_and_a_failure_outlasts_it(fleet):
    fleet.slow["n6", "mlx5_0"] = 0.5
    assert not_passing(fleet.run(carry_over=True)) == {"n6": "fail"}
    fleet.slow.clear()
    assert (not_passing(fleet.run({"nightly": False}, carry_over=True)), fleet.jobs) == ({"n6": "fail"}, {})
    assert (not_passing(fleet.run(carry_over=True)), open_on(fleet.folder)) == ({}, [])


def test_a_repaired_node_meets_healthy_partners(fleet):
    fleet.slow = {("n6", "mlx5_0"): 0.5, ("n7", "mlx5_0"): 0.5}
    fleet.run(carry_over=True)
    assert fleet.run(change=new_nic("n6")).verdicts.verdict == {"n6": "fail"}
    assert ("n7" in fleet.jobs, len(fleet.jobs)) == (False, 6)
    del fleet.slow["n6", "mlx5_0"]
    assert fleet.run(change=new_nic("n6")).verdicts.verdict == {"n6": "pass"}
    assert open_on(fleet.folder) == ["n7"]
    assert not_passing(fleet.run({"nightly": False}, carry_over=True)) == {"n7": "fail"}


def test_a_repaired_node_without_a_partner_is_not_cleared(fleet):
    fleet.raising = {f"n{number}": Busy() for number in range(2, 13)}
    assert fleet.run(change=new_nic("n1")).verdicts.verdict == {"n1": "unknown"}


def test_nodes_of_another_kind_meet_only_each_other(fleet):
    fleet.slow = {(f"n{number}", rail): 0.5 for number in range(1, 5) for rail in ("mlx5_0", "mlx5_4")}
    results = fleet.run(more={"attributes": {"n[1-4]": {"sku": "older"}, "n[5-12]": {"sku": "newer"}}})
    assert not_passing(results) == {}


def test_a_slow_collective_is_a_finding_about_the_fleet(fleet):
    fleet.collective = 0.2
    results = fleet.run()
    assert (not_passing(results), results.verdicts.exit_status) == ({}, 1)
    assert "20% of what pairs do" in about_fleet(results)


def test_a_deadline_that_comes_first_blames_nobody(fleet):
    results = fleet.run({"deadline": 1e-9})
    assert "unknown: the fabric test reached its deadline after 0 rounds" in about_fleet(results)
    assert (set(not_passing(results).values()), open_on(fleet.folder)) == ({"unknown"}, [])


def test_the_report_draws_leaves_by_rails_and_against_each_other(fleet):
    fleet.slow["n6", "mlx5_4"] = 0.5
    fleet.run(more={"attributes": {"n[1-6]": {"leaf": "<b>"}, "n[7-12]": {"leaf": "leaf2"}}})
    page = (fleet.folder / "out" / "report.html").read_text().partition('id="fabric"')[2].partition("</section>")[0]
    cells = re.findall(r'<g class="(\w+)"><title>([^<]*)', page)
    assert [cell for cell in cells if cell[0] != "pass"] == [("fail", "n6, mlx5_4: 50% of the usual speed")]
    assert (len(cells), "<b>" in page) == (4 + 4, False)


@pytest.mark.parametrize(
    ("section", "cause"),
    [({"server": "x"}, "needs the command"), ({"rails": ["a", "a"]}, "twice"), ({"rails": "../x"}, "rails")],
)
def test_a_section_that_cannot_work_is_refused(tmp_path, section, cause):
    with pytest.raises(InputError, match=cause):
        configure(tmp_path, verify={"fabric": section})


@pytest.mark.parametrize(("nodes", "cause"), [("", "two nodes or more"), ("n1", "two nodes"), ("a,-b", "host name")])
def test_the_command_refuses_what_is_no_pair_of_hosts(tmp_path, nodes, cause):
    done = fleetvet("fabric", f"--nodes={nodes}", cwd=tmp_path)
    assert (done.returncode, cause in done.stderr, list(tmp_path.iterdir())) == (2, True, [])


def test_a_damaged_result_passes_nobody(fleet):
    path = fleet.folder / "out/fabric" / fleet.run().run / "fabric-result.json"
    path.write_text(path.read_text()[:-40])
    with pytest.raises(InputError, match="a damaged fabric result"):
        checked(path)


def test_a_doubtful_node_is_tested_again_after_the_fabric(fleet, monkeypatch):
    answer, readings = type(fleet).__call__, iter([50.123, 100.1])

    def with_one_odd_reading(self, job, deadline):
        if job.meeting:
            return answer(self, job, deadline)
        usual = 100 + int(job.node[1:]) / 7
        figures = {"verify-transfer/h2d_bw:0": next(readings) if job.node == "n1" else usual}
        return result_of(job, 0, more=figures | {"verify-transfer/d2h_bw:0": usual}).to_json()

    monkeypatch.setattr(type(fleet), "__call__", with_one_odd_reading)
    fleet.slow["n6", "mlx5_0"] = 0.5
    assert (not_passing(fleet.run(carry_over=True)), list(readings)) == ({"n6": "fail"}, [])


def test_a_sound_network_passes_no_node_whose_benchmarks_have_expired(fleet):
    stored(fleet.folder, [{"node": f"n{number}", "gemm/a_flops:0": 100.5} for number in range(1, 13)])
    for _ in range(2):
        assert set(fleet.run().verdicts.verdict.values()) == {"unknown"}


def test_status_tells_a_script_of_a_switch(fleet):
    fleet.slow = {(f"n{number}", rail): 0.7 for number in range(5, 9) for rail in ("mlx5_0", "mlx5_4")}
    assert fleet.run().verdicts.nodes_with("fail", "unknown") == []
    done = fleetvet("status", "--json", "--store", fleet.folder / "store")
    assert (done.returncode, [row["switch"] for row in json.loads(done.stdout)["switches"]]) == (1, ["leaf1"])
