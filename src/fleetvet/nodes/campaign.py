"""Which nodes are tested, in which order, and by which way."""

import json
from collections.abc import Iterable, Sequence
from dataclasses import replace
from datetime import UTC, datetime
from functools import partial
from pathlib import Path

from fleetvet.model.config import Config
from fleetvet.model.config.operation import Verify
from fleetvet.model.incidents import Event, State
from fleetvet.nodes.dispatch import Launched, OnResult, dispatch
from fleetvet.nodes.jobs import Job, Launcher, launch_here, request_for
from fleetvet.nodes.launchers import launchers_for
from fleetvet.nodes.pools import node_states
from fleetvet.nodes.reasons import BY_HEALTH
from fleetvet.nodes.scheduler import NodeState
from fleetvet.nodes.turns import in_turn
from fleetvet.support import progress
from fleetvet.support.commands import Deadline, NoAnswer
from fleetvet.verify.remote import this_node
from fleetvet.verify.request import new_seed
from fleetvet.verify.run import verify_machine

_IDLE = NodeState(scheduler="", state="idle", idle=True)


def jobs_for(
    config: Config, state: State, change: Event | None, seed: int | None = None, now: datetime | None = None
) -> list[Job]:
    """A job for each node, the most urgent first. Without a list of nodes, one for this machine.

    All share one seed, by default a new one, so that their results can be compared bit for bit.
    """
    job = partial(Job, seed=new_seed() if seed is None else seed, site_faults=json.dumps(config.faults))
    if change:
        return [job(node, change.part, change.depth, since=change.at.timestamp()) for node in change.nodes]
    names = [name for name in config.verified_nodes or [this_node()] if not state.node(name).retired_at]
    places = config.verify.most_per_night if config.verify else None
    names = in_turn(names, state, places, config.max_age, now or datetime.now(UTC))
    return [job(name, since=state.node(name).counts_from.timestamp() or None) for name in names]


def verify_nodes(config: Config, jobs: Sequence[Job], on_worker: Launcher, out: Path, on_result: OnResult) -> Launched:
    """`jobs` has the most urgent first. `on_worker` is the launcher that uses Prefect's workers."""
    settings = config.verify or Verify()
    if jobs and not settings.nodes and not jobs[0].part:
        progress.begin("Verifying this machine")
        on_result(path := str(verify_machine(request_for(jobs[0], settings), out)))
        return Launched([path])
    progress.begin("Verifying nodes")
    states = node_states(config)
    usual, direct = launchers_for(config, states, on_worker)

    def looks_at(left_out: Iterable[Job]) -> list[tuple[Job, Launcher]]:
        return [(replace(job, passive=True), direct) for job in left_out if settings.passive and not job.part]

    work: list[tuple[Job, Launcher]] = []
    waiting, busy, launched = [], [], Launched()
    for job in jobs:
        state = states.get(job.node, _IDLE)
        if not settings.nodes and job.node == this_node() and not state.in_use:
            work.append((job, partial(launch_here, settings)))
        elif job.part and not state.in_use:
            work.append((job, usual if state.idle else direct))
        elif state.down:
            work.append((job, partial(_refuse, f"{state.told} ({state.reason})")))
        elif state.idle:
            waiting.append(job)
        else:
            launched.left_out[job.node] = state.told
            # What a prolog drained a node for must become an incident, or nothing would ever resume it.
            busy += [job] * (state.in_use or state.reason.startswith(BY_HEALTH))
    deeper = max((request_for(job, settings).soak_seconds - settings.soak for job in jobs[:1]), default=0)
    deadline = Deadline.after(settings.deadline + deeper)

    def send(work: Sequence[tuple[Job, Launcher]]) -> None:
        wave = dispatch(work, settings.at_once, deadline, out, on_result)
        launched.files.extend(wave.files)
        launched.left_out.update(wave.left_out | launched.left_out)

    # A node that proves busy gives its place to the next, or those that are always busy would keep all places.
    places, looks = settings.most_per_night or len(jobs), looks_at(busy)
    while work := [*work, *((job, usual) for job in waiting[:places]), *looks]:
        send(work)
        places, waiting = sum(job.node in launched.left_out for job in waiting[:places]), waiting[places:]
        work, looks = [], []
    launched.left_out.update({job.node: "its turn has not come" for job in waiting})
    send(looks_at(waiting))
    return launched


def _refuse(cause: str, job: Job, deadline: Deadline) -> str:
    raise NoAnswer(cause)
