from dataclasses import replace
from types import SimpleNamespace

import pytest
import synthetic
from engine import checked
from playwright.sync_api import expect

from fleetvet.model.config import load_config
from fleetvet.model.incidents import State
from fleetvet.model.meanings import Meanings
from fleetvet.model.selection import no_fleet
from fleetvet.model.verdicts import Verdicts
from fleetvet.publish.files import publish_whole
from fleetvet.state.judging import judge
from fleetvet.state.observation import Observation

ODD_NAMES = [
    *("=1+1", "@SUM(A1)", "x;=1+1", "'quoted", "<script>alert(1)</script>", "</script><img src=x>", "a|b", "../x"),
    *("-rf", "a,b", "$(x)", "`x`", "two\nlines", 'say "\\n"', "n[1-3]", "ALL", "a b", "a&b#c+d%", "nœud", "{{ 7 }}"),
]


def lines(names, slow=()):
    """Synthetic results in which GPU 1 of each node in `slow` has lost 30% of its compute."""
    speeds = synthetic.healthy(len(names), seed=3)
    for node in slow:
        speeds[names.index(node), synthetic.columns_of("sm", 1)] *= 0.7
    records = synthetic.records(speeds, rack=lambda number: f"r{number // 8}")
    return [record | {"node": name} for name, record in zip(names, records, strict=True)]


def with_findings(results, findings, nodes=None):
    verdicts = Verdicts.of(results.fleet.nodes if nodes is None else nodes, findings)
    fleet, now = no_fleet(list(verdicts.verdict)), results.as_of
    withheld = judge(State(), [], Observation(fleet, findings, load_config(None), Meanings(), now, now)).withheld
    return replace(results, diagnosis=replace(results.diagnosis, verdicts=verdicts), withheld=withheld)


@pytest.fixture(scope="session")
def fleets():
    names = [f"n{number:02d}" for number in range(1, 25)]
    return SimpleNamespace(names=names, odd_names=ODD_NAMES, lines=lines, with_findings=with_findings)


@pytest.fixture(scope="session")
def usual(tmp_path_factory, fleets):
    """n03, n04 and n17 fail, and n25 sent nothing."""
    results = lines(fleets.names, slow=["n03", "n04", "n17"])
    return checked(tmp_path_factory.mktemp("usual"), results, nodes="n[01-25]")


@pytest.fixture(scope="session")
def odd(tmp_path_factory):
    """The nodes with odd names fail, and so does n1."""
    names = [*ODD_NAMES, "a", "b", *(f"n{number}" for number in range(100))]
    return checked(tmp_path_factory.mktemp("odd"), lines(names, slow=[*ODD_NAMES, "n1"]))


@pytest.fixture
def published(tmp_path):
    def publish_here(results):
        publish_whole(results, tmp_path / "out")
        return tmp_path / "out"

    return publish_here


@pytest.fixture
def report(browser, published):
    """Opens the report of some results. Any error, pop-up or request for another file fails the test."""
    problems, pages = [], []

    def open_report(results, width=1200, scripts=True, address=""):
        url = (published(results) / "report.html").as_uri()
        page = browser.new_page(viewport={"width": width, "height": 900}, java_script_enabled=scripts, offline=True)
        pages.append(page)
        page.set_default_timeout(120_000)
        for event in ("pageerror", "console", "dialog"):
            page.on(event, lambda what: problems.append(what))
        page.on("request", lambda request: request.url.startswith(url) or problems.append(request.url))
        page.goto(url + address)
        if scripts:
            expect(page.locator("#nodes-section")).to_be_visible()
        return page

    yield open_report
    for page in pages:
        page.context.close()
    assert problems == []
