"""The long-lived processes: a worker, and a server with its worker."""

import ipaddress
import os
import signal
import socket
import sys
import time
from pathlib import Path
from typing import NoReturn

from fleetvet.flows.launch import require_server
from fleetvet.flows.processes import comes_up, run_child
from fleetvet.support.errors import InputError
from fleetvet.support.nodesets import is_plain
from fleetvet.verify.remote import NODE_VARIABLE, this_node

AUTH_VARIABLE = "PREFECT_SERVER_API_AUTH_STRING"
_PREFECT = (sys.executable, "-P", "-m", "prefect")
_LEASES_ON_DISK = "prefect.server.concurrency.lease_storage.filesystem"


def become_worker(node: str, head: bool, config: Path | None) -> NoReturn:
    require_server()
    command = _prepare_worker(node or this_node(), head, config)
    # Prefect stops a worker by sending it SIGINT, which a shell's background job would otherwise inherit as ignored.
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    os.execv(command[0], command)


def serve(config: Path, host: str, port: int) -> None:
    """Run a Prefect server and the head's worker until a signal stops them."""
    secret = os.environ.get(AUTH_VARIABLE)
    if not secret and not _is_loopback(host):
        raise InputError(
            f"whoever reaches {host} could run commands on every worker: set {AUTH_VARIABLE} to user:password"
        )
    try:
        socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET).close()
    except OSError as error:
        raise InputError(f"cannot listen on {host}:{port}: {error.strerror}") from error
    address = {"0.0.0.0": "127.0.0.1", "::": "[::1]"}.get(host, f"[{host}]" if ":" in host else host)
    url = f"http://{address}:{port}"
    # Set these before importing Prefect, which reads its settings only once.
    os.environ["PREFECT_API_URL"] = f"{url}/api"
    os.environ.setdefault("PREFECT_SERVER_UI_API_URL", "/api")  # works under any host name, and through a tunnel
    os.environ.setdefault("PREFECT_SERVER_API_CORS_ALLOWED_ORIGINS", url)  # else any web page may use the API
    # A restart would lose leases kept in memory, and the slot of a run that it interrupted would never be freed.
    os.environ.setdefault("PREFECT_SERVER_CONCURRENCY_LEASE_STORAGE", _LEASES_ON_DISK)
    if secret:
        os.environ["PREFECT_API_AUTH_STRING"] = secret
    from fleetvet.flows.deploy import deploy, deployable

    deployable(config)
    for number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
        signal.signal(number, lambda *_: sys.exit(0))
    with run_child([*_PREFECT, "server", "start", f"--host={host}", f"--port={port}"]) as server:
        if not comes_up(server, f"{url}/api"):
            raise InputError("the Prefect server did not start; see its output above")
        require_server()
        deploy(config)
        with run_child(_prepare_worker(this_node(), True, config)) as worker:
            print(f"fleetvet is serving at {url}. Stop it with Ctrl-C.", flush=True)
            while server.poll() is None and worker.poll() is None:
                time.sleep(0.5)
            raise InputError(f"the {'worker' if server.poll() is None else 'server'} stopped; see its output above")


def _prepare_worker(node: str, head: bool, config: Path | None) -> list[str]:
    """Sets the environment that the worker's runs inherit, and returns its command."""
    from fleetvet.flows.deploy import create_pool
    from fleetvet.tasks.registry import CONFIG_VARIABLE, HEAD_QUEUE, POOL, queue_of

    if not is_plain(node):
        raise InputError(f"{node!r} is not a host name")
    queues = [queue_of(node), *[HEAD_QUEUE] * head]
    create_pool(queues)
    os.environ[NODE_VARIABLE] = node
    if config:
        os.environ[CONFIG_VARIABLE] = str(config.absolute())
    served = [f"--work-queue={queue}" for queue in queues]
    fixed = ["--type=process", "--install-policy=never", "--no-create-pool-if-not-found"]
    return [*_PREFECT, "worker", "start", f"--pool={POOL}", f"--name={node}", *fixed, *served]


def _is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"
