"""Dated logs and rows, times in the future, and nodes that were measured long ago. All inputs are synthetic."""

import json
import os
import random
import time
from datetime import UTC, datetime, timedelta

import pytest
from checked import checked
from engine import configure, not_passing, open_on
from saved_tables import as_csv, as_parquet, as_workbook
from tool_output import dmesg, nccl, perftest, write_nodes, xid

from fleetvet.diagnose.inputs import Inputs
from fleetvet.pipeline import Run, execute
from fleetvet.support.dates import DAY, date_in_name, read_dates
from fleetvet.support.errors import InputError

NODES = [f"n{number}" for number in range(8)]
DAYS = [datetime(2026, 2, 27, 14, 5) + timedelta(days) for days in range(4)]


def aged(path, days):
    os.utime(path, (time.time() - days * DAY,) * 2)


def speed(node, night, last=3):
    """n1 breaks on the last night, on which n2 is mended."""
    is_slow = node == ("n1" if night == last else "n2")
    return round((1 + NODES.index(node) / 2000 + night / 3000) * (0.6 if is_slow else 1), 5)


def table(folder, rows, name="results.csv", save=as_csv):
    content = save(rows)
    (folder / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return folder / name


def lines(path, slow="", nodes=NODES, days_old=0, **fields):
    path.parent.mkdir(parents=True, exist_ok=True)
    records = (
        {"node": node, **fields}
        | {f"gemm/{kind}_flops:0": (100 + NODES.index(node) / 10) / (1 + (node == slow)) for kind in ("fp32", "fp16")}
        for node in nodes
    )
    with path.open("a") as file:
        file.writelines(json.dumps(record) + "\n" for record in records)
    aged(path, days_old)


@pytest.mark.parametrize(
    "name", ["nccl-%Y-%m-%d.log", "%Y%m%d_%H%M%S-nccl.log", "%Y-%m-%d/nccl.log", "nccl.log.{night}"]
)
def test_the_newest_log_in_a_folder_counts(tmp_path, name):
    for night, day in enumerate(DAYS):
        for node in NODES:
            path = tmp_path / "nodes" / node / day.strftime(name).format(night=night)
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(nccl(speed=speed(node, night)))
            aged(path, 3 - night if "{" in name else 0)  # a name's date survives copying
    assert checked(tmp_path).not_passing == {"n1": "fail"}


def two_nights(folder, old, new):
    files = {node: {"nccl-2026-03-01.log": nccl(), "nccl-2026-03-02.log": nccl()} for node in NODES}
    files["n1"] |= {name.replace(".", "-2026-03-01."): text for name, text in old.items()}
    files["n1"] |= {name.replace(".", "-2026-03-02."): text for name, text in new.items()}
    return checked(write_nodes(folder, files))


@pytest.mark.parametrize(
    ("old", "new", "verdict"),
    [
        ({"nccl.log": ""}, {}, "pass"),
        ({"nccl.log": nccl()[:1500]}, {}, "pass"),
        ({}, {"nccl.log": ""}, "unknown"),
        ({}, {"nccl.log": nccl(sizes=6)}, "unknown"),
        ({"nccl.log": nccl(wrong=3)}, {}, "warn"),
        ({}, {"nccl.log": nccl(wrong=3)}, "fail"),
        ({"dcgm.log": ""}, {}, "unknown"),
        ({"kern.log": dmesg(xid(79))}, {"kern.log": xid(13, stamp="[99999.000001]")}, "fail"),
    ],
    ids=["empty", "cut", "now empty", "gap", "was wrong", "is wrong", "not repeated", "rotated"],
)
def test_a_night_replaces_only_what_it_tested_again(tmp_path, old, new, verdict):
    assert two_nights(tmp_path, old, new).verdicts.verdict["n1"] == verdict


def test_devices_that_take_turns_all_count(tmp_path):
    logs = {"ib-2026-03-01.log": perftest(), "ib-2026-03-02.log": perftest().replace("mlx5_", "mlx5_1")}
    both = checked(write_nodes(tmp_path, {"n1": logs})).figures("n1")
    assert len(both) == 2 * len(checked(tmp_path / "nodes/n1/ib-2026-03-01.log").figures("n1"))


FORMATS = [
    *(("date", form) for form in ("%Y-%m-%d", "%Y/%m/%d", "%Y%m%d", "%d.%m.%Y", "%d/%m/%Y", "%m/%d/%y %I:%M %p")),
    *(("Test Date", form) for form in ("%d-%b-%y", "%B %d, %Y", "%a %b %d %H:%M:%S UTC %Y", "%Y-%m-%d_%H-%M-%S")),
    ("timestamp", "%Y-%m-%dT%H:%M:%S+02:00"),
    ("ts", "%s"),
    ("time", "%s000"),
    ("measured_at", "%Y-%m-%d %H:%M:%S.123 UTC"),
    ("Datum", "%d.%m.%y"),
    ("run", "%Y-%m-%d"),
    ("night", "%j"),
]


@pytest.mark.parametrize(("column", "form"), FORMATS)
def test_the_newest_rows_of_a_table_count(tmp_path, column, form):
    rows = [[day.strftime(form), node, speed(node, night)] for night, day in enumerate(DAYS) for node in NODES]
    random.Random(1).shuffle(rows)
    result = checked(table(tmp_path, [[column, "node", "gemm_tflops"], *rows]))
    assert result.figures("n1") == {"gemm_tflops": speed("n1", 3)}
    assert result.not_passing == {"n1": "fail"}


@pytest.mark.parametrize(("name", "save"), [("t.xlsx", as_workbook), ("t.parquet", as_parquet)])
@pytest.mark.parametrize("cell", [lambda day: day, datetime.date, lambda day: (day - datetime(1899, 12, 30)).days])
def test_typed_dates(tmp_path, name, save, cell):
    rows = [[node, cell(day), "gemm/flops", speed(node, night)] for night, day in enumerate(DAYS) for node in NODES]
    assert checked(table(tmp_path, [["node", "date", "metric", "value"], *rows], name, save)).not_passing == {
        "n1": "fail"
    }


def test_dated_lines_of_json(tmp_path):
    for night, day in enumerate(DAYS):
        lines(tmp_path / "r.jsonl", slow="n1" if night == 3 else "n2", timestamp=int(day.timestamp()))
    assert checked(tmp_path).not_passing == {"n1": "fail"}


def test_minutes_apart_are_repeats_and_hours_apart_are_nights(tmp_path):
    rows = [["n1", "2026-03-01", clock, value] for clock, value in [("02:00", 1), ("14:00", 2), ("14:20", 3)]]
    result = checked(table(tmp_path, [["node", "date", "time", "x/bw"], *rows]))
    assert result.figures("n1") == {"x/0/bw": 2, "x/1/bw": 3}


def test_a_blank_is_filled_from_an_older_night_only_if_no_node_has_it(tmp_path):
    rows = [[node, "2026-03-01", 1, 7] for node in NODES]
    rows += [[node, "2026-03-02", "" if node == "n1" else 1, ""] for node in NODES]
    result = checked(table(tmp_path, [["node", "date", "flops", "weekly_bw"], *rows]))
    assert (result.figures("n0"), result.figures("n1")) == ({"flops": 1, "weekly_bw": 7}, {"weekly_bw": 7})
    assert result.not_passing == {"n1": "unknown"}


def test_a_failed_row_stands_until_that_test_passes_on_that_device(tmp_path):
    rows = [[node, "2026-03-01", "burn", 3, "FAIL"] for node in ("n1", "n2", "n3")]
    rows += [["n1", "2026-03-02", "burn", 3, "ok"], ["n2", "2026-03-02", "burn", 2, "ok"]]
    rows += [["n3", "2026-03-02", "ping", 3, "ok"]]
    result = checked(table(tmp_path, [["node", "date", "test", "gpu", "result"], *rows]))
    assert result.verdicts.nodes_with("fail") == ["n2", "n3"]


def test_any_order_of_rows_and_any_older_rows_give_the_newest_figures(tmp_path):
    chance = random.Random(5)
    for _ in range(15):
        rows = [
            [node, (DAYS[0] + timedelta(day)).isoformat(), f"{test}/bw", chance.random()]
            for node in NODES[:3]
            for day in range(6)
            for test in chance.sample("abc", chance.randint(1, 3))
        ]
        newest = {(node, metric): value for node, _, metric, value in rows}
        chance.shuffle(rows)
        result = checked(table(tmp_path, [["node", "date", "metric", "value"], *rows]))
        assert {(node, key): value for node in NODES[:3] for key, value in result.figures(node).items()} == newest


@pytest.mark.parametrize(
    ("dates", "cause"),
    [(["01/02/2026", "02/01/2026"], "day or its month first"), (["Monday", "Tuesday"], "'Monday' in column date")],
)
def test_rows_that_cannot_be_put_in_order_are_refused(tmp_path, dates, cause):
    with pytest.raises(InputError, match=cause):
        checked(table(tmp_path, [["node", "date", "bw"], *(["n1", date, 1] for date in dates)]))


def test_a_mistyped_date_concerns_its_node(tmp_path):
    rows = [[node, "2026-13-45" if node == "n1" else "2026-03-01", 1] for node in NODES]
    result = checked(table(tmp_path, [["node", "date", "bw"], *rows]))
    assert result.not_passing == {"n1": "unknown"}
    assert "'2026-13-45' in column date is not a date" in result.said_of("n1")


def test_other_dates_and_times_date_nothing(tmp_path):
    rows = [[node, f"201{number}-05-06", 45000 + number] for number, node in enumerate(NODES)]
    result = checked(table(tmp_path, [["node", "delivered", "time"], *rows]))
    assert (result.not_passing, result.figures("n1")) == ({}, {"time": 45001})
    assert [date_in_name(name) for name in ("slurm-20260301.out", "gpu2026030199.log", "2026-02-30.log")] == [None] * 3
    assert read_dates(["12", "n1", "1.2.3", "550.54.15"], time.time()) == [None] * 4


def test_as_of_takes_the_night_that_was_the_newest_then(tmp_path):
    rows = [[day.isoformat(), node, speed(node, night)] for night, day in enumerate(DAYS) for node in NODES]
    inputs = Inputs.read(configure(tmp_path))
    table(tmp_path / "data", [["date", "node", "gemm_tflops"], *rows])
    then = (DAYS[2] + timedelta(hours=1)).astimezone(UTC)
    assert not_passing(execute(Run(inputs, keep=False, past_time=then, out=None))) == {"n2": "fail"}


@pytest.mark.parametrize("folder", ["today", "other"])
@pytest.mark.parametrize("days_ahead", [0.05, 365])
def test_a_file_from_the_future_hides_nothing(tmp_path, folder, days_ahead):
    lines(tmp_path / "today" / "a.jsonl", slow="n1", days_old=0.5)
    lines(tmp_path / folder / "b.jsonl", slow="n2", days_old=-days_ahead)
    result = checked(tmp_path)
    assert result.not_passing == {"n1": "fail", "n2": "warn"}
    assert "b.jsonl is dated" in result.said_of(None)


def test_nor_does_a_row(tmp_path):
    rows = [[node, "2026-03-01", speed(node, 3)] for node in NODES] + [["n1", "2062-03-01", 1], ["n9", "2062-03-01", 1]]
    assert checked(table(tmp_path, [["node", "date", "bw"], *rows])).not_passing == {"n1": "fail", "n9": "unknown"}


def test_a_fleet_with_a_wrong_clock_is_judged_but_does_not_pass(tmp_path):
    lines(tmp_path / "a.jsonl", slow="n1", days_old=-1)
    assert checked(tmp_path).not_passing == dict.fromkeys(NODES, "warn") | {"n1": "fail"}


@pytest.mark.parametrize("carry_over", [False, True])
def test_a_file_from_the_future_closes_no_incident_and_its_failures_count(tmp_path, carry_over):
    def run(name, **keys):
        lines(tmp_path / name / "r.jsonl", **keys)
        return execute(Run(Inputs.read(configure(tmp_path, sources=name)), carry_over=carry_over, out=None))

    run("first", slow="n1", days_old=2)
    assert run("ahead", days_old=-30).verdicts.verdict["n1"] == "fail"
    assert open_on(tmp_path) == ["n1"]
    assert not_passing(run("real", days_old=1)) == {}
    assert open_on(tmp_path) == []
    assert run("failing", nodes=["n3"], days_old=-30, result="FAIL").verdicts.verdict["n3"] == "fail"


@pytest.mark.parametrize(
    ("old", "days", "stale"), [(1, 200, 1), (5, 8, 5), (1, 6, 0), (7, 200, 0), (8, 200, 0)], ids=str
)
def test_nodes_measured_long_before_the_rest_are_unknown(tmp_path, old, days, stale):
    lines(tmp_path / "old.jsonl", nodes=NODES[:old], days_old=days)
    if NODES[old:]:
        lines(tmp_path / "new.jsonl", nodes=NODES[old:])
    assert checked(tmp_path).not_passing == dict.fromkeys(NODES[:stale], "unknown")


def test_so_is_one_whose_one_benchmark_is_old(tmp_path):
    rows = [[node, "2026-03-01", "a/bw", 1] for node in NODES]
    rows += [[node, "2025-03-01" if node == "n1" else "2026-02-01", "b/bw", 1] for node in NODES]
    result = checked(table(tmp_path, [["node", "date", "metric", "value"], *rows]))
    assert result.not_passing == {"n1": "unknown"}
    assert "its b results are from 2025-03-01, 337 days before the fleet's" in result.said_of("n1")
