"""What shows that a fault is over, and that a changed part was tested. docs/incidents.md has the rules as a table."""

from collections.abc import Iterable, Sequence
from datetime import datetime, timedelta
from itertools import islice
from statistics import median

from msgspec.structs import replace

from fleetvet.diagnose.scores import Subject
from fleetvet.model.faults import FROM_BOOT, LIFETIME_ERRORS, VOLATILE_ERRORS
from fleetvet.model.incidents import NEVER, Event, Incident, Node, Sign
from fleetvet.model.keys import (
    KERNEL_LOG,
    RETURN_CODE,
    SENSORS,
    STATES,
    TRACE,
    Key,
    family_of,
    parse_key,
    without_devices,
)
from fleetvet.model.parts import CURES, whole_part
from fleetvet.model.selection import with_results
from fleetvet.model.verify_result import VERIFIED
from fleetvet.state.observation import Observation, Reading

NEAR = 0.05  # of the reference that a reading had failed against
_TICK = timedelta(microseconds=1)
_ONE_NIGHT = timedelta(hours=12)  # a device's identity may be read some time after its tests


def retested(incident: Incident, sign: Sign, seen: Observation, changes: Sequence[Event], node: Node) -> Sign:
    """The sign, with `passed_at` if this run shows that it is over."""
    since = max(sign.at + _TICK, (incident.moved_at or NEVER) - _ONE_NIGHT)
    changes = [change for change in changes if change.at > max(sign.at, incident.moved_at or NEVER)]
    cures = cures_among(changes, incident, node)
    relevant = cures + [change for change in changes if change.part == "other" or _whole(incident) not in CURES]
    changed_at, cured_at, mended_at = (
        since if incident.device_left else min((change.at for change in own), default=None)
        for own in (changes, cures, relevant)
    )
    if incident.recurring:
        if not mended_at:
            return sign
        since = mended_at
    if incident.kind == "wrong result":
        return replace(sign, passed_at=cured_at and _checked_at(incident, sign, seen, cured_at))
    if incident.kind == "error":
        reset_at = sign.reset_at or cured_at or _reset_at(incident, sign, seen, since, mended_at)
        return replace(sign, reset_at=reset_at, passed_at=reset_at and _tested_at(incident, seen, cured_at or since))
    if readings := _rerun(incident, sign, seen, since):
        return replace(
            sign, passed_at=_newest(readings) if _passes(incident, sign, seen, readings, changed_at) else None
        )
    if not sign.retest and not sign.finding.metric:
        return replace(sign, passed_at=_read_again_at(incident, sign, seen, since))
    return replace(sign, passed_at=changed_at and _compared_at(incident, seen, max(since, changed_at)))


def cures_among(changes: Iterable[Event], incident: Incident, node: Node) -> list[Event]:
    """Those that can have cured it. A new GPU has not, if the old one was seen in the node afterwards."""
    seen_at = max((one.at for one in node.identities if one.value in incident.identities.values()), default=NEVER)
    curing = CURES.get(_whole(incident), ())
    return [
        one for one in changes if one.part in curing and not (one.part == incident.device_kind and seen_at >= one.at)
    ]


def is_covered(node: str, part: str, since: datetime, seen: Observation) -> bool:
    """Whether a test since a change bears on the part that was changed."""
    if part == "swap":
        return any(seen.time_of(time) >= since for time in seen.fleet.benchmark_times.get(node, {}).values())
    tools = {
        tool.name for tool in (seen.config.verify.tools if seen.config.verify else ()) if part in (tool.parts or ())
    }
    return any(item.command in tools for item in seen.evidence(node, since)) or any(
        _measures(part, reading.key, seen) for reading in seen.readings(node, since=since)
    )


def _measures(part: str, key: Key, seen: Observation) -> bool:
    meaning, on_host = seen.meaning(key), key.benchmark.startswith("cpu-")
    if meaning.better not in ("higher", "lower") or not _is_test(key):
        return False
    match part:
        case "gpu" | "driver":
            return key.device_kind == "gpu" and not on_host and meaning.part not in ("network", "disk")
        case "nic" | "disk":
            return whole_part(meaning.part, None) == part
        case "memory":
            return on_host and any(word in key.benchmark for word in ("memory", "stream"))
        case "cpu":
            return on_host and any(word in key.benchmark for word in ("matmul", "soak", "hpl"))
    return True


def _rerun(incident: Incident, sign: Sign, seen: Observation, since: datetime) -> list[Reading]:
    """The new readings of what had failed: of its metric if it has one, else of its benchmark."""
    finding, node, failed = sign.finding, incident.node or "", parse_key(sign.finding.metric or "")
    if finding.check == "groups":
        return [one for one in seen.readings(node, sign.retest, since) if one.key.metric.endswith(failed.metric)]
    if failed.metric not in ("", RETURN_CODE):
        spelt = without_devices if incident.follows or incident.moved_at else str  # a device's number may be in it
        readings = seen.readings(node, f"{failed.benchmark}/", since)
        same = (one for one in readings if spelt(one.key.metric) == spelt(failed.metric))
        return [one for one in same if one.key.benchmark == failed.benchmark and _is_on(incident, one.key)]
    found = list(seen.readings(node, sign.retest, since)) if sign.retest else []
    by_device = any(reading.key.device is not None for reading in found)  # DCGM's memory test has one result for all
    return [reading for reading in found if not by_device or _is_on(incident, reading.key)]


def _passes(
    incident: Incident, sign: Sign, seen: Observation, readings: list[Reading], changed_at: datetime | None
) -> bool:
    """A reading that does not fail tonight may only have lost its peers, so it must also have come back."""
    finding = sign.finding
    if finding.check == "rules":  # they are applied as written, and may have been corrected since
        return bool(seen.config.rules) or bool(changed_at and _compared_at(incident, seen, changed_at))
    if finding.value is None or not finding.reference or finding.value == finding.reference:
        return True
    value = (max if finding.check == "groups" else median)([reading.value for reading in readings])
    regained = (value - finding.value) / (finding.reference - finding.value)
    is_near = abs(value / finding.reference - 1) <= NEAR or (regained > 1 and finding.value > 0)
    is_compared = any(_is_on(incident, subject) for subject in _compared(incident, seen))
    return (regained >= 0.5 and (is_near or is_compared)) or (is_near and bool(changed_at))


def _compared_at(incident: Incident, seen: Observation, since: datetime) -> datetime | None:
    """Any benchmark of its part and device that was held against a reference."""
    names = {f"{subject.benchmark}/" for subject in _compared(incident, seen) if _is_on(incident, subject)}
    return _newest(reading for name in names for reading in seen.readings(incident.node or "", name, since))


def _compared(incident: Incident, seen: Observation) -> list[Subject]:
    return [subject for subject in seen.compared(incident.node or "") if subject.part == incident.part]


def _checked_at(incident: Incident, sign: Sign, seen: Observation, since: datetime) -> datetime | None:
    """A check of computed results, on its device or by the tool that had found them wrong."""
    node, family = incident.node or "", family_of(sign.finding.benchmark or "")
    checks = (
        reading
        for reading in seen.readings(node, since=since)
        if reading.checks_results and _is_test(reading.key)
        if (_is_in(incident, reading.key, seen) and _is_on(incident, reading.key))
        or (reading.key.device is None and family_of(reading.key.benchmark) == family)
    )
    if at := _newest(islice(checks, 1)):
        return at
    proofs = [item for item in seen.evidence(node, since) if item.proves_correct and item.reader == sign.reader]
    bare = set(proofs) - with_results(seen.fleet) if proofs else set()  # with no figures to say which devices it saw
    return max((seen.time_of(item.measured_at) for item in bare), default=None)


def _tested_at(incident: Incident, seen: Observation, since: datetime) -> datetime | None:
    """Any result from its part, on its device or on all of them together."""
    results = (
        reading
        for reading in seen.readings(incident.node or "", since=since)
        if reading.value > 0 and _is_test(reading.key) and _is_in(incident, reading.key, seen)
        if reading.key.device is None or _is_on(incident, reading.key)
    )
    return _newest(islice(results, 1))


def _reset_at(
    incident: Incident, sign: Sign, seen: Observation, since: datetime, changed_at: datetime | None
) -> datetime | None:
    """Only a reset clears a volatile counter. A kernel log also forgets, so it must go back to the boot or a change."""
    node, metric = incident.node or "", parse_key(sign.finding.metric or "").metric
    if sign.finding.benchmark == KERNEL_LOG:
        logs = seen.readings(node, KERNEL_LOG, since)
        return _newest(one for one in logs if one.key.metric == FROM_BOOT or (changed_at and one.at >= changed_at))
    if not metric:
        return (
            _newest(_rerun(incident, sign, seen, since)) if sign.retest else _read_again_at(incident, sign, seen, since)
        )
    counter = VOLATILE_ERRORS if metric == LIFETIME_ERRORS else metric
    sources = {key.benchmark for key in map(seen.fleet.parsed.__getitem__, seen.fleet.columns_where(counter))}
    counts = (reading for name in sources for reading in seen.readings(node, f"{name}/", since))
    return _newest(one for one in counts if one.key.metric == counter and not one.value and _is_on(incident, one.key))


def _read_again_at(incident: Incident, sign: Sign, seen: Observation, since: datetime) -> datetime | None:
    """For a failure that names no benchmark: new evidence from the same reader. The verifier must have passed."""
    again = (item for item in seen.evidence(incident.node or "", since) if sign.reader in ("", item.reader))
    times = (item.measured_at for item in again if item.is_test and (item.proves_correct or item.reader != VERIFIED))
    return max(map(seen.time_of, times), default=None)


def _is_on(incident: Incident, test: Key | Subject) -> bool:
    devices = (test.device, test.peer_device) if isinstance(test, Key) else (test.device,)
    return incident.device is None or (incident.device in devices and incident.device_kind == test.device_kind)


def _is_in(incident: Incident, key: Key, seen: Observation) -> bool:
    return whole_part(seen.meaning(key).part, key.device_kind) == _whole(incident)


def _is_test(key: Key) -> bool:
    return key.benchmark not in (*SENSORS, *STATES, TRACE) and key.metric != RETURN_CODE


def _whole(incident: Incident) -> str:
    return whole_part(incident.part, incident.device_kind)


def _newest(readings: Iterable[Reading]) -> datetime | None:
    return max((reading.at for reading in readings), default=None)
