"""`fleetvet ticket`."""

from pathlib import Path
from typing import Annotated

import typer

from fleetvet.cli.options import ConfigFile, StoreUrl, names_in
from fleetvet.cli.text import printable


def ticket(
    nodes: Annotated[str, typer.Argument(help="A node, a node set, or a device's serial or UUID.")],
    out: Annotated[Path, typer.Option(metavar="DIR", help="The folder for the archives.")] = Path("fleetvet-tickets"),
    config: ConfigFile = None,
    store: StoreUrl = "",
) -> None:
    """Pack what a vendor needs for each node: serials, figures, raw evidence and history."""
    from fleetvet.model.config import load_config
    from fleetvet.publish.ticket import Tickets
    from fleetvet.store.store import Store

    settings = load_config(config, store=store)
    for number, one in enumerate(Tickets(settings, Store(settings.store)).of(names_in(nodes))):
        path = one.write(out)
        print(*[""] * bool(number), *map(printable, one.lines), "", printable(f"Wrote {path}"), sep="\n")
