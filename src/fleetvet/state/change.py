"""A change to some nodes, and which evidence bears on it."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime

import numpy as np

from fleetvet.diagnose.past import OpenFailure
from fleetvet.model.config.operation import Depth, Part, Verify, reachable_nodes
from fleetvet.model.fleet import Fleet
from fleetvet.model.keys import Key
from fleetvet.model.meanings import Meanings
from fleetvet.records import Finding
from fleetvet.state.layers import VERIFIED
from fleetvet.support.errors import InputError

COVERAGE = "coverage"
# The parts that the verifier does not see, as findings name them. A failure there must be tested whatever changed.
_UNSEEN: dict[Part, str] = {"nic": "network", "disk": "disk"}
# The parts whose change can end wrong arithmetic on a kind of device.
_CURES = {"gpu": ("gpu", "baseboard", "driver", "firmware"), "cpu": ("cpu", "memory", "baseboard", "firmware")}


@dataclass(frozen=True)
class Change:
    nodes: tuple[str, ...]
    reason: str
    part: Part
    depth: Depth
    at: datetime


def read_change(nodes: str, reason: str, part: Part, depth: Depth, changed_at: str, now: datetime) -> Change:
    try:
        names = reachable_nodes(nodes)
    except ValueError as error:
        raise InputError(f"nodes: {error}") from error
    try:
        at = datetime.fromisoformat(changed_at) if changed_at else now
    except ValueError as error:
        raise InputError(f"{changed_at} is not a time such as 2027-01-31T14:00") from error
    at = at.replace(tzinfo=at.tzinfo or UTC)
    if not names or not reason.strip():
        raise InputError("name the nodes that changed, and give a reason")
    if at > now:
        raise InputError(f"the change at {at.isoformat()} is in the future; a time without a zone is UTC")
    return Change(tuple(names), reason.strip(), part, depth, at)


def uncovered(
    change: Change, fleet: Fleet, earlier: Sequence[Finding], settings: Verify | None, meanings: Meanings
) -> Iterator[Finding]:
    """`fleet` holds only what was measured since the change, and `earlier` the nodes' last findings before it."""
    proved = {item.node for item in fleet.evidence if item.reader == VERIFIED and item.proves_correct}
    paths = {item.node: item.path for item in fleet.evidence}
    standing = [it for it in earlier if it.waiver is None and (it.severity == "fail" or it.check == COVERAGE)]
    for part in dict.fromkeys([change.part, *_UNSEEN]):
        failed = {it.node for it in standing if part in _UNSEEN and it.part == _UNSEEN[part]}
        bearing = np.array([_tests(part, key, meanings) for key in fleet.parsed], dtype=bool) & ~fleet.is_sensor
        # A tool that did not run, or found a fault, leaves a finding of its own.
        has_tool = part == change.part and any(part in (it.parts or ()) for it in (settings.tools if settings else ()))
        for node, measured in zip(fleet.nodes, fleet.matrix.has_any(np.flatnonzero(bearing)), strict=True):
            is_covered = measured or (has_tool and node in proved)
            if not is_covered and (part == change.part or node in failed):
                what = "that changed" if part == change.part else "that had failed"
                yield Finding(
                    node=node,
                    check=COVERAGE,
                    severity="unknown",
                    part=_UNSEEN.get(part),
                    message=f"no check since the change covered the part {what} ({part})",
                    action=f"Give --part {part}, with a tool for it under verify.tools or results in the sources.",
                    evidence=paths.get(node),
                )


def _tests(part: Part, key: Key, meanings: Meanings) -> bool:
    meaning = meanings.of(f"{key.benchmark}/{key.metric}")
    if meaning.better not in ("higher", "lower"):
        return False
    on_host = key.benchmark.startswith("cpu-")
    match part:
        case "gpu" | "driver":
            return key.device_kind == "gpu" and not on_host and meaning.part not in ("network", "disk")
        case "nic":
            return meaning.part == "network" and not key.benchmark.startswith("ibstat")  # a link's rate is no test
        case "disk":
            return meaning.part == "disk"
        case "memory":
            return on_host and any(word in key.benchmark for word in ("memory", "stream"))
        case "cpu":
            return on_host and any(word in key.benchmark for word in ("matmul", "soak", "hpl"))
    return True


def left_open(change: Change, failures: Sequence[OpenFailure], fleet: Fleet) -> list[OpenFailure]:
    """Wrong arithmetic comes and goes, so a clean test closes a failure only where the change can have cured it."""
    present = {(item.node, item.value) for item in fleet.attributes if item.name == "uuid"}

    def cured(failure: OpenFailure) -> bool:
        node, kind = failure.finding.node, failure.finding.device_kind or "gpu"
        still_there = change.part == "gpu" and (node, failure.uuid) in present
        before = failure.as_of <= change.at
        return node in change.nodes and before and change.part in _CURES.get(kind, ()) and not still_there

    return [failure for failure in failures if not cured(failure)]
