"""Registering deployments/prefect.yaml on a server."""

from pathlib import Path
from pkgutil import resolve_name
from typing import Any

from prefect.client.schemas.objects import ConcurrencyLimitConfig
from prefect.client.schemas.schedules import CronSchedule
from prefect.deployments.runner import RunnerDeployment
from prefect.events import DeploymentEventTrigger
from prefect.schedules import Cron
from prefect.types.entrypoint import EntrypointType
from pydantic import ValidationError

from fleetvet.diagnose.inputs import Inputs
from fleetvet.flows.shipped import entries
from fleetvet.model.config import Config
from fleetvet.support.errors import InputError
from fleetvet.support.version import __version__
from fleetvet.tasks.notify import AppriseUrl
from fleetvet.tasks.registry import create_pool, register


def deployable(path: Path) -> Config:
    config = Inputs.load(path).config
    if not config.sources and not config.verify:
        raise InputError(f"{path}: there is nothing to judge; give `sources` or `verify`")
    try:
        CronSchedule(cron=config.schedule.cron, timezone=config.schedule.timezone)
    except ValidationError as error:
        cause = error.errors()[0]["msg"].removeprefix("Value error, ")
        raise InputError(f"{path}: schedule: {cause}") from error
    return config


def deploy(path: Path) -> list[str]:
    """Returns the deployments' names. Repeating it updates them."""
    config = deployable(path)
    create_pool()
    register(path, config)
    AppriseUrl.register_type_and_schema()
    deployments = [_deployment(entry, config) for entry in entries()]
    for deployment in deployments:
        deployment.apply()
    return [deployment.full_name for deployment in deployments]


def _deployment(entry: dict[str, Any], config: Config) -> RunnerDeployment:
    when, limit = config.schedule, entry.get("concurrency_limit")
    return RunnerDeployment.from_flow(
        resolve_name(entry["entrypoint"]),
        name=entry["name"],
        description=entry["description"],
        version=__version__,
        work_pool_name=entry["work_pool"]["name"],
        work_queue_name=entry["work_pool"]["work_queue_name"],
        schedules=[Cron(when.cron, timezone=when.timezone, slug=it["slug"]) for it in entry.get("schedules", [])]
        or None,
        concurrency_limit=limit and ConcurrencyLimitConfig(**limit),
        triggers=[DeploymentEventTrigger(**trigger) for trigger in entry.get("triggers", [])],
        enforce_parameter_schema=entry.get("enforce_parameter_schema", True),
        entrypoint_type=EntrypointType.MODULE_PATH,
    )
