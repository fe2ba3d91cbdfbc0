"""Where each device is: swaps, renamed nodes, and incidents that go where their device goes."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from datetime import datetime, timedelta

from msgspec.structs import replace

from fleetvet.model.incidents import NEVER, Event, Identity, Incident, Node, State, incident_id
from fleetvet.records import name_device


def with_identities(state: State, seen: Mapping[str, list[Identity]], tested_at: Mapping[str, datetime]) -> State:
    """`seen` has the UUIDs and serials in a run, by node."""
    state = _with_renames(state, seen, tested_at)
    nodes, events = dict(state.nodes), list(state.events)
    for name, identities in seen.items():
        node = state.node(name)
        slots = {_slot(identity): identity for identity in node.identities}
        had, swaps = {identity.value for identity in node.identities}, defaultdict(list)
        for new in identities:
            if (old := slots.get(_slot(new), new)).at <= new.at:
                slots[_slot(new)] = new
                if new.value != old.value and new.value not in had:  # else the tools only number them anew
                    swaps[new.device_kind, new.device].append((old, new))
        for device, pairs in swaps.items():
            what = "; ".join(f"{new.name} {old.value} became {new.value}" for old, new in pairs)
            values, (old, new) = [identity.value for pair in pairs for identity in pair], pairs[0]
            reason = f"{name_device(*device) or 'the node'}: {what}"
            events.append(Event([name], reason, new.at, "", "swap", identities=values))
            # It happened after the old device was last seen, and after the tests of that night.
            since = max(old.at, node.tested_at if node.tested_at < new.at else NEVER) + timedelta(microseconds=1)
            untested = [*node.untested, ("swap", since)] if node.tests else node.untested
            node = replace(node, counts_from=max(node.counts_from, since), untested=untested)
        nodes[name] = replace(node, identities=list(slots.values()))
    return replace(state, nodes=nodes, events=events)


def _with_renames(state: State, seen: Mapping[str, list[Identity]], tested_at: Mapping[str, datetime]) -> State:
    """Rename a node that has gone silent, if a new name reports exactly its devices."""
    new_names = [name for name in seen if not state.node(name).identities and not state.node(name).tests]
    names = {_devices(node.identities): name for name, node in state.nodes.items()} if new_names else {}
    for name in new_names:
        if not (devices := _devices(seen[name])) or (former := names.get(devices)) is None:
            continue
        node, at = state.nodes[former], max(identity.at for identity in seen[name])
        if node.retired_at or tested_at.get(former, NEVER) > max(node.tested_at, node.verified_at, node.judged_at):
            continue
        untested = node.untested + state.node(name).untested
        node = replace(node, former_names=[*node.former_names, former], untested=untested)
        events = [replace(one, nodes=[name if n == former else n for n in one.nodes]) for one in state.events]
        state = replace(
            state,
            nodes=state.nodes | {name: node, former: Node(retired_at=at)},
            incidents=[replace(one, node=name) if one.node == former else one for one in state.incidents],
            events=[*events, Event([name], f"it was {former}", at, "", "rename")],
        )
    return state


def follow_devices(state: State) -> State:
    if not (wanted := {value for incident in state.open_incidents for value in incident.identities.values()}):
        return state
    sightings = [(name, one) for name, node in state.nodes.items() for one in node.identities if one.value in wanted]
    places = {one.value: (name, one) for name, one in sorted(sightings, key=lambda pair: pair[1].at)}
    return replace(state, incidents=[new for old in state.incidents for new in _followed(old, state, places)])


def _followed(incident: Incident, state: State, places: Mapping[str, tuple[str, Identity]]) -> Iterator[Incident]:
    since, own = max(incident.moved_at or NEVER, incident.opened_at), {} if incident.closed_at else incident.identities
    found = [places[value] for value in own.values() if value in places and places[value][1].at >= since]
    node, device = max(found, key=lambda pair: pair[1].at, default=(None, None))
    here = (incident.device_kind, incident.device)
    in_its_slot = (one for one in state.node(incident.node or "").identities if _slot(one)[1:] == here)
    newer = (one for one in in_its_slot if one.at >= (device.at if device else since))
    is_replaced = any(own.get(one.name, one.value) != one.value for one in newer)
    if device and node == incident.node and _slot(device)[1:] != here:
        yield replace(incident, device=device.device, moved_at=device.at)
    elif device and node != incident.node and (incident.node or device.at > since or not incident.follows):
        yield from moved(incident, node, device.device, device.at)
    elif is_replaced:
        yield from moved(incident, None, None, max(since, incident.last_seen))
    else:
        yield incident


def moved(incident: Incident, node: str | None, device: int | None, at: datetime) -> Iterator[Incident]:
    """Move an incident with its device. If the fault showed in the old slot, that slot keeps an incident too."""
    onward = replace(incident, node=node, device=device, moved_at=at, rack=None)
    if incident.node and (not incident.follows or incident.last_seen >= (incident.moved_at or NEVER)):
        yield replace(incident, identities={}, device_left=True)
        name = incident_id(incident.id, sorted(incident.identities.items()))
        onward = replace(onward, id=name, follows=incident.follows or incident.id)
    yield onward


def _slot(identity: Identity) -> tuple[str, str | None, int | None]:
    return identity.name, identity.device_kind, identity.device


def _devices(identities: list[Identity]) -> frozenset[str]:
    """By their UUIDs where any is known, since tools differ in whether they tell serials."""
    name = "uuid" if any(identity.name == "uuid" for identity in identities) else "serial"
    return frozenset(identity.value for identity in identities if identity.name == name)
