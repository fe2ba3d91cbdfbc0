"""The verify stage: which nodes are tested, in which order, and by which way."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

from fleetvet import progress
from fleetvet.config import Config
from fleetvet.config.operation import Slurm, Verify
from fleetvet.launch.commands import Deadline, NoAnswer
from fleetvet.launch.dispatch import Launched, dispatch
from fleetvet.launch.jobs import Job, Launcher, launch_here, request_for
from fleetvet.launch.slurm import NodeState, launch_as_job, node_states
from fleetvet.launch.ssh import launch_over_ssh
from fleetvet.verify.remote import this_node

_IDLE = NodeState("idle", 0, "")


def verify_nodes(config: Config, jobs: Sequence[Job], on_worker: Launcher, out: Path) -> Launched:
    """`jobs` are in the order of their need. `on_worker` is the launcher that uses Prefect's workers."""
    progress.begin("Verifying nodes")
    settings = config.verify or Verify()
    states = node_states() if config.uses_slurm else {}
    over_ssh = partial(launch_over_ssh, config.ssh, settings)
    as_job = partial(launch_as_job, config.slurm or Slurm(), settings)
    usual = {"prefect": on_worker, "ssh": over_ssh, "slurm": as_job}[settings.launcher]
    # A job cannot start on a drained node, nor beside another.
    direct = over_ssh if settings.launcher == "slurm" else usual

    tests: list[tuple[Job, Launcher]] = []
    looks: list[tuple[Job, Launcher]] = []
    left_out, places = {}, settings.most_per_night or len(jobs)
    for job in jobs:
        state = states.get(job.node, _IDLE)
        if not settings.nodes and job.node == this_node() and not state.in_use:
            tests.append((job, partial(launch_here, settings)))
        elif job.part and not state.in_use:
            tests.append((job, usual if state.idle else direct))
        elif state.down:
            tests.append((job, partial(_refuse, f"Slurm has it as {state.state} ({state.reason})")))
        elif state.idle and places:
            places -= 1
            tests.append((job, usual))
        else:
            left_out[job.node] = "its turn has not come" if state.idle else f"Slurm has it as {state.state}"
            if settings.passive and not job.part and not state.drained:
                looks.append((replace(job, passive=True), direct))
    deeper = max((request_for(job, settings).soak_seconds - settings.soak for job in jobs[:1]), default=0)
    # Tests go first, and the passive looks, which take seconds, fill the places that they leave.
    launched = dispatch([*tests, *looks], settings.at_once, settings.deadline + deeper, out)
    return Launched(launched.files, launched.left_out | left_out, drained_in(states))


def drained_in(states: dict[str, NodeState]) -> dict[str, str]:
    return {node: state.reason for node, state in states.items() if state.drained}


def _refuse(cause: str, job: Job, deadline: Deadline) -> str:
    raise NoAnswer(cause)
