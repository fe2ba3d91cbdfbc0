import base64
import csv
import io
import re
from dataclasses import fields, replace

import pytest
from engine import checked
from hypothesis import given, settings
from hypothesis import strategies as st
from junitparser import Error, Failure, JUnitXml
from PIL import Image
from prometheus_client.parser import text_string_to_metric_families
from support import ROOT, fleetvet, verdicts_in
from synthetic import write_lines

from fleetvet.publish.drain import drain_of
from fleetvet.publish.exports import findings_csv, junit_xml, prometheus_text
from fleetvet.publish.key_plot import key_plot_markdown
from fleetvet.publish.markdown import summary_markdown
from fleetvet.records import Finding

FILES = {
    *("verdicts.json", "report.html", "summary.md", "drain.txt", "drain-commands.txt", "verdicts.csv"),
    *("findings.csv", "junit.xml", "fleetvet.prom", "summaries.parquet", "baseline.json"),
}


def rows_of(text):
    return list(csv.DictReader(io.StringIO(text, newline="")))


def cases_of(xml):
    return {case.name: case for suite in JUnitXml.fromstring(xml.encode()) for case in suite}


def slow_compute(results):
    return next(it for it in results.verdicts.findings["n03"] if it.part == "compute")


def samples_of(text):
    samples = [sample for family in text_string_to_metric_families(text) for sample in family.samples]
    assert len({(it.name, *it.labels.items()) for it in samples}) == len(samples)
    assert all(it.timestamp is None for it in samples)
    return lambda name: {tuple(it.labels.values()): it.value for it in samples if it.name == f"fleetvet_{name}"}


def test_check_writes_every_file_and_never_reads_them_as_evidence(fleets, tmp_path):
    write_lines(tmp_path / "data" / "results-summary.jsonl", fleets.lines(fleets.names, slow=["n03"]))
    first, second = tmp_path / "data" / "monday", tmp_path / "tuesday"
    for out in (first, second):
        assert fleetvet("check", tmp_path / "data", "--out", out).returncode == 1
    assert {path.name for path in second.iterdir()} == FILES == {"verdicts.json", *verdicts_in(second)["files"]}
    assert verdicts_in(second)["nodes"] == verdicts_in(first)["nodes"]
    for name in ("baseline.json", "drain.txt"):
        assert (second / name).read_text() == (first / name).read_text()


def test_the_manual_names_every_file_field_and_gauge(usual, published):
    out, manual = published(usual), (ROOT / "docs" / "outputs.md").read_text()
    document = verdicts_in(out)
    gauges = [family.name for family in text_string_to_metric_families((out / "fleetvet.prom").read_text())]
    columns = rows_of((out / "verdicts.csv").read_text())[0]
    names = [*FILES, *document, *document["nodes"]["n03"], *(it.name for it in fields(Finding)), *gauges, *columns]
    assert [name for name in names if f"`{name}`" not in manual] == []


def test_the_baseline_of_a_group_that_is_gone_goes_too(usual, published):
    (baseline,) = usual.proposal.values()
    assert (published(replace(usual, proposal={"a": baseline, "b": baseline})) / "baseline-2.json").exists()
    assert {path.name for path in published(usual).iterdir()} == FILES
    assert {path.name for path in published(replace(usual, proposal={})).iterdir()} == FILES - {"baseline.json"}


def test_the_summary_sets_a_waived_fleet_finding_apart_and_calls_nothing_new_in_a_first_run(usual, fleets):
    waived = Finding(node=None, check="rules", severity="warn", message="idle rule", waiver="known")
    summary = summary_markdown(fleets.with_findings(usual, [waived, slow_compute(usual)]))
    assert (summary.count("idle rule"), "| the fleet | idle rule | known |" in summary) == (1, True)
    assert "| n03 | fail |  |" in summary


def test_junit_fails_the_failing_and_errs_on_the_unknown(usual, published):
    path = published(usual) / "junit.xml"
    cases = cases_of(path.read_text())
    outcomes = {name: type(case.result[0]) for name, case in cases.items() if not case.is_passed}
    assert outcomes == {"n03": Failure, "n04": Failure, "n17": Failure, "n25": Error}
    assert "GPU 1" in cases["n03"].result[0].message
    suite = next(iter(JUnitXml.fromfile(str(path))))
    assert (suite.tests, suite.failures, suite.errors) == (25, 3, 1)


@pytest.mark.parametrize("node", ["n01", None])
@pytest.mark.parametrize("severity", ["fail", "unknown", "warn", "info"])
@pytest.mark.parametrize("waiver", [None, "known"])
def test_junit_agrees_with_the_exit_status(usual, fleets, node, severity, waiver):
    finding = Finding(node=node, check="rules", severity=severity, message="\x1b[31mred\x00", waiver=waiver)
    results = fleets.with_findings(usual, [finding])
    xml = junit_xml(results)
    assert all(case.is_passed for case in cases_of(xml).values()) == (results.verdicts.exit_status == 0)
    assert r"\x1b[31mred\x00" in xml


def test_prometheus_gauges(usual, published):
    gauge = samples_of((published(usual) / "fleetvet.prom").read_text())
    assert sum(gauge("nodes").values()) == len(gauge("node_verdict")) == 25
    assert (gauge("nodes")["fail",], gauge("node_verdict")["n25", "unknown"]) == (3, 1)
    assert gauge("node_drain") == {("n03",): 1, ("n04",): 1, ("n17",): 1}
    assert (gauge("drain_nodes"), gauge("drain_withheld")) == ({(): 3}, {(): 0})
    assert gauge("node_loss_ratio")["n03", "GPU 1", "compute"] == pytest.approx(slow_compute(usual).loss, abs=5e-5)
    assert gauge("run_timestamp_seconds") == {(): usual.as_of.timestamp()}
    assert ("n25",) not in gauge("node_measured_timestamp_seconds")


def test_tables_hold_every_node_and_finding_with_numbers_as_numbers(usual, published):
    out = published(replace(usual, already_drained={"n04": "ticket 12"}))
    nodes = {row["node"]: row for row in rows_of((out / "verdicts.csv").read_text())}
    assert {node: row["verdict"] for node, row in nodes.items()} == usual.verdicts.verdict
    assert [node for node, row in nodes.items() if row["drain"] == "yes"] == ["n03", "n17"]
    assert (nodes["n04"]["already_drained"], nodes["n17"]["rack"]) == ("ticket 12", "r2")
    findings = rows_of((out / "findings.csv").read_text())
    assert [row["message"] for row in findings] == [it.message for it in usual.verdicts.all_findings()]
    slow = next(row for row in findings if row["part"] == "compute" and row["node"] == "n03")
    assert float(slow["deviation"]) == slow_compute(usual).deviation < 0


def test_odd_names_stay_one_name_in_every_format(odd, published, tmp_path):
    out, names = published(odd), set(odd.verdicts.verdict)
    assert {path.relative_to(out).as_posix() for path in tmp_path.rglob("*") if path.is_file()} == FILES
    assert names <= cases_of((out / "junit.xml").read_text()).keys()
    assert {node for node, _ in samples_of((out / "fleetvet.prom").read_text())("node_verdict")} == names
    cells = [row["node"] for row in rows_of((out / "verdicts.csv").read_text())]
    assert {cell.removeprefix("'") for cell in cells} == names
    assert {"'=1+1", "'@SUM(A1)", "'-rf"} <= set(cells)
    assert '"x;=1+1"' in (out / "verdicts.csv").read_text()


@settings(max_examples=150)
@given(st.text(st.sampled_from("=+-@'\"\\,;<>&\n\r\t {}n") | st.characters(codec="utf-8"), min_size=1))
def test_any_text_comes_back_from_the_parsers(usual, fleets, text):
    finding = Finding(node=text, check="rules", severity="fail", message=text, part=text, loss=0.5)
    results = fleets.with_findings(usual, [finding], nodes=[])
    (row,) = rows_of(findings_csv(results))
    assert row["node"].removeprefix("'") == row["message"].removeprefix("'") == text
    assert not row["node"].startswith(tuple("=+-@\t\r"))
    assert samples_of(prometheus_text(results, drain_of(results)))("node_loss_ratio") == {(text, "", text): 0.5}
    (name,) = cases_of(junit_xml(results))
    assert name == text or not text.isprintable()


def picture_in(markdown):
    return Image.open(io.BytesIO(base64.b64decode(re.search(r"\(data:image/png;base64,([^)]+)\)", markdown)[1])))


def test_the_key_plot_marks_a_failing_loss_to_the_right_of_the_healthy(usual, fleets):
    def red_columns(results):
        image = picture_in(key_plot_markdown(results))
        rows = range(120, image.height)
        return [x for x in range(image.width) if any(image.getpixel((x, y)) == (0xB4, 0x23, 0x18) for y in rows)]

    assert min(red_columns(usual)) > 650
    assert red_columns(fleets.with_findings(usual, [])) == []
    assert usual.verdicts.headline in key_plot_markdown(usual)


def test_the_key_plot_of_a_lone_node_has_only_its_verdict(fleets, tmp_path):
    markdown = key_plot_markdown(checked(tmp_path, fleets.lines(["only"])))
    assert picture_in(markdown).height < 150
    assert "tick" not in markdown
