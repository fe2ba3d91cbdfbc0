"""The report in Chromium."""

import json
import random
import re
from dataclasses import replace

import pytest
import synthetic
from engine import checked, stored
from playwright.sync_api import expect

from fleetvet.model.incidents import Event
from fleetvet.publish.answer import Answer
from fleetvet.publish.report.data import LONGEST_LONE_CAUSE
from fleetvet.records import Finding

WAIVER = {"nodes": "n0012", "check": "peers", "reason": "fan on order", "expires": "2026-12-01"}


def write_trace(folder, rank, compute_us):
    def event(name, start, length, kind="kernel"):
        return {"ph": "X", "cat": kind, "name": name, "ts": 1e9 + start, "dur": length, "args": {"device": rank % 2}}

    events = [
        event("gemm", 0, compute_us),
        event("ncclDevKernel_AllReduce", compute_us, 1700 - compute_us),
        event("Memcpy HtoD", 1900, 100, "gpu_memcpy"),
    ]
    path = folder / "data" / "nodes" / synthetic.name(rank // 2) / f"{rank}.pt.trace.json"
    path.parent.mkdir(parents=True, exist_ok=True)
    trace = {"schemaVersion": 1, "distributedInfo": {"rank": rank, "world_size": 4}, "traceEvents": events}
    path.write_text(json.dumps(trace))


@pytest.fixture(scope="module")
def week(tmp_path_factory):
    """n0005 loses 3% a night, n0009 breaks on the last night, n0011 is repaired for it, and n0012 is waived."""
    folder = tmp_path_factory.mktemp("week")
    # The layers' random spikes would fail a node on which they fall twice in a row.
    keys = {"waivers": [WAIVER | {"max_loss": "25%"}], "metrics": [{"pattern": "^layers", "better": "ignore"}]}
    for night in range(7):
        speeds = synthetic.healthy(20, seed=3, night=night)
        speeds[5, synthetic.columns_of("hbm", 1)] *= 1 - 0.03 * night
        speeds[9 if night == 6 else 11, synthetic.columns_of("pcie", 2)] *= 0.5
        speeds[12, synthetic.columns_of("pcie", 0)] *= 0.8
        for rank, compute_us in enumerate((1000, 1000, 1600, 1000) if night == 6 else ()):
            write_trace(folder, rank, compute_us)
        results = stored(folder, synthetic.records(speeds), night, **keys)
    return results


def listed(page):
    return page.locator(".node > summary .name")


@pytest.mark.parametrize("scripts", [True, False])
def test_the_answer_comes_first_and_needs_no_script(report, usual, scripts):
    page = report(usual, scripts=scripts)
    assert page.locator("h1").inner_text() == "Drain 3 of 25 nodes"
    assert page.locator("#node-set").inner_text() == "n[03-04,17]"
    answer = page.locator("main > section").first.inner_text()
    assert re.search(r"n03\s+GPU 1: compute \d+% slow", answer)
    assert re.search(r"Could not be judged\s+n25\s+\S", answer)
    assert page.locator("#undrawn").is_visible() != scripts


def test_search_and_filter_narrow_the_list_and_the_map(report, usual):
    page = report(usual)
    lit = page.locator("#map .cell:not(.dimmed)")
    expect(lit).to_have_count(25)
    page.locator("#filters [value=fail]").click()
    expect(listed(page)).to_have_text(["n03", "n04", "n17"])
    page.get_by_label("Search").fill("R2 cooling")
    expect(listed(page)).to_have_text(["n17"])
    expect(lit).to_have_count(1)
    page.get_by_label("Search").fill("n20")
    expect(page.locator("#nodes")).to_have_text("No node matches.")
    page.locator("#filters [value=all]").click()
    expect(listed(page)).to_have_text(["n20"])
    page.get_by_label("Search").fill("")
    page.get_by_role("button", name="Show more").click()
    expect(listed(page)).to_have_count(25)


def test_the_map_needs_no_colour_and_opens_a_node_beside_its_peers(report, usual):
    page = report(usual)
    signs = page.locator(".key .cell").evaluate_all("all => all.map(it => getComputedStyle(it, '::before').content)")
    assert len(set(signs)) == 4
    expect(page.locator("#map h3")).to_have_text(["no rack", "r0 · 2 fail", "r1", "r2 · 1 fail"])
    for _ in range(2):
        page.locator("#map .cell.fail").last.click()
        expect(page.locator("dialog h2 .name")).to_have_text("n17")
        plot = page.locator("dialog .peers", has_text="tflops")
        expect(plot).to_contain_text("on 24 nodes of its kind")
        own, reference = (float(plot.locator(f"line.{it}").get_attribute("x1")) for it in ("own", "reference"))
        assert own < reference - 200
        page.keyboard.press("Escape")
        expect(page.locator("dialog")).to_be_hidden()
        expect(page).to_have_url(re.compile(r"report\.html$"))


def test_copy_puts_the_node_set_on_the_clipboard(report, usual):
    page = report(usual)
    page.get_by_role("button", name="Copy").click()
    page.get_by_label("Search").press("ControlOrMeta+v")
    expect(page.get_by_label("Search")).to_have_value("n[03-04,17]")


def test_changes_history_waivers_and_drained_nodes(report, week):
    page = report(replace(week, already_drained={"n0005": "ticket 12"}))
    expect(page.locator("#node-set")).to_have_text("n0009")
    expect(page.locator("#answer")).to_contain_text(re.compile("drained already.*n0005.*ticket 12", re.S))
    changes = [" ".join(text.split()) for text in page.locator("#changes .columns > div").all_inner_texts()]
    assert changes == ["1 new n0009", "1 still bad n0005", "1 recovered n0011"]
    expect(page.locator("#waived")).to_contain_text("fan on order")
    page.locator("#filters [value=waived]").click()
    expect(listed(page)).to_have_text(["n0012"])

    page.locator("#changes").get_by_text("n0005").click()
    expect(page.locator("dialog .incident")).to_contain_text(re.compile("Open incident: GPU 1.*Since 2026-03-0", re.S))
    history = page.locator("dialog .history").first
    history.locator("summary").press("Enter")
    runs = history.get_by_role("row")
    expect(runs).to_have_count(7)
    losses = [float(re.search(r"([\d.]+)%", text)[1]) for text in reversed(runs.all_inner_texts())]
    assert losses == pytest.approx([3 * night for night in range(7)], abs=1.5)
    strip = page.locator("dialog .strip .cell")
    expect(strip.first).to_have_attribute("title", "2026-03-01: pass")
    expect(strip.last).to_have_attribute("title", "2026-03-07: fail")
    strip.first.click()
    expect(page.locator("dialog .past-values").first.get_by_role("row").last).to_have_text("2026-03-01pass")


def test_it_tells_what_a_node_recovered_from_and_what_was_checked(report, week):
    page = report(week)
    expect(page.locator("#recovered")).to_contain_text(re.compile("n0011.*GPU 2: host transfers.*a passed test", re.S))
    expect(page.locator("#answer")).to_contain_text("Open incident since 2026-03-07")
    expect(page.locator("#coverage")).to_contain_text(re.compile(r"\d+ nodes.*compute.*against .*peers", re.S))
    page.locator("#recovered a").click()
    expect(page.locator("dialog .incident")).to_contain_text(re.compile("Recovered from: GPU 2.*to 2026-03-07", re.S))


def test_each_rank_has_a_bar_in_proportion(report, week):
    ranks = report(week).locator("#traces .rank")
    expect(ranks).to_contain_text([f"rank {rank} n000{rank // 2}, GPU {rank % 2}" for rank in range(4)])
    expect(ranks.filter(has_text="straggler")).to_contain_text("rank 2")
    widths = [share.bounding_box()["width"] for share in ranks.first.locator(".share").all()]
    assert [width / sum(widths) for width in widths] == pytest.approx([0.5, 0.35, 0.05, 0.1], abs=0.005)


def test_nothing_is_wider_than_a_phone(report, week, odd):
    for results in (week, odd):
        page = report(results, width=360)
        expect(page.locator(".peers").first).to_be_visible()
        assert page.evaluate("document.documentElement.scrollWidth") == 360


def test_odd_names_stay_text_and_can_be_linked_to(report, odd, fleets):
    page = report(odd)
    assert set(fleets.odd_names) <= set(listed(page).all_text_contents())
    assert (page.locator("script").count(), page.locator("img").count()) == (2, 0)
    for link in [*page.locator("#answer > div a").all(), *page.locator("#map .cell.fail").all()]:
        name = link.text_content() or link.get_attribute("title").partition(": fail")[0]
        link.dispatch_event("click")
        expect(page.locator("dialog h2 .name")).to_have_js_property("textContent", name)


@pytest.mark.parametrize(
    ("node", "severity", "answer"),
    [
        ("n01", "info", "Nothing to drain"),
        ("n01", "warn", "Nothing to drain; 1 node to watch"),
        ("n01", "unknown", "Nothing to drain, but 1 node could not be judged"),
        (None, "warn", "Nothing to drain, but the fleet needs a look"),
    ],
)
def test_a_run_without_failures_still_says_what_is_amiss(usual, fleets, published, node, severity, answer):
    finding = Finding(node=node, check="rules", severity=severity, message="<b>bold</b>")
    page = (published(fleets.with_findings(usual, [finding])) / "report.html").read_text()
    assert f"<h1>{answer}</h1>" in page
    assert "<b>bold" not in page


def test_after_a_change_the_answer_is_whether_to_return_the_nodes(usual, published):
    change = Event(usual.fleet.nodes, "new boards", usual.as_of, "operator", part="gpu")
    page = (published(replace(usual, answer=Answer(change, usual.verdicts, []))) / "report.html").read_text()
    assert "<h1>Keep out: 4 nodes; return to service: 21 nodes</h1>" in page


def test_a_lone_node(report, fleets, tmp_path):
    page = report(checked(tmp_path, fleets.lines(["only"])))
    expect(listed(page)).to_have_text(["only"])
    expect(page.locator(".finding").first).to_be_visible()
    expect(page.locator("#traces")).to_be_hidden()


def test_ten_thousand_failing_nodes_fit_in_5_mb_even_when_their_text_does_not_compress(report, usual, fleets, tmp_path):
    noise = random.Random(1)
    findings = [
        Finding(node=f"gpu-{number:05d}", check="logs", severity="fail", message=noise.randbytes(120).hex())
        for number in range(10_000)
        for _ in range(3)
    ]
    page = report(fleets.with_findings(usual, findings))
    assert (tmp_path / "out" / "report.html").stat().st_size < 5_000_000
    expect(page.locator("h1")).to_have_text("The drain list is withheld")
    expect(page.locator("#node-set")).to_have_count(0)
    expect(page.locator("#map .cell.fail")).to_have_count(10_000)
    expect(page.locator(".finding").first).to_contain_text(findings[0].message)
    page.get_by_label("Search").fill("gpu-09999")
    expect(listed(page)).to_have_text(["gpu-09999"])
    expect(page.locator(".node")).to_contain_text(findings[-3].message[:LONGEST_LONE_CAUSE])
    expect(page.locator(".node")).to_contain_text("findings.csv has 3 more findings")
