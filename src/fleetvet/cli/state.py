"""`fleetvet status`, `incidents`, `clear`, `retire` and `release`."""

import sys
from collections import Counter, defaultdict
from collections.abc import Callable
from datetime import UTC, datetime
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer

from fleetvet.cli.options import AsJson, AsOf, ConfigFile, StoreUrl, names_in, open_store
from fleetvet.cli.text import print_columns, print_json, printable
from fleetvet.records import VERDICTS, Finding, counted, name_device
from fleetvet.support.advice import located, options_for
from fleetvet.support.errors import InputError, suggest
from fleetvet.support.times import age, minute, read_time

if TYPE_CHECKING:
    from fleetvet.model.incidents import Event, State

SomeNodes = Annotated[str, typer.Argument(help="A node, or a node set such as gpu[01-04].", show_default="all")]
Reason = Annotated[str, typer.Option(help="Why; kept in each node's history.")]
Row = dict[str, Any]


def status(
    nodes: SomeNodes = "", as_json: AsJson = False, as_of: AsOf = "", config: ConfigFile = None, store: StoreUrl = ""
) -> None:
    """Show each node now: its verdict, open incidents, tests and waivers.

    The exit status is 1 if one of them is fail or unknown, or a switch has an open incident.
    """
    from fleetvet.state.status import incident_row, present_state, status_of
    from fleetvet.support.nodesets import fold

    until = read_time(as_of)
    state, damage = present_state(opened := open_store(config, store), until)
    rows = status_of(state, damage, now := until or datetime.now(UTC))
    _locate_advice([incident for row in rows.values() for incident in row["incidents"]], config, store, opened.url)
    for name in (names := names_in(nodes) if nodes else rows):
        if name not in rows:
            cause = "is retired or renamed" if state.node(name).retired_at else f"is in no run{suggest(name, rows)}"
            raise InputError(f"the node {name} {cause}")
    rows = {name: rows[name] for name in sorted(names, key=lambda name: VERDICTS.index(rows[name]["verdict"]))}
    switches = [incident_row(incident) for incident in state.open_incidents if incident.switch and not nodes]
    if as_json:
        print_json({"as_of": now, "nodes": rows, "switches": switches, "damage": [one.message for one in damage]})
    else:
        alike = defaultdict(list)  # a fleet's healthy nodes are a few lines
        for name, row in rows.items():
            day = "" if row["verdict"] == "pass" and not nodes else minute(row["since"])
            alike[row["verdict"], day, *_details(row, now, in_full=bool(nodes))].append(name)
        lines = []
        for (verdict, _, *details), group in alike.items():
            *earlier, latest = sorted({minute(rows[name]["since"]) for name in group})
            lines.append((fold(group), verdict, latest + " or before" * bool(earlier), *details))
        print_columns(("Nodes", "Verdict", "Since (UTC)", "Details"), lines)
        counts = Counter(row["verdict"] for row in rows.values())
        print("\n" + (", ".join(f"{count:,} {verdict}" for verdict, count in counts.items()) or "No node is known."))
        for row in switches:
            print(printable(f"Switch {row['switch']}, incident {row['id']}: {row['message']}"))
    _tell_of(damage)
    raise typer.Exit(bool(switches) or any(row["verdict"] in ("fail", "unknown") for row in rows.values()))


def _details(row: Row, now: datetime, in_full: bool) -> list[str]:
    lines = [row["why"]] if row["why"] else []
    for incident in row["incidents"]:
        flags = {"waived": incident["waiver"], "withheld from the drain list": incident["withheld"]}
        marks = "".join(f", {mark}" for mark, applies in flags.items() if applies)
        lines += [f"incident {incident['id']}{marks}: {incident['message']}", f"  {incident['closes_when']}"]
    by_age = defaultdict(list)
    for benchmark, moment in sorted(row["tests"].items(), key=lambda test: test[1], reverse=True):
        by_age[age(moment, now)].append(benchmark)
    for when, tests in by_age.items():
        is_long = len(tests) > 3 and not in_full
        lines.append(f"tested {when} ago: {counted(len(tests), 'benchmark') if is_long else ', '.join(sorted(tests))}")
    for covered in row["coverage"]:
        when = f", {age(datetime.fromisoformat(covered['measured_at']), now)} ago" * in_full
        lines.append(f"{', '.join(covered['parts'])}: against {', '.join(covered['references']) or 'nothing'}{when}")
    return lines + [f"waiver of {one['check']} until {one['expires']}: {one['reason']}" for one in row["waivers"]]


def incidents(
    nodes: Annotated[str, typer.Argument(help="A node set, or a device's serial or UUID.", show_default="all")] = "",
    since: Annotated[str, typer.Option(metavar="TIME", help="Only those open at this time or later.")] = "",
    until: Annotated[str, typer.Option(metavar="TIME", help="Only those that had opened by this time.")] = "",
    only_open: Annotated[bool, typer.Option("--open", help="Only those that are still open.")] = False,
    by: Annotated[Literal["node", "device", "rack", "check"] | None, typer.Option(help="Count them by this.")] = None,
    as_json: AsJson = False,
    config: ConfigFile = None,
    store: StoreUrl = "",
) -> None:
    """List or count incidents. A fault that lasts twelve nights is one."""
    from fleetvet.state.status import count_incidents, incident_rows, present_state

    state, damage = present_state(opened := open_store(config, store))
    rows = incident_rows(state, names_in(nodes) if nodes else (), read_time(since), read_time(until))
    rows = [row for row in rows if row["open"] or not only_open]
    _locate_advice(rows, config, store, opened.url)
    counts = count_incidents(rows, by) if by else []
    if as_json:
        print_json({"counts": counts} if by else {"incidents": rows})
    elif by:
        print_columns((by.capitalize(), "Incidents", "Open"), ([str(n) for n in one.values()] for one in counts))
    else:
        lines = [
            (
                *(
                    row["id"],
                    row["node"] or row["switch"] or "(none)",
                    name_device(row["device_kind"], row["device"]),
                    row["check"],
                ),
                *(minute(row["opened_at"]), minute(row["closed_at"]) or "open", row["message"]),
                f"  closed: {row['closed_by']}" if row["closed_by"] else f"  {row['closes_when']}",
            )
            for row in rows
        ]
        print_columns(("Incident", "Node", "Device", "Check", "Opened (UTC)", "Closed", "Finding"), lines)
        print(f"\n{counted(len(rows), 'incident')}, {sum(row['open'] for row in rows):,} open")
    _tell_of(damage)


def clear(
    nodes: Annotated[str, typer.Argument(help="A node, a node set, or a device's serial or UUID.")],
    reason: Reason,
    config: ConfigFile = None,
    store: StoreUrl = "",
) -> None:
    """Close a node's open incidents on your own word."""
    from fleetvet.state.events import clearance

    names = _record(config, store, lambda state: clearance(state, names_in(nodes), reason))
    print(f"Cleared {names}. It is unknown until it is tested again.")


def retire(
    nodes: Annotated[str, typer.Argument(help="A node, or a node set such as gpu[01-04].")],
    reason: Reason,
    config: ConfigFile = None,
    store: StoreUrl = "",
) -> None:
    """Take nodes out of the fleet, and close their incidents."""
    from fleetvet.state.events import retirement

    names = _record(config, store, lambda state: retirement(state, names_in(nodes), reason))
    print(f"Retired {names}. New results, or a test after a change, bring a node back.")


def release(reason: Reason, config: ConfigFile = None, store: StoreUrl = "") -> None:
    """Release a withheld drain list: the failures are real."""
    from fleetvet.state import events

    names = _record(config, store, lambda state: events.release(state, reason))
    print(f"Released {names}. The next run puts them on the drain list.")


def _record(config: Path | None, url: str, make_event: "Callable[[State], Event]") -> str:
    """Returns the event's nodes as a node set."""
    from fleetvet.state.status import present_state
    from fleetvet.support.nodesets import fold

    store = open_store(config, url)
    store.add_event(event := make_event(present_state(store)[0]))
    return printable(fold(event.nodes))


def _locate_advice(incidents: list[Row], config: Path | None, given: str, store: str) -> None:
    options = options_for(config, store if given or not config else "")
    for row in incidents:
        row["closes_when"] = row["closes_when"] and located(row["closes_when"], options)


def _tell_of(damage: list[Finding]) -> None:
    for finding in damage:
        print(f"fleetvet: {printable(finding.message)}", file=sys.stderr)
