"""`fleetvet baseline`."""

from datetime import UTC, datetime
from pathlib import Path
from typing import Annotated

import typer

from fleetvet.cli.options import ConfigFile, StoreUrl, open_store
from fleetvet.support.errors import InputError
from fleetvet.support.users import user_name

app = typer.Typer(no_args_is_help=True, help="List, compare, promote and export the store's baselines.")

Number = Annotated[int | None, typer.Argument(help="A baseline's number.", show_default="the one in force")]
Group = Annotated[str | None, typer.Option(help="One peer group.", show_default="all")]


@app.command("list")
def list_baselines(config: ConfigFile = None, store: StoreUrl = "") -> None:
    """List every proposal, and which are in force."""
    from fleetvet.cli.terminal import new_table, plain, show
    from fleetvet.store.baselines import ADDED, latest_promotions
    from fleetvet.store.files import Damaged

    opened, damage = open_store(config, store), list[Damaged]()
    promotions = latest_promotions(opened, damage)
    table = new_table("Baseline", "Proposed", "Peer group", "Nodes", "State")
    for record in opened.records("baselines", damage):
        for group, nodes in record["groups"].items():
            promotion = promotions.get(group, {})
            state = f"in force ({promotion['how']})" if promotion.get("baseline") == record["number"] else ""
            state = "its new metrics are in force" if record["number"] in promotion.get(ADDED, ()) else state
            table.add_row(*map(plain, (record["number"], record["as_of"][:16].replace("T", " "), group, nodes, state)))
    show(table)
    if damage:
        raise InputError(f"the list is not whole: {'; '.join(map(str, damage))}")


@app.command("show")
def show_baseline(number: Number = None, group: Group = None, config: ConfigFile = None, store: StoreUrl = "") -> None:
    """Print a baseline's metrics."""
    from fleetvet.cli.terminal import new_table, plain, show
    from fleetvet.model.baseline import levels_of
    from fleetvet.store.baselines import choose

    for name, baseline in choose(open_store(config, store), number, group).items():
        table = new_table("Metric", "Centre")
        for metric, centre in sorted(levels_of(baseline).items()):
            table.add_row(plain(metric), f"{centre:.6g}")
        versions = "".join(f", {version} {value}" for version, value in baseline.versions.items())
        show(f"Peer group {name}: {baseline.name}, from {baseline.nodes} nodes{versions}", table, "")


@app.command()
def diff(
    old: Number = None,
    new: Annotated[int | None, typer.Argument(help="Another's.", show_default="the newest proposal")] = None,
    group: Group = None,
    least: Annotated[float, typer.Option(min=0, help="Leave out changes below this many percent.")] = 1.0,
    config: ConfigFile = None,
    store: StoreUrl = "",
) -> None:
    """Show how one baseline differs from another, largest change first."""
    from fleetvet.cli.terminal import new_table, plain, show
    from fleetvet.model.baseline import shifts_between
    from fleetvet.store.baselines import choose, newest_number

    opened = open_store(config, store)
    before = choose(opened, old, group)
    after = choose(opened, newest_number(opened) if new is None else new, group)
    for name in before | after:
        if name not in before or name not in after:
            show(f"Peer group {name}: only in {(before | after)[name].name}", "")
            continue
        first, second = before[name], after[name]
        shifts = [shift for shift in shifts_between(first, second) if 100 * abs(shift.size) >= least]
        show(
            f"Peer group {name}: from {first.name} to {second.name}, {len(shifts)} metrics moved by {least:g}% or more"
        )
        for version in first.versions | second.versions:
            if first.versions.get(version) != second.versions.get(version):
                show(f"{version}: from {first.versions.get(version, 'none')} to {second.versions.get(version, 'none')}")
        table = new_table("Metric", "Before", "After", "Change")
        for shift in shifts:
            size = "added" if shift.before is None else "gone" if shift.after is None else f"{shift.size:+.1%}"
            table.add_row(plain(shift.metric), *("" if it is None else f"{it:.6g}" for it in shift[1:]), size)
        show(*([table] if shifts else []), "")


@app.command()
def promote(
    number: Annotated[
        int | None, typer.Argument(help="A baseline's number. An older one goes back to it.", show_default="the newest")
    ] = None,
    group: Group = None,
    config: ConfigFile = None,
    store: StoreUrl = "",
) -> None:
    """Put a baseline in force from the next run on."""
    from fleetvet.cli.terminal import show
    from fleetvet.store import baselines

    opened = open_store(config, store)
    number = baselines.newest_number(opened, group) if number is None else number
    chosen = baselines.choose(opened, number, group)
    baselines.promote(opened, number, list(chosen), baselines.BY_A_PERSON, datetime.now(UTC), user_name())
    for name, baseline in chosen.items():
        show(f"Baseline {number} is in force for peer group {name}.")
        show(*(f"It accepts a loss of {loss:.1%} with {version}." for version, loss in baseline.accepted.items()))


@app.command()
def export(
    number: Number = None,
    group: Annotated[str | None, typer.Option(help="The peer group, where there are several.")] = None,
    out: Annotated[Path | None, typer.Option(help="The file to write.", show_default="standard output")] = None,
    config: ConfigFile = None,
    store: StoreUrl = "",
) -> None:
    """Write a baseline as SuperBench's baseline.json."""
    from fleetvet.model.baseline import baseline_json
    from fleetvet.store.baselines import choose
    from fleetvet.support.atomic import write_text

    chosen = choose(open_store(config, store), number, group)
    if len(chosen) > 1:
        raise InputError(
            f"a baseline.json holds one peer group; choose with --group from {', '.join(map(repr, chosen))}"
        )
    text = baseline_json(next(iter(chosen.values())).values)
    if out:
        write_text(out, text)
    else:
        print(text, end="")
