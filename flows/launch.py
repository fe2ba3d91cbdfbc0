"""Running a flow from the command line, on the embedded server unless one is configured."""

import logging
import os
import signal
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Any

from fleetvet.flows.access import find_served, new_password
from fleetvet.support import progress
from fleetvet.support.errors import InputError, cause_of
from fleetvet.support.urls import redact, redact_all

if TYPE_CHECKING:
    from fleetvet.pipeline import Run
    from fleetvet.publish.digest import Digest


def run_flow(run: "Run", config: Path | None, options: dict[str, Any]) -> "Digest":
    """`config` and `options` are only shown in the UI: the command has read its files, which may be pipes."""
    with prefect_server():
        import httpx
        from prefect import flow
        from prefect.runtime import flow_run

        from fleetvet.flows.judge import BROKEN, judge, name_after_change, name_fabric, name_nightly
        from fleetvet.tasks.notify import notify

        names = {"after-change": name_after_change, "fabric": name_fabric, "nightly": name_nightly}
        kind = "after-change" if run.change else "fabric" if run.fabric_nodes else "nightly"

        @flow(name=f"fleetvet-{kind}", flow_run_name=names[kind], persist_result=False)
        def from_the_command_line(config: str, options: dict[str, Any]) -> Any:
            try:
                return judge(run)
            except Exception as error:
                notify(run.config.notify, BROKEN, f"{flow_run.name}: {error}", flow_run.id)
                raise

        try:
            from_the_command_line(str(config.absolute()) if config else "", redact_all(options))
        except httpx.HTTPError as error:
            if not run.digest:
                raise
            run.digest.notes.append(f"The Prefect server has not heard that this run ended: {_what_failed(error)}.")
    assert run.digest
    return run.digest


def _what_failed(error: Exception) -> str:
    response = getattr(error, "response", None)
    return f"status {response.status_code}" if response else cause_of(error)


@contextmanager
def signed_in() -> Iterator[None]:
    """Uses the server that `serve` runs for this user, and its password, unless another is configured."""
    import httpx
    from prefect import settings

    current, changes = settings.get_current_settings(), dict[Any, str]()
    url, served = (current.api.url or "").rstrip("/"), find_served(current.home)
    if served and (not url or url in served.api_urls):
        changes = {settings.PREFECT_API_URL: url or served.api_urls[0], settings.PREFECT_UI_URL: served.ui_url}
        changes |= {} if current.api.auth_string else {settings.PREFECT_API_AUTH_STRING: served.password}
    try:
        with settings.temporary_settings(changes):
            yield
    except httpx.HTTPError as error:
        raise InputError(f"the Prefect server failed: {_what_failed(error)}") from error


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
        hint = (
            "set PREFECT_API_AUTH_STRING to its password"
            if error.response.status_code == 401
            else "its URL must end in /api"
        )
        raise InputError(f"the Prefect server at {redact(url)} says {error.response.status_code}; {hint}") from error
    return redact(url)


@contextmanager
def prefect_server() -> Iterator[None]:
    # The terminal is ours; logs still reach the server.
    for name in ("HANDLERS_CONSOLE", "INTERNAL"):
        os.environ.setdefault(f"PREFECT_LOGGING_{name}_LEVEL", "CRITICAL")
    logging.raiseExceptions = False  # for logs that a restarting server does not take
    progress.begin("Starting Prefect")
    with signed_in(), _any_server():
        yield


@contextmanager
def _any_server() -> Iterator[None]:
    import httpx
    from prefect.settings import (
        PREFECT_API_AUTH_STRING,
        PREFECT_API_URL,
        PREFECT_CLIENT_RETRY_EXTRA_CODES,
        PREFECT_UI_URL,
        get_current_settings,
        temporary_settings,
    )

    from fleetvet.flows.embedded import broken_server, start_server

    # An ordinary exit takes the run out of the store's staging folder, and tells the server.
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    settings = get_current_settings()
    if given := settings.api.url:
        require_server()
    import_flows = partial(import_module, "fleetvet.flows.judge")  # it takes half as long as the server's start
    try:
        changes: dict[Any, Any] = {}
        if not given:
            url = start_server(settings.home, password := new_password(), import_flows)
            changes = {PREFECT_API_URL: url, PREFECT_API_AUTH_STRING: password, PREFECT_UI_URL: ""}
            changes[PREFECT_CLIENT_RETRY_EXTRA_CODES] = set()  # its errors do not pass: its disk is full
        with temporary_settings(changes):
            yield
    except httpx.HTTPError as error:
        cause = _what_failed(error)
        if not given:
            raise broken_server(settings.home, cause) from error
        raise InputError(f"the Prefect server at {redact(given)} failed during the run: {cause}") from error
