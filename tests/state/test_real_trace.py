"""A year of faults on a real cluster (InfiniteHBD), replayed through the state as daily runs."""

import json
from collections import defaultdict

import numpy as np
from engine import at
from support import SHARED, needs_shared

from fleetvet.model.config import load_config
from fleetvet.model.fleet import Fleet
from fleetvet.model.incidents import Event, PastRun, State
from fleetvet.model.matrix import Cells, matrix_of
from fleetvet.model.meanings import Meanings
from fleetvet.records import Evidence, Finding
from fleetvet.state.judging import judge
from fleetvet.state.observation import Observation


def seen_at(moment, node, benchmark, failed, config, meanings):
    """One test of one node: each class of fault in the trace stands for a benchmark that shows it."""
    cells = Cells(np.zeros(1, int), np.zeros(1, int), np.ones(1), np.zeros(1, np.uint16))
    evidence = [Evidence(node, str(moment), "trace", moment.timestamp())]
    fleet = Fleet([node], [f"{benchmark}/ran"], matrix_of(1, np.ones(1, int), [cells]), evidence, [], [])
    about = {"check": "benchmark", "severity": "fail", "benchmark": benchmark, "part": benchmark, "message": benchmark}
    findings = [Finding(node=node, evidence=str(moment), **about)] * failed
    return Observation(fleet, findings, config, meanings, moment, moment, run=PastRun(str(moment), True))


@needs_shared
def test_the_open_incidents_of_each_day_are_the_open_faults_of_the_trace():
    days = defaultdict(list)
    for place, event in enumerate(json.loads((SHARED / "data" / "infinitehbd" / "fault_trace.json").read_text())):
        name = " ".join(event["fault_type"].values()).replace("/", " ").replace(":", " ")
        # Some faults end in the instant in which they begin, so each event is a little later than the one before.
        moment = event["event_time"] + place * 1e-8
        days[int(event["event_time"])].append((moment, event["node_id"], name, event["event_type"] == "fault_start"))
    state, faults, settings = State(), set(), (load_config(None), Meanings())
    for day in range(max(days) + 1):
        for moment, node, name, starts in days[day]:
            faults ^= {(node, name)}
            repairs = [] if starts else [Event([node], "repaired", at(moment - 5e-9), "operator", "change")]
            state = judge(state, repairs, seen_at(at(moment), node, name, starts, *settings)).state
        assert {(incident.node, incident.part) for incident in state.open_incidents} == faults, day
    assert (len(state.incidents), state.open_incidents) == (584, [])
    assert any(incident.recurring for incident in state.incidents)
