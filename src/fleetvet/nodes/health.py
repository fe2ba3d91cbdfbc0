"""`fleetvet health`: the passive look, quickly enough for a prolog."""

import os
import sys
from contextlib import suppress
from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path
from typing import NamedTuple

from fleetvet.collect.tools.formats import parse, with_ending
from fleetvet.collect.tools.parsed import Parsed
from fleetvet.model import catalogue
from fleetvet.model.keys import without_rank
from fleetvet.model.verify_result import Output
from fleetvet.nodes.cap import most_out
from fleetvet.nodes.health_memory import Look, Memory, Settings
from fleetvet.nodes.reasons import BY_HEALTH, one_line
from fleetvet.nodes.scheduler import HEALTH_DEADLINE
from fleetvet.support.commands import Deadline, NoAnswer, output_of
from fleetvet.support.errors import InputError
from fleetvet.support.patterns import Pattern
from fleetvet.verify import host
from fleetvet.verify.request import NODE_VARIABLES, short_host_name, this_node
from fleetvet.verify.resets import acknowledge_reset, last_reset
from fleetvet.verify.tools import query_state


class Health(NamedTuple):
    reason: str  # empty if no fault shows
    unread: str  # a tool that hung or broke
    most_out: float | None


def report_health(
    drain: bool = False,
    acknowledge: bool = False,
    deadline: float = HEALTH_DEADLINE,
    node: str = "",
    spec: str = "",
    config: Path | None = None,
) -> int:
    """Prints what it found, and returns the exit status."""
    if not deadline > 0:
        raise InputError(f"the deadline must be more than 0 seconds, not {deadline}")
    node = node or _own_name(may_ask=drain or acknowledge)
    if acknowledge:
        acknowledge_reset(node)
    found = check_health(node, config, spec, deadline)
    if not found.reason:
        if found.unread:
            print(f"fleetvet: not counted against the node: {one_line(found.unread)}", file=sys.stderr)
        return 0
    print(found.reason, flush=True)
    if drain and (trouble := _drain_self(node, found)):
        print(f"fleetvet: {one_line(trouble)}", file=sys.stderr)
    return 1


def _own_name(may_ask: bool) -> str:
    """slurmd tells its scripts the name. Elsewhere the host's name need not be the node's."""
    if may_ask and not any(map(os.environ.get, NODE_VARIABLES)):
        with suppress(NoAnswer):
            names = output_of(
                ["scontrol", "show", "aliases", short_host_name()], Deadline.after(HEALTH_DEADLINE)
            ).split()
            if len(names) == 1:
                return names[0]
    return this_node()


def check_health(node: str, config: Path | None, spec: str, deadline: float) -> Health:
    given = config and config.absolute(), spec and os.path.abspath(spec)
    memory = Memory(node, given)
    settings = Settings({}, {}, [], None)
    if config or spec:
        settings = memory.settings(lambda: _read_settings(*given))
    with catalogue.extended(settings.faults):
        runs = _look(node, deadline)
        findings = [replace(finding, node=node) for run in runs for finding in run.findings]
        asked = [Pattern(text, "the spec") for text in settings.asked]
        look = Look(
            node,
            [finding for finding in findings if finding.severity == "fail"],
            [attribute._replace(node=node) for run in runs for attribute in run.attributes],
            {
                key: value
                for run in runs
                for key, value in zip(run.keys, run.values, strict=True)
                if any(pattern.search(key) or pattern.search(without_rank(key)) for pattern in asked)
            },
            f"{datetime.now(UTC):%Y-%m-%d}",
        )
        reason = memory.reason(look, lambda: _reason_for(look, *given)) if look.failures or asked else ""
    unread = "; ".join(finding.message for finding in findings if finding.severity == "unknown")
    return Health(reason, unread if runs else "no tool told anything of it", settings.most_out)


def _look(node: str, deadline: float) -> list[Parsed]:
    outputs = (answer for answer in query_state(host.gpu_vendors(), deadline) if isinstance(answer, Output))
    since = last_reset(node)
    return [run for one in outputs for run in with_ending(one, parse(one.text, one.command, since, one.expected))]


def _read_settings(config: Path | None, spec: str) -> Settings:
    from fleetvet.nodes.health_judging import read_settings  # slow to import

    return read_settings(config, spec)


def _reason_for(look: Look, config: Path | None, spec: str) -> str:
    from fleetvet.nodes.health_judging import reason_for

    return reason_for(look, config, spec)


def _drain_self(node: str, found: Health) -> str:
    """Returns why the node could not be drained, or "". Raises InputError if too many have drained themselves."""
    from fleetvet.nodes.slurm import SlurmScheduler

    slurm = SlurmScheduler(patience=HEALTH_DEADLINE)
    try:
        states = slurm.states()
        seen = states.get(node) or slurm.state_of(node)
        if seen.held:  # an admin's reason, or ours, stays
            return ""
        out = sum(state.drained and state.reason.startswith(BY_HEALTH) for state in states.values())
        if out < most_out(len(states), found.most_out):
            slurm.drain(node, found.reason, seen)
            return ""
    except InputError as error:
        return str(error)
    # With status 1 the prolog would fail, and Slurm would drain the node all the same.
    raise InputError(f"not drained, since {out} nodes have drained themselves; check the spec, or raise apply.most_out")
