"""Baselines that keep up with the fleet, and the coverage that names them. All figures are synthetic."""

import json

from days import command
from engine import not_passing, stored
from simple_fleets import GEMM, first, fleet_of, scaled

LINK = {"link/a_bw": 50.0, "link/b_bw": 70.0}


def test_a_benchmark_that_is_added_later_joins_the_baseline(tmp_path):
    stored(tmp_path, fleet_of(8, GEMM), 0)
    assert not_passing(stored(tmp_path, fleet_of(8, GEMM | LINK, seed=1), 1)) == {}
    results = stored(tmp_path, scaled(fleet_of(8, GEMM | LINK, seed=2), 8, 0.8, only="link"), 2)
    assert not_passing(results) == first(8, "warn")
    assert "slower than baseline 1" in results.verdicts.fleet_findings[0].message


def test_regrouped_nodes_keep_their_baseline(tmp_path):
    stored(tmp_path, fleet_of(8, GEMM), 0)
    for night in (1, 2):
        results = stored(tmp_path, scaled(fleet_of(8, GEMM, seed=night), 8, 0.8, sku="renamed"), night)
        assert not_passing(results) == first(8, "warn")


def test_a_fleet_far_ahead_of_a_provisional_baseline_says_so(tmp_path):
    stored(tmp_path, scaled(fleet_of(8, GEMM), 8, 0.5), 0)
    results = stored(tmp_path, fleet_of(8, GEMM, seed=1), 1)
    [finding] = results.verdicts.fleet_findings
    assert (not_passing(results), "100% faster than baseline 1" in finding.message) == ({}, True)


def test_coverage_names_the_parts_the_references_and_the_time(tmp_path):
    stored(tmp_path, fleet_of(8, GEMM), 0)
    stored(tmp_path, [*fleet_of(8, GEMM, seed=1), {"node": "lone", "sku": "x", "fio:a/read_bw": 5}], 1)
    options = ["--config", tmp_path / "fleet.yaml"]
    nodes = json.loads(command("status", "--json", *options).text)["nodes"]
    [covered], [bare] = nodes["n3"]["coverage"], nodes["lone"]["coverage"]
    assert (covered["parts"], covered["references"]) == (["compute"], ["its peers", "baseline 1", "its own past"])
    assert covered["measured_at"].startswith("2026-03-02")
    assert (bare["parts"], bare["references"]) == (["disk"], [])
    assert "compute" in command("status", "n3", *options).text
