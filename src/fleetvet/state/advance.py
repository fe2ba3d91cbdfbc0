"""The next state, from the last one, the events since, and what a run saw. Nothing here reads a file or the clock."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import TYPE_CHECKING

from msgspec.structs import replace

from fleetvet.model.incidents import NEVER, RECURRING_FROM, RECURRING_WITHIN, Event, Incident, Sign, State
from fleetvet.state.devices import follow_devices, moved, with_identities

if TYPE_CHECKING:  # `status` has no observation, and must not wait for the imports of one
    from fleetvet.state.observation import Observation


def advance(state: State, events: Sequence[Event], seen: "Observation | None" = None) -> State:
    """Times decide what is newer, never the order of the calls: evidence that is read again changes nothing."""
    state = _decided_by_people(_with_events(state, events))
    failures = [failure for event in events for failure in event.failures]
    if seen:
        failures += seen.failures.values()
    if seen and seen.run:
        tested_at = {node: seen.time_of(time) for node, time in seen.fleet.tested_at.items()}
        state = follow_devices(with_identities(state, seen.identities, tested_at))
    state = _decided_by_people(follow_devices(_with_failures(state, failures)))
    return _retested(state, seen) if seen and seen.run else state


def _with_events(state: State, events: Sequence[Event]) -> State:
    nodes, records = dict(state.nodes), {kind: set(numbers) for kind, numbers in state.records.items()}
    for event in events:
        records.setdefault(event.kind, set()).add(event.number)
        for name in event.nodes:
            node = nodes.get(name) or state.node(name)
            counts_from, earlier = max(node.counts_from, event.at), [one for one in node.untested if one[1] > event.at]
            if event.kind == "change":
                retired_at = node.retired_at if (node.retired_at or NEVER) > event.at else None
                untested = [*node.untested, (event.part, event.at)]
                nodes[name] = replace(node, counts_from=counts_from, untested=untested, retired_at=retired_at)
            elif event.kind == "clearance" and name in nodes:
                nodes[name] = replace(node, counts_from=counts_from, untested=earlier)
            elif event.kind == "retirement" and name in nodes:
                nodes[name] = replace(node, retired_at=event.at, untested=earlier)
    kept = [*state.events, *(event for event in events if event.kind != "failure")]
    return replace(state, nodes=nodes, records=records, events=kept)


def _events_by_name(state: State, *kinds: str) -> defaultdict[str | None, list[Event]]:
    """A renamed node has those of its former names too."""
    found = defaultdict[str | None, list[Event]](list)
    for event in state.events:
        for name in event.nodes if event.kind in kinds else ():
            found[name].append(event)
    for name, node in state.nodes.items():
        found[name] += [event for former in node.former_names for event in found[former]]
    return found


def _decided_by_people(state: State) -> State:
    events = _events_by_name(state, "clearance", "retirement", "release")

    def decided(incident: Incident) -> Incident:
        for event in (event for name in (incident.node, *incident.identities.values()) for event in events[name]):
            if incident.closed_at or event.at < (incident.moved_at or incident.opened_at):
                continue
            if event.kind == "release":
                incident = replace(incident, drain="proposed")
            elif event.kind == "retirement" or _is_cleared(incident, event):
                signs = [replace(one, passed_at=event.at) if one.at <= event.at else one for one in incident.signs]
                verb = "retired" if event.kind == "retirement" else "cleared"
                incident = _with_signs(incident, signs, f"{verb} by {event.by}: {event.reason}")
        return incident

    return replace(state, incidents=[one if one.closed_at else decided(one) for one in state.incidents])


def _is_cleared(incident: Incident, clearance: Event) -> bool:
    """Only what was open when it was given: a run that was under way may have found more."""
    return incident.kind == "wrong result" if clearance.faults is None else incident.fault in clearance.faults


def _with_signs(incident: Incident, signs: list[Sign], closed_by: str) -> Incident:
    if all(times := [sign.passed_at for sign in signs]):
        return replace(incident, signs=signs, closed_at=max(filter(None, times)), closed_by=closed_by)
    return replace(incident, signs=signs)


def _with_failures(state: State, failures: Iterable[Incident]) -> State:
    incidents, places = list(state.incidents), defaultdict(list)
    for place, incident in enumerate(incidents):
        places[incident.fault].append(place)
    for failure in failures:
        node, (sign,), alike = state.node(failure.node or ""), failure.signs, places[failure.fault]
        known = [one for place in alike for one in incidents[place].signs if one.key == sign.key]
        if sign.at <= (node.retired_at or NEVER) or any(_tells_nothing_new(sign, one) for one in known):
            continue
        device = (failure.device_kind, failure.device)
        own = {one.name: one.value for one in node.identities if (one.device_kind, one.device) == device and device[0]}
        # Evidence from before a swap is not of the device that is there now.
        identities = {} if sign.at < node.counts_from else failure.identities or own
        for place in alike:
            incident = incidents[place]
            if not incident.closed_at and all(
                identities.get(name, id) == id for name, id in incident.identities.items()
            ):
                incidents[place] = _seen_again(incident, sign, identities)
                break
        else:
            lately = (incidents[place] for place in alike if incidents[place].opened_at >= sign.at - RECURRING_WITHIN)
            earlier = sum(bool(one.closed_at) and one.drain != "withheld" for one in lately)
            alike.append(len(incidents))
            incidents.append(replace(failure, identities=identities, recurring=earlier + 1 >= RECURRING_FROM))
    return replace(state, incidents=incidents)


def _tells_nothing_new(sign: Sign, known: Sign) -> bool:
    is_same_file = (sign.finding.evidence, sign.stamp) == (known.finding.evidence, known.stamp)
    return is_same_file or sign.at <= (known.passed_at or known.at)


def _seen_again(incident: Incident, sign: Sign, identities: dict[str, str]) -> Incident:
    # A copy of a file has a new time. But a measured speed never repeats to its fifth digit.
    is_precise = sign.finding.loss and float(f"{sign.finding.value or 0:.4g}") != sign.finding.value
    earlier = [one.finding.value for one in incident.signs if one.key == sign.key]
    is_confirmed = earlier and incident.drain == "withheld" and not (is_precise and sign.finding.value in earlier)
    return replace(
        incident,
        signs=[*(one for one in incident.signs if one.key != sign.key), sign],
        opened_at=min(incident.opened_at, sign.at),
        identities=incident.identities | identities,
        drain="proposed" if is_confirmed else incident.drain,
        device_left=False,
    )


def _retested(state: State, seen: "Observation") -> State:
    from fleetvet.state.closing import cures_among, is_covered, retested

    changes = _events_by_name(state, "change")
    failing = {(failure.fault, failure.signs[0].key) for failure in seen.failures.values()}

    def after_tests(incident: Incident) -> Iterator[Incident]:
        node, own = state.node(incident.node or ""), changes[incident.node]
        changed_at = max((change.at for change in own), default=NEVER)
        signs = [
            sign
            if sign.passed_at
            or ((incident.fault, sign.key) in failing and not incident.device_left and changed_at <= sign.at)
            else retested(incident, sign, seen, own, node)
            for sign in incident.signs
        ]
        after = _with_signs(incident, signs, "a passed test")
        cures = cures_among((change for change in own if change.at > incident.last_seen), incident, node)
        if after.closed_at and incident.identities and cures and all(one.part == incident.device_kind for one in cures):
            # The device was said to be replaced, and nothing showed where it went.
            *_, onward = moved(incident, None, None, cures[0].at)
            yield from [onward] if onward.id == incident.id else [replace(after, identities={}), onward]
        else:
            yield after

    incidents = [
        new
        for old in state.incidents
        for new in ([old] if old.closed_at or old.node not in seen.fleet.row_of else after_tests(old))
    ]
    # A test that left its node unknown has not cleared the change.
    unknown = {finding.node for finding in seen.findings if finding.severity == "unknown" and not finding.waiver}
    nodes = {
        name: replace(node, untested=[one for one in node.untested if not is_covered(name, *one, seen)])
        for name, node in state.nodes.items()
        if node.untested and name in seen.fleet.row_of and name not in unknown
    }
    return replace(state, incidents=incidents, nodes=state.nodes | nodes)
