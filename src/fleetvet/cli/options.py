"""Options that several commands have."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

if TYPE_CHECKING:
    from fleetvet.store.store import Store

ConfigFile = Annotated[
    Path | None, typer.Option("--config", metavar="FILE", help="The fleet's YAML file. Options replace its keys.")
]
StoreUrl = Annotated[
    str,
    typer.Option("--store", metavar="URL", help="The store: a folder or an fsspec URL.", show_default="fleetvet-store"),
]


def open_store(config: Path | None, url: str) -> "Store":
    from fleetvet.model.config import load_config
    from fleetvet.store.store import Store

    return Store(load_config(config, store=url).store)
