"""When a node was last reset or repaired without a reboot. Its kernel log still has the errors from before."""

import os
import time
from contextlib import suppress
from pathlib import Path

from fleetvet.support.atomic import write_text
from fleetvet.support.errors import InputError

FOLDER_VARIABLE = "FLEETVET_NODE_STATE"


def last_reset(node: str) -> float | None:
    """In seconds since the epoch. A time in the future would hide new errors, so it does not count."""
    with suppress(OSError, ValueError, InputError):
        if (moment := float(_file_of(node).read_text())) <= time.time():
            return moment
    return None


def acknowledge_reset(node: str, moment: float | None = None) -> None:
    """Record a reset at `moment`, or now. Raises OSError."""
    if (moment := moment or time.time()) > (last_reset(node) or 0):
        write_text(_file_of(node), f"{moment!r}\n")


def pass_on_reset(node: str, moment: float | None) -> None:
    """Record the node's last change for `fleetvet health`, but only if the site has made the folder for it."""
    if moment and _file_of(node).parent.is_dir():
        with suppress(OSError):
            acknowledge_reset(node, moment)


def _file_of(node: str) -> Path:
    if "/" in node:
        raise InputError(f"{node!r} is not a node's name")
    return Path(os.environ.get(FOLDER_VARIABLE) or "/var/lib/fleetvet-node", f"{node}.reset")
