"""Each node as it stands now, and its incidents as rows. All of it comes from one stored state."""

from collections import defaultdict
from collections.abc import Collection
from datetime import datetime, timedelta
from operator import itemgetter
from typing import Any

from msgspec.structs import replace

from fleetvet.model.incidents import Incident, Node, State, as_identity, waiver_note, what_closes
from fleetvet.records import Finding, Verdict, name_device
from fleetvet.state.advance import advance
from fleetvet.state.loading import load_state
from fleetvet.store.store import Store
from fleetvet.support.nodesets import expand

Row = dict[str, Any]
INCIDENT_FIELDS = [
    *("id", "node", "device_kind", "device", "uuid", "serial", "rack", "kind", "part", "check", "benchmark", "message"),
    *("evidence", "open", "opened_at", "last_seen", "closed_at", "closed_by", "closes_when", "recurring", "withheld"),
    *("waiver", "follows", "switch"),
]


def present_state(store: Store, until: datetime | None = None) -> tuple[State, list[Finding]]:
    """With a finding for any damage."""
    loaded = load_state(store, until)
    return advance(loaded.state, loaded.events), loaded.damage


def status_of(state: State, damage: list[Finding], now: datetime) -> dict[str, Row]:
    """By node, but for those that are retired."""
    # A name that never had a result, and that the nightly run does not know, was a slip in `after-change`.
    known = [name for name, node in state.nodes.items() if node.tests or node.judged_at >= state.as_of]
    incidents: dict[str, list[Incident]] = {name: [] for name in known if not state.nodes[name].retired_at}
    expired = {waiver_note(one.reason, one.expires) for one in state.waivers if one.expires < now.date()}
    for incident in state.open_incidents:
        if incident.node:
            as_it_stands = replace(incident, waiver=None) if incident.waiver in expired else incident
            incidents.setdefault(incident.node, []).append(as_it_stands)
    waivers: dict[str, list[Row]] = {}
    for waiver in (waiver for waiver in state.waivers if waiver.expires >= now.date()):
        for name in {name for node_set in waiver.nodes for name in expand(node_set)}:
            waivers.setdefault(name, []).append(
                {"check": waiver.check, "reason": waiver.reason, "expires": waiver.expires}
            )
    is_in_doubt = any(finding.severity == "unknown" for finding in damage)
    rows: dict[str, Row] = {}
    for name, own in sorted(incidents.items()):
        node = state.node(name)
        verdict, since, why = _verdict(node, own, state, now)
        if is_in_doubt and verdict in ("pass", "warn"):
            verdict, since, why = "unknown", now, "the store is damaged"
        rows[name] = {"verdict": verdict, "since": since, "why": why, "incidents": list(map(incident_row, own))}
        rows[name] |= {"tests": node.tests, "waivers": waivers.get(name, [])}
        rows[name]["coverage"] = [covered.as_row() for covered in node.coverage]
    return rows


def _verdict(node: Node, incidents: list[Incident], state: State, now: datetime) -> tuple[Verdict, datetime, str]:
    """That of its last run, unless something has happened since. Also since when, and why."""
    if failing := [incident for incident in incidents if not incident.waiver]:
        opened = min(incident.moved_at or incident.opened_at for incident in failing)
        return "fail", min(opened, node.since) if node.verdict == "fail" else opened, ""
    if node.verdict == "unknown":
        return "unknown", node.since, node.why
    if node.verdict in (None, "fail") or node.untested or node.counts_from > node.judged_at:
        return (
            "unknown",
            max(node.counts_from, node.judged_at),
            "it has not been tested since its last change or incident",
        )
    if (expired := node.judged_at + timedelta(days=state.max_age_days)) < now:
        return "unknown", expired, f"overdue: it was last judged on {node.judged_at:%Y-%m-%d}, as {node.verdict}"
    return node.verdict or "unknown", node.since, node.why


def incident_row(incident: Incident) -> Row:
    first, signs = incident.opened_by, [sign for sign in incident.signs if not sign.passed_at]
    row = {name: getattr(incident, name, None) for name in INCIDENT_FIELDS} | incident.identities
    return row | {
        **{name: getattr(first, name) for name in ("check", "benchmark", "message", "evidence")},
        "open": not incident.closed_at,
        "closed_by": incident.closed_by or None,
        "closes_when": " ".join(dict.fromkeys(what_closes(incident, sign) for sign in signs)) or None,
        "withheld": incident.drain == "withheld" and not incident.closed_at,
    }


def incident_rows(state: State, names: Collection[str], since: datetime | None, until: datetime | None) -> list[Row]:
    """Those of some nodes or devices, or else all, that were open at some time in the period; oldest first."""
    wanted = {*names, *map(as_identity, names)}
    return [
        incident_row(incident)
        for incident in sorted(state.incidents, key=lambda incident: incident.opened_at)
        if not wanted or not wanted.isdisjoint(incident.names)
        if not (until and incident.opened_at > until) and not (since and (incident.closed_at or since) < since)
    ]


def count_incidents(rows: list[Row], by: str) -> list[Row]:
    """Most first. An incident that followed its device is the same fault as the one that it left behind."""
    followed = {row["follows"]: row for row in rows}
    faults: dict[str, dict[str, bool]] = defaultdict(dict)
    for row in rows:
        name, device = row.get(by), followed.get(row["id"], row)
        if by == "device":
            place = f"{row['node'] or row['switch']} {name_device(row['device_kind'], row['device'])}"
            name = device["serial"] or device["uuid"] or place
        own, fault = faults[(name or "(none)").strip()], row["follows"] or row["id"]
        own[fault] = own.get(fault, False) or row["open"]
    counts = [{by: name, "incidents": len(own), "open": sum(own.values())} for name, own in sorted(faults.items())]
    return sorted(counts, key=itemgetter("incidents"), reverse=True)
