"""The checks of `fleetvet doctor` that need no Prefect. Each says what it found, or what to fix."""

import json
import os
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import NamedTuple

from fleetvet.bundle.archive import inspect_file
from fleetvet.collect.arrivals import check_sources
from fleetvet.collect.over_ssh import is_pattern, on_node
from fleetvet.model.config import Config
from fleetvet.model.config.operation import Kubernetes, Verify
from fleetvet.nodes.kubernetes_job import site_pod
from fleetvet.nodes.pools import scheduler_names, schedulers_of
from fleetvet.nodes.scheduler import KUBERNETES, Scheduler
from fleetvet.records import counted
from fleetvet.store.store import Store
from fleetvet.support.cluster import connect
from fleetvet.support.commands import Deadline, NoAnswer, output_of, ssh_command
from fleetvet.support.errors import InputError
from fleetvet.support.nodesets import fold
from fleetvet.support.version import __version__
from fleetvet.verify import host
from fleetvet.verify.events import HOST, Survey
from fleetvet.verify.matmul.suites import load_cases
from fleetvet.verify.request import DEFAULT_DEADLINE, Request
from fleetvet.verify.roster import choose_devices
from fleetvet.verify.workers import Worker, run_job

_SAME_VERSION = (
    f"import sys, torch, fleetvet as f; f.__version__ == {json.dumps(__version__)} or "
    f'sys.exit("it has fleetvet " + f.__version__ + ", not {__version__}")'
)


class Check(NamedTuple):
    name: str
    ok: bool
    message: str


def examine(name: str, check: Callable[[], str]) -> Check:
    try:
        return Check(name, True, check())
    except (InputError, OSError) as error:
        return Check(name, False, str(error))


def examine_fleet(config: Config) -> Iterator[Check]:
    yield examine("store", partial(_check_store, config))
    if config.sources:
        yield examine("sources", partial(_find_sources, config))
    if config.dask:
        yield examine("dask", partial(_check_dask, config.dask))
    owners = scheduler_names(config, config.verified_nodes, may_ask=True)
    for scheduler in schedulers_of(config):
        yield examine(scheduler.name.lower(), partial(_check_scheduler, scheduler, owners, config))
    if settings := config.verify:
        yield examine("checks", partial(_check_test_files, settings))
        # Slurm needs SSH for its drained nodes.
        over_ssh = [
            node for node in settings.node_names if settings.launcher == "ssh" or owners.get(node) != KUBERNETES
        ]
        if over_ssh and settings.launcher != "prefect":
            probe = [*settings.python, "-c", _SAME_VERSION]
            commands = {node: ssh_command(config.ssh.options, node, probe) for node in over_ssh}
            yield examine("ssh", partial(_run_on_nodes, commands, config))


def examine_devices(config: Config) -> Check:
    """Check this machine's devices. A cluster's head node need not have any."""
    settings = config.verify if config.verify and not config.verify.nodes else Verify()
    with Worker(HOST, DEFAULT_DEADLINE) as worker:
        events = [event for _, event in run_job([worker], "survey:survey_machine")]
    if not (surveys := [event for event in events if isinstance(event, Survey)]):
        return Check("devices", False, f"torch did not start: {events[-1]}")
    request = Request(devices=tuple(settings.devices), expected_devices=settings.expect_devices)
    roster = choose_devices(request, surveys[0], host.pci_accelerators(Path("/")), os.environ)
    if problems := [item for item in roster.findings if item.severity != "info" and item.check == "devices"]:
        return Check("devices", False, f"{problems[0].message}. {problems[0].action}")
    return Check("devices", True, f"torch sees {counted(len(surveys[0].gpus), 'GPU')} on this machine")


def _check_store(config: Config) -> str:
    store, probe = Store(config.store, create=True), f".doctor-{os.urandom(4).hex()}"
    store.write_json(probe, {})
    with suppress(InputError):  # a store may rightly forbid deleting
        store.remove(probe)
    return f"{store.url} is writable, and has {counted(len(store.runs()), 'run')}"


def _find_sources(config: Config) -> str:
    check_sources(config)
    for pattern in filter(is_pattern, config.sources):
        places = {node: on_node(pattern, node) for node in config.listed_nodes}
        commands = {
            node: ssh_command(config.ssh.options, url, ["ls", "-d", path]) for node, (url, path) in places.items()
        }
        _run_on_nodes(commands, config)
    return f"found {counted(len(config.sources), 'source')}"


def _check_dask(address: str) -> str:
    with connect(address, patience=10) as client:
        return counted(len(client.nthreads()), "worker")


def _check_scheduler(scheduler: Scheduler, owners: dict[str, str], config: Config) -> str:
    states = scheduler.states()
    own = [node for node in config.verified_nodes if owners.get(node) in (None, scheduler.name)]
    if unknown := [node for node in own if node not in states]:
        raise InputError(f"{scheduler.name} does not know {fold(unknown)}; correct verify.nodes")
    if scheduler.name == KUBERNETES and config.verify and config.verify.launcher in ("slurm", "kubernetes"):
        site_pod(config.kubernetes or Kubernetes())
    return f"{sum(state.idle for state in states.values())} of {counted(len(states), 'node')} idle"


def _check_test_files(settings: Verify) -> str:
    """Read the configured suites and bundles, skipping files that exist only on the nodes."""

    def is_here(path: str) -> bool:
        return not settings.nodes or not os.path.isabs(path) or os.path.exists(path)

    cases = load_cases(list(filter(is_here, settings.suites)))
    bundles = [inspect_file(Path(bundle.path), bundle.sha256) for bundle in settings.bundles if is_here(bundle.path)]
    return f"{counted(len(cases), 'matmul case')} and {counted(len(bundles), 'bundle')} read here"


def _run_on_nodes(commands: dict[str, list[str]], config: Config) -> str:
    def try_command(command: list[str]) -> str:
        try:
            output_of(command, Deadline.after(config.ssh.deadline))
        except NoAnswer as error:
            return str(error)
        return ""

    with ThreadPoolExecutor(config.ssh.at_once) as pool:
        causes = list(pool.map(try_command, commands.values()))
    if failures := {node: cause for node, cause in zip(commands, causes, strict=True) if cause}:
        node, cause = next(iter(failures.items()))
        raise InputError(f"mend the way to {fold(failures)}; on {node}: {cause}")
    return f"reached {counted(len(commands), 'node')}"
