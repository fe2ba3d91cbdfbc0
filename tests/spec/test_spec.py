"""Nodes against a site's spec. All figures and tool output are synthetic."""

import gpu_forms as forms
import pytest
import tool_output as made
import yaml
from checked import checked_nodes
from days import command
from engine import checked, not_passing, open_on
from plain_nights import night, results
from simple_fleets import GEMM, first, fleet_of, scaled

import fleetvet

MET = {
    "gpus": 4,
    "gpu_model": "h100 80gb",
    "gpu_memory_gb": 80,
    "pcie_width": 16,
    "pcie_generation": 5,
    "ecc": True,
    "ports": 4,
    "port_rate_gbps": 200,
    "versions": {"driver": ["535", "570.86"]},
    "at_least": {"^gpu-burn.*flops": 15000},
}


def spec_in(folder, demands):
    (folder / "spec.yaml").write_text(yaml.safe_dump(demands))
    return str(folder / "spec.yaml")


def node(gpus=4, rates=(200,) * 4, speed=1.0, **odd):
    burn = made.gpu_burn(speed, gpus=gpus).replace(made.GPU, forms.H100)
    return {"smi.xml": forms.xml(gpus, **odd), "ibstat.txt": made.ibstat(rates), "burn.log": burn}


def held_to(folder, demands, **nodes):
    return checked_nodes(folder / "data", nodes, spec=spec_in(folder, demands))


def test_a_lone_node_earns_its_pass_by_a_spec(tmp_path):
    assert held_to(tmp_path, MET, a=node()).not_passing == {}


@pytest.mark.parametrize(
    ("files", "more", "words"),
    [
        (node(gpus=3), {}, "it has 3 GPUs, and the spec asks for 4"),
        (node(), {"gpu_model": "H200"}, "the spec asks for H200"),
        (node(memory=40960), {}, "the spec asks for 80 GB of memory"),
        (node(width=8), {}, "a PCIe link of x16"),
        (node(generation=4), {}, "PCIe generation 5"),
        (node(ecc=False), {}, "ECC to be on"),
        (node(rates=(200, 200, 200, 100)), {}, "4 ports at 200 Gb/s, and it has 3"),
        (node(), {"versions": {"driver": "570.8"}}, "the spec asks for driver 570.8"),
        (node(speed=0.8), {}, "the spec asks for at least 15,000"),
        (node(), {"at_most": {"temperature": 55}}, "the spec asks for at most 55"),
    ],
)
def test_a_node_that_falls_short_fails(tmp_path, files, more, words):
    found = held_to(tmp_path, MET | more, a=files)
    assert (found.not_passing, words in found.said_of("a")) == ({"a": "fail"}, True), found.said_of("a")


@pytest.mark.parametrize("demand", [*({key: MET[key]} for key in MET), {"power_limit_w": 700}, {"burn_seconds": 60}])
def test_what_the_evidence_does_not_show_is_unknown(tmp_path, demand):
    lines = fleet_of(6, {"link/a_bw": 50})
    assert not_passing(checked(tmp_path, lines, spec=spec_in(tmp_path, demand))) == first(6, "unknown")


@pytest.mark.parametrize(("limit", "seconds", "verdict"), [(700, 300, None), (500, 300, "fail"), (700, 30, "unknown")])
def test_power_limit_and_length_of_burn(tmp_path, limit, seconds, verdict):
    lines = fleet_of(6, GEMM)
    for number, line in enumerate(lines):
        line |= {"monitor/gpu_power_limit:0": 700 if number else limit, "gpu-burn/time": 300 if number else seconds}
    spec = spec_in(tmp_path, {"power_limit_w": 700, "burn_seconds": 300})
    assert not_passing(checked(tmp_path, lines, spec=spec)).get("n0") == verdict


def test_a_floor_fails_a_delivery_that_is_slow_throughout(tmp_path):
    spec = spec_in(tmp_path, {"at_least": {"gemm/a_flops": 110}})
    assert not_passing(checked(tmp_path, fleet_of(6, GEMM), spec=spec)) == first(6, "fail")
    assert set(fleetvet.check(tmp_path / "data", spec=spec).verdicts.verdict) == {"fail"}


def test_kinds_add_to_the_spec_by_node_set_and_sku(tmp_path):
    lines = scaled([line | {"sku": "4x NVIDIA H100"} for line in fleet_of(8, GEMM)], 3, 0.5, sku="4x A100")
    kinds = [{"sku": "a100", "at_least": {"gemm": 45}}, {"nodes": "n[2,7]", "at_least": {"gemm": 120}}]
    spec = spec_in(tmp_path, {"at_least": {"gemm": 90}, "kinds": kinds})
    assert not_passing(checked(tmp_path, lines, spec=spec)) == {"n2": "fail", "n7": "fail"}


def test_a_delivery_of_another_model_does_not_pass_unasked(tmp_path):
    lines, kinds = [line | {"sku": "4x A100"} for line in fleet_of(6, GEMM)], [{"sku": "H100", "gpus": 4}]
    assert not_passing(checked(tmp_path, lines, spec=spec_in(tmp_path, {"kinds": kinds}))) == first(6, "warn")
    assert not_passing(checked(tmp_path, lines, spec=spec_in(tmp_path, {"kinds": [*kinds, {"sku": "A100"}]}))) == {}


def test_a_spec_says_that_a_narrow_link_is_by_design(tmp_path):
    nodes = {f"n{number}": node(width=8, node=f"n{number}") for number in range(6)}
    assert checked_nodes(tmp_path / "data", nodes).not_passing == first(6, "warn")
    by_design = held_to(tmp_path, {"pcie_width": 8}, **nodes)
    assert (by_design.not_passing, by_design.said_of(None)) == ({}, "")


def test_a_failure_stays_until_the_spec_is_met(tmp_path):
    spec = spec_in(tmp_path, {"at_least": {"gemm": 99}})
    night(tmp_path, 0, results(0, {"n1": ("gemm", 0.98)}), spec=spec)
    assert not_passing(night(tmp_path, 1, results(1, {"n1": ("gemm", 0.98)}))) == {"n1": "fail"}
    assert (not_passing(night(tmp_path, 2, results(2), spec=spec)), open_on(tmp_path)) == ({}, [])


def test_a_drafted_spec_passes_its_node_and_fails_a_worse_one(tmp_path):
    source = made.write_nodes(tmp_path / "good", {"good": node()})
    assert command("spec", source, "--out", tmp_path / "draft.yaml").status == 0
    drafted = yaml.safe_load((tmp_path / "draft.yaml").read_text())
    assert drafted.keys() >= MET.keys()
    assert held_to(tmp_path, drafted, good=node()).not_passing == {}
    assert held_to(tmp_path, drafted, good=node(speed=0.85)).not_passing == {"good": "fail"}
    assert "never overwritten" in command("spec", source, "--out", tmp_path / "draft.yaml").text


@pytest.mark.parametrize(
    ("text", "cause"),
    [("", "asks nothing"), ("gpu: 8", "gpu"), ("gpus: many", "gpus"), ("at_least: {'(': 1}", "at_least")],
)
def test_a_slip_in_the_spec_is_refused_with_its_place(tmp_path, text, cause):
    (tmp_path / "spec.yaml").write_text(text)
    source = made.write_nodes(tmp_path / "data", {"a": node()})
    said = command("check", source, "--spec", tmp_path / "spec.yaml", "--out", tmp_path / "out")
    assert (said.status, "spec.yaml: " in said.text, cause in said.text) == (2, True, True)


@pytest.mark.parametrize("demands", [{"gpus": 7}, None], ids=["by the spec", "as on all its peers"])
def test_a_count_of_gpus_that_is_by_design_opens_no_incident(tmp_path, demands):
    nodes = {f"n{number}": node(gpus=7, node=f"n{number}") for number in range(3)}
    judged = night(tmp_path, 0, logs=nodes, **({"spec": spec_in(tmp_path, demands)} if demands else {}))
    assert (judged.verdicts.nodes_with("fail"), open_on(tmp_path)) == ([], [])


@pytest.mark.parametrize(
    ("demands", "bad"),
    [
        ({"gpus": 4}, {"gpu_count": 3}),
        ({"gpu_model": "H100"}, {"model": "A100"}),
        ({"versions": {"driver": "570"}}, {}),
    ],
    ids=["count", "model", "version"],
)
def test_results_that_do_not_show_a_fact_leave_its_failure_open(tmp_path, demands, bad):
    spec, lines = spec_in(tmp_path, demands), lambda day, **facts: [one | facts for one in results(day, nodes=["n1"])]
    wrong = {"inventory/gpu_count": bad.get("gpu_count", 4), "gpu_model": bad.get("model", "H100"), "driver": "535"}
    assert not_passing(night(tmp_path, 0, lines(0, **wrong), spec=spec)) == {"n1": "fail"}
    assert not_passing(night(tmp_path, 1, lines(1), spec=spec)) == {"n1": "fail"}
    night(tmp_path, 2, lines(2, **{"inventory/gpu_count": 4, "gpu_model": "H100", "driver": "570"}), spec=spec)
    assert open_on(tmp_path) == []


def test_a_node_of_unknown_model_does_not_escape_its_kind(tmp_path):
    spec = spec_in(tmp_path, {"at_least": {"gemm": 10}, "kinds": [{"sku": "H100", "at_least": {"gemm": 120}}]})
    assert not_passing(checked(tmp_path, fleet_of(6, GEMM), spec=spec)) == first(6, "unknown")
