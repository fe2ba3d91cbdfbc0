"""Running a flow from the command line, on the embedded server unless one is configured."""

import logging
import os
import signal
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from importlib import import_module
from typing import Any

from fleetvet.flows.secrets import hide
from fleetvet.publish.digest import Digest
from fleetvet.support import progress
from fleetvet.support.errors import InputError, cause_of
from fleetvet.support.urls import redact


def run_nightly(**parameters: Any) -> Digest:
    with prefect_server():
        from fleetvet.flows.nightly import nightly

        return _run(nightly, parameters)


def run_after_change(**parameters: Any) -> Digest:
    with prefect_server():
        from fleetvet.flows.after_change import after_change

        return _run(after_change, parameters)


def _run(flow: Any, parameters: dict[str, Any]) -> Digest:
    import httpx

    from fleetvet.tasks.publish import PUBLISHED

    PUBLISHED.set([])
    try:
        digest: Digest = flow(**{name: hide(value) for name, value in parameters.items()}, return_state=True).result()
    except httpx.HTTPError as error:
        if not PUBLISHED.get():
            raise
        digest = PUBLISHED.get()[0]
        digest.notes.append(f"The Prefect server has not heard that this run ended: {_what_failed(error)}.")
    return digest


def _what_failed(error: Exception) -> str:
    response = getattr(error, "response", None)
    return f"status {response.status_code}" if response else cause_of(error)


def require_server() -> str:
    """The URL of the configured server, which answers and lets us in."""
    import httpx
    from prefect.client.orchestration import get_client
    from prefect.settings import get_current_settings

    if not (url := get_current_settings().api.url):
        raise InputError("set PREFECT_API_URL to the server's address, such as http://head:4200/api; or fleetvet serve")
    try:
        with get_client(sync_client=True) as client:
            if error := client.api_healthcheck():
                raise InputError(f"the Prefect server at {redact(url)} does not answer: {error}")
            client.read_work_pools(limit=1)
    except httpx.HTTPStatusError as error:
        hint = "set PREFECT_API_AUTH_STRING" if error.response.status_code == 401 else "its URL must end in /api"
        raise InputError(f"the Prefect server at {redact(url)} says {error.response.status_code}; {hint}") from error
    return redact(url)


@contextmanager
def prefect_server() -> Iterator[None]:
    # The terminal is ours; logs still reach the server.
    for name in ("HANDLERS_CONSOLE", "INTERNAL"):
        os.environ.setdefault(f"PREFECT_LOGGING_{name}_LEVEL", "CRITICAL")
    logging.raiseExceptions = False  # for logs that a restarting server does not take
    progress.begin("Starting Prefect")
    import httpx
    from prefect.settings import PREFECT_API_URL, PREFECT_UI_URL, get_current_settings, temporary_settings

    from fleetvet.flows.embedded import broken_server, start_server

    # An ordinary exit takes the run out of the store's staging folder, and tells the server.
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    settings = get_current_settings()
    if given := settings.api.url:
        require_server()
    import_flows = partial(import_module, "fleetvet.flows.stages")  # it takes half as long as the server's start
    try:
        changes: dict[Any, str] = {}
        if not given:
            changes = {PREFECT_API_URL: start_server(settings.home, import_flows), PREFECT_UI_URL: ""}
        with temporary_settings(changes):
            yield
    except httpx.HTTPError as error:
        cause = _what_failed(error)
        if not given:
            raise broken_server(settings.home, cause) from error
        raise InputError(f"the Prefect server at {redact(given)} failed during the run: {cause}") from error
