import json
import os
import shutil

import fsspec
import numpy as np
import pytest
from engine import checked, not_passing
from support import SHARED, needs_shared
from synthetic import write_lines

from fleetvet.collect import partitions
from fleetvet.collect.collection import collect
from fleetvet.support.errors import InputError


def item(name="mem-bw", code=0, reduce=None, ended=None, **result):
    result = {metric: runs if isinstance(runs, list) else [runs] for metric, runs in result.items()}
    return {"name": name, "type": "micro", "run_count": 1, "return_code": code, "end_time": ended, "result": result} | {
        "reduce_op": dict.fromkeys(result, reduce)
    }


def write_rank(run, rank, *items, node="a", folder="mem-bw"):
    path = run / "nodes" / node / "benchmarks" / folder / f"rank{rank}" / "results.json"
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps(list(items), indent=2))
    return path


def figures(*sources, node="a"):
    fleet = collect(list(map(str, sources)))
    row = [fleet.value(fleet.row_of[node], column) for column in range(len(fleet.keys))]
    return {key: value for key, value in zip(fleet.keys, row, strict=True) if value == value and "return_" not in key}


def told(results, node="a"):
    return [(it.severity, it.device) for it in results.verdicts.findings[node] if it.check != "reference"]


def test_ranks_keep_their_real_numbers_and_a_gap_is_missing_evidence(tmp_path):
    for rank in (0, 2):
        write_rank(tmp_path / "data", rank, item(h2d_bw=20 + rank))
    assert figures(tmp_path) == {"mem-bw/h2d_bw:0": 20, "mem-bw/h2d_bw:2": 22}
    assert told(checked(tmp_path)) == [("unknown", 1)]


@pytest.mark.parametrize(("reduce", "expected"), [("avg", 2), ("max", 3), ("min", 1), ("sum", 4), ("last", 1)])
def test_ranks_are_reduced_run_by_run(tmp_path, reduce, expected):
    write_rank(tmp_path, 0, item(reduce=reduce, bw=[3, 30]))
    write_rank(tmp_path, 1, item(reduce=reduce, bw=[1, 10]))
    assert figures(tmp_path) == {"mem-bw/0/bw": expected, "mem-bw/1/bw": 10 * expected}


def test_a_figure_of_the_head_rank_alone_has_no_rank(tmp_path):
    write_rank(tmp_path, 0, item(busbw=200))
    write_rank(tmp_path, 1, item())
    assert figures(tmp_path) == {"mem-bw/busbw": 200}


def test_old_versions_get_their_folder_in_the_name(tmp_path):
    write_rank(tmp_path, 0, item("pytorch-lstm", step_time=5), folder="lstm_models")
    assert figures(tmp_path) == {"lstm_models/pytorch-lstm/step_time": 5}


def test_earlier_attempts_are_no_ranks(tmp_path):
    write_rank(tmp_path / "data", 0, item(bw=20))
    write_rank(tmp_path / "data", "0.bak1", item(code=32, bw=1))
    assert figures(tmp_path) == {"mem-bw/bw": 20}
    assert told(checked(tmp_path)) == [("info", 0)]


@pytest.mark.parametrize(
    ("broken", "words"),
    [
        (None, "did not launch"),
        (item(code=124), "timed out"),
        (item(code=32), "return code 32"),
        (item(bw=[None]), "null result"),
        (item(bw=float("nan")), "null result"),
    ],
)
def test_a_broken_rank_fails_its_node_and_no_other(tmp_path, broken, words):
    for node in "ab":
        write_rank(tmp_path / "data", 0, item(bw=20), node=node)
        write_rank(tmp_path / "data", 1, broken if node == "a" else item(bw=20), node=node)
    results = checked(tmp_path, baseline={"mem-bw/bw": 20})
    assert not_passing(results) == {"a": "fail"}
    [finding] = [it for it in results.verdicts.findings["a"] if it.severity != "info"]
    assert (finding.device, "mem-bw" in finding.message, words in finding.message) == (1, True, True)


@pytest.mark.parametrize("content", [None, b"", b"[]", b'[{"name": "mem-bw", "run_count', b"\xff\x00\x01", b"[{}]"])
def test_an_unreadable_file_costs_only_its_node(tmp_path, content):
    path = write_rank(tmp_path / "data", 0, item(bw=20))
    path.unlink() if content is None else path.write_bytes(content)
    write_rank(tmp_path / "data", 0, item(bw=20), node="b")
    results = checked(tmp_path, baseline={"mem-bw/bw": 20})
    assert not_passing(results) == {"a": "unknown"}
    assert str(path) in results.verdicts.findings["a"][0].message


def test_the_raw_tree_is_believed_before_the_summaries(tmp_path):
    write_rank(tmp_path, 0, item(bw=20))
    write_lines(tmp_path / "results-summary.jsonl", [{"node": "a", "mem-bw/bw:0": 1, "disk/iops": 7}])
    assert figures(tmp_path) == {"mem-bw/bw": 20, "disk/iops": 7}


def test_the_newer_of_two_runs_is_believed(tmp_path):
    write_rank(tmp_path / "data" / "b", 0, None, item(code=1, ended="2026-01-01 00:00:00"))
    write_rank(tmp_path / "data" / "a", 0, item(bw=20, ended="2026-01-02 00:00:00"))
    assert not_passing(checked(tmp_path, baseline={"mem-bw/bw": 20})) == {}
    write_rank(tmp_path / "data" / "c", 0, None)
    assert not_passing(checked(tmp_path, baseline={"mem-bw/bw": 20})) == {"a": "fail"}


@pytest.mark.parametrize("second", ["one/results-summary.jsonl", "two/results-summary.jsonl"])
def test_two_results_that_cannot_be_ordered_do_not_pass(tmp_path, second):
    write_lines(tmp_path / "data" / second, [{"node": "a", "x/bw": 10}])
    write_lines(tmp_path / "data" / "one" / "other.jsonl", [{"node": "a", "x/bw": 20}])
    assert not_passing(checked(tmp_path, baseline={"x/bw": 10})) == {"a": "unknown"}


def test_a_damaged_line_is_its_nodes_finding_or_the_fleets(tmp_path):
    (tmp_path / "data").mkdir()
    lines = '{"node": "a", "x/bw": 1}\n{"node": "b", "x/bw": \n{"x/bw": NaN, "node": "c"}\n{"x/bw": 1, "no'
    (tmp_path / "data" / "any.txt").write_text(lines)
    results = checked(tmp_path, baseline={"x/bw": 1})
    assert not_passing(results) == {"b": "unknown", "c": "fail"}
    assert "line 4" in results.verdicts.fleet_findings[0].message


def test_every_monitor_file_counts_and_remaps_are_kept(tmp_path):
    for folder, hour, heat, limit, remaps in (("a", 2, 60, 400, 3), ("b", 1, 80, 300, 1)):
        sample = {"time": f"2026-01-01 0{hour}:00:00", "gpu_temperature:0": heat, "gpu_power_limit:0": limit}
        path = write_rank(tmp_path, 0, item(folder), folder=folder).with_name("monitor.jsonl")
        write_lines(path, [sample | {"gpu_remap_correctable_error:0": remaps, "gpu_usage:0": 5}])
    assert figures(tmp_path) == {
        "monitor/gpu_temperature:0": 80,
        "monitor/gpu_power_limit:0": 300,
        "monitor/gpu_remap_correctable_error:0": 3,
    }


def test_the_inventory_names_the_device_of_a_finding(tmp_path):
    gpu = {"product_name": "X1", "serial": "77", "pci": {"pci_bus_id": "0000:3B:00.0"}}
    gpus = [gpu, gpu | {"serial": "78", "remapped_rows": {"remapped_row_failure": "Yes"}}]
    write_rank(tmp_path / "data", 0, item(bw=20))
    inventory = {"Accelerator": {"nvidia_info": {"gpu": gpus}}, "CPU": {"Model name": "C9"}}
    (tmp_path / "data" / "nodes" / "a" / "sys_info.json").write_text(json.dumps(inventory))
    results = checked(tmp_path)
    assert results.fleet.attribute("sku") == {"a": "2x X1, C9"}
    assert told(results) == [("fail", 1)]
    assert "PCI 0000:3B:00.0, serial 78" in results.verdicts.findings["a"][0].action


@pytest.mark.parametrize("name", ["sys_info.json", "results-summary.json"])
def test_a_node_that_left_no_figures_is_unknown(tmp_path, name):
    (tmp_path / "data" / "nodes" / "a").mkdir(parents=True)
    (tmp_path / "data" / "nodes" / "b").mkdir()
    (tmp_path / "data" / "nodes" / "a" / name).write_text("{}")
    assert not_passing(checked(tmp_path)) == {"a": "unknown", "b": "unknown"}


def test_files_folders_globs_and_urls_give_the_same(tmp_path):
    path = write_rank(tmp_path / "run", 0, item(bw=20))
    fsspec.filesystem("memory").put(str(tmp_path / "run"), "/superbench-run", recursive=True)
    archive = shutil.make_archive(str(tmp_path / "archive"), "zip", tmp_path / "run")
    os.symlink(tmp_path / "run", tmp_path / "run" / "loop")
    sources = [path, tmp_path / "run", tmp_path / "run/nodes", tmp_path / "run/nodes/a", f"{tmp_path}/run/nodes/*"]
    for source in (
        *sources,
        f"file://{tmp_path}/run/nodes",
        "memory://superbench-run",
        f"zip://nodes::file://{archive}",
    ):
        assert figures(source) == {"mem-bw/bw": 20}, source
    assert len(collect(list(map(str, sources))).evidence) == 1


def test_pieces_of_a_file_give_the_whole(tmp_path, monkeypatch):
    random = np.random.default_rng(1)
    lines = [{f"x/m{k}": random.random() for k in random.permutation(9)[:6]} | {"node": f"n{n}"} for n in range(40)]
    path = write_lines(tmp_path / "results-summary.jsonl", lines)
    monkeypatch.setattr(partitions, "PARTITION_BYTES", 700)
    fleet = collect([str(path)])
    assert fleet.nodes == [line.pop("node") for line in lines]
    assert list(fleet.measurements_of("x").values()) == lines


def test_no_usable_input_is_an_error(tmp_path):
    (tmp_path / "notes.txt").write_text("hello")
    for source, cause in ((tmp_path, "no results"), (tmp_path / "absent", "no such file")):
        with pytest.raises(InputError, match=cause):
            collect([str(source)])


@needs_shared
def test_the_real_tree_gives_the_keys_of_superbenchs_own_summary():
    run = SHARED / "data" / "superbench-run"
    summary = json.loads((run / "nodes" / "gpu-node-02" / "results-summary.json").read_text())
    assert figures(run / "nodes" / "gpu-node-02" / "benchmarks", node="gpu-node-02") == summary


@needs_shared
def test_the_published_files_are_known_by_their_content():
    fleet = collect([str(SHARED / "data" / "superbench-published")])
    assert fleet.attribute("sku") == {"ndv4-sysinfo": "8x A100-SXM4-40GB, AMD EPYC 7V12 64-Core Processor"}
    assert {"results-summary-a100", "results-summary-mi100"} <= set(fleet.nodes)
    assert not [node for node in fleet.nodes if "baseline" in node]
    assert "monitor/gpu_temperature:7" in fleet.keys


def test_a_version_that_looks_like_a_number_is_an_attribute(tmp_path):
    lines = [{"node": f"n{n}", "driver": "535.10", "rack": n, "x/bw": 1.5} for n in range(3)]
    fleet = collect([str(write_lines(tmp_path / "results-summary.jsonl", [*lines, {"node": "n3", "x/bw": 2}]))])
    assert fleet.keys == ["x/bw"]
    assert fleet.attribute("driver") == dict.fromkeys(["n0", "n1", "n2"], "535.10")
    assert fleet.attribute("rack") == {"n0": "0", "n1": "1", "n2": "2"}
