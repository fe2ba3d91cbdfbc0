"""The process of one run on a worker. It imports the flows in its arguments, and then waits to be told which run."""

import signal
import sys
import tempfile
from contextlib import AbstractContextManager, chdir
from pkgutil import resolve_name
from typing import Any
from uuid import UUID

from prefect import flow_engine
from prefect.concurrency._leases import maintain_concurrency_lease
from prefect.engine import handle_engine_signals


def run(entrypoint: str, run_id: UUID) -> None:
    flow = resolve_name(entrypoint)

    def cancel(*_: object) -> None:
        flow.on_crashed_hooks.clear()  # nothing broke, and the worker will say so
        signal.raise_signal(signal.SIGTERM)

    signal.signal(signal.SIGUSR1, cancel)
    vars(flow_engine)["maintain_concurrency_lease"] = _keep_lease
    with handle_engine_signals(run_id), tempfile.TemporaryDirectory(prefix="fleetvet-") as folder, chdir(folder):
        flow_engine.run_flow(flow, flow_engine.load_flow_run(run_id), return_type="state")


def _keep_lease(lease: UUID, seconds: float, **_: Any) -> AbstractContextManager[None]:
    """Prefect ends a run whose lease lapses while the server is away. Ours goes on, since runs may overlap safely."""
    return maintain_concurrency_lease(lease, seconds, raise_on_lease_renewal_failure=False)


if __name__ == "__main__":
    signal.signal(signal.SIGINT, lambda *_: None)  # Ctrl-C is for the worker, which stops us in turn
    for name in sys.argv[1:]:
        resolve_name(name)
    if order := sys.stdin.readline().split():  # none, if the worker has ended
        run(order[0], UUID(order[1]))
