"""`fleetvet history` and `fleetvet clear`."""

from datetime import UTC, datetime
from getpass import getuser
from typing import Annotated

import typer

from fleetvet.cli.options import ConfigFile, StoreUrl, open_store
from fleetvet.records import Finding, name_device
from fleetvet.support.errors import InputError


def history(
    node: Annotated[str, typer.Argument(help="The node's name.")],
    last: Annotated[int, typer.Option(min=1, help="How many of the node's runs to show.")] = 30,
    config: ConfigFile = None,
    store: StoreUrl = "",
) -> None:
    """Show one node over time, with the evidence behind each finding."""
    from fleetvet.cli.terminal import COLOURS, new_table, plain, show
    from fleetvet.state.history import history_of
    from fleetvet.store.files import Damaged

    opened = open_store(config, store)
    damage: list[Damaged] = []
    nights, rows = history_of(opened, node, last), []
    for night in nights:
        loss = ""
        if worst := night.worst:
            loss = f"{worst['score']:.1%} {name_device(worst['device_kind'], worst['device'])} {worst['benchmark']}"
        lines = [*(line for finding in night.findings for line in _lines(finding)), *filter(None, [night.damage])]
        verdict = plain(night.verdict, COLOURS[night.verdict]) if night.verdict else plain("unreadable")
        rows.append((night.as_of, verdict, " ".join(loss.split()), "\n".join(lines)))
    rows += [
        (datetime.fromisoformat(it["at"]), plain("cleared"), "", f"by {it['by']}: {it['reason']}")
        for it in opened.records("clearances", damage)
        if node in it["nodes"] and datetime.fromisoformat(it["at"]) >= rows[0][0]
    ]
    rows += [
        (datetime.fromisoformat(it["at"]), plain("changed"), "", f"{it['part']}: {it['reason']}")
        for it in opened.records("changes", damage)
        if node in it["nodes"] and it["run"] >= nights[0].run
    ]
    table = new_table("As of (UTC)", "Verdict", "Largest loss", "Findings")
    for moment, verdict, loss, findings in sorted(rows, key=lambda row: (row[0], row[1].plain != "changed")):
        table.add_row(f"{moment:%Y-%m-%d %H:%M}", verdict, plain(loss), plain(findings))
    show(table, *map(str, damage))


def clear(
    nodes: Annotated[str, typer.Argument(help="A node, or a node set such as gpu[01-04].")],
    reason: Annotated[str, typer.Option(help="What was done about it; kept in the node's history.")],
    config: ConfigFile = None,
    store: StoreUrl = "",
) -> None:
    """Close a node's correctness failures, which a clean run alone leaves open."""
    from fleetvet.cli.terminal import show
    from fleetvet.state import recall
    from fleetvet.support.nodesets import expand, fold

    opened = open_store(config, store)
    try:
        asked = expand(nodes)
    except ValueError as error:
        raise InputError(str(error)) from error
    failed = {failure.finding.node for failure in recall.open_failures(opened)[0]}
    if not (cleared := [node for node in asked if node in failed]):
        raise InputError(f"{opened.url}: {nodes} has no open correctness failure")
    recall.clear(opened, cleared, reason, datetime.now(UTC), getuser())
    show(f"Cleared {fold(cleared)}. The next run judges its new evidence alone.")


def _lines(finding: Finding) -> list[str]:
    facts = {"threshold": finding.threshold, "evidence": finding.evidence, "waived": finding.waiver}
    return [f"{finding.severity}: {finding.message}", *(f"  {name}: {fact}" for name, fact in facts.items() if fact)]
