"""What a server that `serve` runs tells of itself, and its bells."""

from contextlib import suppress
from typing import NamedTuple

import httpx
from prefect.client.orchestration import SyncPrefectClient
from prefect.settings import Settings

PAGES = "/fleetvet"  # the path of the reports on the server
ABOUT = "/fleetvet"  # below /api
BELL = "/fleetvet/bells"  # below /api, with a queue's name after it


class About(NamedTuple):
    ui_url: str
    reports: str  # the folder that it serves
    on_sqlite: bool
    most_files: int  # that it may have open

    @classmethod
    def of(cls, settings: Settings, most_files: int, reports: str = "") -> "About":
        database = settings.server.database.connection_url
        on_sqlite = not database or database.get_secret_value().startswith("sqlite")
        return cls((settings.ui_url or "").rstrip("/"), reports, on_sqlite, most_files)


def ring(client: SyncPrefectClient, queue: str) -> None:
    """Tells the queue's worker to poll now. Where no bell rings, its next poll finds the run."""
    with suppress(httpx.HTTPError):
        client.request("POST", f"{BELL}/{queue}")  # type: ignore[arg-type]


def about_server(client: SyncPrefectClient) -> About | None:
    """None for any other server."""
    try:
        return About(**client.request("GET", ABOUT).json())  # type: ignore[arg-type]
    except (httpx.HTTPError, ValueError, TypeError):
        return None
