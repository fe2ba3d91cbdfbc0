"""A worker that runs fleetvet's flows and nothing else: `python -m fleetvet.flows.worker NODE QUEUE...`.

Prefect's own process worker takes a command, variables and steps from whoever made the run, the deployment or the pool.
This one takes only the name of a flow from the server, and holds it against those that were installed.
"""

import random
import signal
import subprocess
import sys
from contextlib import suppress
from pkgutil import resolve_name
from typing import Any, Self

import anyio
import httpx
from anyio.abc import Process, TaskStatus
from prefect.client.orchestration import PrefectClient
from prefect.client.schemas.objects import FlowRun, State
from prefect.exceptions import ObjectNotFound
from prefect.states import Cancelled, Crashed
from prefect.workers.base import BaseJobConfiguration, BaseVariables, BaseWorker, BaseWorkerResult

from fleetvet.flows.shipped import NODE_FLOW, entrypoints
from fleetvet.tasks.about import BELL
from fleetvet.tasks.registry import HEAD_QUEUE, POOL, poll_seconds_of

_STOP_SECONDS = 15


class OwnFlow(BaseJobConfiguration):
    entrypoint: str = ""

    @classmethod
    async def resolve_for_flow_run(cls, flow_run: FlowRun, *, client: PrefectClient, **_: Any) -> Self:
        deployment = await client.read_deployment(flow_run.deployment_id) if flow_run.deployment_id else None
        if not deployment or deployment.entrypoint not in entrypoints():
            raise PermissionError("this worker runs only fleetvet's own flows")
        return cls(entrypoint=deployment.entrypoint)


class Ended(BaseWorkerResult):
    """Its status is always 0, since `run` has reported any crash."""


class Worker(BaseWorker[OwnFlow, BaseVariables, Ended]):
    type = "process"
    job_configuration = OwnFlow
    _spare: Process | None = None
    _rings: int | None = None  # of our bell, when we last polled

    @classmethod
    def __dispatch_key__(cls) -> str:
        return "fleetvet"  # not its type, under which Prefect has its own worker

    async def get_and_submit_flow_runs(self) -> list[FlowRun]:
        """Prefect would give up on a server that stays away for some minutes."""
        if HEAD_QUEUE not in self._work_queues:  # whose runs come from schedules and forms, which ring no bell
            await self._wait_for_work()
        try:
            return await super().get_and_submit_flow_runs()
        except httpx.HTTPError as error:
            self._outlast(error)
            self._rings = None
            return []

    async def _wait_for_work(self) -> None:
        """Until our bell rings or a poll is due. Another server than that of `serve` has no bells."""
        (queue,), started = self._work_queues, anyio.current_time()
        try:
            while True:
                asked = await self.client.request("GET", f"{BELL}/{queue}", params={"heard": self._rings})  # type: ignore[arg-type]
                bell, heard = asked.json(), self._rings
                self._rings = bell["rings"]
                if heard != self._rings or anyio.current_time() - started >= bell["poll_seconds"]:
                    return
        except httpx.HTTPError:
            self._rings = None
            await anyio.sleep((poll_seconds_of(self._work_pool) - 1) * random.uniform(0.7, 1.3))

    async def sync_with_backend(self) -> None:
        """Two requests in place of Prefect's websocket, whose handshakes swamp a server that hundreds return to."""
        try:
            self._work_pool = await self.client.read_work_pool(POOL)
            await self.client.send_worker_heartbeat(POOL, self.name, self.heartbeat_interval_seconds)
        except httpx.HTTPError as error:
            self._outlast(error)
        self._has_successfully_synced = self._work_pool is not None

    async def _propose_submitting_state(self, flow_run: FlowRun) -> None:
        """Skipped: the run's process is there already, and each state costs the server as much as a poll."""

    def _outlast(self, error: httpx.HTTPError) -> None:
        if isinstance(error, httpx.HTTPStatusError) and error.response.is_client_error:
            raise error
        self._logger.warning("The Prefect server does not answer (%s); still trying.", type(error).__name__)

    async def take_spare(self) -> Process | None:
        """The process for the next run is started ahead of it, since its imports take seconds."""
        flows = entrypoints() if HEAD_QUEUE in self._work_queues else [NODE_FLOW]
        command = [sys.executable, "-P", "-m", "fleetvet.flows.engine", *flows]
        fresh = await anyio.open_process(command, stdin=subprocess.PIPE, stdout=None, stderr=None)
        ready, self._spare = self._spare, fresh
        return ready

    async def run(self, flow_run: FlowRun, configuration: OwnFlow, task_status: TaskStatus[int] | None = None) -> Ended:
        while not (process := await self.take_spare()) or process.returncode is not None:
            pass
        assert process.stdin
        await process.stdin.send(f"{configuration.entrypoint} {flow_run.id}\n".encode())
        await process.stdin.aclose()
        (task_status or anyio.TASK_STATUS_IGNORED).started(process.pid)
        is_cancelled = False
        try:
            while process.returncode is None and not is_cancelled:
                with anyio.move_on_after(1 + poll_seconds_of(self._work_pool)):
                    await process.wait()
                is_cancelled = process.returncode is None and await self._is_cancelled(flow_run)
        finally:
            with anyio.CancelScope(shield=True):
                await _stop(process, signal.SIGUSR1 if is_cancelled else signal.SIGTERM)
                with suppress(httpx.HTTPError, ObjectNotFound):
                    await self._settle(flow_run, configuration, process.returncode, is_cancelled)
        return Ended(identifier=str(process.pid), status_code=0)

    async def _is_cancelled(self, flow_run: FlowRun) -> bool:
        try:
            state = (await self.client.read_flow_run(flow_run.id)).state
        except (httpx.HTTPError, ObjectNotFound) as error:
            return isinstance(error, ObjectNotFound)
        return bool(state and (state.is_cancelling() or state.is_cancelled()))

    async def _settle(self, flow_run: FlowRun, configuration: OwnFlow, status: int | None, is_cancelled: bool) -> None:
        """Ends a run that its process has left open, as one does that is killed."""
        state = (await self.client.read_flow_run(flow_run.id)).state
        if is_cancelled or (state and state.is_cancelling()):
            await self.client.set_flow_run_state(flow_run.id, Cancelled(message="Its worker stopped it."), force=True)
        elif not (state and state.is_final()):
            crashed: State[Any] = Crashed(message=f"its process ended with status {status}")
            await self.client.set_flow_run_state(flow_run.id, crashed, force=True)
            flow = await anyio.to_thread.run_sync(resolve_name, configuration.entrypoint)
            for hook in flow.on_crashed_hooks:
                await anyio.to_thread.run_sync(hook, flow, flow_run, crashed)


async def _stop(process: Process, first: signal.Signals) -> None:
    for number in (first, signal.SIGKILL):
        if process.returncode is None:
            with suppress(ProcessLookupError), anyio.move_on_after(_STOP_SECONDS):
                process.send_signal(number)
                await process.wait()


async def _work(node: str, queues: list[str]) -> None:
    worker = Worker(POOL, queues, node, create_pool_if_not_found=False)
    with anyio.open_signal_receiver(signal.SIGTERM, signal.SIGINT, signal.SIGHUP) as signals:
        await worker.take_spare()
        async with anyio.create_task_group() as group:
            group.start_soon(worker.start)
            await anext(signals)
            group.cancel_scope.cancel()


if __name__ == "__main__":
    anyio.run(_work, sys.argv[1], sys.argv[2:])
