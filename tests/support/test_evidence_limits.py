"""One run of `check` over a fleet in which each node has a sound log, and one file that is past a limit."""

import bz2
import gzip
import json
import lzma
import os
import zipfile
from itertools import permutations

import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import tool_output as made
from support import verdicts_in

from fleetvet.support import limits
from fleetvet.support.limits import GIB, MIB

SUMMARY = "results-summary.jsonl"


def sparse(start, size):
    def make(path):
        path.write_text(start)
        os.truncate(path, size)

    return make


def bomb(compress, start=b"", filling=b" "):
    """8 GiB. Each of these formats lets streams follow each other."""
    return lambda path: path.write_bytes(compress(start) + compress(filling * (4 * MIB)) * 2048)


def zstd(data):
    return pa.compress(data, "zstd", asbytes=True)


def text(make):
    return lambda path: path.write_text(make(path.parent.name))


def record(**fields):
    return text(lambda node: json.dumps({"node": node, "a/b": 1} | fields))


def workbook(far_cell):
    def make(path):
        book = openpyxl.Workbook()
        book.active.append(["node", "bw"])
        book.active[far_cell] = 1
        book.save(path)

    return make


def workbook_bomb(path):
    workbook("B2")(path)
    with zipfile.ZipFile(path, "a", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("xl/sharedStrings2.xml", bytes(130 * MIB))


def parquet_of_many_rows(path):
    group = pa.table({name: pa.nulls(1 << 20, pa.int8()) for name in ["node", *"abcdefghi"]})
    with pq.ParquetWriter(path, group.schema, write_statistics=False) as writer:
        for _ in range(20):
            writer.write_table(group)


def parquet_of_one_long_text(path):
    """Written out, its rows would take 10 GB."""
    names = pa.DictionaryArray.from_arrays(pa.array([0] * 100_000), pa.array(["n" * 100_000]))
    pq.write_table(pa.table({"node": names, "bw": [1.0] * 100_000}), path, store_schema=False)


def deep_folders(path):
    path.joinpath(*"d" * 70).mkdir(parents=True)


def maze_of_links(path):
    for number in range(10):
        (path / str(number)).mkdir(parents=True)
    for one, other in permutations(range(10), 2):
        (path / str(one) / str(other)).symlink_to(f"../{other}")


TRACE = b'{"traceEvents": ['
CASES = {
    "pipe": ("a.log", os.mkfifo, "pipe or a device"),
    "device": (SUMMARY, lambda path: path.symlink_to("/dev/zero"), "pipe or a device"),
    "link-to-itself": ("a.log", lambda path: path.symlink_to(path.name), "symbolic links"),
    "zeros": ("a.log", sparse("", 100 * GIB), "zero bytes"),
    "large-json": ("sys_info.json", sparse("{", 100 * GIB), limits.JSON_FILE),
    "deep-json": ("sys_info.json", text(lambda _: '{"a":' * 100_000), limits.JSON_DEPTH),
    "deep-log": ("a.log", text(lambda _: '{"fio version":' + "[" * 100_000), limits.JSON_DEPTH),
    "deep-verify-result": ("verify-result.json", text(lambda _: "[" * 100_000), "recursion depth"),
    "long-line": (SUMMARY, sparse('{"node": "', 100 * GIB), limits.LINE),
    "many-lines": (SUMMARY, text(lambda _: "\n" * 1_000_001), limits.LINES),
    "damaged-lines": (SUMMARY, text(lambda _: "x\n" * 20_000), limits.DAMAGED_LINES),
    "large-log": ("a.log", sparse(made.nccl(), 100 * GIB), limits.LOG_FILE),
    "many-runs": ("a.log", text(lambda _: "# nThread\n" * 20_000), limits.RUNS),
    "many-findings": ("a.log", text(lambda _: "".join(map(made.xid, range(10_001)))), limits.FINDINGS),
    "many-devices": ("a.csv", text(lambda _: made.nvidia_smi_csv(gpus=5000)), limits.DEVICES),
    "device-number": ("a.csv", text(lambda _: f"index, uuid, power.limit\n{10**30}, a, 1\n"), limits.DEVICE_NUMBER),
    "large-table": ("a.csv", sparse("node,bw\n", 100 * GIB), limits.TABLE_FILE),
    "wide-table": ("a.csv", text(lambda _: "node" + ",a" * 1_000_000), limits.TABLE_COLUMNS),
    "many-rows": ("a.parquet", parquet_of_many_rows, limits.TABLE_CELLS),
    "long-text": ("a.parquet", parquet_of_one_long_text, limits.NODE_NAME),
    "farthest-cell": ("a.xlsx", workbook("XFD1048576"), limits.WORKBOOK_CELLS),
    "far-cell": ("a.xlsx", workbook("XFD6000"), limits.WORKBOOK_MEMORY),
    "workbook-bomb": ("a.xlsx", workbook_bomb, limits.COMPRESSION),
    "many-metrics": (SUMMARY, record(**{f"a/{number}": 1 for number in range(250_000)}), limits.METRICS),
    "many-samples": ("a.csv", text(lambda _: "metric,value\n" + "a,1\n" * 250_001), limits.METRICS),
    "long-key": (SUMMARY, record(**{"a_" * 500_000: 1}), limits.KEY),
    "long-name": (SUMMARY, record(node="n" * 256), limits.NODE_NAME),
    "nul-in-name": (SUMMARY, record(node="a\0"), "is not text"),
    "gzip-bomb": ("a.log.gz", bomb(gzip.compress), limits.COMPRESSION),
    "bzip2-bomb": (f"{SUMMARY}.bz2", bomb(bz2.compress), limits.LINE),
    "xz-bomb": ("sys_info.json.xz", bomb(lzma.compress), limits.JSON_FILE),
    "zstd-bomb": ("a.log.zst", bomb(zstd, made.nccl().encode()), limits.COMPRESSION),
    "trace-bomb": ("a.pt.trace.json.gz", bomb(gzip.compress), limits.COMPRESSION),
    "long-event": ("a.json.gz", bomb(gzip.compress, TRACE + b'{"name": "', b"a"), limits.TRACE_VALUE),
    "deep-folders": ("d", deep_folders, limits.FOLDER_DEPTH),
    "maze-of-links": ("d", maze_of_links, limits.NESTED_LINKS),
}


@pytest.fixture(scope="module")
def nodes(tmp_path_factory, capped):
    folder = tmp_path_factory.mktemp("limits")
    made.write_nodes(folder, {node: {"nccl.log": made.nccl()} for node in [*CASES, "sound", "loop"]})
    for node, (name, make, _) in CASES.items():
        make(folder / "nodes" / node / name)
    for one, other in permutations("abc", 2):
        (folder / "nodes" / "loop" / one).mkdir(exist_ok=True)
        (folder / "nodes" / "loop" / one / other).symlink_to(f"../{other}")
    done = capped("check", folder / "nodes", "--out", folder / "out")
    for path in folder.glob("nodes/*/*"):  # whatever copies the temporary folder would fill in the holes
        if path.is_file():
            path.unlink()
    assert done.returncode == 1, done.stderr
    return verdicts_in(folder / "out")


@pytest.mark.parametrize("node", CASES)
def test_a_file_past_a_limit_is_named_and_is_no_pass(nodes, node):
    name, _, cause = CASES[node]
    words = cause if isinstance(cause, str) else str(cause.refusal())
    own = nodes["nodes"][node]
    assert any(name in it["message"] and words in it["message"] for it in own["findings"]), own
    assert own["verdict"] == "unknown"


def test_the_other_nodes_are_judged(nodes):
    assert nodes["nodes"]["sound"]["verdict"] == nodes["nodes"]["loop"]["verdict"] == "pass"


def test_a_glob_does_not_go_round_a_loop(tmp_path, capped):
    made.write_nodes(tmp_path / "data", {"a": {"nccl.log": made.nccl()}})
    for name in ("up", "again"):
        (tmp_path / "data" / "nodes" / "a" / name).symlink_to("..")
    assert capped("check", "data/**/*.log", "--out", "out", cwd=tmp_path).returncode == 0
    assert list(verdicts_in(tmp_path / "out")["nodes"]) == ["a"]


def test_a_large_file_without_a_line_feed_is_refused_once(tmp_path, capped):
    sparse('{"node": "a", "a/b": "', 200 * MIB)(tmp_path / SUMMARY)
    done = capped("check", SUMMARY, "--out", "out", cwd=tmp_path)
    (tmp_path / SUMMARY).unlink()
    assert (done.returncode, done.stderr.count(limits.LINE.what)) == (2, 1)
