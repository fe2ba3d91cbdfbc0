"""Running a flow from the command line, on the embedded server unless one is configured."""

import fcntl
import os
import signal
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from fleetvet import progress
from fleetvet.errors import InputError
from fleetvet.flows.secrets import hide
from fleetvet.publish.digest import Digest
from fleetvet.urls import redact

_DEFAULTS = {
    "PREFECT_SERVER_EPHEMERAL_ENABLED": "true",
    "PREFECT_SERVER_EPHEMERAL_STARTUP_TIMEOUT_SECONDS": "180",  # the first start migrates a database
    "PREFECT_LOGGING_HANDLERS_CONSOLE_LEVEL": "CRITICAL",  # the terminal is ours; logs still reach the server
}


def run_nightly(**parameters: Any) -> Digest:
    with prefect_server():
        from fleetvet.flows.nightly import nightly

        return _run(nightly, parameters)


def run_after_change(**parameters: Any) -> Digest:
    with prefect_server():
        from fleetvet.flows.after_change import after_change

        return _run(after_change, parameters)


def _run(flow: Any, parameters: dict[str, Any]) -> Digest:
    digest: Digest = flow(**{name: hide(value) for name, value in parameters.items()}, return_state=True).result()
    return digest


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
    for name, value in _DEFAULTS.items():
        os.environ.setdefault(name, value)
    progress.begin("Starting Prefect")
    from prefect.client.orchestration import get_client
    from prefect.settings import get_current_settings

    # An ordinary exit stops the embedded server; the default for SIGTERM would leave it running.
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    settings = get_current_settings()
    settings.home.mkdir(parents=True, exist_ok=True)
    with open(settings.home / "fleetvet.lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)  # two servers that migrate one new database at once break it
        with get_client(sync_client=True) as client:
            if error := client.api_healthcheck():
                raise InputError(f"the Prefect server at {redact(str(client.api_url))} does not answer: {error}")
    yield
