"""A year of faults on 400 nodes (InfiniteHBD), replayed against the order in which nodes are tested."""

import json
from datetime import timedelta

from engine import at
from msgspec.structs import replace

from fleetvet.model.incidents import Incident, Node, Sign, State
from fleetvet.nodes.turns import in_turn
from fleetvet.records import Finding

FLEET_SIZE, MAX_AGE = 400, timedelta(days=7)


def incident(node, moment):
    finding = Finding(node=node, check="health", severity="fail", message="a fault")
    return Incident(
        f"{node}{moment}", node, None, None, "error", "gpu", moment, finding, [Sign(finding, moment, 0, "")]
    )


def nights_of(path, order):
    """Each night: what `order` makes of the names, state and time; and the nodes of the next day's faults."""
    starts = [event for event in json.loads(path.read_text()) if event["event_type"] == "fault_start"]
    faults = [incident(event["node_id"], at(event["event_time"])) for event in starts]
    names = sorted({fault.node for fault in faults})
    names = [f"sound{number}" for number in range(FLEET_SIZE - len(names))] + names  # a tie never favours a faulty one
    for day in range(int(starts[-1]["event_time"]) + 1):
        state = State(incidents=[fault for fault in faults if fault.opened_at < at(day)])
        yield order(names, state, at(day)), [one.node for one in faults if at(day) <= one.opened_at < at(day + 1)]


def share_caught(path, order):
    nights = [(set(chosen), faults) for chosen, faults in nights_of(path, order)]
    return sum(node in chosen for chosen, faults in nights for node in faults) / sum(
        len(faults) for _, faults in nights
    )


def first_tenth(names, state, now):
    """The ranking alone: every node was tested last night, so none is due."""
    state = replace(state, nodes=dict.fromkeys(names, Node(verified_at=now - timedelta(days=1))))
    return in_turn(names, state, len(names) // 10, timedelta(days=30), now)[: len(names) // 10]


class Campaign:
    """Tests so many nodes each night, and notes the longest that any node has gone untested."""

    def __init__(self, places, max_age=MAX_AGE):
        self.places, self.max_age, self.nodes, self.longest = places, max_age, {}, timedelta(0)

    def __call__(self, names, state, now):
        self.longest = max([self.longest, *(now - node.verified_at for node in self.nodes.values())])
        chosen = in_turn(names, replace(state, nodes=self.nodes), self.places, self.max_age, now)[: self.places]
        self.nodes = self.nodes | dict.fromkeys(chosen, Node(verified_at=now))
        return chosen
