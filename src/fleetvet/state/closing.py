"""What shows that a fault is over, and that a changed part was tested. docs/incidents.md has the rules as a table."""

from collections.abc import Iterable, Sequence
from datetime import datetime, timedelta
from itertools import islice
from statistics import median

from msgspec.structs import replace

from fleetvet.diagnose.scores import Subject
from fleetvet.model.faults import FROM_BOOT, LIFETIME_ERRORS, VOLATILE_ERRORS
from fleetvet.model.incidents import NEVER, Event, Incident, Node, Sign, State
from fleetvet.model.keys import (
    FABRIC,
    KERNEL_LOG,
    RETURN_CODE,
    SENSORS,
    STATES,
    Key,
    family_of,
    parse_key,
    without_devices,
)
from fleetvet.model.parts import CURES, whole_part
from fleetvet.model.selection import with_results
from fleetvet.model.verify_result import VERIFIED
from fleetvet.state.devices import moved
from fleetvet.state.observation import Observation, Reading
from fleetvet.state.switches import switch_passed_at

NEAR = 0.05  # of the reference that a reading had failed against
_TICK = timedelta(microseconds=1)
_ONE_NIGHT = timedelta(hours=12)  # a device's identity may be read some time after its tests


def after_tests(state: State, seen: Observation) -> State:
    changes, incidents = state.events_by_name("change"), []
    failing = {(failure.fault, failure.signs[0].key) for failure in seen.failures.values()}
    for incident in state.incidents:
        if incident.switch and not incident.closed_at:
            over = (one for one in incident.signs if not one.passed_at and (incident.fault, one.key) not in failing)
            passed = {one.key: replace(one, passed_at=switch_passed_at(one, seen, NEAR)) for one in over}
            incident = incident.with_signs([passed.get(one.key, one) for one in incident.signs], "a passed test")
        if incident.closed_at or incident.node not in seen.fleet.row_of:
            incidents.append(incident)
            continue
        own, node, signs = changes[incident.node], state.node(incident.node), []
        for sign in incident.signs:
            # A failure in tonight's files stands, unless it is from before a change.
            is_outdated = incident.device_left or any(change.at > sign.at for change in own)
            is_settled = sign.passed_at or ((incident.fault, sign.key) in failing and not is_outdated)
            signs.append(sign if is_settled else _retested(incident, sign, seen, own, node))
        after, cures = incident.with_signs(signs, "a passed test"), _cures(own, incident, node, incident.last_seen)
        if after.closed_at and incident.identities and {change.part for change in cures} == {incident.device_kind}:
            # The device was said to be replaced, and nothing showed where it went.
            *left_behind, onward = moved(incident, None, None, cures[0].at)
            incidents += [*[replace(after, identities={})] * len(left_behind), onward]
        else:
            incidents.append(after)
    # A test that left its node unknown has not cleared the change.
    unknown = {finding.node for finding in seen.findings if finding.severity == "unknown" and not finding.waiver}
    nodes = {
        name: replace(node, untested=[change for change in node.untested if not _is_covered(name, *change, seen)])
        for name, node in state.nodes.items()
        if node.untested and name in seen.fleet.row_of and name not in unknown
    }
    return replace(state, incidents=incidents, nodes=state.nodes | nodes)


def _retested(incident: Incident, sign: Sign, seen: Observation, changes: Sequence[Event], node: Node) -> Sign:
    """The sign, with `passed_at` if this run shows that it is over."""
    arrived = incident.moved_at or NEVER
    since, cures = max(sign.at + _TICK, arrived - _ONE_NIGHT), _cures(changes, incident, node, sign.at)
    changes = [change for change in changes if change.at > max(sign.at, arrived)]
    vague = [change for change in changes if change.part == "other" or _whole(incident) not in CURES]
    # When anything was changed, when the part at fault surely was, and when it may have been. A swap is all three.
    changed_at, cured_at, mended_at = (
        since if incident.device_left else min((change.at for change in own), default=None)
        for own in (changes, cures, cures + vague)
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
        passes = _passes(incident, sign, seen, readings, changed_at)
        return replace(sign, passed_at=_newest(readings) if passes else None)
    if sign.finding.check == "spec" and (not seen.config.spec or (incident.node, incident.part) in seen.unshown):
        return sign  # no spec has judged it again
    if not sign.retest and not sign.finding.metric:
        return replace(sign, passed_at=_read_again_at(incident, sign, seen, since))
    return replace(sign, passed_at=changed_at and _compared_at(incident, seen, max(since, changed_at)))


def _cures(changes: Iterable[Event], incident: Incident, node: Node, failed_at: datetime) -> list[Event]:
    """The changes that can have cured the incident. A new GPU is none if the old one was seen in the node later."""
    seen_at = max((one.at for one in node.identities if one.value in incident.identities.values()), default=NEVER)
    later = (change for change in changes if change.at > max(failed_at, incident.moved_at or NEVER))
    curing = (change for change in later if change.part in CURES.get(_whole(incident), ()))
    return [change for change in curing if change.part != incident.device_kind or seen_at < change.at]


def _is_covered(node: str, part: str, since: datetime, seen: Observation) -> bool:
    """Whether a test since a change bears on the part that was changed."""
    if part == "swap":
        return any(seen.time_of(time) >= since for time in seen.fleet.benchmark_times.get(node, {}).values())
    has_tool = bool(_tool_ran_at(node, part, seen, since))
    return has_tool or any(_measures(part, reading.key, seen) for reading in seen.readings(node, since=since))


def _measures(part: str, key: Key, seen: Observation) -> bool:
    meaning, on_host = seen.meaning(key), key.benchmark.startswith("cpu-")
    if family_of(key.benchmark) == FABRIC:
        return part == "nic"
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
        spelt = without_devices if incident.moved_at else str  # a device's number may be in it
        readings = seen.readings(node, f"{failed.benchmark}/", since)
        same = (one for one in readings if spelt(one.key.metric) == spelt(failed.metric))
        return [one for one in same if one.key.benchmark == failed.benchmark and _is_on(incident, one.key)]
    found = list(seen.readings(node, sign.retest, since)) if sign.retest else []
    by_device = any(reading.key.device is not None for reading in found)  # DCGM's memory test has one result for all
    return [reading for reading in found if not by_device or _is_on(incident, reading.key)]


def _passes(
    incident: Incident, sign: Sign, seen: Observation, readings: list[Reading], changed_at: datetime | None
) -> bool:
    """Whether the readings have returned to the reference. Not failing is too little: the peers may be gone."""
    finding = sign.finding
    is_compared = any(_is_on(incident, subject) for subject in _compared(incident, seen))
    # Rules and the spec are applied as written, and may have been corrected since.
    is_written = finding.check in ("rules", "spec")
    if (is_written and readings[0].key.benchmark in seen.ruled) or (seen.lenient and is_compared):
        return True
    if finding.value is None or not finding.reference or finding.value == finding.reference:
        return not is_written or (is_compared and bool(changed_at))
    best = max if finding.reference > finding.value else min  # a partner may have spoilt the other runs
    value = (best if finding.check == "groups" else median)([reading.value for reading in readings])
    regained = (value - finding.value) / (finding.reference - finding.value)
    is_near = abs(value / finding.reference - 1) <= NEAR or (regained > 1 and finding.value > 0)
    return (regained >= 0.5 and (is_near or is_compared)) or (is_near and bool(changed_at))


def _compared_at(incident: Incident, seen: Observation, since: datetime) -> datetime | None:
    """When any benchmark of the incident's part and device was last compared with a reference."""
    names = {f"{subject.benchmark}/" for subject in _compared(incident, seen) if _is_on(incident, subject)}
    return _newest(reading for name in names for reading in seen.readings(incident.node or "", name, since))


def _compared(incident: Incident, seen: Observation) -> list[Subject]:
    return [subject for subject in seen.compared(incident.node or "") if subject.part == incident.part]


def _checked_at(incident: Incident, sign: Sign, seen: Observation, since: datetime) -> datetime | None:
    """When a check of computed results passed, on the incident's device or by the tool that had found them wrong."""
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
    """When the incident's part gave any result, on its device or on all devices; or a site's tool tested that part."""
    node, part = incident.node or "", _whole(incident)

    def bears_on(key: Key) -> bool:
        if part == "memory":
            return _measures(part, key, seen)
        return part in ("baseboard", "other") or _is_in(incident, key, seen)

    results = (
        reading
        for reading in seen.readings(node, since=since)
        if reading.value > 0 and _is_test(reading.key) and bears_on(reading.key)
        if reading.key.device is None or _is_on(incident, reading.key)
    )
    return _newest(islice(results, 1)) or (_tool_ran_at(node, part, seen, since) if incident.device is None else None)


def _tool_ran_at(node: str, part: str, seen: Observation, since: datetime) -> datetime | None:
    tools = {
        tool.name for tool in (seen.config.verify.tools if seen.config.verify else ()) if part in (tool.parts or ())
    }
    return max(
        (seen.time_of(item.measured_at) for item in seen.evidence(node, since) if item.command in tools), default=None
    )


def _reset_at(
    incident: Incident, sign: Sign, seen: Observation, since: datetime, changed_at: datetime | None
) -> datetime | None:
    """Only a reset clears a volatile counter. A kernel log also forgets, so it must go back to the boot or a change."""
    node, metric = incident.node or "", parse_key(sign.finding.metric or "").metric
    if sign.finding.benchmark == KERNEL_LOG:
        logs, any_from = seen.readings(node, KERNEL_LOG, since), since if seen.lenient else changed_at
        return _newest(log for log in logs if log.key.metric == FROM_BOOT or (any_from and log.at >= any_from))
    if not metric:
        rerun_at = _newest(_rerun(incident, sign, seen, since))
        return rerun_at if sign.retest else _read_again_at(incident, sign, seen, since)
    counter = VOLATILE_ERRORS if metric == LIFETIME_ERRORS else metric
    sources = {key.benchmark for key in map(seen.fleet.parsed.__getitem__, seen.fleet.columns_where(counter))}
    counts = (reading for name in sources for reading in seen.readings(node, f"{name}/", since))
    # A link counts a few errors as it comes up, so a count below the one that failed shows a reset too.
    failed_at = 1 if metric == LIFETIME_ERRORS else sign.finding.value or 1
    lower = (one for one in counts if one.key.metric == counter and one.value < failed_at)
    return _newest(one for one in lower if _is_on(incident, one.key))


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
    return key.benchmark not in (*SENSORS, *STATES) and key.metric != RETURN_CODE


def _whole(incident: Incident) -> str:
    return whole_part(incident.part, incident.device_kind)


def _newest(readings: Iterable[Reading]) -> datetime | None:
    return max((reading.at for reading in readings), default=None)
