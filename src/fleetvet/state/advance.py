"""The next state, from the last one, the events since, and what a run saw. Nothing here reads a file or the clock."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from datetime import datetime
from itertools import groupby
from typing import TYPE_CHECKING

from msgspec.structs import replace

from fleetvet.model.incidents import (
    NEVER,
    RECURRING_FROM,
    RECURRING_WITHIN,
    Event,
    Incident,
    Sign,
    State,
    identities_in,
)
from fleetvet.state.devices import follow_devices, with_identities

if TYPE_CHECKING:  # `status` has no observation, and must not wait for the imports of one
    from fleetvet.state.observation import Observation


def advance(state: State, events: Sequence[Event], seen: "Observation | None" = None) -> State:
    """Apply the events and the run to the state. Times decide what is newer, so evidence read again changes nothing."""
    this_run = ("failure", seen and seen.run and seen.run.id)
    tonight = [event for event in events if (event.kind, event.run) == this_run]
    # In order, so that what a broken run found is laid to the device that was there then, whatever was changed since.
    earlier = sorted((event for event in events if (event.kind, event.run) != this_run), key=_happened_at)
    for _, alike in groupby(earlier, key=lambda event: event.kind == "failure"):
        batch = list(alike)
        state = _with_news(_with_events(state, batch), [one for event in batch for one in event.failures], seen)
    state, failures = _with_events(state, tonight), [one for event in tonight for one in event.failures]
    if seen:
        failures += seen.failures.values()
    if seen and seen.run:
        tested_at = {node: seen.time_of(time) for node, time in seen.fleet.tested_at.items()}
        state = follow_devices(with_identities(state, seen.identities, tested_at))
    state = _with_news(state, failures, seen)
    if not (seen and seen.run):
        return state
    from fleetvet.state.closing import after_tests

    return after_tests(state, seen)


def _happened_at(event: Event) -> tuple[datetime, bool]:
    return max([event.at, *(failure.opened_at for failure in event.failures)]), event.kind == "failure"


def _with_news(state: State, failures: Iterable[Incident], seen: "Observation | None") -> State:
    state = _with_failures(_decided_by_people(state), failures, may_recur=not (seen and seen.lenient))
    return _decided_by_people(follow_devices(state))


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


def _decided_by_people(state: State) -> State:
    events = state.events_by_name("clearance", "retirement", "release")

    def decided(incident: Incident) -> Incident:
        for event in (event for name in incident.names for event in events[name]):
            if incident.closed_at or event.at < (incident.moved_at or incident.opened_at):
                continue
            if event.kind == "release":
                incident = replace(incident, drain="proposed")
            elif event.kind == "retirement" or _is_cleared(incident, event):
                signs = [replace(one, passed_at=event.at) if one.at <= event.at else one for one in incident.signs]
                verb = "retired" if event.kind == "retirement" else "cleared"
                incident = incident.with_signs(signs, f"{verb} by {event.by}: {event.reason}")
        return incident

    return replace(state, incidents=[one if one.closed_at else decided(one) for one in state.incidents])


def _is_cleared(incident: Incident, clearance: Event) -> bool:
    """A clearance closes only the incidents that were open when it was given: a running test may have found more."""
    return incident.kind == "wrong result" if clearance.faults is None else incident.fault in clearance.faults


def _with_failures(state: State, failures: Iterable[Incident], may_recur: bool) -> State:
    incidents, places = list(state.incidents), defaultdict(list)
    for place, incident in enumerate(incidents):
        places[incident.fault].append(place)
    for failure in failures:
        node, (sign,), alike = state.node(failure.node or ""), failure.signs, places[failure.fault]
        known = [one for place in alike for one in incidents[place].signs if one.key == sign.key]
        if sign.at <= (node.retired_at or NEVER) or any(_tells_nothing_new(sign, one) for one in known):
            continue
        # Evidence from before a swap or a change is not of the device that is there now, and the other way round.
        lately_seen = (one for one in node.identities if min(one.at, sign.at) >= node.counts_from)
        in_slot = identities_in(lately_seen, failure.device_kind, failure.device)
        identities = in_slot | failure.identities if _agree(in_slot, failure.identities) else failure.identities
        for place in alike:
            incident = incidents[place]
            if _agree(identities, incident.identities) and not incident.closed_at:
                incidents[place] = _seen_again(incident, sign, identities)
                break
        else:
            lately = (incidents[place] for place in alike if incidents[place].opened_at >= sign.at - RECURRING_WITHIN)
            earlier = sum(bool(one.closed_at) and one.drain != "withheld" for one in lately)
            is_recurring = may_recur and earlier + 1 >= RECURRING_FROM
            alike.append(len(incidents))
            incidents.append(replace(failure, identities=identities, recurring=is_recurring))
    return replace(state, incidents=incidents)


def _agree(some: dict[str, str], others: dict[str, str]) -> bool:
    return all(some.get(name, value) == value for name, value in others.items())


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
        waiver=incident.waiver and sign.finding.waiver,  # the loss may have outgrown it
        device_left=False,
    )
