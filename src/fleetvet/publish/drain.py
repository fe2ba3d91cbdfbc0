"""The drain list, as a node set and as commands for a person to run."""

import json
import re
import shlex
from dataclasses import dataclass

from fleetvet.nodes.reasons import BY_APPLY, identity_fact, short_reason
from fleetvet.nodes.scheduler import KUBERNETES, SLURM
from fleetvet.publish.results import Results
from fleetvet.publish.serials import Identities, device_of, identities_of
from fleetvet.records import counted, name_device
from fleetvet.support.nodesets import fold, is_plain

# No quoting stops scontrol from reading these as a list of nodes or a file of them, nor kubectl as a resource.
_NOT_ONE_NAME = re.compile(r"[,\[\]/ ]")


@dataclass(frozen=True)
class Drain:
    nodes: list[str]  # they fail, and are still in service
    node_set: str
    not_in_node_set: list[str]  # a node set would turn their names into other nodes
    already_drained: list[str]  # they fail too


def drain_of(results: Results) -> Drain:
    failing = results.verdicts.nodes_with("fail")
    left_out = {*results.already_drained, *results.withheld}
    nodes = [] if results.drain_withheld else [node for node in failing if node not in left_out]
    fits = {node: is_plain(node) and _is_one_name(node) for node in nodes}
    return Drain(
        nodes,
        node_set=fold(filter(fits.get, nodes)),
        not_in_node_set=[node for node in nodes if not fits[node]],
        already_drained=[node for node in failing if node in results.already_drained],
    )


def drain_commands(results: Results, drain: Drain) -> str:
    lines = [f"# Proposed by fleetvet as of {results.as_of:%Y-%m-%d %H:%M} UTC. Nothing here has been run."]
    if results.drain_withheld:
        return "\n".join([*lines, f"# {results.drain_withheld}", ""])
    lines.append(f"# {counted(len(drain.nodes), 'node')} to drain.")
    identities = identities_of(results)
    for scheduler in (SLURM, KUBERNETES):  # a node whose scheduler is not known gets the commands of both
        nodes = [
            node for node in filter(_is_one_name, drain.nodes) if results.schedulers.get(node) in (None, scheduler)
        ]
        lines += ["", f"# {scheduler}"] * bool(nodes)
        for node in nodes:
            lines.append(_scontrol(node, results, identities) if scheduler == SLURM else _kubectl(node))
    if odd := [node for node in drain.nodes if not _is_one_name(node)]:
        lines += ["", "# Drain these by hand: a scheduler would take their names for other nodes."]
        lines += [f"#   {json.dumps(node)}" for node in odd]
    if drain.already_drained:
        lines += ["", "# These fail too, and are drained already."]
        lines += [f"#   {json.dumps(node)}" for node in drain.already_drained]
    return "\n".join([*lines, ""])


def _is_one_name(node: str) -> bool:
    """To Slurm, ALL is every node."""
    return node.isprintable() and node.upper() not in ("", "ALL") and not _NOT_ONE_NAME.search(node)


def _scontrol(node: str, results: Results, identities: Identities) -> str:
    worst = results.verdicts.findings[node][0]
    identity = identity_fact(identities.get(device_of(worst), {}))
    facts = [name_device(worst.device_kind, worst.device), identity] if identity else []  # a cause may name several
    reason = BY_APPLY + short_reason(results.causes[node][0], facts)
    return f"scontrol update NodeName={shlex.quote(node)} State=DRAIN Reason={shlex.quote(reason)}"


def _kubectl(node: str) -> str:
    end_of_options = ["--"] if node.startswith("-") else []
    return shlex.join(["kubectl", "cordon", *end_of_options, node])
