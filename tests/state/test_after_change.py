import os

import pytest
import synthetic
from engine import FIRST_NIGHT, not_passing
from nights import NODES, WRONG, changed, night
from support import fleetvet

from fleetvet.model.config import operation
from fleetvet.nodes.jobs import Job, request_for
from fleetvet.publish.markdown import summary_markdown
from fleetvet.store.store import Store

NEW_GPUS = {"serial": "B"}


def write_results(folder, day, nodes, key):
    lines = [{"node": node, key: 20 + 0.01 * int(node[1:])} for node in nodes]
    path = synthetic.write_lines(folder / "data" / f"day{day}" / "results-summary.jsonl", lines)
    os.utime(path, (FIRST_NIGHT.timestamp() + day * 86400 - 600,) * 2)


def test_a_new_gpu_returns_the_node_and_leaves_the_baseline_alone(tmp_path):
    night(tmp_path, 0, NODES, {"n1": {"speed": 0.8, "findings": [WRONG]}})
    store = Store(str(tmp_path / "store"))
    baselines = store.records("baselines"), store.records("promotions")
    results = changed(tmp_path, 1, "gpu", NEW_GPUS | {"more": {"verify-soak/0/bf16_flops:0": 900.0}})
    assert (results.notes, results.verdicts.verdict) == (["Return to service: n1."], {"n1": "pass"})
    page = summary_markdown(results)
    assert "GPU 1 serial changed from A-n1-1 to B-n1-1" in page
    figure = next(it for it in results.answer.figures if it.benchmark == "verify-matmul")
    assert (figure.before, figure.after, figure.peers) == pytest.approx((800, 1000, 1000), rel=0.01)
    assert f"| {figure.before:,.4g} | {figure.after:,.4g} | +2" in page
    assert (store.records("baselines"), store.records("promotions")) == baselines
    assert "gpu: ticket 7" in fleetvet("history", "n1", "--store", tmp_path / "store").stdout
    later = night(tmp_path, 2)  # it is busy again
    assert (not_passing(later), later.age_of("n1")) == ({}, "24 h")
    assert not any("soak" in key for key in later.fleet.keys)


@pytest.mark.parametrize(
    ("part", "result", "check"),
    [
        ("gpu", None, "coverage"),  # last night's pass is from before the change
        ("gpu", {"speed": 0.8}, "peers"),
        ("nic", {}, "coverage"),
        ("disk", {"more": {"ib-loopback/ib_write_bw:0": 20.0}}, "coverage"),
    ],
)
def test_what_keeps_a_node_out(tmp_path, part, result, check):
    night(tmp_path, 0, NODES)
    results = changed(tmp_path, 1, part, result)
    assert results.notes == ["Keep out: n1."]
    assert check in {finding.check for finding in results.verdicts.findings["n1"]}
    assert list(not_passing(night(tmp_path, 2))) == ["n1"]


@pytest.mark.parametrize(("part", "result"), [("gpu", {}), ("other", {}), ("cpu", {})])
def test_a_clean_test_does_not_close_a_failure_that_the_change_cannot_have_cured(tmp_path, part, result):
    night(tmp_path, 0, NODES, {"n1": {"findings": [WRONG]}})
    assert "still open" in changed(tmp_path, 1, part, result).verdicts.findings["n1"][0].message


def test_a_node_without_peers_is_held_against_its_own_figures_however_old(tmp_path):
    night(tmp_path, 0, ["n1"], verify={"nodes": "n1"})
    night(tmp_path, 20, verify={"nodes": "n1"})
    results = changed(tmp_path, 21, "gpu", {"speed": 0.8}, verify={"nodes": "n1"})
    assert ("before-after", "fail") in {(it.check, it.severity) for it in results.verdicts.findings["n1"]}


def test_the_peers_other_benchmarks_are_not_demanded(tmp_path):
    write_results(tmp_path, 0, NODES, "disk-benchmark/read_iops")
    night(tmp_path, 0, NODES)
    assert changed(tmp_path, 1, "gpu", NEW_GPUS).notes == ["Return to service: n1."]


def test_a_slow_network_is_not_cleared_by_a_test_of_the_gpus(tmp_path):
    def links(speed):
        return {"more": {f"ib-loopback/{sample}/ib_write_bw:0": speed + sample / 100 for sample in range(5)}}

    first = night(tmp_path, 0, odd={node: links(10.0 if node == "n1" else 20.0) for node in NODES})
    assert not_passing(first) == {"n1": "fail"}
    for day in (1, 2):
        results = changed(tmp_path, day, "gpu", NEW_GPUS)
        assert (results.notes, "Run ib-loopback on NIC 0" in summary_markdown(results)) == (["Keep out: n1."], True)
    assert changed(tmp_path, 3, "nic", links(20.0)).notes == ["Return to service: n1."]


def test_results_in_the_sources_count_from_the_change_on(tmp_path):
    key = "ib-loopback/ib_write_bw:0"
    write_results(tmp_path, 0, NODES, key)
    night(tmp_path, 0, verify=None)
    assert changed(tmp_path, 1, "nic", hours_ago=2, verify=None).notes == ["Keep out: n1."]
    write_results(tmp_path, 2, ["n1"], key)
    assert changed(tmp_path, 2, "nic", hours_ago=2, verify=None).notes == ["Return to service: n1."]


def test_the_part_and_the_depth_pick_the_checks():
    tools = [{"name": part, "command": part, "parts": part, "nightly": False} for part in ("nic", "gpu")]
    settings = operation.Verify.model_validate({"tools": tools})
    nightly, gpu, cpu = (request_for(Job("n1", part), settings) for part in (None, "gpu", "cpu"))
    assert (nightly.suites, nightly.tools, nightly.soak_seconds) == (("quick",), (), 0)
    assert (gpu.suites, [tool.name for tool in gpu.tools], gpu.soak_seconds) == (("quick", "akg"), ["gpu"], 120)
    assert (cpu.suites, cpu.devices) == (("quick",), ("auto", "cpu"))


@pytest.mark.parametrize(
    ("options", "cause"),
    [(["--nodes=-oX=y"], "not a host name"), (["--nodes=n1", "--changed-at=2999-01-01"], "future")],
)
def test_a_slip_is_refused_before_anything_is_stored(tmp_path, options, cause):
    done = fleetvet("after-change", "--reason=x", *options, cwd=tmp_path)
    assert (done.returncode, cause in done.stderr, list(tmp_path.iterdir())) == (2, True, [])
