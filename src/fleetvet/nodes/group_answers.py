"""What the members of fabric tests answered, as runs for the search."""

import re
from collections import Counter
from collections.abc import Sequence
from math import nan

from fleetvet.collect.tools.formats import parse
from fleetvet.collect.tools.text import last_line
from fleetvet.fabric.logged import speed_in
from fleetvet.fabric.runs import GroupRun, Rail, Trouble
from fleetvet.model import fabric_request as words
from fleetvet.model.keys import FABRIC, parse_key, spell_key
from fleetvet.model.verify_result import Output, Result
from fleetvet.nodes.group_job import GroupJob

PAIRS = f"{FABRIC}:pair"


def rails_of(groups: Sequence[GroupJob], listed: Sequence[str]) -> list[Rail]:
    """Those that the configuration lists, else those that are up on at least half of the nodes."""
    by_node = {node: up for group in groups for node, result in group.results.items() if (up := _rails_up(result))}
    counts = Counter(name for up in by_node.values() for name in up)
    names = sorted((name for name, count in counts.items() if 2 * count >= len(by_node)), key=_in_natural_order)
    if words.DEFAULT_RAIL not in names:
        names = list(listed) or names or [words.DEFAULT_RAIL]
    keys = [parse_key(spell_key(PAIRS, f"{name}_bw")) for name in names]
    if all(key.device_kind == "nic" for key in keys) and len({key.device for key in keys}) == len(keys):
        return [Rail(key.metric, name, key.device) for name, key in zip(names, keys, strict=True)]
    if names == [words.DEFAULT_RAIL]:
        return [Rail("net_bw")]
    return [Rail(f"nic{number}_bw", name, number) for number, name in enumerate(names)]


def run_of(group: GroupJob, rails: Sequence[Rail], load: int = 0) -> GroupRun:
    outcomes = [_outcome(group, rail.name or words.DEFAULT_RAIL) for rail in rails]
    troubles = {number: one for number, one in enumerate(outcomes) if isinstance(one, Trouble)}
    speeds = tuple(0.0 if isinstance(one, Trouble) else one for one in outcomes)
    return GroupRun(group.members, speeds, PAIRS, load, troubles)


def figures_of(group: GroupJob, run: GroupRun, rails: Sequence[Rail], node: str) -> dict[str, float]:
    """One member's measurements. A rail that had a trouble has none."""
    figures, own = {}, group.results[node].measurements if node in group.results else {}
    for rail, speed in zip(rails, run.speeds, strict=True):
        if speed > 0:
            stem = spell_key(PAIRS, rail.metric.removesuffix(words.BOTH_WAYS))
            figures[stem + words.BOTH_WAYS] = speed
            for metric in (words.OUT, words.IN, words.LATENCY):
                if value := own.get(spell_key(rail.name or words.DEFAULT_RAIL, metric)):
                    figures[stem + metric] = value
    return figures


def latency_run(group: GroupJob, run: GroupRun, rails: Sequence[Rail]) -> GroupRun:
    figures = figures_of(group, run, rails, group.members[0])
    latencies = (figures.get(spell_key(PAIRS, as_latency(rail).metric), nan) for rail in rails)
    return GroupRun(group.members, tuple(1 / latency for latency in latencies), PAIRS)


def as_latency(rail: Rail) -> Rail:
    return rail._replace(metric=rail.metric.removesuffix(words.BOTH_WAYS) + words.LATENCY, is_latency=True)


def seconds_to_start(group: GroupJob) -> float | None:
    """How long the launcher, the imports and the meeting took."""
    figures = [item for result in group.results.values() for item in result.measurements.items()]
    at_work = [value for key, value in figures if parse_key(key).metric == words.SECONDS]
    return group.seconds - max(at_work) if at_work else None


def _outcome(group: GroupJob, rail: str) -> float | Trouble:
    """The speed on a rail, or the most telling trouble: one that a member knows to be its own comes before a hang."""
    found = {
        finding.check: (node, finding.message)
        for node, result in group.results.items()
        for finding in reversed(result.findings)
        if finding.benchmark in (None, rail)
    }
    if words.WRONG in found:
        return Trouble("wrong", "at {}, {}".format(*found[words.WRONG]))
    for node, cause in group.silent.items():
        return Trouble("not run", f"{node} gave no answer: {cause}", node if len(group.silent) == 1 else None)
    if words.OWN_TROUBLE in found:
        return Trouble("not run", "on {}, {}".format(*found[words.OWN_TROUBLE]), found[words.OWN_TROUBLE][0])
    if down := [node for node, result in group.results.items() if rail not in _rails_up(result)]:
        return Trouble("down", f"{rail} is down or absent on {' and '.join(down)}", None if down[1:] else down[0])
    if words.NO_MEETING in found:
        return Trouble("not run", "on {}, {}".format(*found[words.NO_MEETING]))
    if words.HUNG in found:
        return Trouble("hung", found[words.HUNG][1])
    first = group.results.get(group.members[0])
    for output in first.outputs if first else ():
        if output.name == rail:
            return _of_command(output)
    speed = first and first.measurements.get(spell_key(rail, words.BOTH_WAYS))
    return speed or Trouble("not run", "it ended without a figure")


def _of_command(output: Output) -> float | Trouble:
    runs = parse(output.text, output.command)
    findings = [finding for run in runs for finding in run.findings if finding.severity != "info"]
    if wrong := [finding for finding in findings if finding.check == "correctness"]:
        return Trouble("wrong", wrong[0].message)
    if output.exit_status is None and runs:  # it began, and never ended
        return Trouble("hung", f"the command {output.trouble}")
    if words.FELL_BACK.search(output.text):
        return Trouble("not run", "NCCL fell back to TCP sockets")
    if speed := runs and not output.exit_status and speed_in(runs[-1].keys, runs[-1].values):
        return speed
    cause = output.trouble or f"gave no bandwidth that fleetvet can read; it ends with {last_line(output.text)}"
    return Trouble("not run", findings[0].message if findings else f"the command {cause}")


def _rails_up(result: Result) -> list[str]:
    return next((item.value.split() for item in result.attributes if item.name == words.RAILS), [])


def _in_natural_order(name: str) -> str:
    return re.sub("[0-9]+", lambda found: found[0].zfill(9), name)
