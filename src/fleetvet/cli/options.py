"""Options that several commands have."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from fleetvet.support.errors import InputError

if TYPE_CHECKING:
    from fleetvet.store.store import Store

ConfigFile = Annotated[
    Path | None, typer.Option("--config", metavar="FILE", help="The fleet's YAML file. Options replace its keys.")
]
StoreUrl = Annotated[
    str,
    typer.Option("--store", metavar="URL", help="The store: a folder or an fsspec URL.", show_default="fleetvet-store"),
]
Sources = Annotated[
    list[str] | None, typer.Argument(metavar="SOURCE", help="Files, folders, globs or fsspec URLs with results.")
]
SpecFile = Annotated[
    str, typer.Option("--spec", metavar="FILE", help="What each node must be, as YAML.", show_default=False)
]
AsJson = Annotated[bool, typer.Option("--json", help="Print JSON.")]
AsOf = Annotated[
    str,
    typer.Option(
        "--as-of", metavar="TIME", help="Judge as of this time, as 2027-01-31T02:00 (UTC).", show_default="now"
    ),
]


def open_store(config: Path | None, url: str) -> "Store":
    from fleetvet.store.store import Store
    from fleetvet.support.urls import absolute

    if config is None:  # the configuration's schema takes as long to import as the answer takes to find
        return Store(absolute(url or "fleetvet-store"))
    from fleetvet.model.config import load_config

    return Store(load_config(config, store=url).store)


def names_in(node_set: str) -> list[str]:
    from fleetvet.support.nodesets import expand

    try:
        return expand(node_set) or [node_set]
    except ValueError as error:
        raise InputError(str(error)) from error
