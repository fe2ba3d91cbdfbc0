"""Which scheduler has which node. A fleet may have a pool on each."""

from collections.abc import Iterable, Mapping
from contextlib import suppress
from typing import NamedTuple

from fleetvet.model.config import Config
from fleetvet.model.config.operation import Kubernetes, Pool, Slurm
from fleetvet.model.faults import LAUNCH
from fleetvet.nodes.kubernetes import KubernetesScheduler
from fleetvet.nodes.scheduler import KUBERNETES, SLURM, NodeState, Scheduler, SchedulerDown
from fleetvet.nodes.slurm import SlurmScheduler
from fleetvet.records import Finding
from fleetvet.support.errors import InputError
from fleetvet.support.nodesets import expand, fold


def schedulers_of(config: Config) -> list[Scheduler]:
    slurm: list[Scheduler] = [SlurmScheduler()] * config.uses_slurm
    return slurm + [KubernetesScheduler(config.kubernetes or Kubernetes())] * config.uses_kubernetes


class Answers(NamedTuple):
    states: dict[Scheduler, dict[str, NodeState]]  # by node, from each scheduler that answered
    errors: dict[str, InputError]  # by the name of each that did not


def ask_all(schedulers: Iterable[Scheduler]) -> Answers:
    """One scheduler that is down does not hold up the other's pool."""
    answers = Answers({}, {})
    for scheduler in schedulers:
        try:
            answers.states[scheduler] = scheduler.states()
        except InputError as error:
            answers.errors[scheduler.name] = error
    return answers


def node_states(config: Config) -> dict[str, NodeState]:
    """The state of each scheduler's nodes; empty if the configuration names none. Raises if none of them answers.

    The nodes of a scheduler that is down count as in use, since any of them may be running a job.
    """
    answers, listed = ask_all(schedulers_of(config)), _listed(config)
    if answers.errors and not answers.states:
        raise next(iter(answers.errors.values()))
    unheard = {
        node: NodeState(name, "", str(error), in_use=True)
        for name, error in answers.errors.items()
        for node in (*config.listed_nodes, *listed[name])
        if name in _may_have(node, listed)
    }
    return unheard | pooled(config, answers.states.values())


def already_drained(config: Config) -> tuple[dict[str, str], list[Finding]]:
    """The scheduler's reason for each drained node, and a finding for each scheduler that is down."""
    answers = ask_all(schedulers_of(config))
    drained = {node: state.reason for node, state in pooled(config, answers.states.values()).items() if state.drained}
    cost = "its nodes cannot be tested, and the drain list may hold some that are drained already"
    action = "`fleetvet doctor` checks the way to it."
    return drained, [
        Finding(node=None, check=LAUNCH, severity="warn", message=f"{error}; {cost}", action=action)
        for error in answers.errors.values()
    ]


def pooled(config: Config, answers: Iterable[Mapping[str, NodeState]]) -> dict[str, NodeState]:
    """Each node's state with its own scheduler, out of all that the schedulers told."""
    listed, states, of_both = _listed(config), dict[str, NodeState](), []
    for answer in answers:
        for node, state in answer.items():
            if state.scheduler in _may_have(node, listed):
                of_both += [node] * (node in states)
                states[node] = state
    if of_both:
        raise InputError(f"both schedulers have {fold(of_both)}; list each under slurm.nodes or kubernetes.nodes")
    return states


def leaves(config: Config) -> dict[str, str]:
    """By node, its nearest switch or block, for the nodes whose scheduler knows one."""
    listed, found = _listed(config), dict[str, str]()
    for scheduler in schedulers_of(config):
        with suppress(SchedulerDown):  # `node_states` leaves its nodes out of the test
            found |= {
                node: leaf for node, leaf in scheduler.leaves().items() if scheduler.name in _may_have(node, listed)
            }
    return found


def scheduler_names(config: Config, nodes: Iterable[str], may_ask: bool) -> dict[str, str]:
    """By node, the name of its scheduler, where that can be told. It asks only what the configuration leaves open."""
    listed = _listed(config)
    possible = {node: _may_have(node, listed) for node in nodes}
    if may_ask and any(len(names) > 1 for names in possible.values()):
        with suppress(InputError):
            possible |= {node: [state.scheduler] for node, state in node_states(config).items() if node in possible}
    return {node: names[0] for node, names in possible.items() if len(names) == 1}


def _listed(config: Config) -> dict[str, set[str]]:
    """By scheduler, the nodes that its section lists."""
    pools: dict[str, Pool] = {SLURM: config.slurm or Slurm()} if config.uses_slurm else {}
    pools |= {KUBERNETES: config.kubernetes or Kubernetes()} if config.uses_kubernetes else {}
    return {name: {node for node_set in pool.nodes for node in expand(node_set)} for name, pool in pools.items()}


def _may_have(node: str, listed: Mapping[str, set[str]]) -> list[str]:
    """A scheduler without a list may have any node that is on no other's."""
    return [name for name, nodes in listed.items() if node in nodes] or [name for name in listed if not listed[name]]
