"""What people tell the store: a change, a clearance, a retirement, or the release of a withheld drain list."""

from datetime import UTC, datetime

from fleetvet.model.config.operation import reachable_nodes
from fleetvet.model.incidents import Event, Fault, Incident, State, as_identity
from fleetvet.model.parts import Depth, Part
from fleetvet.support.errors import InputError, suggest
from fleetvet.support.nodesets import fold
from fleetvet.support.times import read_time
from fleetvet.support.users import user_name


def read_change(nodes: str, reason: str, part: Part, depth: Depth, changed_at: str, now: datetime) -> Event:
    try:
        names = reachable_nodes(nodes)
    except ValueError as error:
        raise InputError(f"nodes: {error}") from error
    if not names:
        raise InputError("nodes: name the node that changed, or several as in gpu[001-004]")
    if not reason.strip():
        raise InputError("reason: say what was done, or give the ticket's number")
    try:
        at = read_time(changed_at.strip()) or now
    except InputError as error:
        raise InputError(f"changed_at: {error}") from error
    if at > now:
        raise InputError(f"changed_at: {at.isoformat()} is in the future; a time without a zone is UTC")
    return Event(names, reason.strip(), at, user_name(), "change", part=part, depth=depth)


def clearance(state: State, names: list[str], reason: str) -> Event:
    """Of the open incidents and untested changes of nodes, or of devices by their UUID or serial."""
    wanted = {*names, *map(as_identity, names)}
    found = [one for one in state.open_incidents if not wanted.isdisjoint(one.names)]
    named = {name for one in found for name in one.names}
    named |= {name for name in names if state.node(name).untested}
    if not (cleared := sorted(wanted & named)):
        raise InputError(f"{fold(names)} has no open incident or untested change{suggest(names[0], state.nodes)}")
    return _event("clearance", cleared, reason, found, faults=[incident.fault for incident in found])


def retirement(state: State, names: list[str], reason: str) -> Event:
    known = {*state.nodes, *(incident.node for incident in state.open_incidents if incident.node)}
    if strangers := [name for name in names if name not in known]:
        raise InputError(f"no run has a node named {fold(strangers)}{suggest(strangers[0], known)}")
    return _event(
        "retirement", names, reason, [incident for incident in state.open_incidents if incident.node in names]
    )


def release(state: State, reason: str) -> Event:
    if not (withheld := [incident for incident in state.open_incidents if incident.drain == "withheld"]):
        raise InputError("no node is withheld from the drain list")
    return _event("release", sorted({incident.node for incident in withheld if incident.node}), reason, withheld)


def _event(
    kind: str, names: list[str], reason: str, incidents: list[Incident], faults: list[Fault] | None = None
) -> Event:
    if not names or not reason.strip():
        raise InputError("name the nodes, and give a reason")
    # Never before what it is about, which a run as of a future time would otherwise outlast.
    at = max([datetime.now(UTC), *(incident.last_seen for incident in incidents)])
    return Event(names, reason.strip(), at, user_name(), kind, faults=faults)
