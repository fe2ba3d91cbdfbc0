"""A passive look at a job's nodes, which opens no device and so is safe beside other jobs."""

import tempfile
from collections.abc import Sequence
from functools import partial
from pathlib import Path

from fleetvet.collect.collection import collect
from fleetvet.diagnose.health import reported_findings
from fleetvet.model.config import Config
from fleetvet.model.config.operation import Verify
from fleetvet.model.faults import LAUNCH
from fleetvet.nodes.dispatch import dispatch
from fleetvet.nodes.jobs import Job, launch_over_ssh
from fleetvet.records import Finding, worst_first
from fleetvet.support.commands import Deadline

LOOK_SECONDS = 180


def look_at(nodes: Sequence[str], config: Config, since: float | None) -> dict[str, list[Finding]]:
    """By node that was asked in time: what has gone wrong with it since `since`, or that it gave no answer."""
    settings = config.verify or Verify()
    work = [(Job(node, passive=True, since=since), partial(launch_over_ssh, config.ssh, settings)) for node in nodes]
    with tempfile.TemporaryDirectory(prefix="fleetvet-") as scratch:
        launched = dispatch(work, settings.at_once, Deadline.after(LOOK_SECONDS), Path(scratch), lambda _path: None)
        if not launched.files:
            return {}
        fleet = collect(launched.files)
    found: dict[str, list[Finding]] = {node: [] for node in fleet.nodes}
    for finding in worst_first(reported_findings(fleet)):
        if (
            finding.node
            and finding.check != "passive"
            and (finding.severity != "info" or finding.check in (LAUNCH, "health"))
        ):
            found[finding.node].append(finding)
    return found
