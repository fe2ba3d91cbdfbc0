"""Hosts that took part in a run over several nodes, but hold no log of it."""

from fleetvet.model.fleet import Fleet
from fleetvet.model.layers import stacked
from fleetvet.model.matrix import no_values
from fleetvet.records import Evidence


def with_guests(fleet: Fleet) -> Fleet:
    """Each becomes a node of the fleet, with its newest run as its evidence."""
    runs = sorted((item for item in fleet.evidence if item.group), key=lambda item: item.measured_at)
    holders = {run.node for run in runs}
    guests: dict[str, Evidence] = {
        host: run._replace(node=host) for run in runs for host in sorted(fleet.members_of(run) - holders)
    }
    if not guests:
        return fleet
    return stacked(fleet, Fleet(list(guests), [], no_values(len(guests)), list(guests.values()), [], []))
