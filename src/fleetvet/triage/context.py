"""What Slurm, the store and the nodes themselves add to a job's log."""

from datetime import UTC, datetime
from typing import TYPE_CHECKING

from fleetvet.records import Finding
from fleetvet.support.errors import InputError
from fleetvet.triage.answer import Answer
from fleetvet.triage.blame import CHECK_LOST_NODE, Blame
from fleetvet.triage.ranks import matching
from fleetvet.triage.sightings import Place

if TYPE_CHECKING:
    from fleetvet.model.config import Config
    from fleetvet.store.store import Store


def add_slurm_states(answer: Answer) -> None:
    from fleetvet.nodes.slurm import node_states

    try:
        states = node_states()
    except InputError as error:
        answer.notes.append(f"{error}.")
        return
    for node in answer.ending.ranks.hosts:
        if (state := states.get(node)) and (state.down or state.drained):
            answer.about(node).slurm, answer.about(node).is_down = f"{state.state} ({state.reason})", state.down
    down = [Place(node) for node, notes in answer.nodes.items() if notes.is_down]
    is_lost = answer.job and answer.job.state == "NODE_FAIL"
    cause = answer.blame.cause
    is_explained = bool(answer.named_nodes) and (cause == "hardware" or not is_lost)
    if down and not is_explained and (is_lost or cause in ("hardware", "unclear")):
        answer.blame = Blame("hardware" if is_lost else "unclear", "is down", CHECK_LOST_NODE, down, answer.blame.event)


def add_stored(answer: Answer, store: "Store") -> None:
    from fleetvet.state.status import present_state, status_of

    state, damage = present_state(store)
    rows = status_of(state, damage, datetime.now(UTC))
    answer.notes += [finding.message for finding in damage]
    stored_name = matching(list(rows))
    for node in dict.fromkeys([*answer.named_nodes, *answer.ending.ranks.hosts]):
        name = stored_name(node)
        if name and (node in answer.named_nodes or rows[name]["verdict"] == "fail"):
            answer.about(node).stored = rows[name]
            answer.about(node).past_incidents = sum(one.node == name and bool(one.closed_at) for one in state.incidents)
    failing = [node for node, notes in answer.nodes.items() if notes.stored and notes.stored["verdict"] == "fail"]
    if answer.blame.cause == "unclear" and failing and not answer.named_nodes:
        what, action = "has an open incident, and the log names no node", "Keep it out of jobs until it is repaired."
        answer.blame = Blame("unclear", what, action, list(map(Place, failing)), answer.blame.event)


def add_look(answer: Answer, config: "Config") -> None:
    """Only the configured nodes are asked: a name in a log is no reason to log in anywhere."""
    from fleetvet.triage.look import look_at

    configured_name = matching(config.verified_nodes)
    hosts = dict.fromkeys([*answer.named_nodes, *answer.ending.ranks.hosts])
    reachable = {name: node for node in hosts if (name := configured_name(node))}
    if not reachable:
        return
    found = look_at(list(reachable), config, answer.job.started if answer.job else None)
    for name, findings in found.items():
        if findings or reachable[name] in answer.named_nodes:
            answer.about(reachable[name]).look = findings
    answer.notes.append(f"{len(found):,} of the job's {len(hosts):,} nodes were asked for their state.")
    faults = [(reachable[name], one) for name, own in found.items() for one in own if one.severity == "fail"]
    blame = answer.blame
    if own := [(node, fault) for node, fault in faults if _explains(fault, node, blame)]:
        node, fault = own[0]
        what = f"{blame.what}, and shows a fault now"
    elif faults and blame.cause == "unclear" and (not blame.event or blame.event.kind == "waited"):
        (node, fault), what = faults[0], "shows a fault now"
    else:
        return
    on_node = [place for place in blame.places if place.host == node]
    gpu = fault.device if fault.device_kind == "gpu" else None
    place = next((place for place in on_node if gpu in (None, place.gpu)), Place(node, gpu=gpu))
    answer.blame = Blame("hardware", what, fault.action, [place], blame.event)


def _explains(fault: Finding, node: str, blame: Blame) -> bool:
    """A bad GPU also gives wrong addresses and missing devices, but nothing on a node raises a KeyError."""
    if blame.cause == "hardware" or blame.is_widespread or all(place.host != node for place in blame.places):
        return False
    error = blame.event.fault if blame.event else None
    if blame.cause != "program":
        return True
    is_same_gpu = fault.device_kind == "gpu" and fault.device in (None, blame.place.gpu)
    return bool(error and error.name == "bad_access" and is_same_gpu)
