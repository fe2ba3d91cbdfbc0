"""`dcgmi health --check`, as its table or its JSON: what DCGM's watches saw. It tests nothing."""

import re
from collections.abc import Iterator
from typing import Any, NamedTuple

from fleetvet.collect.tools.dcgm_errors import fault_in
from fleetvet.collect.tools.parsed import Parsed
from fleetvet.collect.tools.text import json_objects, quote
from fleetvet.model import catalogue
from fleetvet.records import on_device
from fleetvet.support.limits import FINDINGS

TOOL = "dcgm-health"
_OVERALL = "Overall Health"
# A tree: the kind of entity, "-> 3" for its number, "-> Errors", and then each watch with its words below it.
_ROW = re.compile(r"\n\| ( *+)(-> )?([^|\n]*+)\|([^\n]*)\|")
_BORDER = re.compile(r"\n\+-+\+-+\+")


class _Incident(NamedTuple):
    kind: str
    entity: str
    health: str
    words: list[str]


def parse(text: str, _name: str) -> list[Parsed]:
    run = Parsed(TOOL, TOOL)
    if f'"{_OVERALL}"' in text:
        bodies = [report["body"] for report in json_objects(text, r'\{\s*"body"')]
        overall = [body[_OVERALL]["value"] for body in bodies]
        incidents = [incident for body in bodies for incident in _in_json(body)]
    else:
        overall, incidents = _in_table(text)
        if not overall or not _BORDER.search(text, text.rfind(_OVERALL)):
            run.lacks("the end of its table", text)
    FINDINGS.check(len(incidents))
    for incident in incidents:
        _report(run, incident)
    if not incidents and (bad := [health for health in overall if health != "Healthy"]):
        run.find("health", "unknown", f"DCGM's health is {quote(bad[0])}, with no cause", "Test the node.")
    if run.status == "complete":
        run.measure("error_count", len(incidents))
    return [run]


def _in_table(text: str) -> tuple[list[str], list[_Incident]]:
    overall, incidents, kind, entity = [], list[_Incident](), "", ""
    for indent, arrow, label, value in _ROW.findall(text):
        label, value = label.strip(), value.strip()
        if label == _OVERALL:
            overall.append(value)
        elif label and not arrow:
            kind = label
        elif label and not indent:
            entity = label
        elif label and value:
            incidents.append(_Incident(kind, entity, value, []))
        elif incidents:
            incidents[-1].words.append(value)
    return overall, incidents


def _in_json(body: dict[str, Any]) -> Iterator[_Incident]:
    for kind, entities in body.items():
        for entity, own in entities.get("children", {}).items():
            for watch in own["children"]["Errors"]["children"].values():
                yield _Incident(kind, entity, watch["value"], watch.get("overflow", []))


def _report(run: Parsed, incident: _Incident) -> None:
    words = " ".join(incident.words)
    gpu = int(incident.entity) if incident.kind == "GPU" else None
    fault = fault_in({}, words) or catalogue.unlisted("gpu")
    # Only the peers tell whether a link is down by design, and the readers of links ask them.
    severity = "unknown" if fault.unless_usual else fault.severity
    if severity == "unknown" and incident.health == "Warning":
        severity = "warn"
    message = f"DCGM's watch reports {fault.means}{on_device('gpu', gpu)}: {quote(words)}"
    run.find(
        "health", severity, message, "Check whether it is built that way." if fault.unless_usual else fault.action, gpu
    )
