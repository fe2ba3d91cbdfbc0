"""Sending the work of `parallel.compute` to a dask.distributed cluster."""

import io
import os
import pickle
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any

from fleetvet import __version__
from fleetvet.collect.packed import ARCHIVE
from fleetvet.errors import InputError
from fleetvet.parallel import CLUSTER
from fleetvet.urls import is_url, redact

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
        shared &= not any(map(ARCHIVE.search, reading))  # it is unpacked on this machine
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
        client.wait_for_workers(1, timeout=patience)
    except TimeoutError as error:
        raise InputError(f"the Dask cluster at {client.scheduler.address} has no worker") from error


def _compute(client: Any, function: Callable[[Any], Any], items: Sequence[Any]) -> list[Any]:
    from distributed.protocol.pickle import dumps

    serialise: Any = dumps
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Sending large graph")
        # The function holds the fleet, so it is sent once; as a task, since scattered data dies with its worker.
        shared = client.submit(pickle.loads, serialise(function), pure=False)
        futures = client.map(_call, [shared] * len(items), list(map(serialise, items)), pure=False)
    for future in futures:
        while not future.done():  # Dask would wait for ever once the last worker is lost
            try:
                future.exception(timeout=5)
            except TimeoutError:
                _need_a_worker(client, PATIENCE_SECONDS)
    return [_Unpickler(result, item).load() for result, item in zip(client.gather(futures), items, strict=True)]


def _call(function: Callable[[Any], Any], pickled_item: bytes) -> bytes:
    item, sink = pickle.loads(pickled_item), io.BytesIO()
    _Pickler(sink, item).dump(function(item))
    return sink.getvalue()


def _parts(item: Any) -> tuple[Any, ...]:
    return item if type(item) is tuple else (item,)


class _Pickler(pickle.Pickler):
    """A result that refers to its item, as a comparison does to its group, gets the caller's object and no copy."""

    def __init__(self, sink: io.BytesIO, item: Any) -> None:
        super().__init__(sink, pickle.HIGHEST_PROTOCOL)
        self._places = {id(part): place for place, part in enumerate(_parts(item))}

    def persistent_id(self, thing: Any) -> int | None:
        return self._places.get(id(thing))


class _Unpickler(pickle.Unpickler):
    def __init__(self, content: bytes, item: Any) -> None:
        super().__init__(io.BytesIO(content))
        self._parts = _parts(item)

    def persistent_load(self, place: Any) -> Any:
        return self._parts[place]
