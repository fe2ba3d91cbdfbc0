"""Which nodes take part in a test of the network, and the file that it leaves."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path

import msgspec

from fleetvet.fabric.findings import CHECK
from fleetvet.fabric.levels import Limits
from fleetvet.fabric.topology import AS_TESTED, leaves_from
from fleetvet.model.config import Config
from fleetvet.model.config.operation import Verify, reachable_nodes
from fleetvet.model.fabric_result import FILE_NAME
from fleetvet.model.fleet import Fleet
from fleetvet.model.incidents import State
from fleetvet.nodes import pools
from fleetvet.nodes.fabric_test import FabricTester
from fleetvet.nodes.jobs import Launcher
from fleetvet.nodes.launchers import launchers_for
from fleetvet.records import Finding
from fleetvet.support.atomic import write_text
from fleetvet.support.errors import InputError, suggest
from fleetvet.support.nodesets import expand, fold

PARTNERS = 3  # for each changed node: most pairs are then of healthy nodes, and give the reference
FEWEST_PARTNERS = 5
Attributes = Mapping[str, Mapping[str, str]]  # by name and node


def chosen_nodes(config: Config, node_set: str) -> list[str]:
    """Those of `fleetvet fabric`: some of the configuration's, or all of them."""
    try:
        nodes, known = reachable_nodes(node_set.strip() or fold(config.fabric_nodes)), config.listed_nodes
    except ValueError as error:
        raise InputError(f"nodes: {error}") from error
    if known and (strangers := sorted(set(nodes) - set(known))):
        raise InputError(
            f"nodes: {fold(strangers)} is not among the configuration's nodes{suggest(strangers[0], known)}"
        )
    if len(nodes) < 2:
        raise InputError(
            "nodes: a test of the fabric needs two nodes or more; name them, or list them in the configuration"
        )
    return nodes


def run_fabric_test(
    config: Config,
    state: State,
    known: Sequence[Fleet],
    on_worker: Launcher,
    out: Path,
    nodes: Sequence[str],
    are_changed: bool = False,
) -> str:
    """Returns the result's path. `known` has the attributes, the newest last. Changed nodes get healthy partners."""
    settings, states = config.fabric, pools.node_states(config)
    attributes, launchers = _attributes(known, config), launchers_for(_with_a_launcher(config), states, on_worker)
    leaf_of = leaves_from(attributes, pools.leaves(config))
    idle = [node for node in config.fabric_nodes if node not in states or states[node].idle]
    is_free = {
        node for node in nodes if node not in states or states[node].idle or (are_changed and not states[node].in_use)
    }
    left_out = {node: states[node].told for node in nodes if node not in is_free}
    chosen = [node for node in nodes if node in is_free and (are_changed or not state.node(node).retired_at)]
    kind_of = _kinds([*chosen, *idle], attributes, config.peers.by)
    if are_changed:
        chosen += _partners(chosen, [node for node in idle if node not in nodes], state, leaf_of, kind_of)

    def address_of(node: str) -> str:
        from_scheduler = states[node].address if node in states and settings.address == "{node}" else ""
        return attributes["address"].get(node) or from_scheduler or settings.address.replace("{node}", node)

    ways = {node: launchers.usual if node not in states or states[node].idle else launchers.direct for node in chosen}
    limits = Limits.of(config)
    kinds = defaultdict(list)
    for node in chosen:
        kinds[kind_of[node]].append(node)
    result = FabricTester(settings, limits, leaf_of, ways, address_of, left_out).test(list(kinds.values()))
    tested = {node for pair in result.pairs for node in pair.members}
    result.findings.extend(
        _untested(
            {node: left_out[node] for node in nodes if node in left_out.keys() - tested}, are_changed, bool(tested)
        )
    )
    write_text(path := out / FILE_NAME, msgspec.json.encode(result).decode())
    return str(path)


def _with_a_launcher(config: Config) -> Config:
    """A fleet that only reads results has no workers on its nodes, and is reached through its scheduler or over SSH."""
    settings = config.verify or Verify()
    if settings.nodes or "launcher" in settings.model_fields_set:
        return config
    launcher = "slurm" if config.uses_slurm else "kubernetes" if config.uses_kubernetes else "ssh"
    return config.model_copy(update={"verify": settings.model_copy(update={"launcher": launcher})})


def _attributes(fleets: Sequence[Fleet], config: Config) -> Attributes:
    found = defaultdict[str, dict[str, str]](dict)
    for fleet in fleets:
        for name, by_node in fleet.node_attributes.items():
            found[name] |= by_node
    for node_set, given in config.attributes.items():
        for name, value in given.items():
            found[name] |= dict.fromkeys(expand(node_set), value)
    found.pop(AS_TESTED, None)  # the cabling may have changed since
    return found


def _kinds(nodes: Sequence[str], attributes: Attributes, by: Sequence[str]) -> dict[str, tuple[str, ...]]:
    """A node of which nothing is known yet counts as one of the most usual kind."""
    kinds = {node: tuple(attributes[name].get(node, "") for name in by) for node in nodes}
    usual = Counter(kind for kind in kinds.values() if any(kind)).most_common(1)
    return {node: kind if any(kind) or not usual else usual[0][0] for node, kind in kinds.items()}


def _partners(
    changed: Sequence[str], idle: Sequence[str], state: State, leaf_of: Mapping[str, str], kind_of: Mapping[str, object]
) -> list[str]:
    """Of the same kind, without an incident; first those that passed, and of those the ones on the same leaf."""
    failing, partners = {incident.node for incident in state.open_incidents}, list[str]()
    free = [node for node in idle if node not in failing and not state.node(node).retired_at]
    for node in changed:
        alike = [other for other in free if kind_of[other] == kind_of[node] and other not in partners]
        alike.sort(key=lambda other: (state.node(other).verdict != "pass", leaf_of.get(other) != leaf_of.get(node)))
        partners += alike[: max(PARTNERS, FEWEST_PARTNERS - len(partners))]
    return partners


def _untested(left_out: Mapping[str, str], are_changed: bool, has_pairs: bool) -> list[Finding]:
    """A busy node keeps its verdict. But a changed one is not cleared, and a test of nothing is no pass."""
    action = "Run it again when they are idle."
    if are_changed:
        return [
            Finding(
                node=node,
                check=CHECK,
                severity="unknown",
                message=f"its network was not tested, since {why}",
                action=action,
            )
            for node, why in left_out.items()
        ]
    if not has_pairs and not left_out:
        message, action = "the fabric test ran no pair", "List two nodes or more under verify.nodes."
        return [Finding(node=None, check=CHECK, severity="warn", message=message, action=action)]
    by_cause = defaultdict(list)
    for node, why in left_out.items():
        by_cause[why].append(node)
    return [
        Finding(
            node=None,
            check=CHECK,
            severity="info" if has_pairs else "warn",
            message=f"the fabric test left out {fold(own)}: {why}",
            action=action,
        )
        for why, own in by_cause.items()
    ]
