"""A test of the network: rounds of pairs, each planned from those before, and one collective over the sound nodes."""

import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import count

import numpy as np

from fleetvet.fabric.findings import CHECK, Wording
from fleetvet.fabric.levels import Limits
from fleetvet.fabric.logged import OUR_TEST
from fleetvet.fabric.plan import CONFIRMED_BY, Pair, plan_round
from fleetvet.fabric.runs import GroupRun, Rail
from fleetvet.fabric.search import Search
from fleetvet.model.config.fabric import Fabric
from fleetvet.model.fabric_result import FabricResult, PairResult
from fleetvet.nodes import group_answers as answers
from fleetvet.nodes.group_job import GroupJob, run_groups
from fleetvet.nodes.jobs import Launcher
from fleetvet.records import Finding, Severity, counted
from fleetvet.support import progress
from fleetvet.support.commands import Deadline
from fleetvet.support.nodesets import fold
from fleetvet.verify.request import new_seed

_LATENCY_WARNS = Limits(warn_from=0.5, fail_from=1.0)  # at twice the usual; it never fails a node
_ROOM_FOR_A_ROUND = 1.2  # of the time that the quickest has taken
_LEAST_OF_PAIRS = 0.4  # of their bandwidth, for the collective


@dataclass
class _Kind:
    """Nodes that are alike, and so meet each other."""

    nodes: list[str]
    done: list[tuple[int, GroupJob, int]] = field(default_factory=list)  # round, answers and load
    rails: list[Rail] = field(default_factory=list)
    search: Search | None = None


@dataclass
class FabricTester:
    settings: Fabric
    limits: Limits
    leaf_of: Mapping[str, str]
    launchers: Mapping[str, Launcher]  # by node
    address_of: Callable[[str], str]
    left_out: dict[str, str] = field(default_factory=dict)  # by node, why it was not tested

    def test(self, kinds_of_nodes: Sequence[Sequence[str]]) -> FabricResult:
        self._deadline, self._rounds, started = Deadline.after(self.settings.deadline), list[float](), time.time()
        kinds, seed, lead, findings = [_Kind(list(nodes)) for nodes in kinds_of_nodes], new_seed(), 0.0, []
        for done in count():
            plans = [(kind, pair) for kind in kinds for pair in self._plan(kind, done, seed)]
            if not plans:
                break
            progress.begin(f"Testing the fabric: round {done + 1}, {counted(len(plans), 'pair')}")
            begins = time.time() + lead if any(pair.load > 1 for _, pair in plans) else 0.0
            if not self._run(groups := [GroupJob(pair.members, begins) for _, pair in plans]):
                message = f"{OUR_TEST} reached its deadline after {counted(done, 'round')} of pairs"
                findings.append(_about_fleet("unknown", message, "Raise verify.fabric.deadline."))
                break
            for (kind, pair), group in zip(plans, groups, strict=True):
                self.left_out |= group.busy
                kind.done += [(done + 1, group, pair.load)] * (not group.busy)
            for kind in kinds:
                self._judge(kind)
            if delays := [delay for group in groups if (delay := answers.seconds_to_start(group)) is not None]:
                lead = min(float(np.quantile(delays, 0.9)), self.settings.patience)
        for kind in kinds:
            findings += self._findings(kind)
        pairs = [pair for kind in kinds for pair in self._pair_results(kind)]
        tested = {node for pair in pairs for node in pair.members}
        for node in (node for kind in kinds for node in kind.nodes if node not in tested):
            self.left_out.setdefault(node, "no idle node of its kind was left to meet it")
        leaves = {node: leaf for node, leaf in self.leaf_of.items() if node in tested}
        return FabricResult(measured_at=started, leaves=leaves, pairs=pairs, findings=findings)

    def _plan(self, kind: _Kind, done: int, seed: int) -> list[Pair]:
        idle = [node for node in kind.nodes if node not in self.left_out]
        return plan_round(idle, self.leaf_of, kind.search, done, seed)

    def _run(self, groups: Sequence[GroupJob]) -> bool:
        """False if the deadline came first. What it cuts short says nothing of any node."""
        if self._deadline.left <= _ROOM_FOR_A_ROUND * min(self._rounds, default=0):
            return False
        settings, started = self.settings, time.monotonic()
        commands = max(len(settings.rails), 8) * bool(settings.command)  # they take their rails in turn
        seconds = (4 + commands) * settings.patience + 10 * settings.seconds
        run_groups(groups, self.launchers, self.address_of, min(seconds, self._deadline.left))
        self._rounds.append(time.monotonic() - started)
        if not self._deadline.left:
            for group in (group for group in groups if group.silent and not group.is_called_off):
                group.busy = dict.fromkeys(group.members, "the deadline came first")
        return True

    def _judge(self, kind: _Kind) -> None:
        if kind.done:
            kind.rails = answers.rails_of([group for _, group, _ in kind.done], self.settings.rails)
            runs = [answers.run_of(group, kind.rails, load) for _, group, load in kind.done]
            kind.search = Search(runs, self.leaf_of, self.limits)

    def _findings(self, kind: _Kind) -> Iterator[Finding]:
        if not (search := kind.search):
            return
        findings = Wording(search, kind.rails, OUR_TEST).findings()
        yield from findings
        named = {finding.node for finding in findings}
        runs = [answers.latency_run(one[1], run, kind.rails) for one, run in zip(kind.done, search.runs, strict=True)]
        by_latency = Wording(Search(runs, {}, _LATENCY_WARNS), list(map(answers.as_latency, kind.rails)), "latency")
        yield from (one for one in by_latency.of_culprits(CONFIRMED_BY) if one.node not in named)
        for node in search.row_of.keys() - search.compared - named:
            message, action = f"{OUR_TEST} had no other pair to compare its speed with", "Test three nodes or more."
            yield Finding(node=node, check="reference", severity="warn", message=message, action=action)
        weak = {leaf for finding in findings for leaf in finding.switches}
        sound = [node for node in kind.nodes if node in search.sound and self.leaf_of.get(node) not in weak]
        yield self._collective(kind, search, [node for node in sound if node not in self.left_out])

    def _collective(self, kind: _Kind, search: Search, nodes: list[str]) -> Finding:
        rounds = max(number for number, _, _ in kind.done)
        told = f"{OUR_TEST} ran {counted(len(search.row_of), 'node')} in {counted(rounds, 'round')} of pairs"
        # Neighbours in the ring share a leaf, as a scheduler would place them.
        group = GroupJob(tuple(sorted(nodes, key=lambda node: self.leaf_of.get(node, ""))), is_collective=True)
        if len(nodes) < 3 or self.settings.server:
            return _about_fleet("info", told)
        progress.begin(f"Testing the fabric: {counted(len(nodes), 'node')} together")
        if not self._run([group]) or group.busy:
            return _about_fleet(
                "info", f"{told}; no collective, since {next(iter(group.busy.values()), 'time ran out')}"
            )
        run, told = answers.run_of(group, kind.rails), f"{told}; an all-reduce over {fold(nodes)}"
        action = "Their pairs did well, so check the spine switches and the routing, and test halves with --nodes."
        if trouble := min(run.troubles.values(), key=lambda one: one.kind != "wrong", default=None):
            severity: Severity = "fail" if trouble.kind == "wrong" else "unknown"
            return _about_fleet(severity, f"{told} failed: {trouble.text}", action)
        share = float(np.min(np.array(run.speeds) / np.fmin.reduce(search.expected, axis=0)))
        told += f" reached {min(run.speeds):.3g} GB/s on its slowest rail, {share:.0%} of what pairs do"
        return _about_fleet("warn", told, action) if share < _LEAST_OF_PAIRS else _about_fleet("info", told)

    def _pair_results(self, kind: _Kind) -> Iterator[PairResult]:
        runs: Sequence[GroupRun] = kind.search.runs if kind.search else ()
        for (number, group, _), run in zip(kind.done, runs, strict=True):
            first, second = group.members
            figures = (
                answers.figures_of(group, run, kind.rails, first),
                answers.figures_of(group, run, kind.rails, second),
            )
            yield PairResult(number, (first, second), figures, not run.troubles and not self.settings.command)


def _about_fleet(severity: Severity, message: str, action: str = "") -> Finding:
    return Finding(node=None, check=CHECK, severity=severity, message=message, action=action)
