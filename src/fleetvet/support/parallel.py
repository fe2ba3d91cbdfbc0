"""The one place where work is handed to Dask."""

import os
import sys
import threading
from collections.abc import Callable, Iterable, Sequence
from contextvars import ContextVar
from functools import partial
from typing import Any, TypeVar, TypeVarTuple

from fleetvet.support import progress

Item = TypeVar("Item")
Loaded = TypeVarTuple("Loaded")
Result = TypeVar("Result")

MOST_WORKERS = 16  # past this, starting processes costs more than a fleet's parsing

# Set by `fleetvet.support.cluster` while a dask.distributed cluster is in use.
CLUSTER: ContextVar[Callable[[Iterable[Callable[[], Any]]], list[Any]] | None] = ContextVar("cluster", default=None)


def workers() -> int:
    cores = len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count()
    return min(cores or 1, MOST_WORKERS)


def compute(function: Callable[[Item], Result], items: Sequence[Item], processes: bool = False) -> list[Result]:
    """`function` of each item, in order. Parsing holds the GIL and needs `processes`; numpy does well on threads."""
    if on_cluster := CLUSTER.get():
        return on_cluster(partial(function, item) for item in items)
    return compute_here(function, items, processes)


def compute_loaded(
    function: Callable[[*Loaded], Result], load: Callable[[Item], tuple[*Loaded]], items: Sequence[Item]
) -> list[Result]:
    """Like `compute`, but `load` runs in this process, and a cluster's worker gets only the arguments it gives."""
    if on_cluster := CLUSTER.get():
        return on_cluster(partial(function, *load(item)) for item in items)
    return compute_here(lambda item: function(*load(item)), items)


def compute_here(function: Callable[[Item], Result], items: Sequence[Item], processes: bool = False) -> list[Result]:
    """Never on a cluster: for work on this machine's files or memory."""
    import dask
    from dask.task_spec import Task

    # Bound with partial, because Dask would otherwise walk every element of every argument.
    graph = {("item", index): Task(("item", index), partial(function, item)) for index, item in enumerate(items)}
    done = iter(range(1, len(items) + 1))

    def report(*_: Any) -> None:
        progress.advance(next(done), len(items))

    options: dict[str, Any] = {"callbacks": [(None, None, None, report, None)]}
    count = min(workers(), len(items))
    if count <= 1:
        from dask.local import get_sync

        return list(get_sync(graph, list(graph), **options))
    if not processes:
        from dask import threaded

        return list(threaded.get(graph, list(graph), num_workers=count, **options))
    from dask import multiprocessing

    # Forking saves the workers' imports, but is safe only while this process has one thread.
    context = "fork" if sys.platform == "linux" and threading.active_count() == 1 else "spawn"
    with dask.config.set({"multiprocessing.context": context, "multiprocessing.initializer": _exit_with_parent}):
        results = multiprocessing.get(graph, list(graph), count, optimize_graph=False, chunksize=1, **options)
    return list(results)


def _exit_with_parent() -> None:
    """A pool's worker would otherwise wait for ever once the run is killed."""
    from multiprocessing import parent_process

    def watch() -> None:
        if parent := parent_process():
            parent.join()
            os._exit(1)

    threading.Thread(target=watch, daemon=True).start()
