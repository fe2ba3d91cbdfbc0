"""A night through the Prefect launcher on PostgreSQL, with a worker for every node. Needs the test suite's programs.

A few workers are real, and run the verifier. The others are stand-ins that share one process: each is fleetvet's own
worker, with its connections and polls, and makes the calls of a run itself, with a made-up result. All of them, the
server and the database share this machine's cores.
"""

import argparse
import os
import sys
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parent.parent / "tests" / "helpers"))

import psutil
import services
from engine import configure
from nights import tiny_suite
from services import PostgreSQL, running, serving, wait_for
from support import FLEETVET, verdicts_in

from fleetvet.flows.serve import WORKER_SETTINGS


def stand_in(nodes):
    import anyio
    from prefect.client.schemas.actions import ArtifactCreate
    from prefect.events.clients import get_events_client, get_events_subscriber
    from prefect.events.filters import EventFilter, EventNameFilter
    from prefect.states import Completed, Running

    from fleetvet.flows.worker import Ended, Worker
    from fleetvet.model.verify_result import Result
    from fleetvet.records import Attribute
    from fleetvet.tasks.on_worker import RESULT_TYPE
    from fleetvet.tasks.registry import POOL, create_pool, queue_of

    suspensions = EventFilter(event=EventNameFilter(name=["prefect.flow-run.Suspended"]))

    class StandIn(Worker):
        @classmethod
        def __dispatch_key__(cls):
            return "stand-in"

        async def run(self, flow_run, configuration, task_status):
            task_status.started(os.getpid())
            client, run = self.client, flow_run.id
            async with get_events_client(), get_events_subscriber(suspensions):  # a run's own websockets
                seed = (await client.read_flow_run(run)).parameters["seed"]
                await client.set_flow_run_state(run, Running())
                await client.read_block_document_by_name("fleetvet-configuration", "secret")
                result = Result(self.name, time.time(), seed, True, measurements={"stand-in/a_bw": 100.0})
                result.add(Attribute(self.name, "sku", "stand-in"))
                await client.create_artifact(ArtifactCreate(type=RESULT_TYPE, data=result.to_json(), flow_run_id=run))
                await client.set_flow_run_state(run, Completed())
            await self._settle(flow_run, configuration, 0, False)
            return Ended(identifier="", status_code=0)

    async def work(node, task_status):
        async with get_events_client():  # Prefect opens one for each process, and a real worker has its own
            worker = StandIn(POOL, [queue_of(node)], node, create_pool_if_not_found=False)
            await worker.start(printer=lambda _: task_status.started())

    async def start_all():
        async with anyio.create_task_group() as group:

            async def start_some(some):
                for node in some:
                    await group.start(work, node)

            for lane in range(4):
                group.start_soon(start_some, nodes[lane::4])

    create_pool(list(map(queue_of, nodes)))
    anyio.run(start_all)


def night(folder, count, real):
    nodes = [f"n{number}" for number in range(1, count + 1)]
    verify = {"nodes": f"n[1-{count}]", "suites": tiny_suite(folder)}
    ignored = [{"pattern": "^cpu-", "better": "ignore"}]
    configure(folder, sources=[], verify=verify, metrics=ignored, schedule={"cron": "0 3 29 2 *"})
    with ExitStack() as stack:
        database = stack.enter_context(PostgreSQL())
        served = stack.enter_context(
            serving(folder, os.environ | {"PREFECT_SERVER_DATABASE_CONNECTION_URL": database.url})
        )
        api, started = served.api, time.perf_counter()
        env = served.env | {"PREFECT_API_URL": f"{served.url}/api", "PREFECT_API_AUTH_STRING": served.password}
        env |= WORKER_SETTINGS | {"OMP_NUM_THREADS": "1"}
        commands = {node: [FLEETVET, "worker", f"--node={node}"] for node in nodes[:real]}
        commands["stand-ins"] = [sys.executable, __file__, "--stand-in", *nodes[real:]]
        processes = [
            stack.enter_context(running(one, folder / f"{name}.log", env=env)) for name, one in commands.items()
        ]

        def ready():
            time.sleep(1 + count / 50)  # the list is long, and the server has other work
            pages = ({"offset": offset, "limit": 200} for offset in range(0, count + 3, 200))
            queues = [
                queue for page in pages for queue in api.post("/work_pools/fleetvet/queues/filter", json=page).json()
            ]
            return {f"node-{node}" for node in nodes} <= {one["name"] for one in queues if one["status"] == "READY"}

        wait_for(ready, served.process, *processes)
        (server,) = (
            it for it in psutil.Process(served.process.pid).children() if "fleetvet.flows.server" in it.cmdline()
        )
        print(
            f"{count} workers, {real} of them real, were ready after {time.perf_counter() - started:.0f} s", flush=True
        )
        nightly = api.get("/deployments/name/fleetvet-nightly/nightly").json()["id"]
        started, spent = time.perf_counter(), sum(server.cpu_times()[:2])
        run, files, slowest = api.post(f"/deployments/{nightly}/create_flow_run", json={}).json(), 0, 0.0
        while not run["end_time"]:
            time.sleep(2)
            asked = time.perf_counter()
            run = api.get(f"/flow_runs/{run['id']}").json()
            files, slowest = max(files, server.num_fds()), max(slowest, time.perf_counter() - asked)
        print(f"The night took {time.perf_counter() - started:.0f} s: {run['state_name']}, {run['state']['message']}")
        print(f"The server used {sum(server.cpu_times()[:2]) - spent:.0f} s of CPU and at most {files:,} open files;")
        print(f"its slowest answer to the UI's kind of request took {slowest:.1f} s")
    judged = verdicts_in(folder / "out")["nodes"]
    lost = [node for node in nodes if judged[node]["verdict"] not in ("pass", "warn")]
    print(f"Nodes lost: {len(lost)}", *(f"\n  {node}: {judged[node]['causes']}" for node in lost[:5]))
    return bool(lost)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--nodes", type=int, default=500)
    parser.add_argument("--real", type=int, default=2, help="How many of the workers are real.")
    parser.add_argument("--stand-in", nargs="+", help=argparse.SUPPRESS)
    arguments, services.PATIENCE = parser.parse_args(), 3600
    if arguments.stand_in:
        stand_in(arguments.stand_in)
    else:
        with tempfile.TemporaryDirectory() as scratch:
            sys.exit(night(Path(scratch), arguments.nodes, arguments.real))
