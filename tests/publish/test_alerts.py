"""What is told, night after night, of a synthetic fleet. And what the terminal and an answer show."""

import re
from dataclasses import replace

import pytest
import synthetic
from engine import at, checked, configure, state_of, stored
from nights import cleared, night

from fleetvet.diagnose.inputs import Inputs
from fleetvet.model.incidents import Event
from fleetvet.pipeline import Run, execute
from fleetvet.publish.alerts import conditions_now, news
from fleetvet.publish.digest import digest_of
from fleetvet.publish.markdown import summary_markdown
from fleetvet.records import Finding

STEADY = {"metrics": [{"pattern": "^layers", "better": "ignore"}]}


class Listener:
    def __init__(self, folder):
        self.folder, self.known = folder, {}

    def hears(self, results):
        known, state = self.known, state_of(self.folder)
        self.known = conditions_now(results, state, known)
        return news(known, self.known, state)

    def night(self, night, *losses, nodes=20, **keys):
        speeds = synthetic.healthy(20, seed=3, night=night)
        for rows, part, gpu, loss in losses:
            for row in rows:
                speeds[row, synthetic.columns_of(part, gpu)] *= 1 - loss
        return self.hears(stored(self.folder, list(synthetic.records(speeds))[:nodes], night, **STEADY | keys))


@pytest.fixture
def listener(tmp_path):
    return Listener(tmp_path)


def test_an_incident_is_told_when_it_opens_and_when_it_ends(listener):
    first, second = ([3], "sm", 1, 0.3), ([3], "pcie", 2, 0.5)
    assert listener.night(0) == []
    (opened,) = listener.night(1, first)
    assert opened.startswith("n0003 (fail): GPU 1: compute")
    assert listener.night(2, first) == []
    (another,) = listener.night(3, first, second)
    assert another.startswith("n0003 (fail): GPU 2: host transfers")
    assert listener.night(4, second) == ["n0003 (over): the incident of GPU 1 (compute) is closed: a passed test"]
    cleared(listener.folder, 4.5, "n0003")
    (ended,) = listener.night(5)
    assert re.search("GPU 2.*is closed: cleared by .*: reseated", ended)


def test_a_slide_is_told_when_it_starts_and_when_it_ends(listener):
    nodes = [f"n{number}" for number in range(1, 9)]
    speeds = [1, 1, 1, 1, 0.99, 0.989, 0.988, 0.987, 1, 1, 1]
    nights = (night(listener.folder, day, nodes, {"n1": {"speed": speed}}) for day, speed in enumerate(speeds))
    started, ended = (line for results in nights for line in listener.hears(results))
    assert (started[:14], ended) == ("n1 (sliding): ", "n1 (over): it no longer slides")


def test_a_fleet_finding_and_silent_nodes_are_told_once_whatever_their_figures(listener):
    assert listener.night(0, nodes=20) == []
    told = listener.night(1, (range(18), "sm", None, 0.1), nodes=18)
    assert [line[:15] for line in told if line.startswith("Fleet")] == ["Fleet: 18 nodes"]
    assert listener.night(2, (range(18), "sm", None, 0.12), nodes=17) == []
    assert [line[:13] for line in listener.night(3)] == ["Fleet (over):"]


def test_like_news_shares_a_line_and_a_change_elsewhere_ends_nothing(listener):
    lines = [{"node": f"n{number}", "link/a_bw": 100} for number in range(1, 7)]
    (told,) = listener.hears(stored(listener.folder, lines, nodes="n[1-40]"))
    assert told.startswith("n[7-40] (unknown): it sent no results")
    change = Event(["n1"], "new cable", at(0.5), "operator", "change")
    inputs = Inputs.load(listener.folder / "fleet.yaml")
    assert listener.hears(execute(Run(inputs, past_time=at(1), change=change, out=None))) == []
    assert "unknown n7" in listener.known


def test_like_findings_on_many_nodes_are_one_row_in_the_terminal(tmp_path, fleets):
    names = [f"n{number:02d}" for number in range(60)]
    results = checked(tmp_path, fleets.lines(names, slow=names[:50:6]), nodes="n[00-89]")
    xids = [Finding(node=f"n5{n}", check="health", severity="fail", message=f"Xid {n}") for n in (5, 6)]
    results = fleets.with_findings(results, [*results.verdicts.all_findings(), *xids])
    rows = digest_of(results, "", [], []).rows
    assert [(nodes, verdict) for nodes, verdict, _ in rows if verdict != "warn"] == [
        ("n[00,06,12,18,24,30,36,42,48]", "fail"),
        ("n55", "fail"),
        ("n56", "fail"),
        ("n[60-89]", "unknown"),
    ]
    assert rows[0][2][0].startswith("9 nodes like n00: GPU 1: compute")


def test_the_answer_has_its_reasons_and_what_had_failed_and_then_speeds(tmp_path):
    def lines(slow, temperature):
        speeds = synthetic.healthy(12, seed=3, night=temperature)
        for part, gpu in slow:
            speeds[3, synthetic.columns_of(part, gpu)] *= 0.6
        return [line | {"burn/gpu_temp_c:0": temperature} for line in synthetic.records(speeds)]

    stored(tmp_path, lines([("sm", 1), ("pcie", 2)], 40), **STEADY)
    run = Run(Inputs.read(configure(tmp_path, lines([("pcie", 2)], 80), **STEADY)), past_time=at(1), out=None)
    results = execute(replace(run, change=Event(["n0003"], "new GPU", at(0.5), "operator", "change", part="gpu")))
    title, reasons, figures = re.split("## n0003: keep out|## The evidence on n0003", summary_markdown(results))
    assert title.startswith("# Keep out: n0003.")
    assert reasons.strip().startswith("- GPU 2: host transfers")
    assert re.search(r"had failed on 2026-03-01: GPU 1: compute.*Closed: a passed test", reasons)
    assert re.search(r"had failed on 2026-03-01: GPU 2: host transfers.*Still open", reasons)
    assert ("gpu_temp_c |" in figures, bool(re.search(r"GPU 1 .* \+6\d\.\d%", figures))) == (False, True)
