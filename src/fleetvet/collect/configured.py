"""Collecting a fleet as its configuration describes it."""

from collections.abc import Sequence
from dataclasses import replace

from fleetvet.collect.stage import collect
from fleetvet.config import Config
from fleetvet.fleet import Fleet
from fleetvet.nodesets import expand
from fleetvet.records import Attribute


def collect_fleet(config: Config, more_sources: Sequence[str] = ()) -> Fleet:
    fleet = collect([*config.sources, *more_sources], config.expected_nodes, config.not_evidence)
    given = {
        (node, name): Attribute(node, name, value)
        for node_set, attributes in config.attributes.items()
        for node in expand(node_set)
        if node in fleet.row_of
        for name, value in attributes.items()
    }
    read = [item for item in fleet.attributes if item.device is not None or (item.node, item.name) not in given]
    return replace(fleet, attributes=[*read, *given.values()])
