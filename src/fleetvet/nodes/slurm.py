"""Slurm as a scheduler, through `sinfo` and `scontrol`. It imports little, since `fleetvet health` drains with it."""

import re
from collections.abc import Mapping

from fleetvet.nodes.scheduler import ANSWER_SECONDS, SLURM, NodeState, Refused, SchedulerDown
from fleetvet.records import Verdict
from fleetvet.support.commands import Deadline, NoAnswer, output_of
from fleetvet.support.nodesets import expand, is_plain

_NO_CONTACT = re.compile(r"Unable to contact|timed out|Zero Bytes|connect failure|standby mode|Communication", re.I)
_LEAF = re.compile(r"^(?:SwitchName=(\S+) Level=0|BlockName=(\S+)) .*?\bNodes=(\S+)", re.M)


class SlurmScheduler:
    name = SLURM

    def __init__(self, patience: float = ANSWER_SECONDS) -> None:
        self._patience = patience

    def states(self, *options: str) -> dict[str, NodeState]:
        command = ["sinfo", "--all", "--Node", "--noheader", "--format=%N|%T|%C|%E", *options]
        text = self._run(command, "tell the state of its nodes")
        rows = (line.split("|", 3) for line in text.splitlines() if line.count("|") >= 3)
        return {node: read_state(state, int(cpus.partition("/")[0]), reason) for node, state, cpus, reason in rows}

    def state_of(self, node: str) -> NodeState:
        if not (state := self.states(f"--nodes={_one_node(node)}").get(node)):
            raise Refused(f"Slurm does not know {node}")
        return state

    def leaves(self) -> dict[str, str]:
        # Not topology.conf, which Slurm ignores where topology.yaml exists.
        return read_leaves(self._run(["scontrol", "show", "topology"], "tell its topology"))

    def drain(self, node: str, reason: str, seen: NodeState) -> None:
        self._run(["scontrol", "update", f"NodeName={_one_node(node)}", "State=DRAIN", f"Reason={reason}"], "drain it")

    def resume(self, node: str, seen: NodeState) -> None:
        # Unlike RESUME, UNDRAIN leaves a node down that has gone down meanwhile.
        self._run(["scontrol", "update", f"NodeName={_one_node(node)}", "State=UNDRAIN"], "resume it")

    def show_verdicts(self, verdicts: Mapping[str, tuple[Verdict, str]]) -> None:
        """Slurm has no place for them: a node's comment and features are the site's."""

    def _run(self, command: list[str], purpose: str) -> str:
        try:
            return output_of(command, Deadline.after(self._patience))
        except NoAnswer as error:
            is_down = error.status is None or _NO_CONTACT.search(str(error))
            raise (SchedulerDown if is_down else Refused)(f"Slurm does not {purpose}: {error}") from error


def node_states() -> dict[str, NodeState]:
    return SlurmScheduler().states()


def read_state(state: str, cpus_in_use: int, reason: str) -> NodeState:
    """`state` is as sinfo prints it. A suffix marks a node that is silent, powered down or promised to a job."""
    drained = state.startswith(("drain", "fail"))
    return NodeState(
        SLURM,
        state,
        reason,
        idle=state == "idle",
        in_use=cpus_in_use > 0 or state.startswith(("alloc", "mix", "comp", "draining")),
        drained=drained,
        down=not drained and (state.startswith(("down", "unk", "inval")) or "*" in state),
        held=drained or state.startswith(("down", "inval")) or reason not in ("", "none"),
    )


def read_leaves(topology: str) -> dict[str, str]:
    """A node on several leaves, one for each rail, counts under the first."""
    leaves: dict[str, str] = {}
    for switch, block, nodes in _LEAF.findall(topology):
        for node in expand(nodes) if nodes != "(null)" else ():
            leaves.setdefault(node, switch or block)
    return leaves


def _one_node(node: str) -> str:
    if not is_plain(node) or node.upper() == "ALL":
        raise Refused(f"Slurm would take the name {node!r} for other nodes")
    return node
