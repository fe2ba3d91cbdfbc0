"""A run's verdicts: its own findings, and what the state holds against each node."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace as replace_in_finding
from itertools import pairwise
from typing import NamedTuple

from msgspec.structs import replace

from fleetvet.diagnose.lacking import no_results
from fleetvet.diagnose.waivers import apply_waivers, expired_waivers
from fleetvet.model.faults import COVERAGE
from fleetvet.model.incidents import NEVER, Covered, Event, Incident, Node, Sign, State, Waived, what_closes
from fleetvet.model.verdicts import Verdicts
from fleetvet.model.verify_result import VERIFIED
from fleetvet.records import Finding, Verdict, counted, verdict_of
from fleetvet.state.advance import advance
from fleetvet.state.observation import Observation
from fleetvet.support.advice import command
from fleetvet.support.nodesets import fold

# When more than this share of such a fleet fails anew, the test is the likelier fault.
MOST_NEW_FAILURES, SMALLEST_GUARDED_FLEET = 0.25, 8
FLAP_RUNS, FLAP_CHANGES = 10, 3  # one fault and its end are two changes
FLAPPING = "flapping"


class Judged(NamedTuple):
    state: State
    verdicts: Verdicts
    withheld: list[str]  # the failing nodes that stay off the drain list


def judge(state: State, events: Sequence[Event], seen: Observation) -> Judged:
    state = advance(state, events, seen)
    fleet, waivers, today = seen.fleet, seen.config.waivers, seen.as_of.date()
    is_nightly = not (seen.run and seen.run.after_change)
    incidents = [one for one in state.open_incidents if one.node and (is_nightly or one.node in fleet.row_of)]
    nodes = list(dict.fromkeys([*fleet.nodes, *(incident.node or "" for incident in incidents)]))
    gone = {name for name, node in state.nodes.items() if node.retired_at and not _is_back(name, node, seen)}
    gone -= {incident.node for incident in incidents}
    nodes = [name for name in nodes if name not in gone]

    switches = [one for one in state.open_incidents if one.switch and is_nightly]
    findings, of_incidents = _with_incidents(seen, incidents + switches)
    findings += [no_results(name) for name in nodes if name not in fleet.row_of]
    findings += apply_waivers([one for name in nodes for one in _untested(name, state)], waivers, today)
    findings += _dropped_out(state, {*nodes, *gone}) if is_nightly and not seen.config.listed_nodes else []
    verdicts = Verdicts.of(nodes, (finding for finding in findings if finding.node not in gone))
    if seen.run:
        judged = {name: _judged(name, state.node(name), verdict, seen) for name, verdict in verdicts.verdict.items()}
        flapping = apply_waivers([one for pair in judged.items() for one in _flapping(*pair)], waivers, today)
        verdicts = Verdicts.of(nodes, [*verdicts.all_findings(), *flapping]) if flapping else verdicts
        judged = {name: _with_verdict(name, node, verdicts, seen) for name, node in judged.items()}
        state = _with_run(replace(state, nodes=state.nodes | judged), seen)
    verdicts.fleet_findings.extend(expired_waivers(findings, waivers, today))
    state, withheld = _guarded(state, of_incidents, len(nodes))
    return Judged(state, verdicts, withheld)


def _is_back(name: str, node: Node, seen: Observation) -> bool:
    """A retired node returns with new results; a failed attempt to reach it is none."""
    times = seen.fleet.benchmark_times.get(name, {}).values()
    return any(seen.time_of(time) > (node.retired_at or NEVER) for time in times)


def _with_incidents(seen: Observation, incidents: list[Incident]) -> tuple[list[Finding], dict[int, list[Finding]]]:
    """The run's findings, held to the incidents; and by `id()` of each incident, its findings."""
    open_signs = [(incident, sign) for incident in incidents for sign in incident.signs if not sign.passed_at]
    holders = {(incident.fault, sign.key): id(incident) for incident, sign in open_signs}
    findings, of_incidents, shown = [], defaultdict(list), set()
    for finding in seen.findings:
        if finding.severity == "fail" and (failure := seen.failures.get(finding)):
            if holder := holders.get((failure.fault, key := failure.signs[0].key)):
                of_incidents[holder].append(finding)
                shown.add((holder, key))
            else:
                message = f"this is old evidence, of an incident that was closed since: {finding.message}"
                finding = replace_in_finding(finding, severity="unknown", message=message, action="Test it again.")
        findings.append(finding)
    unshown = [(incident, sign) for incident, sign in open_signs if (id(incident), sign.key) not in shown]
    reminders = apply_waivers([_reminder(*pair) for pair in unshown], seen.config.waivers, seen.as_of.date())
    for (incident, _), reminder in zip(unshown, reminders, strict=True):
        of_incidents[id(incident)].append(reminder)
    return findings + reminders, of_incidents


def _reminder(incident: Incident, sign: Sign) -> Finding:
    finding = sign.finding
    where = f", when the device was in {finding.node}" if incident.follows and finding.node != incident.node else ""
    return replace_in_finding(
        finding,
        node=incident.node,
        device=incident.device,
        waiver=None,
        still_open=True,
        message=f"still open: on {sign.at:%Y-%m-%d}{where}, {finding.message}",
        action=what_closes(incident, sign),
    )


def _untested(name: str, state: State) -> Iterator[Finding]:
    for part in dict(state.node(name).untested):
        message = f"no check since the change covered the part that changed ({part})"
        action = "Test that part, with a tool under verify.tools or with results in the sources."
        if part == "swap":
            message, action = "one of its devices is new, and no test has run since", "Test it again."
        yield Finding(node=name, check=COVERAGE, severity="unknown", message=message, action=action)


def _dropped_out(state: State, accounted_for: set[str]) -> list[Finding]:
    if not (absent := [name for name, node in state.nodes.items() if node.tests and name not in accounted_for]):
        return []
    message = f"{counted(len(absent), 'node')} of earlier runs sent no results, and got no verdict: {fold(absent)}"
    retire = command("retire", fold(absent), "--reason", "out of the fleet")
    action = f"List the fleet under nodes in the configuration to make them unknown, or take them out with {retire}."
    return [Finding(node=None, check="missing", severity="info", message=message, action=action)]


def _judged(name: str, node: Node, verdict: Verdict, seen: Observation) -> Node:
    times = seen.fleet.benchmark_times.get(name, {})
    tests = node.tests | {test: max(seen.time_of(time), node.tests.get(test, NEVER)) for test, time in times.items()}
    verified = (seen.time_of(item.measured_at) for item in seen.fleet.evidence_by_node[name] if item.reader == VERIFIED)
    lately, failed = node.failed_lately, "01"[verdict == "fail"]
    if verdict != "unknown" and (tests != node.tests or lately[-1:] != failed):  # old evidence is no new night
        lately = (lately + failed)[-FLAP_RUNS:]
    node = replace(node, coverage=_latest_coverage(node.coverage, seen.coverage.get(name, [])))
    node = replace(node, doubts=seen.doubts.get(name, node.doubts))
    return replace(node, tests=tests, verified_at=max([node.verified_at, *verified]), failed_lately=lately)


def _latest_coverage(earlier: list[Covered], now: list[Covered]) -> list[Covered]:
    """A part that this run did not check keeps its last check, with its time."""
    checked = {part for covered in now for part in covered.parts}
    left = (replace(one, parts=tuple(part for part in one.parts if part not in checked)) for one in earlier)
    return [*now, *(covered for covered in left if covered.parts)]


def _with_verdict(name: str, node: Node, verdicts: Verdicts, seen: Observation) -> Node:
    verdict = verdicts.verdict[name]
    why = verdicts.findings[name][0].message if verdict in ("unknown", "warn") else ""
    since = node.since if verdict == node.verdict else seen.as_of
    return replace(node, verdict=verdict, why=why, since=since, judged_at=seen.now, retired_at=None)


def _flapping(name: str, node: Node) -> Iterator[Finding]:
    lately = node.failed_lately
    if (changes := sum(before != after for before, after in pairwise(lately))) >= FLAP_CHANGES:
        yield Finding(
            node=name,
            check=FLAPPING,
            severity="warn",
            threshold=f"{FLAP_CHANGES} changes in {FLAP_RUNS} runs",
            message=f"it flaps: it went in and out of failure {changes} times in its last {len(lately)} runs",
            action=f"See {command('history', name)}, and soak it there with `fleetvet verify --soak 900`.",
        )


def _with_run(state: State, seen: Observation) -> State:
    assert seen.run
    carried = set(seen.carried_from)
    runs = [*(replace(run, carried_on=True) if run.id in carried else run for run in state.runs), seen.run]
    state = replace(state, runs=sorted(runs, key=lambda run: run.id))
    if seen.run.after_change or seen.as_of < state.as_of:
        return state
    waivers = [Waived(waiver.nodes, waiver.check, waiver.reason, waiver.expires) for waiver in seen.config.waivers]
    return replace(state, as_of=seen.as_of, max_age_days=seen.config.max_age_days, waivers=waivers)


def _guarded(state: State, findings: dict[int, list[Finding]], fleet_size: int) -> tuple[State, list[str]]:
    """Decides whether each new incident goes on the drain list. One that is withheld waits for newer evidence."""
    failing = [incident for incident in state.incidents if verdict_of(findings.get(id(incident), ())) == "fail"]
    anew = {one.node for one in failing if one.node} - {one.node for one in failing if one.drain == "proposed"}
    if not is_too_many(len(anew), fleet_size):
        anew -= {incident.node for incident in failing if incident.drain == "undecided"}

    def decided(incident: Incident, own: list[Finding]) -> Incident:
        waiver = None if verdict_of(own) == "fail" else own[0].waiver
        if incident.drain == "undecided":
            incident = replace(incident, drain="withheld" if incident.node in anew and not waiver else "proposed")
        return replace(incident, waiver=waiver)

    incidents = [decided(one, findings[id(one)]) if id(one) in findings else one for one in state.incidents]
    return replace(state, incidents=incidents), sorted(filter(None, anew))


def is_too_many(new_failures: int, fleet_size: int) -> bool:
    return fleet_size >= SMALLEST_GUARDED_FLEET and new_failures > MOST_NEW_FAILURES * fleet_size
