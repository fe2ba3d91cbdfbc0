import csv

import pytest
from engine import checked, not_passing
from simple_fleets import first, fleet_of
from support import SHARED, needs_shared

from fleetvet.spec.published import published


def synthetic_nodes(count, sku, tflops):
    return [line | {"sku": sku} for line in fleet_of(count, {"gemm-flops/bf16_tc_flops:0": tflops * 1000})]


@pytest.mark.parametrize(
    ("sku", "tflops", "verdict"),
    [
        ("8x NVIDIA A100-SXM4-40GB", 260, None),
        ("8x NVIDIA A100-SXM4-40GB", 130, "warn"),
        ("8x NVIDIA H100 80GB HBM3", 260, "warn"),
        ("8x NVIDIA A10", 260, "warn"),  # no figure is published for it, so it met no reference
    ],
)
def test_a_lone_node_is_held_to_its_models_figures(tmp_path, sku, tflops, verdict):
    assert not_passing(checked(tmp_path, synthetic_nodes(1, sku, tflops))).get("n0") == verdict


def test_a_whole_fleet_far_below_its_model_is_a_finding_and_no_drain(tmp_path):
    results = checked(tmp_path, synthetic_nodes(8, "8x H100 SXM", 200))
    assert (not_passing(results), results.verdicts.exit_status) == (first(8, "warn"), 1)
    assert "published for the H100 SXM" in results.verdicts.fleet_findings[0].message


@needs_shared
def test_each_figure_and_its_source_are_in_the_shared_table():
    with (SHARED / "data" / "reference_figures.csv").open() as file:
        rows = list(csv.DictReader(file))
    for model, entry in published()["models"].items():
        for name, (figure, source) in entry["figures"].items():
            measured_on = "H200 SXM" if (model, name) == ("H100 SXM", "allreduce_8") else model  # the same links
            own = " ".join(
                " ".join(row.values()) for row in rows if row["model"] == measured_on and source in row["source"]
            )
            assert f"{float(figure):g}" in own, (model, name)
