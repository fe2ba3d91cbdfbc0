"""The server's password, and how a command finds the server that `serve` runs for the same user."""

import fcntl
import json
import os
import secrets
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

from fleetvet.support.errors import InputError

AUTH_VARIABLE = "PREFECT_SERVER_API_AUTH_STRING"
PASSWORD_FILE = "fleetvet-password"
_NOTE = "fleetvet-serve.json"


class Served(NamedTuple):
    api_urls: list[str]  # under which it can be reached from this machine; the first is the one to use
    ui_url: str
    password: str


def new_password() -> str:
    """Prefect's passwords have the form USER:PASSWORD."""
    return f"admin:{secrets.token_hex(16)}"


def kept_password(home: Path) -> str:
    """Made at the first call."""
    with open(path := home / PASSWORD_FILE, "a+", opener=_open_private) as file:
        file.seek(0)
        if not (password := file.read().strip()):
            print(password := new_password(), file=file)
    if ":" not in password or not (password.isascii() and password.isprintable()):
        raise InputError(f"{path}: it must hold one line of ASCII, USER:PASSWORD; delete it to get a new password")
    return password


@contextmanager
def announced(home: Path, served: Served) -> Iterator[None]:
    """The note counts only while it is locked, so the password never goes to whoever takes the port after us."""
    with open(home / _NOTE, "a", opener=_open_private) as file:
        try:
            fcntl.lockf(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except (BlockingIOError, PermissionError) as error:
            raise InputError(f"another fleetvet serve is using {home}; stop it, or set PREFECT_HOME") from error
        try:
            file.truncate(0)
            json.dump(served._asdict(), file)
            file.flush()
            yield
        finally:
            file.truncate(0)


def find_served(home: Path) -> Served | None:
    """Not for the process that announces it, which would lose its lock."""
    with suppress(OSError, ValueError, TypeError), open(home / _NOTE) as file:
        try:
            fcntl.lockf(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
        except (BlockingIOError, PermissionError):
            return Served(**json.load(file)) if _is_private(file.fileno()) else None
    return None


def _open_private(path: str, flags: int) -> int:
    descriptor = os.open(path, flags, 0o600)
    if not _is_private(descriptor):
        os.close(descriptor)
        raise InputError(f"{path}: other users can read or change it; delete it, and a new one is made")
    return descriptor


def _is_private(descriptor: int) -> bool:
    status = os.fstat(descriptor)
    return status.st_uid == os.geteuid() and not status.st_mode & 0o077
