"""Reads node states from Slurm, and runs the verifier as a job of the lowest priority."""

import math
import re
from contextlib import suppress
from typing import NamedTuple

from fleetvet.model.config.operation import Slurm, Verify
from fleetvet.nodes.jobs import REMOTE, Busy, Job, ask
from fleetvet.support.commands import Deadline, NoAnswer, output_of
from fleetvet.support.errors import InputError

_ANSWER_SECONDS = 60
_START_SECONDS = 60  # if an idle node is not allocated to us by then, another job has taken it
_TAKEN = re.compile(
    r"Unable to allocate resources: .*(busy|Immediate|temporarily unavailable|timed out|node not avail)"
)


class NodeState(NamedTuple):
    state: str  # as sinfo prints it: idle, mixed, drained*, ...
    cpus_in_use: int
    reason: str

    @property
    def in_use(self) -> bool:
        return self.cpus_in_use > 0 or self.state.startswith(("alloc", "mix", "comp", "draining"))

    @property
    def drained(self) -> bool:
        return self.state.startswith(("drain", "fail"))

    @property
    def down(self) -> bool:
        return not self.drained and (self.state.startswith(("down", "unk", "inval")) or "*" in self.state)

    @property
    def idle(self) -> bool:
        """Only plain `idle`. A suffix marks a node that is powered down or promised to a job, which is left alone."""
        return self.state == "idle"


def node_states() -> dict[str, NodeState]:
    command = ["sinfo", "--all", "--Node", "--noheader", "--format=%N|%T|%C|%E"]
    try:
        text = output_of(command, Deadline.after(_ANSWER_SECONDS))
    except NoAnswer as error:
        raise InputError(f"Slurm does not tell the state of its nodes: {error}") from error
    rows = (line.split("|", 3) for line in text.splitlines() if line.count("|") >= 3)
    return {node: NodeState(state, int(cpus.partition("/")[0]), reason) for node, state, cpus, reason in rows}


def launch_as_job(slurm: Slurm, settings: Verify, job: Job, deadline: Deadline) -> str:
    name = f"fleetvet-{job.node}-{job.seed}"
    command = [
        "srun",
        "--nice=10000",
        "--mem=0",
        "--chdir=/",
        "--export=PATH,HOME,USER,LANG,LD_LIBRARY_PATH",  # other variables hold the server's and store's secrets
        *slurm.options,
        f"--job-name={name}",
        f"--nodelist={job.node}",
        "--nodes=1",
        "--ntasks=1",
        "--exclusive",
        f"--time={max(1, math.ceil(deadline.left / 60))}",
        f"--immediate={max(1, min(_START_SECONDS, int(deadline.left / 2)))}",
        *settings.python,
        *REMOTE,
    ]
    try:
        return ask(command, settings, job, deadline)
    except NoAnswer as error:
        with suppress(NoAnswer):  # its time limit ends the job in any case
            output_of(["scancel", f"--name={name}"], Deadline.after(10))
        # Slurm also queues a job that no node could ever run, and then calls the node busy.
        if _TAKEN.search(str(error)) and "configuration not available" not in str(error):
            raise Busy from error
        raise
