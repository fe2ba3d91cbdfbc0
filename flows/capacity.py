"""Whether a server can bear a fleet's workers. One that cannot does not fail: it stops answering."""

from fleetvet.model.config import Config
from fleetvet.records import counted
from fleetvet.support.errors import InputError
from fleetvet.tasks.about import About
from fleetvet.tasks.registry import worker_nodes

_SQLITE_REQUESTS = 100  # that Prefect lets in at once. It counts websockets, of which a worker holds one and a run two.
_SPARE_REQUESTS = 16  # for the UI, the head's flows, and the calls themselves
_FILES_PER_WORKER, _SPARE_FILES = 4, 256
_POSTGRESQL = "PREFECT_SERVER_DATABASE_CONNECTION_URL=postgresql+asyncpg://USER:PASSWORD@HOST/prefect"


def check_capacity(config: Config, server: About | None) -> str:
    nodes = len(worker_nodes(config))
    workers, running = nodes + 1, min(nodes, config.verify.at_once if config.verify else 0)
    needs_postgresql = workers + 2 * running + _SPARE_REQUESTS > _SQLITE_REQUESTS
    files, told = _FILES_PER_WORKER * (workers + running) + _SPARE_FILES, counted(workers, "worker")
    if server is None:
        needs = f"{'PostgreSQL and ' * needs_postgresql}{files:,} open files"
        return f"for {told} the server needs {needs}; only that of fleetvet serve can be asked"
    if needs_postgresql and server.on_sqlite:
        raise InputError(
            f"with {told}, a server on SQLite stops answering; give fleetvet serve {_POSTGRESQL}, "
            "or reach the nodes with another verify.launcher"
        )
    if 0 <= server.most_files < files:
        raise InputError(
            f"{told} need {files:,} open files, and the server may have {server.most_files:,}; "
            "raise LimitNOFILE in its systemd unit, or its hard limit in /etc/security/limits.conf"
        )
    return f"{'SQLite' if server.on_sqlite else 'PostgreSQL'} can bear {told}"
