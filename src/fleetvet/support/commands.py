"""Running a program that may never end."""

import errno
import os
import random
import re
import shlex
import shutil
import signal
import subprocess
import tempfile
import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import IO

MOST_OUTPUT_BYTES = 1 << 30
_GRACE_SECONDS = 5
SSH_CONNECTION_FAILED = 255
SSH_REFUSALS = ("Host key verification failed", "Permission denied")
SSH_PATIENCE_SECONDS = 90
_LONGEST_PAUSE = 8
# Newer clients leave out the first of these, and name only the port. A session that breaks has other words.
_BEFORE_LOGIN = re.compile(
    r"kex_exchange_identification|banner exchange|^Connection (closed|reset) by \S+ port \d+", re.M
)
# ssh takes the first value that it is given, so the user's options come after what is fixed and before the defaults.
_SSH_FIXED = ("-T", "-oBatchMode=yes", "-oStrictHostKeyChecking=yes", "-oForwardAgent=no", "-oClearAllForwardings=yes")
_SSH_DEFAULTS = ("-oConnectTimeout=20", "-oServerAliveInterval=30", "-oServerAliveCountMax=4")


class NoAnswer(Exception):
    """The message says why, as a clause about the node."""

    def __init__(self, cause: str, status: int | None = None, stderr: str = "") -> None:
        super().__init__(cause)
        self.status = status  # the program's exit status, if it ended by itself
        self.stderr = stderr  # its end


@dataclass
class Deadline:
    at: float  # on the monotonic clock

    @classmethod
    def after(cls, seconds: float) -> "Deadline":
        return cls(time.monotonic() + seconds)

    @property
    def left(self) -> float:
        return max(0.0, self.at - time.monotonic())

    def expire(self) -> None:
        """Whatever waits for it gives up within a second."""
        self.at = 0.0


def output_of(command: Sequence[str], deadline: Deadline, given: bytes = b"") -> str:
    with tempfile.TemporaryFile() as output:
        run_into(output, command, deadline, given)
        return output.read().decode(errors="replace")


def run_into(output: IO[bytes], command: Sequence[str], deadline: Deadline, given: bytes = b"") -> None:
    """Run the command and rewind `output`. An `ssh` that was turned away before it ran anything is tried again."""
    patience, pause = Deadline.after(min(SSH_PATIENCE_SECONDS, deadline.left)), 0.5
    while True:
        try:
            return _run_once(output, command, deadline, given)
        except NoAnswer as error:
            had_no_session = error.status == SSH_CONNECTION_FAILED and not os.fstat(output.fileno()).st_size
            if not (command[0] == "ssh" and had_no_session and _was_turned_away(error.stderr)):
                raise
            time.sleep(min(pause * random.uniform(0.2, 1), patience.left))  # at random, or all would come back at once
            if not (patience.left and deadline.left):
                raise
            pause = min(2 * pause, _LONGEST_PAUSE)


def _was_turned_away(stderr: str) -> bool:
    """sshd drops connections beyond ten that are starting, and a bastion may restart. Neither is about the node.

    A bastion that cannot reach the node says "open failed", and that is about the node.
    """
    return bool(_BEFORE_LOGIN.search(stderr)) and not any(words in stderr for words in ("open failed", *SSH_REFUSALS))


def _run_once(output: IO[bytes], command: Sequence[str], deadline: Deadline, given: bytes) -> None:
    """Uses files, since a stray grandchild could hold a pipe open for ever."""
    with tempfile.TemporaryFile() as source, tempfile.TemporaryFile() as errors:
        require_room()
        source.write(given)
        source.seek(0)
        try:
            process = subprocess.Popen(command, stdin=source, stdout=output, stderr=errors, start_new_session=True)
        except OSError as error:
            raise NoAnswer(f"{command[0]}: {error.strerror}") from error
        try:
            while process.poll() is None:
                if not deadline.left:
                    raise NoAnswer("no answer by the deadline")
                if os.fstat(output.fileno()).st_size > MOST_OUTPUT_BYTES:
                    raise NoAnswer(f"it sent more than {MOST_OUTPUT_BYTES >> 30} GiB")
                with suppress(subprocess.TimeoutExpired):
                    process.wait(min(deadline.left, 0.5))
        finally:
            _stop(process)
        if process.returncode:
            require_room()
            errors.seek(max(0, errors.seek(0, os.SEEK_END) - 2000))
            stderr = errors.read().decode(errors="replace")
            cause = "; ".join(filter(None, stderr[-400:].splitlines()[-3:]))
            raise NoAnswer(cause or f"{command[0]} ended with status {process.returncode}", process.returncode, stderr)
    output.seek(0)


def require_room() -> None:
    """Raise if our temporary folder is full. Call this before blaming a node, whose answer had to fit there."""
    if not shutil.disk_usage(folder := tempfile.gettempdir()).free:
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC), folder)


def _stop(process: "subprocess.Popen[bytes]") -> None:
    """Send SIGTERM first, so that srun cancels its job. A process stuck in a driver survives even SIGKILL."""
    for number in (signal.SIGTERM, signal.SIGKILL):
        if process.poll() is None:
            with suppress(ProcessLookupError, subprocess.TimeoutExpired):
                os.killpg(process.pid, number)
                process.wait(_GRACE_SECONDS)


def ssh_command(options: Sequence[str], destination: str, words: Sequence[str]) -> list[str]:
    """OpenSSH's client, so that the user's keys, known hosts and jump hosts all apply."""
    return ["ssh", *_SSH_FIXED, *options, *_SSH_DEFAULTS, "--", destination, shlex.join(words)]
