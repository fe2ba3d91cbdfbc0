"""Sending the work of `parallel.compute` to a dask.distributed cluster."""

import os
import pickle
import warnings
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any
from uuid import uuid4

from fleetvet.support.errors import InputError
from fleetvet.support.parallel import CLUSTER
from fleetvet.support.urls import is_url, redact
from fleetvet.support.version import __version__

PATIENCE_SECONDS = 60  # for the scheduler to answer, and for a cluster without workers to get one


@contextmanager
def on_cluster(address: str | None, reading: Sequence[str] = ()) -> Iterator[None]:
    """The work stays here without an address, and when a worker does not see the sources in `reading`."""
    if not address:
        yield
        return
    with connect(address) as client:
        paths = [source for source in reading if not is_url(source)]
        here = _modified(paths)
        shared = None not in here and all(seen == here for seen in client.run(_modified, paths).values())
        token = CLUSTER.set(partial(_compute, client) if shared else None)
        try:
            yield
        finally:
            CLUSTER.reset(token)


@contextmanager
def connect(address: str, patience: float = PATIENCE_SECONDS) -> Iterator[Any]:
    import distributed

    client_class: Any = distributed.Client
    try:
        client = client_class(address, timeout=patience, set_as_default=False)
    except (OSError, ValueError) as error:
        raise InputError(f"the Dask scheduler at {redact(address)} does not answer: {error}") from error
    with client:
        _need_a_worker(client, patience)
        if others := set(client.run(_version_reader()).values()) - {__version__}:
            raise InputError(f"a Dask worker has fleetvet {others.pop()}; install {__version__} on every worker")
        yield client


def _version_reader() -> Callable[[], str]:
    def read() -> str:  # nested, so that it travels by value to a worker that lacks fleetvet
        try:
            return str(__import__("fleetvet").__version__)
        except ImportError:
            return "missing"

    return read


def _modified(paths: Sequence[str]) -> list[float | None]:
    return [os.path.getmtime(path) if os.path.exists(path) else None for path in paths]


def _need_a_worker(client: Any, patience: float) -> None:
    try:
        if not client.nthreads():  # an adaptive cluster starts a worker only when a task waits for one
            client.submit(int, pure=False).result(timeout=patience)
    except TimeoutError as error:
        raise InputError(f"the Dask cluster at {client.scheduler.address} has no worker") from error


def _compute(client: Any, calls: Iterable[Callable[[], Any]]) -> list[Any]:
    """Only as many calls are made ready as the cluster has threads, so that nobody holds all their data at once."""
    import distributed

    wait: Any = distributed.wait
    results: dict[int, Any] = {}
    running: dict[Any, int] = {}
    room = sum(client.nthreads().values()) + 1

    def gather_some() -> None:
        try:
            for future in wait(list(running), timeout=5, return_when="FIRST_COMPLETED").done:
                results[running.pop(future)] = pickle.loads(future.result())
        except TimeoutError:  # Dask would wait for ever once the last worker is lost
            _need_a_worker(client, PATIENCE_SECONDS)

    with warnings.catch_warnings(), client.as_current():
        # The data goes with its task, since scattered data would die with its worker.
        warnings.filterwarnings("ignore", "Sending large graph")
        for number, call in enumerate(calls):
            running[client.submit(_pickled_result, call, key=f"fleetvet-{uuid4()}")] = number
            while len(running) >= room:
                gather_some()
        while running:
            gather_some()
    return [results[number] for number in range(len(results))]


def _pickled_result(call: Callable[[], Any]) -> bytes:
    """Dask would pickle a list item by item, and so copy the keys that a partition's nodes share."""
    return pickle.dumps(call(), pickle.HIGHEST_PROTOCOL)
