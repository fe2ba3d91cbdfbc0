"""Finding nodes in the report of a large synthetic fleet, its addresses, its plots, and paper."""

import re
from dataclasses import replace

import pytest
import synthetic
from engine import at, checked, configure, stored
from playwright.sync_api import expect

from fleetvet.diagnose.inputs import Inputs
from fleetvet.model.incidents import Event
from fleetvet.pipeline import Run, execute
from fleetvet.records import Finding

FAILING = [f"node{number}" for number in range(120, 1008, 4)]


@pytest.fixture(scope="module")
def large(tmp_path_factory, fleets):
    """node1 to node1008, in racks r1 to r63 of 16 nodes each."""
    lines = [{"node": f"node{n + 1}", "rack": f"r{n // 16 + 1}", "link/a_bw": 100} for n in range(1008)]
    findings = [Finding(node=node, check="rules", severity="fail", message=f"fault of {node}") for node in FAILING]
    return fleets.with_findings(checked(tmp_path_factory.mktemp("large"), lines), findings)


def listed(page):
    return page.locator("#nodes .heading .name")


def test_a_name_rack_node_set_or_verdict_means_exactly_that(report, large):
    page = report(large)
    counts = {"r4": 16, "R4 ": 16, "node12": 1, "node[1-20,100]": 21, "node[1-20]!node3": 19, "node[01-09]": 0}
    counts |= {"fail": len(FAILING), "r40 fail": 4, "node1,node2": 2, "node1 node2": 2, "node[1-999999999]": 1008}
    counts |= {"fault of node12": 3, "constructor": 0, "node[": 0}
    for phrase, count in counts.items():
        page.get_by_label("Search").fill(phrase)
        expect(page.locator("#map .cell:not(.dimmed)"), phrase).to_have_count(count)
    page.get_by_label("Search").fill("node12")
    expect(listed(page)).to_have_text(["node12"])
    page.get_by_label("Search").fill("")
    page.locator("#map").get_by_role("button", name="r4", exact=True).click()
    expect(page.locator("#matches")).to_have_text("16 of 1,008 match")


@pytest.mark.parametrize("width", [360, 1200])
def test_the_map_moves_to_the_hits(report, large, width):
    page = report(large, width=width)
    page.get_by_label("Search").evaluate("box => box.scrollIntoView()")
    page.get_by_label("Search").fill("node50")
    hit = page.locator("#map .cell:not(.dimmed)")
    expect(hit).to_be_in_viewport(ratio=0.9)
    assert hit.bounding_box()["width"] >= 18


def test_the_search_the_filter_and_a_node_have_an_address(report, large):
    page = report(large)
    page.get_by_label("Search").press_sequentially("r40")
    page.locator("#filters [value=pass]").click()
    page.get_by_role("button", name="Show more").click()
    listed(page).last.click()
    expect(page).to_have_url(re.compile("#q=r40&filter=pass&node=node639&in=list$"))
    page.reload()
    expect(page.locator(".node[open] .name")).to_have_text(["node639"])
    expect(page.locator(".node[open]")).to_be_in_viewport()
    page.go_back()
    expect(page.locator(".node[open]")).to_have_count(0)
    page.locator("#map .cell.fail:visible").first.click()
    expect(page).to_have_url(re.compile("#q=r40&filter=pass&node=node628$"))
    page.go_back()
    expect(page.locator("dialog")).to_be_hidden()
    page.go_forward()
    page.get_by_role("button", name="Close").click()
    expect(page).to_have_url(re.compile("#q=r40&filter=pass$"))
    page.go_back()
    expect(page.locator("#matches")).to_have_text("16 of 1,008 match")
    page.go_back()
    expect(page.get_by_label("Search")).to_have_value("")


@pytest.mark.parametrize("address", ["#node=<b>gone", "#node=<b>gone&in=list&filter=nonsense"])
def test_a_link_to_an_absent_node_says_so(report, usual, address):
    page = report(usual, address=address)
    expect(page.locator("dialog")).to_contain_text("<b>goneCloseThis run has no node of that name")
    page.keyboard.press("Escape")
    expect(page).not_to_have_url(re.compile("node="))


def test_paper_has_every_failing_node_and_a_long_drain_list_says_that_it_is(report, large):
    page = report(large, width=360, address="#q=node1")
    expect(page.locator("#long-list")).to_contain_text(f"The list has {len(FAILING)} nodes")
    page.pdf()
    page.emulate_media(media="print")
    assert sorted(page.locator("#printed .name:visible").all_inner_texts()) == sorted(FAILING)
    assert page.locator("#node-set").evaluate("it => it.scrollHeight <= it.clientHeight")


def test_a_fleet_finding_has_its_figures_and_a_plot(report, tmp_path):
    speeds = synthetic.healthy(20, seed=3)
    speeds[:8, synthetic.columns_of("sm")] *= 0.9
    lines = [line | {"driver": "570" if row < 8 else "560"} for row, line in enumerate(synthetic.records(speeds))]
    about = report(checked(tmp_path, lines)).locator("#fleet dd", has_text="8 nodes with driver 570")
    metric, value, reference = re.search(r"(\S+) is (\S+) on these nodes, against (\S+)\.", about.inner_text()).groups()
    assert float(value) == pytest.approx(sorted(line[metric] for line in lines[:8])[4], rel=0.01)
    assert float(value) / float(reference) == pytest.approx(0.9, abs=0.01)
    expect(about.locator("svg")).to_have_attribute("aria-label", f"these nodes {value}, reference {reference}")


def test_after_a_change_the_plot_has_the_peers_and_the_figures_of_the_text(report, tmp_path):
    def lines(own):
        rates = [own, *(123_456 + 10 * number + own % 7 for number in range(11))]
        return [
            {"node": f"n{number}"} | {f"link/{size}_bw": rate for size in "abc"} for number, rate in enumerate(rates)
        ]

    stored(tmp_path, lines(123_400))
    run = Run(Inputs.read(configure(tmp_path, lines(61_234)[:1])), past_time=at(1), out=None)
    page = report(execute(replace(run, change=Event(["n0"], "new cable", at(0.5), "operator", "change"))))
    card = page.locator(".finding", has_text="its 11 peers")
    expect(card.locator("figcaption").first).to_contain_text("on 12 nodes of its kind")
    value, reference = re.search(r"is (\S+) against (\S+) for", card.inner_text()).groups()
    assert value == "61,234"
    expect(card.locator(".peers svg")).to_have_attribute("aria-label", f"this node {value}, reference {reference}")
    expect(page.locator("#before")).to_contain_text("No incident was open")
