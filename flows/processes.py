"""Servers and workers that we start, and that must not outlive us."""

import os
import signal
import socket
import subprocess
import sys
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any

import httpx

_START_SECONDS = 300  # the first start migrates a database
_STOP_SECONDS = 20
# Reads the child's pid, then waits for its stdin to close, as it does however we exit. It then stops the process group.
_WATCHDOG = f"""
trap '' TERM; read process; read _; kill -TERM 0; left={_STOP_SECONDS}
while kill -0 "$process" && [ $((left -= 1)) -ge 0 ]; do sleep 1; done; kill -KILL 0
"""


@contextmanager
def run_child(command: Sequence[str], **options: Any) -> Iterator["subprocess.Popen[bytes]"]:
    """Run a child that ends when we do. Its own process group shields it from Ctrl-C, so we choose what stops first."""
    quiet: dict[str, Any] = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    with subprocess.Popen(["sh", "-c", _WATCHDOG], stdin=subprocess.PIPE, text=True, process_group=0, **quiet) as dog:
        process = subprocess.Popen(command, stdin=subprocess.DEVNULL, process_group=dog.pid, **options)
        try:
            print(process.pid, file=dog.stdin, flush=True)
            yield process
        finally:
            process.terminate()
            try:
                with suppress(subprocess.TimeoutExpired):
                    process.wait(_STOP_SECONDS)
            finally:
                os.killpg(dog.pid, signal.SIGKILL)
                process.wait()


def server_command(listener: socket.socket) -> list[str]:
    return [sys.executable, "-P", "-m", "fleetvet.flows.server", str(listener.fileno())]


def comes_up(server: "subprocess.Popen[bytes]", api_url: str) -> bool:
    give_up = time.monotonic() + _START_SECONDS
    with httpx.Client(trust_env=False) as client:  # the server is local, so ignore proxy settings
        while server.poll() is None and time.monotonic() < give_up:
            with suppress(httpx.TransportError):
                if not client.get(f"{api_url}/health").is_server_error:
                    return True
            time.sleep(0.05)
    return False
