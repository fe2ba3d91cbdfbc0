"""Builds the data that the HTML report's scripts display."""

import json
from collections import defaultdict
from typing import Any

import numpy as np

from fleetvet.model.incidents import Incident
from fleetvet.model.keys import TRACE
from fleetvet.publish.report.plots import plots_of
from fleetvet.publish.results import Results
from fleetvet.records import Finding, name_device
from fleetvet.state.status import incident_row
from fleetvet.support.advice import located
from fleetvet.support.arrays import numbering
from fleetvet.support.times import minute
from fleetvet.trace.fleet import breakdown_per_rank

MOST_PER_NODE = 50
MOST_CAUSES = 5
MOST_ABOUT_FLEET = 20
MOST_RANKS = 2_000
LONGEST_TEXT = 500
LONGEST_LONE_CAUSE = 160  # characters, for the one cause shown of a node whose findings did not fit

_TEXTS_OF_FINDING = ("message", "action", "metric", "threshold", "evidence", "waiver")
_OF_RANK = ("job", "rank", "node", "device", "straggler")
_SHARES_OF_SPAN = ("compute_ns", "exposed_comm_ns", "exposed_memory_ns", "idle_ns")


def report_data(results: Results, most_findings: int) -> dict[str, Any]:
    shown = _shown_findings(results, most_findings)
    about_fleet = results.verdicts.fleet_findings[:MOST_ABOUT_FLEET]
    findings = [*about_fleet, *(finding for node_findings in shown.values() for finding in node_findings)]
    distributions, plots = plots_of(results, findings)
    entries = (_finding(finding) | plot for finding, plot in zip(findings, plots, strict=True))
    fleet_entries, incidents = [next(entries) for _ in about_fleet], incidents_by_node(results)
    rack, runs = results.fleet.attribute("rack"), results.past.runs
    nodes, coverages = [], numbering()  # most nodes are covered alike
    for node, verdict in results.verdicts.verdict.items():
        node_findings, causes = results.verdicts.findings[node], results.causes.get(node, [])
        most_causes, longest = (MOST_CAUSES, LONGEST_TEXT) if node in shown else (1, LONGEST_LONE_CAUSE)
        is_told = node in shown or (most_findings > 0 and not node_findings)
        causes_shown = [clipped(cause, longest) for cause in causes[:most_causes]]
        fields = {
            "verdict": verdict,
            "rack": rack.get(node),
            "group": results.diagnosis.peer_group.get(node),
            "age": results.age_of(node),
            "change": results.novelty_of(node),
            "drained": node in results.already_drained and clipped(results.already_drained[node] or "no reason given"),
            "waived": any(finding.waiver for finding in node_findings),
            "past": "".join([run.verdicts.get(node, "-")[0] for run in runs]),
            "coverage": coverages[json.dumps(results.coverage_of(node))] + 1,
            "incidents": [_incident(one, results) for one in incidents[node][: MOST_CAUSES * is_told]],
            "causes": causes_shown,
            "moreCauses": len(causes) - len(causes_shown),
            "findings": [next(entries) for _ in shown.get(node, ())],
            "moreFindings": len(node_findings) - len(shown.get(node, ())),
        }
        nodes.append({"name": node} | {name: value for name, value in fields.items() if value})
    return {
        "nodes": nodes,
        "fleet": fleet_entries,
        "dates": [f"{time:%Y-%m-%d}" for time in (*(run.as_of for run in runs), results.as_of)],
        "coverages": [None, *map(json.loads, coverages)],
        "distributions": distributions,
        **_traces(results),
    }


def incidents_by_node(results: Results) -> defaultdict[str | None, list[Incident]]:
    """The open ones first, then the newest. Without a store nothing lasts, so there are none."""
    found = defaultdict[str | None, list[Incident]](list)
    newest_first = sorted(results.state.incidents, key=lambda one: one.closed_at or one.opened_at, reverse=True)
    for incident in sorted(newest_first, key=lambda one: bool(one.closed_at)) if results.run else ():
        found[incident.node].append(incident)
    return found


def _incident(incident: Incident, results: Results) -> dict[str, str]:
    told = {"id": incident.id, "opened": minute(incident.opened_at), "message": clipped(incident.opened_by.message)}
    if incident.closed_at:
        return told | {"closed": minute(incident.closed_at), "closedBy": clipped(incident.closed_by)}
    return told | {"closesWhen": located(incident_row(incident)["closes_when"] or "", results.options)}


def clipped(text: str, longest: int = LONGEST_TEXT) -> str:
    return text if len(text) <= longest else f"{text[:longest]}…"


def _shown_findings(results: Results, most: int) -> dict[str, list[Finding]]:
    """The findings to show, in verdict order. Nodes share the room equally, and those that pass get what is left."""
    verdicts, shown = results.verdicts, {}
    for nodes in (verdicts.nodes_with("fail", "unknown", "warn"), verdicts.nodes_with("pass")):
        share = _equal_share([len(verdicts.findings[node]) for node in nodes], most)
        for node in nodes:
            if findings := verdicts.findings[node][: min(share, most)]:
                shown[node] = findings
                most -= len(findings)
    return shown


def _equal_share(wanted: list[int], room: int) -> int:
    """The most findings that each node may show if all are to fit in `room`; at least 1."""
    counts = np.array(wanted)
    return next((share for share in range(MOST_PER_NODE, 1, -1) if np.minimum(counts, share).sum() <= room), 1)


def _finding(finding: Finding) -> dict[str, Any]:
    texts = {name: clipped(text) for name in _TEXTS_OF_FINDING if (text := getattr(finding, name))}
    device = name_device(finding.device_kind, finding.device)
    return {"severity": finding.severity, "check": finding.check, "device": device, **texts}


def _traces(results: Results) -> dict[str, Any]:
    traces = results.fleet.measurements_of(TRACE)
    rows = breakdown_per_rank(traces, results.fleet.attributes) if traces else []
    stragglers_first = sorted(range(len(rows)), key=lambda number: not rows[number]["straggler"])
    kept = [rows[number] for number in sorted(stragglers_first[:MOST_RANKS])]
    ranks = [{name: row[name] for name in _OF_RANK} | {"ns": [row[name] for name in _SHARES_OF_SPAN]} for row in kept]
    return {"ranks": ranks, "moreRanks": len(rows) - len(ranks)}
