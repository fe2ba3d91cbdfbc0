import csv
import random
import subprocess
import sys

import pytest
from checked import checked, checked_nodes
from saved_tables import as_csv, as_parquet, as_workbook, read
from support import SHARED, needs_shared

from fleetvet.support.errors import InputError

ROWS = [
    ["node", "device", "metric", "value"],
    ["007", 0, "gemm/time", 1.5],
    ["007", 0, "gemm/time", 2.5],
    ["1e3", 1, "gemm/time", 1234.25],
    ["NA", None, "disk/bw", 3],
]
FIGURES = {"007": {"gemm/0/time:0": 1.5, "gemm/1/time:0": 2.5}, "1e3": {"gemm/time:1": 1234.25}, "NA": {"disk/bw": 3}}


SAVED = {
    "plain.csv": as_csv(ROWS),
    "no-suffix": as_csv(ROWS),
    "windows.CSV": "\ufeff" + as_csv(ROWS, lineterminator="\r\n"),
    "quoted.csv": as_csv(ROWS, quoting=csv.QUOTE_ALL),
    "tabs.txt": as_csv(ROWS, delimiter="\t"),
    "german.csv": "sep=;\n" + as_csv(ROWS, delimiter=";").replace(".", ","),
    "typed.csv": "Host,login1\n\n" + as_csv([["Node ", "DEVICE", "Metric", "Value"], [], *ROWS[1:]]).replace(",", ", "),
    "empty-rows.csv": as_csv([*ROWS[:2], ["  "], *ROWS[2:], [""] * 4]),
    "joined.csv": as_csv([*ROWS[:2], ROWS[0], *ROWS[2:]]),
    "book.xlsx": as_workbook(ROWS),
    "columns.parquet": as_parquet(ROWS),
}


@pytest.mark.parametrize("name", SAVED)
def test_a_table_reads_the_same_however_it_is_saved(tmp_path, name):
    result = read(tmp_path, SAVED[name], name)
    assert {node: result.figures(node) for node in result.fleet.nodes} == FIGURES


def test_random_rows_come_back_in_order(tmp_path):
    chance = random.Random(3)
    rows = [[f"n{chance.randrange(9)}", chance.randrange(4), f"b/m{chance.randrange(3)}", n] for n in range(500)]
    fleet = read(tmp_path, as_csv([ROWS[0], *rows])).fleet
    found = [
        [fleet.nodes[row], key.device, f"{key.benchmark}/{key.metric}", key.sample, fleet.value(row, column)]
        for row, column in fleet.matrix.cells(range(len(fleet.keys))).positions()
        for key in [fleet.parsed[column]]
    ]
    assert [[*it[:3], it[4]] for it in sorted(found)] == sorted(rows)


@pytest.mark.parametrize("save", [as_csv, as_workbook, as_parquet])
def test_a_row_per_node_with_attributes(tmp_path, save):
    rows = [["Host Name", "rack", "driver", "owner", "gemm/flops:0", "copy_bw"]]
    rows += [[f"n{n}", 12, 535.104, "lab", 100 - 20 * (n == 3) + n / 10, 25] for n in range(8)]
    result = read(tmp_path, save(rows), "table.xlsx" if save is as_workbook else "table")
    assert result.figures("n0") == {"gemm/flops:0": 100, "copy_bw": 25}
    facts = {it.name: it.value for it in result.fleet.attributes if it.node == "n0"}
    assert facts == {"rack": "12", "driver": "535.104", "owner": "lab"}
    assert result.not_passing == {"n3": "fail"}


def test_a_table_of_attributes_sorts_the_peers(tmp_path):
    (tmp_path / "a.csv").write_text(as_csv([["node", "sku"], *([f"n{n}", "AB"[n < 5]] for n in range(15))]))
    (tmp_path / "b.csv").write_text(as_csv([["node", "x/flops"], *([f"n{n}", 200 - 99 * (n < 5)] for n in range(14))]))
    assert checked(tmp_path).not_passing == {"n14": "unknown"}


def test_repeats_of_a_metric_without_a_benchmark_are_one_series(tmp_path):
    rows = [[f"n{n}", "gpu2", "step_time", 10 + n / 100 + 3 * (n == 4)] for n in range(8) for _ in range(1 + n % 3)]
    result = read(tmp_path, as_csv([ROWS[0], *rows]))
    assert result.not_passing == {"n4": "fail"}
    assert result.verdicts.findings["n4"][0].device == 2


def test_a_table_in_a_node_folder_needs_no_node_column(tmp_path):
    result = checked_nodes(tmp_path, {"n1": {"mine": "metric,device,value\nio/bw,nvme1,4\n"}})
    assert result.figures("n1") == {"io/nvme1_bw": 4}


def test_units_in_headers_and_in_cells(tmp_path):
    result = read(tmp_path, "node,Copy (GB/s),ms per batch,gemm/FP32,launch\na,1,2,3,\nb,1,2,3,5 us\n,,,,\n,,,,\n")
    assert result.figures("a") == {"copy_gb_s": 1, "ms_per_batch": 2, "gemm/FP32": 3}
    assert "'5 us' in column launch is not a number" in result.said_of("b")


def test_a_bad_cell_or_status_concerns_only_its_node(tmp_path):
    result = read(tmp_path, "node,x/bw,status\na,1,ok\nb,#DIV/0!,ok\nc,1,FAILED\nd,,ok\nTotal,2,\n")
    assert result.verdicts.verdict == {"a": "pass", "b": "unknown", "c": "fail", "d": "unknown"}
    assert "'#DIV/0!' in column x/bw is not a number" in result.said_of("b")


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ('node,x/bw\na,"1,234"\n', "'1,234' in column x/bw is ambiguous"),
        ("node;x/bw\na;1,5\nb;1.234\n", "'1.234' in column x/bw is ambiguous"),
        ("node;x/bw\na;1.234,5\n", "thousands separator"),
        ("node,x/bw,X/BW\na,1,2\n", "twice"),
        ("node,x/bw\na,1,5\n", "Expected 2 columns"),
        ("node,x/bw\n,1\n", "no node"),
        ("node, index, ecc.errors.uncorrected.volatile.total\na, 0, 3\n", "nodes/NAME"),
        ("node,x/bw\n", "no rows"),
        ("node,metric\na,b\n", "none named value"),
        ("node,device,x/bw\na,left,1\n", "'left' is not a number"),
        ("machine,x/bw\na,1\n", "a column named node"),
        ("node,x/bw\né,1\n".encode("cp1252"), "UTF-8"),
        ("node,x/bw\na,1\n".encode("utf-16"), "UTF-8"),
        (as_parquet(ROWS)[:-20], "Parquet"),
        (as_workbook(ROWS)[:-200], "workbook"),
    ],
    ids=lambda value: value[:20] if isinstance(value, str) else "bytes",
)
def test_the_message_names_the_cause(tmp_path, content, cause):
    with pytest.raises(InputError, match=cause):
        read(tmp_path, content)


def test_reading_a_table_does_not_import_pandas(tmp_path):
    for name in ("plain.csv", "book.xlsx", "columns.parquet"):
        read(tmp_path, SAVED[name], name)
    program = "import sys; from fleetvet.collect.collection import collect; collect(sys.argv[1:]); print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", program, tmp_path], text=True).split()
    assert "fleetvet.collect.tables.workbook" in loaded
    assert "pandas" not in loaded


@needs_shared
def test_the_real_timings():
    result = checked(SHARED / "data/tacc/longhorn-resnet.csv")
    assert len(result.fleet.nodes) == 84
    assert result.figures("c002-001")["resnet/1/iteration_time:0"] == 135.443322
