"""The checks of `fleetvet doctor` that ask the Prefect server."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path

from prefect.client.orchestration import get_client
from prefect.client.schemas.schedules import CronSchedule
from prefect.exceptions import ObjectNotFound

from fleetvet.flows.capacity import check_capacity
from fleetvet.flows.deploy import deployable
from fleetvet.flows.launch import require_server
from fleetvet.model.config import Config
from fleetvet.nodes.doctor import Check, examine
from fleetvet.support.advice import command
from fleetvet.support.errors import InputError
from fleetvet.support.nodesets import fold
from fleetvet.tasks.about import about_server
from fleetvet.tasks.notify import Undelivered, deliver, has_text, load_notifier
from fleetvet.tasks.registry import HEAD_QUEUE, has_worker, queue_of, registered, worker_nodes


def examine_server(path: Path | None, config: Config, send_test: bool = False) -> Iterator[Check]:
    yield (server := examine("server", require_server))
    if not server.ok or not path:
        return
    yield examine("deployments", partial(_check_deployments, path))
    yield examine("capacity", partial(_check_capacity, config))
    yield examine("workers", partial(_check_workers, config))
    for name in config.notify:
        yield examine("notify", partial(_check_notifier, name, send_test))


def _check_deployments(path: Path) -> str:
    wanted, advice = deployable(path).schedule, f"run {command('deploy', '--config', str(path))}"
    try:
        with get_client(sync_client=True) as client:
            nightly = client.read_deployment_by_name("fleetvet-nightly/nightly")
    except ObjectNotFound as error:
        raise InputError(f"there are none; {advice}") from error
    if (deployed := (registered() or {}).get("path")) not in (None, str(path.absolute())):
        raise InputError(f"they use {deployed}; {advice}")
    active = [entry.schedule for entry in nightly.schedules if entry.active]
    if nightly.paused or CronSchedule(cron=wanted.cron, timezone=wanted.timezone) not in active:
        raise InputError(f"the nightly schedule is paused, or not the configured one; resume it, or {advice}")
    return f"nightly at {wanted.cron} ({wanted.timezone})"


def _check_workers(config: Config) -> str:
    nodes = worker_nodes(config)
    with get_client(sync_client=True) as client:
        problems = [] if has_worker(client, HEAD_QUEUE) else ["start fleetvet worker --head, which runs the flows"]
        if silent := [node for node in nodes if not has_worker(client, queue_of(node))]:
            problems.append(f"start fleetvet worker on {fold(silent)}")
    if problems:
        raise InputError("; ".join(problems))
    return f"ready on {fold(nodes)} and the head" if nodes else "ready on the head"


def _check_capacity(config: Config) -> str:
    with get_client(sync_client=True) as client:
        return check_capacity(config, about_server(client))


def _check_notifier(name: str, send_test: bool) -> str:
    if not has_text(load_notifier(name)):
        raise InputError(f"{name} sends no text; put {{{{subject}}}} and {{{{body}}}} in its JSON Data, or empty that")
    if not send_test:
        return f"{name} is there; --send-test sends it a message"
    try:
        deliver(name, "a test", "fleetvet doctor sent this message. Alerts will come the same way.", pauses=())
    except Undelivered as error:
        raise InputError(str(error)) from error
    return f"{name} took a test message"
