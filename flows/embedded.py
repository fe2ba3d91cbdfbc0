"""Starts a private Prefect server for a command that has none configured.

Prefect's own temporary server outlives a killed command, and restarts endlessly if its database cannot be written.
"""

import atexit
import errno
import fcntl
import os
import shutil
import socket
import tempfile
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path

from fleetvet.flows.access import AUTH_VARIABLE
from fleetvet.flows.processes import comes_up, run_child, server_command
from fleetvet.support.errors import InputError

_DATABASE = "prefect.db"
_LEAST_ROOM = 4 << 20  # free bytes below which the disk counts as full; SQLite frees a little after a failed write


def start_server(home: Path, password: str, meanwhile: Callable[[], object]) -> str:
    """Returns the API's URL. The server stops when this process ends, after Prefect has sent its last logs."""
    home.mkdir(0o700, parents=True, exist_ok=True)
    unfinished = home / "fleetvet.first-start"
    with open(home / "fleetvet.lock", "w") as lock:
        # Two servers that migrate one new database at once break it. A server keeps the lock if we are killed.
        fcntl.flock(lock, fcntl.LOCK_EX)
        was_interrupted = unfinished.exists()
        if not (home / _DATABASE).exists():
            unfinished.touch()
        try:
            url = _start(home, password, lock.fileno(), meanwhile)
        except InputError:
            if not was_interrupted or _is_full(home):
                raise
            for file in home.glob(f"{_DATABASE}*"):  # a half-migrated database can never be completed
                file.replace(file.with_name(f"unfinished-{file.name}"))
            url = _start(home, password, lock.fileno(), meanwhile)
        unfinished.unlink(missing_ok=True)
        fcntl.flock(lock, fcntl.LOCK_UN)
    return url


def broken_server(home: Path, cause: str) -> InputError:
    cause = os.strerror(errno.ENOSPC) if _is_full(home) else cause
    return InputError(f"{home}: the embedded Prefect server failed: {cause}; PREFECT_HOME names its folder")


def _start(home: Path, password: str, lock: int, meanwhile: Callable[[], object]) -> str:
    with socket.socket() as port, tempfile.TemporaryFile() as log, ExitStack() as stack:
        port.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{port.getsockname()[1]}/api"
        env, kept = os.environ | {AUTH_VARIABLE: password}, (lock, port.fileno())
        server = stack.enter_context(run_child(server_command(port), env=env, stdout=log, stderr=log, pass_fds=kept))
        meanwhile()
        if not comes_up(server, url):
            log.seek(0)
            errors = [line for line in log.read().decode(errors="replace").splitlines() if "Error: " in line]
            raise broken_server(home, errors[-1] if errors else "it did not start")
        atexit.register(stack.pop_all().close)
    return url


def _is_full(home: Path) -> bool:
    return shutil.disk_usage(home).free < _LEAST_ROOM
