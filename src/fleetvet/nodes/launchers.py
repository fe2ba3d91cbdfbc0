"""Which launcher reaches which node."""

from collections.abc import Mapping
from functools import partial
from typing import NamedTuple

from fleetvet.model.config import Config
from fleetvet.model.config.operation import Slurm, Verify
from fleetvet.nodes.jobs import Launcher, launch_over_ssh
from fleetvet.nodes.scheduler import NodeState
from fleetvet.nodes.slurm_job import launch_as_job


class Launchers(NamedTuple):
    usual: Launcher  # for an idle node
    direct: Launcher  # for a drained node, and for a passive look beside a job


def launchers_for(config: Config, states: Mapping[str, NodeState], on_worker: Launcher) -> Launchers:
    """`on_worker` is the launcher that uses Prefect's workers."""
    settings = config.verify or Verify()
    over_ssh = partial(launch_over_ssh, config.ssh, settings)
    if settings.launcher == "slurm":  # its jobs cannot start on a drained node, nor beside another
        return Launchers(partial(launch_as_job, config.slurm or Slurm(), settings), over_ssh)
    launcher = over_ssh if settings.launcher == "ssh" else on_worker
    return Launchers(launcher, launcher)
