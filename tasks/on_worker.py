"""Launches the verifier through the Prefect worker on a node. An outage of the server is waited out."""

import threading
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import asdict
from functools import partial
from typing import Any, TypeVar
from uuid import UUID, uuid4

import httpx
from prefect import Task
from prefect.client.orchestration import SyncPrefectClient
from prefect.client.schemas.filters import ArtifactFilter, ArtifactFilterFlowRunId, FlowRunFilter, FlowRunFilterId
from prefect.client.schemas.objects import FlowRun, WorkQueueStatus
from prefect.exceptions import ObjectNotFound
from prefect.states import Cancelled

from fleetvet.nodes.jobs import Busy, Job
from fleetvet.support.commands import Deadline, NoAnswer
from fleetvet.tasks.about import ring
from fleetvet.tasks.registry import POOL, VERIFY_NODE, poll_seconds_of, queue_of

RESULT_TYPE = "result"
_POLL_SECONDS = 0.3
_RETRY_SECONDS = 2
_PAGE = 200  # the most runs that the server returns at once
_PICK_UP_SECONDS = 180  # a queue counts as ready for a minute or more after its worker has died
_RETURN_SECONDS = 60  # within which a worker asks again, after the server was away
_SLOW_SECONDS = 15
_MOST_SENDINGS = 3
_NOT_DEPLOYED = "the Prefect server does not have this configuration; run fleetvet deploy"
Result = TypeVar("Result")


class ServerAway(Busy):
    """That is no verdict on the node, which is left out like a busy one."""


def outlasting(request: Callable[[], Result], deadline: Deadline, on_error: Callable[[], object] = int) -> Result:
    """Repeats a request until the server takes it."""
    while True:
        try:
            return request()
        except httpx.HTTPError as error:
            on_error()
            if not deadline.left or (isinstance(error, httpx.HTTPStatusError) and error.response.is_client_error):
                raise ServerAway(f"the Prefect server failed ({type(error).__name__})") from error
            time.sleep(min(_RETRY_SECONDS, deadline.left))


class OnWorkers:
    """A launcher. Its threads share one poll, so that the server's load does not grow with `verify.at_once`."""

    def __init__(self, client: SyncPrefectClient, is_deployed: bool, parent: FlowRun | None = None) -> None:
        """`is_deployed` says that the server has this run's `verify` section."""
        self._client, self._is_deployed, self._parent = client, is_deployed, parent
        self._task: Task[Any, Any] = Task(fn=lambda: None, name="verify-node")
        self._deployment: UUID | None = None
        self._poll_seconds = 1.0
        self._note_outage()  # for all we know, the server has only just started
        self._lock, self._polled_at = threading.Lock(), 0.0
        self._children: dict[UUID, FlowRun | None] = {}  # None for one that was deleted

    def __call__(self, job: Job, deadline: Deadline) -> str:
        if not self._is_deployed:
            raise NoAnswer(_NOT_DEPLOYED)
        self._await_worker(job.node, deadline)
        for sendings_left in reversed(range(_MOST_SENDINGS)):
            child = self._ask(partial(self._send, job, deadline, str(uuid4())), deadline)
            try:
                if (result := self._result_of(child, job.node, deadline, may_resend=sendings_left > 0)) is not None:
                    return result
            finally:
                self._withdraw(child)
        raise NoAnswer("its run never started")

    def _note_outage(self) -> None:
        self._up_since, self._workers_back = time.monotonic(), Deadline.after(_RETURN_SECONDS)

    def _ask(self, request: Callable[[], Result], deadline: Deadline) -> Result:
        started = time.monotonic()
        answer = outlasting(request, deadline, self._note_outage)
        if time.monotonic() - started > _SLOW_SECONDS:  # Prefect's client hides a short outage
            self._note_outage()
        return answer

    def _await_worker(self, node: str, deadline: Deadline) -> None:
        """After a restart no queue is ready until its worker is back. Sending a run would create a missing queue."""
        with suppress(ObjectNotFound):
            if not self._deployment:
                self._poll_seconds = poll_seconds_of(self._ask(partial(self._client.read_work_pool, POOL), deadline))
            read_queue = partial(self._client.read_work_queue_by_name, queue_of(node), POOL)
            while (queue := self._ask(read_queue, deadline)).status != WorkQueueStatus.READY:
                if not self._workers_back.left or not deadline.left or queue.is_paused:
                    break
                time.sleep(min(self._poll_seconds, deadline.left))
            else:
                return
        raise NoAnswer("no worker serves its queue; start fleetvet worker on it")

    def _send(self, job: Job, deadline: Deadline, key: str) -> FlowRun:
        """With the same `key`, it makes no second run. The task is what puts the run under its parent in the UI."""
        client, parent, name = self._client, self._parent, f"verify {job.node}"
        try:
            self._deployment = self._deployment or client.read_deployment_by_name(VERIFY_NODE).id
        except ObjectNotFound as error:
            raise NoAnswer(_NOT_DEPLOYED) from error
        given = {field: value for field, value in asdict(job).items() if value is not None}
        del given["site_faults"]  # a node reads them with the configuration
        return client.create_flow_run_from_deployment(
            self._deployment,
            parameters=given | {"expires": time.time() + deadline.left},
            name=name,
            idempotency_key=key,
            parent_task_run_id=client.create_task_run(self._task, parent.id, key, name=name).id if parent else None,
            work_queue_name=queue_of(job.node),
        )

    def _result_of(self, child: FlowRun, node: str, deadline: Deadline, may_resend: bool) -> str | None:
        """None if the server's trouble kept the test from starting. One that has started is never sent again."""
        sent_at, self._children[child.id] = time.monotonic(), child
        time_given = time_at_start = deadline.left
        next_ring = Deadline.after(0)
        while True:
            run = self._ask(partial(self._latest, child.id), deadline)
            if not (run and (state := run.state)):
                raise NoAnswer("its run was deleted")
            if state.is_scheduled() and not next_ring.left:  # again and again, since a restart forgets a ring
                ring(self._client, queue_of(node))
                next_ring = Deadline.after(_RETURN_SECONDS)
            had_outage = self._up_since > sent_at  # in which the node may have given up on ending its run
            if (state.is_final() or had_outage) and (result := self._ask(partial(self._artifact, child.id), deadline)):
                return result
            is_late = time.monotonic() > max(sent_at, self._up_since) + _PICK_UP_SECONDS
            if may_resend and not run.start_time and (state.is_crashed() or (is_late and state.is_pending())):
                return None
            if state.is_final():
                raise NoAnswer(f"its run ended as {state.name}: {state.message}")
            time_at_start = time_at_start if run.start_time else deadline.left
            if not deadline.left:
                # A short outage long ago does not excuse a node that hangs.
                if had_outage and (self._workers_back.left or time_at_start < time_given / 2):
                    raise ServerAway("the Prefect server was away for a part of its time")
                raise NoAnswer("no answer by the deadline")
            if is_late and not run.start_time:
                raise NoAnswer("its worker did not take the run")
            time.sleep(min(self._poll_seconds if had_outage else _POLL_SECONDS, deadline.left))

    def _latest(self, child: UUID) -> FlowRun | None:
        with self._lock:
            if time.monotonic() > self._polled_at + _POLL_SECONDS * (1 + len(self._children) / 16):
                waiting = list(self._children)
                for page in (waiting[start : start + _PAGE] for start in range(0, len(waiting), _PAGE)):
                    runs = self._client.read_flow_runs(flow_run_filter=FlowRunFilter(id=FlowRunFilterId(any_=page)))
                    self._children |= dict.fromkeys(page) | {run.id: run for run in runs}
                self._polled_at = time.monotonic()
            return self._children[child]

    def _artifact(self, child: UUID) -> str | None:
        of_child = ArtifactFilter(flow_run_id=ArtifactFilterFlowRunId(any_=[child]))
        artifacts = self._client.read_artifacts(artifact_filter=of_child)
        return next((str(artifact.data) for artifact in artifacts if artifact.type == RESULT_TYPE), None)

    def _withdraw(self, child: FlowRun) -> None:
        with self._lock:
            run = self._children.pop(child.id, None)
        if run and not (run.state and run.state.is_final()):
            # Not Cancelling, which waits for a worker that may be dead. A live one notices, and stops.
            with suppress(httpx.HTTPError, ObjectNotFound):
                self._client.set_flow_run_state(run.id, Cancelled(message="The run that sent it is done."), force=True)
