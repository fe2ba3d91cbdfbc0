"""What is worth a message: a condition that has begun or ended since the last one. What is known is not told again."""

import shlex
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import Literal

from msgspec import Struct

from fleetvet.diagnose.folding import causes_of
from fleetvet.model.incidents import Incident, State
from fleetvet.publish.results import Results
from fleetvet.records import Finding, name_device, verdict_of
from fleetvet.support.nodesets import fold

MOST_LINES = 15  # of what began, and of what ended
LONGEST_LINE = 400


class Condition(Struct, frozen=True):
    kind: Literal["fleet", "fail", "unknown", "sliding"]
    node: str | None
    text: str
    incident: str = ""


Conditions = Mapping[str, Condition]  # by a name that stays the same while the condition lasts


def conditions_now(results: Results, state: State, known: Conditions) -> dict[str, Condition]:
    """`state` is the present one. What this run did not look at stays as it is `known`."""
    verdicts = results.verdicts
    now = {} if results.answer else dict(_about_fleet(verdicts.fleet_findings, results.options))
    now |= {f"incident {one.id}": _of_incident(one) for one in state.open_incidents if one.node and not one.waiver}
    for node in verdicts.nodes_with("unknown"):
        now[f"unknown {node}"] = Condition("unknown", node, ". ".join(results.causes[node][:2]))
    for node in verdicts.nodes_with("warn", "unknown"):
        if slides := causes_of([finding for finding in verdicts.findings[node] if finding.check == "sliding"]):
            now[f"sliding {node}"] = Condition("sliding", node, slides[0])
    for name, condition in known.items():
        verdict = verdicts.verdict.get(condition.node or "")
        was_not_judged = results.answer and verdict is None
        may_slide_on = condition.kind == "sliding" and verdict in ("warn", "unknown")  # a slide becomes a loss
        if condition.kind != "fail" and (was_not_judged or may_slide_on):
            now.setdefault(name, condition)
    return now


def news(known: Conditions, now: Conditions, state: State) -> list[str]:
    """A line for each change; nodes with the same news share one."""
    failing = {condition.node for condition in now.values() if condition.kind == "fail"}
    incidents = {incident.id: incident for incident in state.incidents}
    begun = [(one.node, one.kind, one.text) for name, one in now.items() if name not in known]
    ended = [
        (one.node, "over", _ending(one, incidents.get(one.incident)))
        for name, one in known.items()
        if name not in now and (one.kind == "fail" or one.node not in failing)  # else its incident is the news
    ]
    return [*_lines(begun), *_lines(ended)]


def _about_fleet(findings: list[Finding], options: Sequence[str]) -> Iterator[tuple[str, Condition]]:
    """A message has figures that differ each night, and so has the metric that shows a loss best."""
    seen = Counter[str]()
    for finding in (finding for finding in findings if verdict_of([finding]) != "pass"):
        about = () if finding.value is not None else (finding.benchmark, finding.metric)
        advice = finding.action.replace(shlex.join(options), "")  # these depend on how the run was started
        name = repr((finding.check, finding.severity, advice, finding.switches, *about))
        seen[name] += 1
        yield f"fleet {name} {seen[name]}", Condition("fleet", None, finding.message)


def _of_incident(incident: Incident) -> Condition:
    causes = causes_of([sign.finding for sign in incident.signs]) or [incident.opened_by.message]
    return Condition("fail", incident.node, ". ".join(causes[:2]), incident.id)


def _ending(condition: Condition, incident: Incident | None) -> str:
    if condition.kind != "fail":
        return {"unknown": "it is no longer unknown", "sliding": "it no longer slides"}.get(
            condition.kind, condition.text
        )
    if not incident:
        return f"it has no open incident for this any more: {condition.text}"
    what = f"the incident of {name_device(incident.device_kind, incident.device) or 'the node'} ({incident.part})"
    if incident.closed_at:
        return f"{what} is closed: {incident.closed_by}"
    return f"{what} is waived: {incident.waiver}" if incident.waiver else f"{what} has left with its device"


def _lines(changes: Sequence[tuple[str | None, str, str]]) -> list[str]:
    alike: dict[tuple[bool, str, str], list[str]] = defaultdict(list)
    for node, kind, text in changes:
        alike[node is None, kind, text].append(node or "Fleet")
    lines = [
        (fold(nodes) if kind == "fleet" else f"{fold(nodes):.{LONGEST_LINE}} ({kind})") + f": {text:.{LONGEST_LINE}}"
        for (_, kind, text), nodes in list(alike.items())[:MOST_LINES]
    ]
    if rest := [node for nodes in list(alike.values())[MOST_LINES:] for node in nodes]:
        lines.append(f"And {len(rest):,} more, on {fold(rest):.{LONGEST_LINE}}.")
    return lines
