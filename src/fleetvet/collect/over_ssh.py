"""Sources such as ssh://{node}/var/lib/superbench/latest: one connection and one archive for each node."""

import errno
import posixpath
import tarfile
import tempfile
import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple
from urllib.parse import urlsplit

from fleetvet.model.config.operation import Ssh
from fleetvet.support import progress
from fleetvet.support.commands import (
    MOST_OUTPUT_BYTES,
    SSH_CONNECTION_FAILED,
    SSH_REFUSALS,
    Deadline,
    NoAnswer,
    run_into,
    ssh_command,
)
from fleetvet.support.errors import InputError
from fleetvet.support.nodesets import is_plain
from fleetvet.support.urls import redact

NODE = "{node}"
_PACK = (  # a shell script; its arguments are the path, its folder and its name
    'if [ -d "$1" ]; then exec tar -C "$1" -chf - .; elif [ -e "$1" ]; then exec tar -C "$2" -chf - "./$3"; fi; '
    'echo "$1: No such file or folder" >&2; exit 2'
)


class Copy(NamedTuple):
    node: str
    url: str  # of the folder on the node
    folder: Path
    error: str  # "" when it arrived


def is_pattern(source: str) -> bool:
    return source.startswith("ssh://") and NODE in source


def on_node(pattern: str, node: str) -> tuple[str, str]:
    """The destination as ssh takes it, and the path."""
    host, _, path = pattern.replace(NODE, node).removeprefix("ssh://").rstrip("/").partition("/")
    return f"ssh://{host}", f"/{path}"


def check_pattern(pattern: str, nodes: Sequence[str]) -> None:
    if not nodes:
        raise InputError(f"{redact(pattern)}: list the nodes under `nodes` in the configuration")
    if invalid := [node for node in nodes if not is_plain(node)]:
        raise InputError(f"{redact(pattern)}: {invalid[0]!r} is not a host name")
    if urlsplit(pattern).password:
        raise InputError(f"{redact(pattern)}: SSH uses your keys, so take the password out")
    if not urlsplit(pattern).path.strip("/"):
        raise InputError(f"{redact(pattern)}: give the folder or file that holds a node's results")


def copy_from_nodes(pattern: str, nodes: Sequence[str], settings: Ssh, into: Path) -> list[Copy]:
    """Each node's files go to `into`/nodes/NAME, with their times."""
    check_pattern(pattern, nodes)
    progress.begin("Collecting over SSH")
    pool = ThreadPoolExecutor(settings.at_once)
    try:
        return list(pool.map(lambda node: _copy(pattern, node, settings, into / "nodes" / node), nodes))
    finally:
        pool.shutdown(cancel_futures=True)


def _copy(pattern: str, node: str, settings: Ssh, folder: Path) -> Copy:
    host, path = on_node(pattern, node)
    parent, name = posixpath.split(path)
    command = ssh_command(settings.options, host, ["sh", "-c", _PACK, "sh", path, parent, name])
    error = ""
    for attempt in range(settings.retries + 1):
        time.sleep(attempt / 2)
        try:
            is_folder = _unpack(command, settings.deadline, folder)
            return Copy(node, host + (path if is_folder else parent), folder, "")
        except (tarfile.TarError, OSError) as failure:
            if isinstance(failure, OSError) and failure.errno in (errno.ENOSPC, errno.EDQUOT):  # our disk is full
                raise OSError(failure.errno, failure.strerror, tempfile.gettempdir()) from failure
            error = f"its archive cannot be unpacked: {failure}"
            break
        except NoAnswer as failure:
            error = str(failure)
            # Status 1 is tar's for a file that changed while it was read.
            if failure.status not in (None, 1, SSH_CONNECTION_FAILED) or any(words in error for words in SSH_REFUSALS):
                break
    return Copy(node, host + path, folder, error)


def _unpack(command: Sequence[str], seconds: float, folder: Path) -> bool:
    """Run the command and unpack its output into `folder`. Return whether the source was a folder."""
    with tempfile.TemporaryFile() as packed:
        run_into(packed, command, Deadline.after(seconds))
        with tarfile.open(fileobj=packed, mode="r:") as archive:
            members = [member for member in archive if member.isfile() or member.isdir() or member.islnk()]
            if sum(member.size for member in members) > MOST_OUTPUT_BYTES:
                raise tarfile.TarError(f"it holds more than {MOST_OUTPUT_BYTES >> 30} GiB")
            archive.extractall(folder, members, filter="data")
    return any(member.name == "." for member in members)
