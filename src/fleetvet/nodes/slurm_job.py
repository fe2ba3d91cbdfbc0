"""The Slurm launcher: runs the verifier as a job of the lowest priority."""

import math
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress

from fleetvet.model.config.operation import Slurm, Verify
from fleetvet.nodes.jobs import REMOTE, Busy, Job, ask
from fleetvet.support.commands import Deadline, NoAnswer, output_of

_START_SECONDS = 60  # if an idle node is not allocated to us by then, another job has taken it
_TAKEN = re.compile(
    r"Unable to allocate resources: .*(busy|Immediate|temporarily unavailable|timed out|node not avail)"
)
_ASKS_FOR_CPUS = re.compile(r"-c|--cpus-per-")
_ASKS_FOR_GPUS = re.compile(r"-G|--gpus|--gres(=|$)|--tres-per-")
_GPU_COUNT = re.compile(r"(?:^|,)gpu(?::[^:,(]+)?:([0-9]+)(?=[(,]|$)")  # gpu:8, or gpu:a100:4(S:0,1),gpu:t4:2


def whole_node(description: str, options: Sequence[str]) -> Iterator[str]:
    """The options that give a step all of a node: `--exclusive` alone leaves it one CPU and no GPU.

    `description` is from `scontrol show node`. What the site's `options` ask for is left to them, since srun refuses
    some pairs.
    """
    fields = dict(re.findall(r"\b(CPUEfctv|CPUTot|Gres)=(\S+)", description)[::-1])  # a Reason may repeat a name
    cpus = fields.get("CPUEfctv") or fields.get("CPUTot")  # the first leaves out cores that are kept for the system
    if cpus and not any(map(_ASKS_FOR_CPUS.match, options)):
        yield f"--cpus-per-task={cpus}"
    gpus = sum(map(int, _GPU_COUNT.findall(fields.get("Gres", ""))))
    if gpus and not any(map(_ASKS_FOR_GPUS.match, options)):
        yield f"--gres=gpu:{gpus}"


def launch_as_job(slurm: Slurm, settings: Verify, job: Job, deadline: Deadline) -> str:
    description = output_of(["scontrol", "show", "node", job.node], deadline)
    name = f"fleetvet-{job.node}-{job.seed}"
    command = [
        "srun",
        "--nice=10000",
        "--mem=0",
        "--chdir=/",
        # Other variables hold secrets, or lead to the head's libraries, which need not fit the node's torch.
        "--export=PATH,HOME,USER,LANG",
        *whole_node(description, slurm.options),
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
