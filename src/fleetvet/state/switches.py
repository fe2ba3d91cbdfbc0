"""What shows that a switch's fault is over."""

from datetime import datetime
from statistics import median

from fleetvet.fabric.logged import logged_tests
from fleetvet.fabric.topology import leaves_from
from fleetvet.model.incidents import Sign
from fleetvet.model.keys import parse_key
from fleetvet.state.observation import Observation


def switch_passed_at(sign: Sign, seen: Observation, near: float) -> datetime | None:
    """Newer runs that leave each leaf are back within `near` of the reference, on the rail that had failed.

    A few runs would not load the uplinks, so there must be half as many as had shown the fault.
    """
    finding, leaf_of = sign.finding, leaves_from(seen.fleet.node_attributes)
    metric, reference = parse_key(finding.metric or "").metric, finding.reference or 0
    newer = [
        (run, 1 / speed if rail.is_latency else speed)
        for test in logged_tests(seen.fleet, {})
        for run in test.runs
        for rail, speed in zip(test.rails, run.speeds, strict=True)
        if run.benchmark == finding.benchmark and rail.metric == metric and speed > 0
        if seen.time_of(run.measured_at) > sign.at and len(set(map(leaf_of.get, run.members)) - {None}) > 1
    ]
    for leaf in finding.switches:
        speeds = [speed for run, speed in newer if leaf in map(leaf_of.get, run.members)]
        if not speeds or 2 * len(speeds) < (finding.metric_count or 0):
            return None
        lost = (1 - median(speeds) / reference) * (1 if (finding.value or 0) <= reference else -1) if reference else 0
        if lost > near:
            return None
    return max(seen.time_of(run.measured_at) for run, _ in newer)
