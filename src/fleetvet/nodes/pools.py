"""Which scheduler has which node. A fleet may have a pool on each."""

from fleetvet.model.config import Config
from fleetvet.nodes.scheduler import NodeState, Scheduler
from fleetvet.nodes.slurm import SlurmScheduler


def schedulers_of(config: Config) -> list[Scheduler]:
    return [SlurmScheduler()] if config.uses_slurm else []


def node_states(config: Config) -> dict[str, NodeState]:
    """Of the nodes of all schedulers. Empty if the configuration names none."""
    return {node: state for scheduler in schedulers_of(config) for node, state in scheduler.states().items()}


def leaves(config: Config) -> dict[str, str]:
    """By node, its nearest switch or block, for the nodes whose scheduler knows one."""
    return {node: leaf for scheduler in schedulers_of(config) for node, leaf in scheduler.leaves().items()}
