"""Few peers, two levels, and kinds of node. All figures are synthetic."""

import json

import numpy as np
import pytest
import synthetic
from engine import checked, not_passing
from simple_fleets import GEMM, first, fleet_of, on_gpu, scaled

from fleetvet.model.baseline import baseline_json

TRANSFERS = {f"mem-bw/{way}_bw:{gpu}": 25.0 for way in ("h2d", "d2h") for gpu in range(4)}
SWEEP = {f"nccl-bw/allreduce_{2**size}_busbw": 200.0 for size in range(20, 26)}


@pytest.mark.parametrize("nodes", [2, 3, 4])
def test_few_nodes_are_each_others_peers(tmp_path, nodes):
    lines = fleet_of(nodes, GEMM, noise=0.01)
    assert not_passing(checked(tmp_path, lines)) == {}
    results = checked(tmp_path, scaled(lines, 1, 0.7))
    assert not_passing(results) == {"n0": "fail"}
    assert f"for its {nodes - 1} peer" in results.verdicts.findings["n0"][0].message


def test_one_fast_node_cannot_drain_the_other_three(tmp_path):
    assert not_passing(checked(tmp_path, scaled(fleet_of(4, GEMM), 3, 0.5))) == first(3, "unknown")


def test_a_respelt_sku_is_no_kind_of_its_own(tmp_path):
    lines = [line | {"sku": "8x H100 SXM"} for line in fleet_of(12, GEMM)]
    results = checked(tmp_path, scaled(lines, 1, 0.8, sku=" 8X  h100-sxm"))
    assert (not_passing(results), len(set(results.diagnosis.peer_group.values()))) == ({"n0": "fail"}, 1)


@pytest.mark.parametrize("attribute", ["gpu_model", "GPU type", "batch"])
def test_an_older_model_is_another_kind_and_has_its_own_bad_nodes(tmp_path, attribute):
    lines = scaled([line | {attribute: "H100"} for line in fleet_of(24, GEMM)], 4, 0.4, **{attribute: "A100"})
    assert not_passing(checked(tmp_path, lines)) == {}
    assert not_passing(checked(tmp_path, scaled(lines, 1, 0.7, only=":2"))) == {"n0": "fail"}


@pytest.mark.parametrize("slow", [14, 20, 36])
def test_the_slower_of_two_levels_does_not_pass_and_is_not_drained(tmp_path, slow):
    lines = [line | {"hall": "east", "rack": f"r{node % 5}"} for node, line in enumerate(fleet_of(40, GEMM))]
    results = checked(tmp_path, scaled(lines, slow, 0.5, hall="west"))
    assert not_passing(results) == first(slow, "unknown")
    [finding] = results.verdicts.fleet_findings
    assert finding.message.startswith(f"{slow} nodes with hall west are 50.0% slower than {40 - slow} like nodes")


def test_each_level_is_searched_for_its_own_bad_nodes(tmp_path):
    lines = scaled(scaled(fleet_of(40, GEMM), 20, 0.92), 1, 0.9, only=":1")
    lines[-1] |= dict.fromkeys(on_gpu(3, 1), 90.0)
    assert not_passing(checked(tmp_path, lines)) == first(20, "warn") | {"n0": "fail", "n39": "fail"}


@pytest.mark.parametrize("slow", [12, 20, 30])
def test_levels_a_few_percent_apart_flag_nobody(tmp_path, slow):
    results = checked(tmp_path, scaled(fleet_of(40, GEMM), slow, 0.96))
    assert (not_passing(results), results.verdicts.fleet_findings) == ({}, [])


def test_a_rounded_timer_makes_no_levels(tmp_path):
    lines = [{"node": f"n{node}", "launch/empty_time:0": 0.005 if node < 3 else 0.006} for node in range(40)]
    assert not_passing(checked(tmp_path, lines)) == {}


def test_one_metric_counts_when_all_devices_show_it(tmp_path):
    results = checked(tmp_path, scaled(fleet_of(30, TRANSFERS), 1, 0.1, only="h2d"))
    assert not_passing(results) == {"n0": "fail"}
    assert "several of its devices show it" in results.verdicts.findings["n0"][0].message


def test_columns_of_one_reading_do_not_confirm_each_other(tmp_path):
    lines = fleet_of(30, SWEEP)
    for line in lines:
        for key in SWEEP:
            line |= {key.replace("busbw", "algbw"): line[key] / 1.75, key.replace("busbw", "time"): 1e5 / line[key]}
    for key in (key for key in lines[0] if str(2**22) in key):
        lines[0][key] *= 2 if key.endswith("time") else 0.5
    assert not_passing(checked(tmp_path, lines)) == {"n0": "warn"}


def test_a_finding_prints_the_threshold_that_was_applied(tmp_path):
    def judged(loss):
        lines = fleet_of(60, {"link/a_bw": 100.0}, noise=0.02)
        lines[0]["link/a_bw"] = np.median([line["link/a_bw"] for line in lines[1:]]) * (1 - loss)
        return checked(tmp_path, lines).verdicts

    threshold = judged(0.3).findings["n0"][0].threshold
    fails_from = float(threshold.split("; ")[1].removeprefix("fails from ").removesuffix("%")) / 100
    assert fails_from > 0.1
    assert [judged(fails_from + more).verdict["n0"] for more in (-0.005, 0.005)] == ["warn", "fail"]


def test_a_fleet_passes_against_the_baseline_that_it_proposes(tmp_path):
    lines = list(synthetic.records(synthetic.healthy(120, 3)))
    alone = checked(tmp_path, lines)
    [proposal] = alone.proposal.values()
    again = checked(tmp_path, lines, baseline=json.loads(baseline_json(proposal.values)))
    assert (not_passing(again), again.verdicts.fleet_findings) == (not_passing(alone), [])
