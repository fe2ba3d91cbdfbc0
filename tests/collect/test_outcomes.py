"""Outcomes, exit codes, error counts and everyday names in home-made tables and JSON Lines. All are synthetic."""

import gzip
import json

import pytest
from checked import checked
from engine import at, not_passing, open_on, stored
from saved_tables import as_csv, as_parquet, as_workbook, read

from fleetvet.collect.collection import collect
from fleetvet.model.meanings import Meanings
from fleetvet.model.verify_result import Output, Result
from fleetvet.support.errors import InputError

CELLS = [
    # The column, what the healthy nodes have, what n1 has, and its verdict.
    ("result", "PASS", "FAIL", "fail"),
    ("Verdict", "good", "bad", "fail"),
    ("Test Outcome", "Completed successfully", "FAILED (Xid 79)", "fail"),
    ("Pass/Fail", "P", "F", "fail"),
    ("dcgm", "Pass", "Fail", "fail"),
    ("burn_status", "OK ✅", "not ok", "fail"),
    ("health", "healthy", "unhealthy", "fail"),
    ("passed", True, False, "fail"),
    ("ok?", 1, 0, "fail"),
    ("success", "yes", "no", "fail"),
    ("burn_pass", 1, 0, "fail"),
    ("passed", 1.0, 0.0, "fail"),
    ("status", "ok", "did not fail", "unknown"),
    ("failed", False, True, "fail"),
    ("status", "COMPLETED", "NODE_FAIL", "fail"),
    ("status", "", "failed", "fail"),
    ("State", "COMPLETED", "CANCELLED by 1001", "unknown"),
    ("status", "ok", "segfault", "unknown"),
    ("status", "ok", "failed to launch", "unknown"),
    ("status", "ok", "passed 7 of 8", "unknown"),
    ("status", "no errors", "zzz", "unknown"),
    ("status", "ok", "", "unknown"),
    ("status", 0, 2, "unknown"),
    ("status", "active", "down", "unknown"),
    ("result", "pass", "passed with warnings", "warn"),
    ("error", "", "CUDA out of memory", "unknown"),
    ("exit_code", 0, 139, "unknown"),
    ("ExitCode", "0:0", "0:9", "unknown"),
    ("rc", 0, -11, "unknown"),
    ("uncorrectable_ecc", 0, 37, "fail"),
    ("ECC DBE", 0, 1, "fail"),
    ("mismatches", 0, 4, "fail"),
    ("errors", 0, 2, "unknown"),
    ("Xid count", 0, 1, "unknown"),
    ("num_failed", 0, 1, "unknown"),
    ("symbol_errors", 1, 65535, "unknown"),
    ("corrected_ecc", 0, 90000, "warn"),
    ("corrected_ecc", 0, 3, "pass"),
    ("max_error", 0.001, 0.002, "pass"),
    ("ecc_status", "Enabled", "Enabled", "pass"),
    ("notes", "rack 4", "ok", "pass"),
]


def rows_with(column, usual, odd):
    return [["node", "gemm_tflops", column], *([f"n{n}", 100 + n / 10, odd if n == 1 else usual] for n in range(8))]


def as_lines(rows):
    return "".join(json.dumps(dict(zip(rows[0], row, strict=True))) + "\n" for row in rows[1:])


@pytest.mark.parametrize(("column", "usual", "odd", "verdict"), CELLS)
def test_a_column_that_tells_how_the_test_ended(tmp_path, column, usual, odd, verdict):
    result = read(tmp_path, as_csv(rows_with(column, usual, odd)))
    assert result.verdicts.verdict == {f"n{n}": verdict if n == 1 else "pass" for n in range(8)}
    assert verdict == "pass" or not odd or str(odd) in result.said_of("n1")


@pytest.mark.parametrize(("name", "save"), [("t.xlsx", as_workbook), ("t.parquet", as_parquet), ("t.jsonl", as_lines)])
@pytest.mark.parametrize("case", [0, 7, 8, 19, 23, 26])
def test_in_other_formats(tmp_path, name, save, case):
    *cells, verdict = CELLS[case]
    assert read(tmp_path, save(rows_with(*cells)), name).not_passing == {"n1": verdict}


@pytest.mark.parametrize(("metric", "usual", "odd"), [("burn/uncorrectable", 0, 2), ("burn/status", "PASS", "FAIL")])
def test_as_a_metric_of_a_long_table(tmp_path, metric, usual, odd):
    rows = [[f"n{n}", *cells] for n in range(8) for cells in (["burn/flops", 9], [metric, odd if n == 1 else usual])]
    assert read(tmp_path, as_csv([["node", "metric", "value"], *rows])).not_passing == {"n1": "fail"}


def test_beside_a_metric_it_names_the_benchmark_and_device(tmp_path):
    rows = [[f"n{n}", gpu, "burn/flops", 9, int((n, gpu) == (1, 2))] for n in range(8) for gpu in range(4)]
    (finding,) = read(tmp_path, as_csv([["node", "gpu", "metric", "value", "rc"], *rows])).verdicts.findings["n1"]
    assert (finding.severity, finding.benchmark, finding.device) == ("unknown", "burn", 2)


def test_only_a_pass_in_that_column_closes_its_incident(tmp_path):
    def night(day, column, usual, odd):
        (tmp_path / "data").mkdir(exist_ok=True)
        header, *rows = rows_with(column, usual, odd)
        dated = [["date", *header], *([at(day - 0.1).isoformat(), *row] for row in rows)]
        (tmp_path / "data" / "t.csv").write_text(as_csv(dated))
        return not_passing(stored(tmp_path, night=day)), open_on(tmp_path)

    failing = {"n1": "fail"}, ["n1"]
    assert night(0, "result", "pass", "fail") == failing
    assert night(1, "result", "pass", "crashed") == failing
    assert night(2, "rack", "r1", "r1") == failing
    assert night(3, "result", "pass", "pass") == ({}, [])


def test_our_own_verdicts_are_no_evidence_but_a_sites_are(tmp_path):
    (tmp_path / "ours.csv").write_text("node,verdict,drain,peer_group\nn2,fail,yes,all\n")
    (tmp_path / "verdicts.csv").write_text(as_csv(rows_with("verdict", "pass", "fail")))
    assert checked(tmp_path).not_passing == {"n1": "fail"}


FASTER = ["tokens/s", "Tokens/sec/GPU", "img/s", "it/s", "samples_per_sec", "TokensPerSecond", "ns/day", "MFU", "tps"]
FASTER += ["GFLOP/s", "hpl_rmax", "Triad (MB/s)", "steps/min"]
SLOWER = ["wall_clock", "Wall Clock (s)", "walltime", "s/it", "ms/step", "sec/epoch", "epoch_secs", "TTFT", "StepTime"]


@pytest.mark.parametrize("name", FASTER + SLOWER)
def test_everyday_names_have_their_direction(tmp_path, name):
    slow = 0.5 if name in FASTER else 2
    rows = [[f"n{n}", (100 + n / 10) * {1: slow, 2: 1 / slow}.get(n, 1)] for n in range(12)]
    assert read(tmp_path, as_csv([["node", name], *rows])).verdicts.nodes_with("fail") == ["n1"]


@pytest.mark.parametrize("name", ["loss", "solve_s", "perf_state", "gpu_hours", "sm_clock", "uptime_seconds"])
def test_other_names_drain_no_node(name):
    meaning = Meanings().of(name)
    assert meaning.warn_only or meaning.better == "ignore"


@pytest.mark.parametrize("cell", ["01:02:03", "0-01:02:03", "62:03", "62m3.0s", "1h 2m 3s"])
def test_durations(tmp_path, cell):
    assert read(tmp_path, f"node,Elapsed\nn1,{cell}\n").figures("n1") == {"elapsed": 3723}


RECORDS = [{"node": "n1", "x/bw": 1}, {"node": "n2", "x/bw": 2}]


@pytest.mark.parametrize("name", ["results-summary.jsonl", "mine.json"])
@pytest.mark.parametrize(
    "text",
    [
        "# nightly, 2 nodes\n\n" + "\n// a note\n".join(map(json.dumps, RECORDS)),
        json.dumps(RECORDS),
        "\ufeff" + json.dumps(RECORDS, indent=2),
    ],
    ids=["comments", "array", "indented array"],
)
def test_json_lines_with_comments_or_as_an_array(tmp_path, name, text):
    result = read(tmp_path, text, name)
    assert [result.figures(node) for node in result.fleet.nodes] == [{"x/bw": 1}, {"x/bw": 2}]
    assert {item.status for item in result.fleet.evidence} == {"complete"}


@pytest.mark.parametrize(
    ("text", "cause"),
    [(json.dumps(RECORDS)[:-9], "not valid JSON"), (json.dumps([*RECORDS, {}]), "item 3 of the array")],
)
def test_a_broken_array_is_refused_with_the_cause(tmp_path, text, cause):
    with pytest.raises(InputError, match=cause):
        read(tmp_path, text, "mine.json")


def test_a_statistic_is_no_unit_and_a_row_of_totals_no_node(tmp_path):
    result = read(tmp_path, "date,node,latency/min\n2026-03-01,n1,3\nTotal,,3\n")
    assert (result.fleet.nodes, result.figures("n1")) == (["n1"], {"latency/min": 3})


@pytest.mark.parametrize(
    ("name", "text"),
    [("table.csv", "node,uncorrelated_noise\nn1,3\n"), ("job.log", "checking\nuncorrectable ECC errors: 0\n")],
)
def test_words_like_those_of_an_error(tmp_path, name, text):
    (folder := tmp_path / "nodes/n1").mkdir(parents=True)
    (folder / name).write_text(text)
    assert {finding.severity for finding in collect([str(tmp_path)]).findings} <= {"info"}


def test_a_tools_table_in_a_compressed_verify_result(tmp_path):
    result = Result("n1", 1.7e9, 1)
    result.add(Output("site", "site", "metric,value\nsite/bw,3\n", 0, ""))
    (tmp_path / "verify-result.json.gz").write_bytes(gzip.compress(result.to_json().encode()))
    fleet = collect([str(tmp_path)])
    assert (fleet.keys, fleet.findings) == (["site/bw"], [])


@pytest.mark.parametrize("key", ["mem/uncorrectable_ecc", "mem/DBE_count:1", "burn/mismatches"])
def test_a_benchmarks_count_of_hardware_errors_in_json_lines_fails_until_it_is_zero(tmp_path, key):
    def lines(errors):
        return [{"node": f"n{n}", "gemm/a_flops": 100 + n / 50, key: errors * (n == 5)} for n in range(8)]

    assert (not_passing(stored(tmp_path, lines(3))), open_on(tmp_path)) == ({"n5": "fail"}, ["n5"])
    assert (not_passing(stored(tmp_path, lines(0), 1)), open_on(tmp_path)) == ({}, [])
