"""The long-lived processes: a worker, and a server with its worker."""

import os
import resource
import shlex
import signal
import socket
import sys
import time
from contextlib import suppress
from pathlib import Path
from typing import NoReturn

from prefect.settings import PREFECT_API_AUTH_STRING, PREFECT_API_URL, get_current_settings, temporary_settings

from fleetvet.flows.access import AUTH_VARIABLE, PASSWORD_FILE, Served, announced, kept_password
from fleetvet.flows.capacity import check_capacity
from fleetvet.flows.deploy import deploy, deployable
from fleetvet.flows.launch import require_server, signed_in
from fleetvet.flows.processes import comes_up, run_child, server_command
from fleetvet.support.errors import InputError
from fleetvet.support.nodesets import is_plain
from fleetvet.tasks.about import PAGES, About
from fleetvet.tasks.registry import CONFIG_VARIABLE, HEAD_QUEUE, create_pool, queue_of, worker_nodes
from fleetvet.verify.remote import NODE_VARIABLE, this_node

_EVERYWHERE = {"0.0.0.0": "127.0.0.1", "::": "::1"}  # and the address of loopback in that family
WORKER_SETTINGS = {"PREFECT_WORKER_QUERY_SECONDS": "1", "PREFECT_WORKER_HEARTBEAT_SECONDS": "300"}
_MOST_FILES = 1 << 16


def become_worker(node: str, head: bool, config: Path | None) -> NoReturn:
    with signed_in():
        require_server()
        command, env = _prepare_worker(node or this_node(), head, config)
    os.execve(command[0], command, env)


def serve(path: Path, host: str, port: int) -> None:
    """Run a Prefect server and the head's worker until a signal stops them."""
    settings, config = get_current_settings(), deployable(path)
    check_capacity(config, About.of(settings, _allow_many_files()))
    (home := settings.home.absolute()).mkdir(0o700, parents=True, exist_ok=True)
    given = settings.server.api.auth_string and settings.server.api.auth_string.get_secret_value()
    served = _addresses(host, port, given or kept_password(home))
    api_url = served.api_urls[0]
    for number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
        signal.signal(number, lambda *_: sys.exit(0))
    os.environ["PREFECT_UI_URL"] = served.ui_url
    with (
        _bind(host, port) as listener,
        announced(home, served),
        temporary_settings({PREFECT_API_URL: api_url, PREFECT_API_AUTH_STRING: served.password}),
        run_child(
            [*server_command(listener), str(path.absolute())],
            env=_server_env(home, served, len(worker_nodes(config))),
            pass_fds=[listener.fileno()],
        ) as server,
    ):
        listener.close()  # or the port would go on taking connections after the server's death
        if not comes_up(server, api_url):
            raise InputError("the Prefect server did not start; see its output above")
        require_server()
        deploy(path)
        command, env = _prepare_worker(this_node(), True, path)
        with run_child(command, env=env) as worker:
            shown = f"that `cat {shlex.quote(str(home / PASSWORD_FILE))}` shows"
            print(f"Sign in with the password {f'in {AUTH_VARIABLE}' if given else shown}.")
            print(f"The fleet's state and its reports are at {served.ui_url}{PAGES}/")
            print(f"fleetvet is serving at {served.ui_url}. Stop it with Ctrl-C.", flush=True)
            while server.poll() is None and worker.poll() is None:
                time.sleep(0.5)
            raise InputError(f"the {'worker' if server.poll() is None else 'server'} stopped; see its output above")


def _allow_many_files() -> int:
    """systemd and most shells allow 1,024, but let a process ask for more. Children inherit the limit."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    with suppress(ValueError, OSError):
        resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, min(hard, _MOST_FILES)), hard))
    return resource.getrlimit(resource.RLIMIT_NOFILE)[0]


def _bind(host: str, port: int) -> socket.socket:
    """The server listens once it is ready."""
    listener = socket.socket(socket.AF_INET6 if ":" in host else socket.AF_INET)
    try:
        listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        listener.bind((host, port))
    except OSError as error:
        listener.close()
        raise InputError(f"cannot listen on {host}:{port}: {error.strerror}") from error
    return listener


def _addresses(host: str, port: int, password: str) -> Served:
    names = [_EVERYWHERE.get(host, host)]
    names += ["localhost"] * (names[0] in _EVERYWHERE.values())
    names += [socket.gethostname(), _full_name()] if host in _EVERYWHERE else []
    urls = [f"http://{f'[{name}]' if ':' in name else name}:{port}" for name in names]
    ui_url = os.environ.get("PREFECT_UI_URL", "").rstrip("/") or urls[-1 if host in _EVERYWHERE else 0]
    return Served([f"{url}/api" for url in urls], ui_url, password)


def _full_name() -> str:
    name = socket.getfqdn()
    return socket.gethostname() if name.startswith("localhost") else name


def _server_env(home: Path, served: Served, workers: int) -> dict[str, str]:
    defaults = {
        "PREFECT_SERVER_UI_API_URL": "/api",  # works under any host name, and through a tunnel
        "PREFECT_SERVER_API_CORS_ALLOWED_ORIGINS": served.ui_url,  # else any web page may use the API
        "PREFECT_SERVER_UI_STATIC_DIRECTORY": str(home / "ui"),  # else in site-packages, which may be read-only
        "PREFECT_SERVER_SERVICES_DB_VACUUM_ENABLED": "events,flow_runs",  # else runs are kept for ever
        # Workers that wait at a bell poll as rarely as this allows: together, two or three times a second.
        "PREFECT_SERVER_SERVICES_FOREMAN_WORK_QUEUE_LAST_POLLED_TIMEOUT_SECONDS": str(max(60, workers)),
        # When all workers ask at once, a queue for the database costs less than errors and retries.
        "PREFECT_SERVER_DATABASE_SQLALCHEMY_POOL_TIMEOUT": "55",
        # A restart would lose leases kept in memory, and the slot of a run that it interrupted would never be freed.
        "PREFECT_SERVER_CONCURRENCY_LEASE_STORAGE": "prefect.server.concurrency.lease_storage.filesystem",
    }
    return defaults | _client_env() | {AUTH_VARIABLE: served.password}


def _client_env() -> dict[str, str]:
    """Our environment, with the server that we have found and its password."""
    api = get_current_settings().api
    password = {"PREFECT_API_AUTH_STRING": api.auth_string.get_secret_value()} if api.auth_string else {}
    return (
        os.environ
        | {"PREFECT_API_URL": api.url or "", "PREFECT_HOME": str(get_current_settings().home.absolute())}
        | password
    )


def _prepare_worker(node: str, head: bool, config: Path | None) -> tuple[list[str], dict[str, str]]:
    """Returns its command, and the environment that its runs inherit."""
    if not is_plain(node):
        raise InputError(f"{node!r} is not a host name")
    queues = [queue_of(node), *[HEAD_QUEUE] * head]
    create_pool(queues)
    env = WORKER_SETTINGS | _client_env() | {NODE_VARIABLE: node}
    env |= {CONFIG_VARIABLE: str(config.absolute())} if config else {}
    return [sys.executable, "-P", "-m", "fleetvet.flows.worker", node, *queues], env
