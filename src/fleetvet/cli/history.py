"""`fleetvet history`."""

from typing import Annotated, Any

import typer

from fleetvet.cli.options import ConfigFile, StoreUrl, names_in, open_store
from fleetvet.records import name_device
from fleetvet.support.times import minute

_DONE = {"change": "changed", "clearance": "cleared", "retirement": "retired", "release": "released"}
_DONE |= {"swap": "swapped", "rename": "renamed"}


def history(
    nodes: Annotated[str, typer.Argument(help="A node, a node set, or a device's serial or UUID.")],
    last: Annotated[int, typer.Option(min=1, help="How many runs of each to show.")] = 30,
    config: ConfigFile = None,
    store: StoreUrl = "",
) -> None:
    """Show nodes or a device over time, with the evidence behind each finding."""
    from fleetvet.cli.terminal import COLOURS, new_table, plain, show
    from fleetvet.model.incidents import as_identity
    from fleetvet.state.history import history_of
    from fleetvet.state.loading import newest_state
    from fleetvet.store.files import Damaged

    opened, names, damage = open_store(config, store), names_in(nodes), list[Damaged]()
    state = newest_state(opened, runs := opened.runs())
    events = [event for event in (*state.events, *opened.events(damage, state.records)) if event.kind in _DONE]
    actions = opened.actions(damage)
    for name, nights in history_of(opened, runs, state, names, last).items():
        hosts, rows = {night.node for night in nights}, []
        for night in nights:
            loss = ""
            if worst := night.worst:
                loss = f"{worst['score']:.1%} {name_device(worst['device_kind'], worst['device'])} {worst['benchmark']}"
            lines = [*(line for finding in night.findings for line in _lines(finding)), *filter(None, [night.damage])]
            verdict = plain(night.verdict, COLOURS[night.verdict]) if night.verdict else plain("unreadable")
            cells = (night.node, minute(night.measured_at), " ".join(loss.split()), "\n".join(lines))
            rows.append((night.as_of, 1, verdict, *cells))
        for event in events:
            is_ours = name in hosts or event.kind != "swap" or as_identity(name) in event.identities
            if is_ours and (own := hosts.intersection(event.nodes)) and (len(nights) < last or event.at >= rows[0][0]):
                who = event.part if event.kind == "change" else event.by and f"by {event.by}"
                rows.append(
                    (event.at, 0, plain(_DONE[event.kind]), min(own), "", "", f"{who}{': ' * bool(who)}{event.reason}")
                )
        for action in actions:
            if action.node in hosts and (len(nights) < last or action.at >= rows[0][0]):
                rows.append((action.at, 0, plain(action.title), action.node, "", "", action.details))
        table = new_table("As of (UTC)", "Verdict", "Node", "Measured", "Largest loss", "Findings")
        for moment, _, verdict, *texts in sorted(rows, key=lambda row: row[:2]):
            table.add_row(minute(moment), verdict, *map(plain, texts))
        show(table, *[""] * (name != names[-1]))
    show(*map(str, damage))


def _lines(finding: dict[str, Any]) -> list[str]:
    facts = {"threshold": finding["threshold"], "evidence": finding["evidence"], "waived": finding["waiver"]}
    lines = (f"  {name}: {fact}" for name, fact in facts.items() if fact)
    return [f"{finding['severity']}: {finding['message']}", *lines]
