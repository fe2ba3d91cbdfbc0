"""What fleetvet keeps on a Prefect server, and under which names."""

import os
from pathlib import Path
from typing import Any

from prefect.blocks.system import Secret
from prefect.client.orchestration import SyncPrefectClient
from prefect.client.schemas.objects import WorkQueueStatus
from prefect.exceptions import ObjectNotFound

from fleetvet.diagnose.inputs import Inputs
from fleetvet.model.config import Config, load_config
from fleetvet.model.config.operation import Verify
from fleetvet.support.errors import InputError

POOL = "fleetvet"
HEAD_QUEUE = "head"
VERIFY_NODE = "fleetvet-verify-node/verify-node"
CONFIG_VARIABLE = "FLEETVET_CONFIG"
_BLOCK = "fleetvet-configuration"
_SECRET: Any = Secret  # its methods are typed as both plain and async


def queue_of(node: str) -> str:
    return f"node-{node}"


def has_worker(client: SyncPrefectClient, queue: str) -> bool:
    try:
        return client.read_work_queue_by_name(queue, POOL).status == WorkQueueStatus.READY
    except ObjectNotFound:
        return False


def register(path: Path, config: Config) -> None:
    """Nodes read the `verify` section from here, so that no run's parameters say what they run."""
    verify = (config.verify or Verify()).model_dump(mode="json")
    value = {"path": str(path.absolute()), "verify": verify, "notify": config.notify}
    if value != registered():
        _SECRET(value=value).save(_BLOCK, overwrite=True)


def registered() -> dict[str, Any] | None:
    try:
        return dict(_SECRET.load(_BLOCK).get())
    except ValueError:
        return None


def is_registered(settings: Verify) -> bool:
    return (registered() or {}).get("verify") == settings.model_dump(mode="json")


def registered_verify() -> Verify:
    return Verify.model_validate(_required()["verify"])


def deployed_inputs() -> Inputs:
    """Read anew for each run, so that only a new schedule needs another `fleetvet deploy`."""
    path = Path(os.environ.get(CONFIG_VARIABLE) or _required()["path"])
    config = load_config(path)
    register(path, config)
    return Inputs.read(config, path)


def _required() -> dict[str, Any]:
    if (value := registered()) is None:
        raise InputError("the Prefect server has no configuration; run fleetvet deploy --config FILE")
    return value
