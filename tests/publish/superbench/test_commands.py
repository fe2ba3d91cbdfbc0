import json
import subprocess
import sys

import openpyxl
import pytest
from engine import configure
from support import FLEETVET, SHARED, fleetvet, needs_shared, verdicts_in
from synthetic import write_lines

SLOW = {"function": "variance", "criteria": "lambda x:x<-0.05", "categories": "Link", "metrics": ["link/.*_bw"]}
MEAN = {"statistics": ["mean", "max"], "categories": "Link", "aggregate": True, "metrics": ["link/.*"]}
PUBLISHED = SHARED / "data" / "superbench-published"


def result(folder, command, lines, rules, *more, baseline=None):
    configure(folder, lines, rules=rules, **({"baseline": baseline} if baseline else {}))
    flags = [
        "-sr" if command == "generate-baseline" else "-r",
        "rules.yaml",
        *(["-b", "baseline.json"] * bool(baseline)),
    ]
    return fleetvet(
        "result", command, "-d", "data/results-summary.jsonl", "--output-dir=out", *flags, *more, cwd=folder
    )


def diagnosis(folder, lines, file_format, *more, rules=None):
    more = ("--output-file-format", file_format, *more)
    return result(folder, "diagnosis", lines, rules or {"slow": SLOW}, *more, baseline={"link/a_bw": 100})


TWO = [{"node": "good", "link/a_bw:0": 100, "link/a_bw:1": 101.5}, {"node": "bad", "link/a_bw:0": 80}]


@needs_shared
def test_the_recorded_cases_hold():
    command = [sys.executable, SHARED / "tools" / "conformance.py", SHARED / "cases" / "superbench", FLEETVET]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stdout


def test_diagnosis_in_json_lines(tmp_path):
    assert diagnosis(tmp_path, TWO, "jsonl").returncode == 0
    assert json.loads((tmp_path / "out" / "diagnosis_summary.jsonl").read_text()) == {
        "Category": "FailedTest,Link",
        "Defective Details": "link/a_bw:0(B/L: 100.0000 VAL: 80.0000 VAR: -20.00% Rule:lambda x:x<-0.05),"
        "link/a_bw:1_miss",
        "link/a_bw:0": -0.2,
        "link/a_bw:1": "N/A",
        "index": "bad",
    }


def test_all_nodes_keep_their_raw_data_and_text(tmp_path):
    diagnosis(tmp_path, [TWO[0] | {"link/mode": "100%"}, TWO[1]], "json", "--output-all")
    good, bad = json.loads((tmp_path / "out" / "diagnosis_summary.json").read_text())
    assert (good["diagnosis/accept"], good["link/a_bw:1"], good["link/mode"]) == (True, 101.5, "100%")
    assert (bad["diagnosis/accept"], bad["diagnosis/issue_num"], bad["link/mode"]) == (False, 2, "N/A")


def test_diagnosis_in_excel_by_default(tmp_path):
    result(tmp_path, "diagnosis", TWO, {"slow": SLOW}, baseline={"link/a_bw": 100})
    book = openpyxl.load_workbook(tmp_path / "out" / "diagnosis_summary.xlsx")
    assert list(book["Raw Data"].values) == [
        (None, "link/a_bw:0", "link/a_bw:1"),
        ("good", 100, 101.5),
        ("bad", 80, None),
    ]
    cell = book["Not Accept"]["D2"]
    assert (cell.value, cell.number_format, cell.fill.fgColor.rgb) == (-0.2, "0.00%", "FFFFC7CE")


def test_summary_in_excel(tmp_path):
    result(tmp_path, "summary", TWO, {"all": MEAN}, "--output-file-format=excel")
    rows = list(openpyxl.load_workbook(tmp_path / "out" / "results-summary.xlsx")["Summary"].values)
    assert rows == [("Link", "link/a_bw", "mean", 93.83), ("Link", "link/a_bw", "max", 101.5)]


def test_data_too_wide_for_excel_is_refused_and_leaves_no_file(tmp_path):
    line = {"node": "wide", **{f"link/m{number}_bw": 1 for number in range(16_384)}}
    done = result(tmp_path, "summary", [line], {"all": MEAN}, "--output-file-format=excel")
    assert (done.returncode, list(tmp_path.glob("out/*"))) == (2, [])
    assert "16,385 columns do not fit" in done.stderr


def test_the_default_folder_is_superbenchs(tmp_path):
    configure(tmp_path, TWO, rules={"all": MEAN})
    fleetvet("result", "summary", "-d", "data/results-summary.jsonl", "-r", "rules.yaml", cwd=tmp_path)
    assert len(list(tmp_path.glob("outputs/20*_*/results-summary.md"))) == 1


NAMES = ["=1+1", "<script>", "a|b", "../x", "bell\x07", "[x](y)"]


def test_names_stay_text(tmp_path):
    lines = [{"node": name, "link/a_bw": 1, **{f"link/{other}_bw": 1 for other in NAMES}} for name in NAMES]
    rules = {"low": SLOW | {"function": "value", "criteria": "lambda x: x < 2"}}
    for file_format in ("excel", "html", "md"):
        assert diagnosis(tmp_path, lines, file_format, rules=rules).returncode == 0
        result(tmp_path, "summary", lines, {"all": MEAN}, "--output-file-format", file_format)
    for sheet in openpyxl.load_workbook(tmp_path / "out" / "diagnosis_summary.xlsx"):
        assert [(row[0].value, row[0].data_type) for row in sheet["A2:A5"]] == [(name, "s") for name in NAMES[:4]]
    for page in (*tmp_path.glob("out/*.html"), *tmp_path.glob("out/*.md")):
        text = page.read_text()
        assert "<script>" not in text
        assert "&lt;script" in text
        if page.suffix == ".md":
            assert "[x](y)" not in text
            assert len({line.replace("\\|", "").count("|") for line in text.splitlines() if line.startswith("|")}) == 1


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("", "empty"),
        ('{"node": "a", "link/a_bw": 1}\n{"node": "a", "link/a_bw": 1}\n', "node a is listed 2 times"),
        ('{"node": "a", "link/a_bw": 1}\n{"link/a_bw": 1, "no', "line 2: not valid JSON"),
        ('{"node": "a", "link/a_bw": 1}\n{"link/a_bw": 1}\n', 'line 2: it has no "node"'),
        ("[1, 2]\n", "line 1"),
    ],
)
def test_damaged_data_stops_the_command(tmp_path, content, cause):
    configure(tmp_path, rules={"all": MEAN})
    (tmp_path / "night.jsonl").write_text(content)
    done = fleetvet("result", "summary", "-d", "night.jsonl", "-r", "rules.yaml", cwd=tmp_path)
    assert done.returncode == 2
    assert "night.jsonl" in done.stderr
    assert cause in done.stderr


def test_a_node_without_results_is_listed_even_under_combined_rules(tmp_path):
    rules = {
        "links": {"store": True, "categories": "Link", "metrics": "link/.*"},
        "skew": {"function": "multi_rules", "categories": "Skew", "criteria": 'lambda l: min(l["links"].values()) < 9'},
    }
    diagnosis(tmp_path, [TWO[0], {"node": "dead"}], "json", rules=rules)
    [listed] = json.loads((tmp_path / "out" / "diagnosis_summary.json").read_text())
    assert (listed["index"], listed["diagnosis/category"]) == ("dead", "FailedTest")


@needs_shared
@pytest.mark.parametrize("baseline", ["ndv4-quickscan-baseline.json", "ndv4-baseline.json"])
def test_the_published_baselines_load(tmp_path, baseline):
    figures = json.loads((PUBLISHED / baseline).read_text())
    data = write_lines(tmp_path / "one.jsonl", [{"node": "n", **figures}])
    assert fleetvet("check", data, "--baseline", PUBLISHED / baseline, "--out", tmp_path / "out").returncode == 0
    assert verdicts_in(tmp_path / "out")["nodes"]["n"]["verdict"] == "pass"


@needs_shared
def test_the_published_rules_apply_and_the_idle_one_is_named(tmp_path):
    rules, baseline = PUBLISHED / "ndv4-quickscan-rules.yaml", PUBLISHED / "ndv4-quickscan-baseline.json"
    figures = json.loads(baseline.read_text())
    ranked = {key if key.startswith("gpt") else f"{key}:{n}": value for key, value in figures.items() for n in range(8)}
    data = write_lines(
        tmp_path / "d.jsonl", [ranked | {"node": "good"}, ranked | {"node": "bad", "mem-bw/h2d_bw:4": 13}]
    )
    done = fleetvet("result", "diagnosis", "-d", data, "-r", rules, "-b", baseline, cwd=tmp_path)
    assert done.returncode == 1
    assert "rule tensor_core" in done.stderr
    assert "_tc_" in done.stderr.partition("did you mean")[2]
    assert fleetvet("check", data, "--rules", rules, "--baseline", baseline, "--out", tmp_path / "o").returncode == 1
    document = verdicts_in(tmp_path / "o")
    assert ["tensor_core" in finding["message"] for finding in document["findings"]] == [True]
    assert document["nodes"]["good"]["verdict"] == "pass"
    assert document["nodes"]["bad"]["findings"][0]["device"] == 4
