"""Which launcher reaches which node."""

from collections.abc import Mapping
from functools import partial
from typing import NamedTuple

from fleetvet.model.config import Config
from fleetvet.model.config.operation import Kubernetes, Slurm, Verify
from fleetvet.nodes.jobs import Job, Launcher, launch_over_ssh
from fleetvet.nodes.kubernetes import KubernetesScheduler
from fleetvet.nodes.kubernetes_job import launch_as_pod, site_pod
from fleetvet.nodes.scheduler import KUBERNETES, SLURM, NodeState
from fleetvet.nodes.slurm_job import launch_as_job
from fleetvet.support.commands import Deadline


class Launchers(NamedTuple):
    usual: Launcher  # for an idle node
    direct: Launcher  # for a drained node, and for a passive look beside a job


def launchers_for(config: Config, states: Mapping[str, NodeState], on_worker: Launcher) -> Launchers:
    """`on_worker` is the launcher that uses Prefect's workers. A scheduler's launcher stands for each node's own."""
    settings = config.verify or Verify()
    over_ssh = partial(launch_over_ssh, config.ssh, settings)
    if settings.launcher in ("prefect", "ssh"):
        launcher = over_ssh if settings.launcher == "ssh" else on_worker
        return Launchers(launcher, launcher)
    # A job of Slurm's cannot start on a drained node, nor beside another.
    own = {SLURM: Launchers(partial(launch_as_job, config.slurm or Slurm(), settings), over_ssh)}
    if config.uses_kubernetes:
        section = config.kubernetes or Kubernetes()
        as_pod = partial(launch_as_pod, KubernetesScheduler(section), site_pod(section), settings)
        own[KUBERNETES] = Launchers(as_pod, as_pod)
    named = SLURM if settings.launcher == "slurm" else KUBERNETES

    def launch(is_direct: bool, job: Job, deadline: Deadline) -> str:
        launchers = own[states[job.node].scheduler if job.node in states else named]
        return (launchers.direct if is_direct else launchers.usual)(job, deadline)

    return Launchers(partial(launch, False), partial(launch, True))
