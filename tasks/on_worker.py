"""Launches the verifier through the Prefect worker on a node."""

import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import asdict
from uuid import UUID

import httpx
from prefect.client.orchestration import SyncPrefectClient
from prefect.client.schemas.filters import ArtifactFilter, ArtifactFilterFlowRunId
from prefect.exceptions import ObjectNotFound
from prefect.states import Cancelled

from fleetvet.nodes.jobs import Job
from fleetvet.support.commands import Deadline, NoAnswer
from fleetvet.tasks.registry import VERIFY_NODE, has_worker, queue_of

RESULT_TYPE = "result"
_POLL_SECONDS = 1.0
_WATCH_SECONDS = 10
_PICK_UP_SECONDS = 180  # a queue counts as ready for a minute after its worker has died


def launch_on_worker(client: SyncPrefectClient, is_deployed: bool, tag: str, job: Job, deadline: Deadline) -> str:
    """Run the job and return its result. `is_deployed` says that the server has this run's `verify` section."""
    if not is_deployed:
        raise NoAnswer("the Prefect server does not have this configuration; run fleetvet deploy")
    try:
        # Sending a run would create the queue, and leave the run in it for ever.
        if not has_worker(client, queue_of(job.node)):
            raise NoAnswer("no worker serves its queue; start fleetvet worker on it")
        given = {name: value for name, value in asdict(job).items() if value is not None}
        child = client.create_flow_run_from_deployment(
            client.read_deployment_by_name(VERIFY_NODE).id,
            parameters=given | {"expires": time.time() + deadline.left},
            name=f"verify {job.node}",
            tags=[tag],
            work_queue_name=queue_of(job.node),
        )
        return _result_of(client, child.id, deadline)
    except (httpx.HTTPError, ObjectNotFound) as error:
        raise NoAnswer(f"the Prefect server failed: {type(error).__name__}") from error


@contextmanager
def expiring_if_cancelled(client: SyncPrefectClient, run: UUID, deadline: Deadline) -> Iterator[None]:
    """On the node: expire the deadline when the run is cancelled, so that an abandoned test frees the GPUs."""
    finished = threading.Event()

    def watch() -> None:
        while not finished.wait(_WATCH_SECONDS):
            with suppress(httpx.HTTPError):
                if (state := client.read_flow_run(run).state) and state.is_cancelled():
                    deadline.expire()

    threading.Thread(target=watch, daemon=True).start()
    try:
        yield
    finally:
        finished.set()


def _result_of(client: SyncPrefectClient, child: UUID, deadline: Deadline) -> str:
    pick_up, state = Deadline.after(_PICK_UP_SECONDS), None
    try:
        while not ((state := client.read_flow_run(child).state) and state.is_final()):
            if not deadline.left:
                raise NoAnswer("no answer by the deadline")
            if state and state.is_scheduled() and not pick_up.left:
                raise NoAnswer("its worker did not take the run")
            time.sleep(min(_POLL_SECONDS, deadline.left))
    finally:
        if not (state and state.is_final()):
            # Not Cancelling, which waits for a worker that may be dead. A live one notices, and stops.
            with suppress(httpx.HTTPError, ObjectNotFound):
                client.set_flow_run_state(child, Cancelled(message="The run that sent it gave up."), force=True)
    of_child = ArtifactFilter(flow_run_id=ArtifactFilterFlowRunId(any_=[child]))
    for artifact in client.read_artifacts(artifact_filter=of_child):
        if artifact.type == RESULT_TYPE:
            return str(artifact.data)
    raise NoAnswer(f"its run ended as {state.name}: {state.message}")
