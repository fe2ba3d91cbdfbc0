"""Whose a file is, what a broken or foreign one does, and packed sources."""

import bz2
import gzip
import json
import lzma
import os
import tarfile

import pyarrow
import pytest
import tool_output as made
from checked import checked, checked_nodes
from support import fleetvet, verdicts_in

from fleetvet.support.errors import InputError

HEALTHY = {"burn.log": made.gpu_burn()}


@pytest.mark.parametrize(
    "text",
    [
        "",
        " \n",
        "bash: line 1: dcgmi: command not found\n",
        "./nvbandwidth: error while loading shared libraries: libcuda.so.1\n",
        "NVIDIA-SMI has failed because it couldn't communicate with the NVIDIA driver.\n",
        "dmesg: read kernel buffer failed: Operation not permitted\n",
        "srun: error: n1: task 0: Exited with exit code 1\n",
        "Error: unable to establish a connection to the specified host: localhost\n",
        '{"DCGM Diag',
    ],
)
@pytest.mark.parametrize("name", ["tool.log", "tool.csv"])
def test_a_broken_file_makes_its_node_unknown(tmp_path, name, text):
    result = checked_nodes(tmp_path, {"n1": HEALTHY | {name: text}})
    assert result.verdicts.verdict == {"n1": "unknown"}
    assert (text.strip() or "it is empty") in result.said_of("n1")


def test_foreign_files_are_listed_and_change_nothing(tmp_path):
    foreign = {
        "notes.txt": "GPU 3 failed in May, and was replaced",
        "run.sh": "dcgmi diag || echo 'command not found'\n",
        "photo.png": b"\x89PNG\0\0\1",
        "job.json": '{"id": 7}',
        "costs.csv": "item,price\ncable,12\n",
        "slurm-7.err": "",
    }
    result = checked_nodes(tmp_path, {"n1": HEALTHY | foreign, "n2": HEALTHY})
    assert result.verdicts.verdict == {"n1": "pass", "n2": "pass"}
    assert all(name in result.said_of("n1") for name in foreign)


def test_superbench_leaves_files_that_are_not_evidence(tmp_path):
    rank = "benchmarks/gpu-burn/rank0"
    results = [{"name": "gpu-burn", "run_count": 1, "return_code": 0, "result": {"gpu_0_pass": [1]}}]
    beside = {"sb-exec.log": "", "sb.config.yaml": "", "sys_info.json": "{}", f"{rank}/monitor.jsonl": ""}
    beside |= {f"{rank}/sb-bench.log": made.nccl()[:300], f"{rank}/raw_data.log": ""}
    files = {"whole": beside | {f"{rank}/results.json": json.dumps(results)}}
    assert checked_nodes(tmp_path / "a", files).verdicts.all_findings() == []
    sensors = {"sys_info.json": '{"CPU": {}}', "monitor.jsonl": '{"time": "2027-01-01", "gpu_temperature:0": 40}'}
    assert checked_nodes(tmp_path / "b", {"n1": sensors}).verdicts.verdict == {"n1": "unknown"}


def test_repeated_logs_are_samples(tmp_path):
    logs = {"a.log": made.gpu_burn(1), "b.log": made.gpu_burn(2) + made.gpu_burn(3)}
    result = checked_nodes(tmp_path, {"n1": logs, "n2": logs})
    assert [result.figures("n1")[f"gpu-burn:fp32/{sample}/flops:0"] for sample in range(3)] == [17000, 34000, 51000]
    assert result.not_passing == {}


def test_a_newer_run_replaces_only_what_it_repeats(tmp_path):
    old = made.write_nodes(tmp_path / "old", {"n1": {"k": made.dmesg(made.xid(79)), "d": made.dcgm("pcie")}})
    for path in old.glob("nodes/*/*"):
        os.utime(path, (1e9, 1e9))
    new = made.write_nodes(tmp_path / "new", {"n1": {"k": made.dmesg(), "d": made.dcgm_table()}})
    said = checked(old, new).said_of("n1")
    assert "pcie test failed" in said
    assert "Xid" not in said


@pytest.mark.parametrize("pattern", ["{}.log", "{}_gpu_burn.log", "gpu-burn-{}.log.gz", "{}/gpu_burn.log"])
def test_a_loose_log_belongs_to_the_node_in_its_path(tmp_path, pattern):
    for node in ("gpu01", "gpu02"):
        path = tmp_path / pattern.format(node)
        path.parent.mkdir(exist_ok=True)
        path.write_bytes((gzip.compress if path.suffix == ".gz" else bytes)(made.gpu_burn().encode()))
    assert checked(tmp_path).verdicts.verdict == {"gpu01": "pass", "gpu02": "pass"}


def test_a_broken_loose_file_counts_only_among_loose_logs(tmp_path):
    made.write_nodes(tmp_path, {"gpu00": HEALTHY})
    (tmp_path / "gpu02.log").write_text("gpu_burn: command not found\n")
    assert checked(tmp_path).verdicts.exit_status == 0
    (tmp_path / "gpu01.log").write_text(made.gpu_burn())
    assert checked(tmp_path).verdicts.exit_status == 1
    assert "gpu02.log cannot be read" in checked(tmp_path).said_of(None)


def zstd(data):
    return pyarrow.compress(data, "zstd", asbytes=True)


@pytest.mark.parametrize("compress", [gzip.compress, bz2.compress, lzma.compress, zstd])
def test_compressed_files(tmp_path, compress):
    packed = compress(made.nccl().encode())
    result = checked_nodes(tmp_path, {"plain": {"a": made.nccl()}, "packed": {"a": packed}, "cut": {"a": packed[:-9]}})
    assert result.figures("packed") == result.figures("plain")
    assert result.not_passing == {"cut": "unknown"}


def test_a_compressed_summary(tmp_path):
    (tmp_path / "results-summary.jsonl.gz").write_bytes(gzip.compress(b'{"node": "007", "a/time": 2}\n'))
    assert checked(tmp_path).figures("007") == {"a/time": 2}


@pytest.mark.parametrize("suffix", ["", ".gz", ".xz"])
def test_a_tar_archive_is_a_source(tmp_path, suffix):
    run = made.write_nodes(tmp_path / "run", {"good": HEALTHY, "bad": HEALTHY | {"x": ""}, "silent": {}})
    archive = tmp_path / f"run.tar{suffix}"
    with tarfile.open(archive, f"w:{suffix[1:]}") as tar:
        tar.add(run, "run")
    result = checked(archive)
    assert result.verdicts.verdict == {"good": "pass", "bad": "unknown", "silent": "unknown"}
    assert f"{archive}/run/nodes/bad/x cannot be read" in result.said_of("bad")
    archive.write_bytes(archive.read_bytes()[: -30 if suffix else 1024])
    with pytest.raises(InputError, match="cannot be unpacked"):
        checked(archive)


def test_an_archive_of_the_folder_nodes_has_its_nodes_and_their_times(tmp_path):
    run = made.write_nodes(tmp_path / "run", {"good": HEALTHY, "bad": HEALTHY | {"x": ""}})
    os.utime(run / "nodes" / "bad" / "x", (1e9, 1e9))
    with tarfile.open(tmp_path / "nodes.tar.gz", "w:gz") as tar:
        tar.add(run / "nodes", "nodes")
    result = checked(tmp_path / "nodes.tar.gz")
    assert result.verdicts.verdict == {"good": "pass", "bad": "unknown"}
    assert [it.measured_at for it in result.fleet.evidence if it.path.endswith("/x")] == [1e9]


def test_an_archive_cannot_write_outside_its_folder(tmp_path):
    with tarfile.open(tmp_path / "run.tar", "w") as tar:
        tar.addfile(tarfile.TarInfo("../outside"))
    with pytest.raises(InputError, match="outside the destination"):
        checked(tmp_path / "run.tar")


def test_our_own_output_and_stores_are_not_evidence(tmp_path):
    made.write_nodes(tmp_path, {"n1": HEALTHY | {"k": made.dmesg(made.xid(79))}})
    assert fleetvet("check", tmp_path, "--out", tmp_path / "first").returncode == 1
    (tmp_path / "first" / "findings.csv").rename(tmp_path / "renamed.csv")
    (tmp_path / "store").mkdir()
    (tmp_path / "store" / "fleetvet-store.json").write_text('{"format": 1}')
    (tmp_path / "store" / "table.csv").write_text("node,a/time\nn2,1\n")
    (tmp_path / "nodes" / "n1" / "k").unlink()
    assert fleetvet("check", tmp_path, "--out", tmp_path / "second").returncode == 0
    assert list(verdicts_in(tmp_path / "second")["nodes"]) == ["n1"]
