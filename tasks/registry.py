"""What fleetvet keeps on a Prefect server, and under which names."""

import os
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from prefect.blocks.system import Secret
from prefect.client.orchestration import SyncPrefectClient, get_client
from prefect.client.schemas.actions import WorkPoolCreate, WorkPoolUpdate
from prefect.client.schemas.objects import WorkPool, WorkQueueStatus
from prefect.exceptions import ObjectAlreadyExists, ObjectNotFound

from fleetvet.diagnose.inputs import Inputs
from fleetvet.model.config import Config, load_config
from fleetvet.model.config.operation import Verify
from fleetvet.support.errors import InputError

POOL = "fleetvet"
HEAD_QUEUE = "head"
VERIFY_NODE = "fleetvet-verify-node/verify-node"
CONFIG_VARIABLE = "FLEETVET_CONFIG"
_POLL = "fleetvet_poll_seconds"
_POLLS_A_SECOND = 10  # by all workers together
_LONGEST_POLL = 30  # seconds; the server gives a queue up after 60
_BLOCK = "fleetvet-configuration"
_SECRET: Any = Secret  # its methods are typed as both plain and async


def queue_of(node: str) -> str:
    return f"node-{node}"


def has_worker(client: SyncPrefectClient, queue: str) -> bool:
    try:
        return client.read_work_queue_by_name(queue, POOL).status == WorkQueueStatus.READY
    except ObjectNotFound:
        return False


def worker_nodes(config: Config) -> list[str]:
    return config.verified_nodes if config.verify and config.verify.launcher == "prefect" else []


def create_pool(queues: Sequence[str] = ()) -> None:
    """A worker polls none of its queues while one of them is missing."""
    with get_client(sync_client=True) as client:
        with suppress(ObjectAlreadyExists):
            client.create_work_pool(WorkPoolCreate(name=POOL, type="process", base_job_template=_job_template(0)))
        for queue in queues:
            with suppress(ObjectAlreadyExists):
                client.create_work_queue(queue, work_pool_name=POOL)


def poll_seconds_of(pool: WorkPool | None) -> float:
    """How often a worker without a bell polls. It is kept in the pool, which workers read at each heartbeat."""
    given = pool and pool.base_job_template.get("job_configuration", {}).get(_POLL)
    return min(max(given, 1), _LONGEST_POLL) if isinstance(given, int | float) else 1


def _job_template(workers: int) -> dict[str, Any]:
    """It has no variables, so the UI offers none."""
    seconds = min(max(round(workers / _POLLS_A_SECOND), 1), _LONGEST_POLL)
    return {"job_configuration": {_POLL: seconds}, "variables": {"type": "object", "properties": {}}}


def register(path: Path, config: Config) -> None:
    """Nodes read the `verify` section from here, so that no run's parameters say what they run."""
    verify = (config.verify or Verify()).model_dump(mode="json")
    value = {"path": str(path.absolute()), "verify": verify, "notify": config.notify, "faults": config.faults}
    if value != registered():
        _SECRET(value=value).save(_BLOCK, overwrite=True)
    template = _job_template(len(worker_nodes(config)))
    with get_client(sync_client=True) as client, suppress(ObjectNotFound):
        if client.read_work_pool(POOL).base_job_template != template:
            client.update_work_pool(POOL, WorkPoolUpdate(base_job_template=template))


def registered() -> dict[str, Any] | None:
    try:
        return dict(_SECRET.load(_BLOCK).get())
    except ValueError:
        return None


def is_registered(settings: Verify) -> bool:
    return (registered() or {}).get("verify") == settings.model_dump(mode="json")


def deployed_inputs() -> Inputs:
    """Read anew for each run, so that only a new schedule needs another `fleetvet deploy`."""
    path = Path(os.environ.get(CONFIG_VARIABLE) or required_registration()["path"])
    config = load_config(path)
    register(path, config)
    return Inputs.read(config, path)


def required_registration() -> dict[str, Any]:
    if (value := registered()) is None:
        raise InputError("the Prefect server has no configuration; run fleetvet deploy --config FILE")
    return value
