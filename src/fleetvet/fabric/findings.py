"""What a search found, in words."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from statistics import median_low
from typing import Any

import numpy as np

from fleetvet.fabric.blame import Members
from fleetvet.fabric.levels import WIDEST_MARGIN
from fleetvet.fabric.plan import CONFIRMED_BY, partners_for
from fleetvet.fabric.runs import Rail, Trouble
from fleetvet.fabric.search import Runs, Search
from fleetvet.records import Finding, Severity, counted
from fleetvet.support.nodesets import fold

CHECK = "groups"
NETWORK = "network"
_REPAIR = "Check its network adapters, cables and switch ports."
_REPAIR_PORT = "Check that adapter, its cable and its switch port."
_MEND_TEST = "Put the cause right, and test it again."

ByRail = dict[int, Runs]


@dataclass(frozen=True)
class Wording:
    search: Search
    rails: Sequence[Rail]
    test: str  # its name in a sentence

    def findings(self) -> list[Finding]:
        culprits, doubts = self._culprits(), defaultdict[str, ByRail](dict)
        uplinks, whole = defaultdict[Members, ByRail](dict), defaultdict[Members, ByRail](dict)
        strays = defaultdict[tuple[str, ...], ByRail](dict)
        for rail, blame in enumerate(self.search.rails):
            for runs, uncleared in blame.undecided:
                for node in sorted(uncleared):
                    doubts[node].setdefault(rail, []).extend(runs)
                if not uncleared:
                    strays[self.search.runs[runs[0]].members][rail] = runs
            for leaves, runs in blame.uplinks.items():
                uplinks[leaves][rail] = runs
            for leaf, runs in blame.whole_leaves.items():
                whole[frozenset([leaf])][rail] = runs
        shadowed = sorted(set[str]().union(*(blame.shadowed for blame in self.search.rails)) - {*culprits, *doubts})
        partners = partners_for([*doubts, *shadowed], self.search)
        return [
            *self.of_culprits(),
            *(self._of_doubt(node, own, partners) for node, own in doubts.items()),
            *(self._of_shadowed(node, partners) for node in shadowed),
            *(self._of_switch(leaves, own, is_whole=False) for leaves, own in uplinks.items()),
            *(self._of_switch(leaves, own, is_whole=True) for leaves, own in whole.items()),
            *(self._of_stray(members, own) for members, own in strays.items()),
            *self._of_wrong_data(culprits),
            *self._of_design(),
        ]

    def of_culprits(self, fewest_runs: int = 1) -> list[Finding]:
        return [finding for node, own in self._culprits(fewest_runs).items() for finding in self._of_culprit(node, own)]

    def _culprits(self, fewest_runs: int = 1) -> dict[str, ByRail]:
        culprits = defaultdict[str, ByRail](dict)
        for rail, blame in enumerate(self.search.rails):
            for node, runs in blame.culprits.items():
                if len(runs) >= fewest_runs:
                    culprits[node][rail] = runs
        return culprits

    def _of_culprit(self, node: str, by_rail: ByRail) -> Iterator[Finding]:
        """One finding for the node if all its ports show the same, and else one for each port."""
        kinds = {trouble and trouble.kind for trouble in (self._trouble(node, *one) for one in by_rail.items())}
        is_whole = len(by_rail) == len(self.rails) and len(kinds) == 1
        for own in [by_rail] if is_whole else [{rail: runs} for rail, runs in by_rail.items()]:
            rail, runs = self._worst(own)
            partners = fold(sorted({other for run in runs for other in self.search.runs[run].members} - {node}))
            where = f"{self._on(own)} in {counted(len(runs), 'group')}, with {partners}"
            device = self.rails[rail].device if len(own) == 1 else None
            action = _REPAIR if device is None else _REPAIR_PORT
            fields: dict[str, Any] = {"device": device, "device_kind": None if device is None else "nic"}
            if not (trouble := self._trouble(node, rail, runs)):
                severity, message = self._by_loss(rail, runs, "fail"), f"{self._slow(rail, runs)}{where}"
            elif trouble.kind == "wrong":
                severity, message = "fail", f"{self.test} carried wrong data{where}: {trouble.text}"
                fields["check"] = "correctness"
            elif trouble.kind == "not run":
                severity, message, action = "unknown", f"{self.test} did not run{where}: {trouble.text}", _MEND_TEST
            else:
                severity = "fail" if len(runs) >= CONFIRMED_BY and self.search.is_good[:, rail].any() else "unknown"
                message = f"{self.test} carried nothing{where}: {trouble.text}"
            yield self._finding(node, severity, message, action, rail, runs, **fields)

    def _of_doubt(self, node: str, by_rail: ByRail, partners: dict[str, str]) -> Finding:
        rail, runs = self._worst(by_rail)
        members = sorted({other for run in runs for other in self.search.runs[run].members})
        trouble, leaf = self._trouble(node, rail, runs), self.search.leaf_of.get(node)
        if trouble and trouble.node == node:
            message = f"{self.test} did not run{self._on(by_rail)}: {trouble.text}"
            return self._finding(node, "unknown", message, _MEND_TEST, rail, runs)
        what = f"{self.test} failed ({trouble.text})" if trouble else self._slow(rail, runs)
        which, action = "which is at fault", _retest([one for one in members if one in partners] or [node], partners)
        if leaf and self.search.crosses[runs].all() and self.search.leaf_of.get(partners.get(node, "")) != leaf:
            mates = (one for one, own in self.search.leaf_of.items() if own == leaf and one != node)
            which = f"whether the node or {leaf} is at fault"
            action = f"Run {node} with {next(mates, 'another node')}, within {leaf}."
        message = f"{what}{self._on(by_rail)} on {fold(members)}, and no other run tells {which}"
        return self._finding(node, self._by_loss(rail, runs, "unknown"), message, action, rail, runs)

    def _of_shadowed(self, node: str, partners: dict[str, str]) -> Finding:
        has_speeds = bool((self.search.top_speeds[self.search.row_of[node]] != 0).all())
        message = f"{self.test} ran only beside a bad node or switch, which would hide a fault of its own"
        return Finding(
            node=node,
            check=CHECK,
            severity="warn" if has_speeds else "unknown",
            message=message,
            action=_retest([node], partners),
            benchmark=self.search.runs[0].benchmark,
        )

    def _of_switch(self, leaves: Members, by_rail: ByRail, is_whole: bool) -> Finding:
        rail, runs = self._worst(by_rail)
        name, slow = (
            fold(sorted(leaves)),
            f"{self._slow(rail, runs)}{self._on(by_rail)} in {counted(len(runs), 'group')}",
        )
        if is_whole:
            message = f"switch {name}: {slow}, and none of its nodes does better"
            action = "Check that switch and its uplinks. No node is drained for it."
        elif len(leaves) == 1:
            message = f"uplinks of {name}: {slow} that leave it, though their nodes do well otherwise"
            action = "Check its uplinks' cables, rates and error counters. No node is drained for it."
        else:
            message = f"uplinks of {name}: {slow} between them, and no run tells which leaf is at fault"
            action = "Check their uplinks, or run a node of each with one of a sound leaf. No node is drained for it."
        severity = self._by_loss(rail, runs, "fail") if len(runs) >= CONFIRMED_BY and len(leaves) <= 2 else "warn"
        if len(runs) < CONFIRMED_BY and self._loss(rail, runs) < self.search.limits.fail_from:
            severity = "info"
        switches = tuple(sorted(leaves))
        return self._finding(None, severity, message, action, rail, runs, switches=switches, metric_count=len(runs))

    def _of_stray(self, members: tuple[str, ...], by_rail: ByRail) -> Finding:
        rail, runs = self._worst(by_rail)
        trouble = self._trouble(members[0], rail, runs)
        what = f"{self.test} failed ({trouble.text})" if trouble else self._slow(rail, runs)
        message = f"{what}{self._on(by_rail)} on {fold(sorted(members))}, though each does well with others"
        if trouble and trouble.node:  # a port that flaps, or a node that went away during the test
            return self._finding(trouble.node, "warn", message, "Read its kernel log, and test it again.", rail, runs)
        action = "Repeat that run; if it stays so, check the switches between them."
        return self._finding(None, "info", message, action, rail, runs)

    def _of_wrong_data(self, culprits: dict[str, ByRail]) -> Iterator[Finding]:
        """Wrong data comes and goes, so good runs do not clear those who had it."""
        for number, run in enumerate(self.search.runs):
            for rail, trouble in run.troubles.items():
                if trouble.kind == "wrong" and not any(rail in culprits.get(node, ()) for node in run.members):
                    message = f"{self.test} carried wrong data{self._on({rail: []})} between {fold(run.members)}"
                    action = "Check both nodes' adapters and the switches between them."
                    for node in run.members:
                        yield self._finding(node, "unknown", f"{message}: {trouble.text}", action, rail, [number])

    def _of_design(self) -> Iterator[Finding]:
        shares = (self.search.expected / self.search.full)[self.search.crosses]
        if np.isfinite(shares).any() and (share := float(np.nanmedian(shares))) < 1 - WIDEST_MARGIN:
            message = f"{self.test} reaches {share:.0%} of its speed across leaves, as in an oversubscribed fabric"
            is_two = len(set[str]().union(*self.search.leaves)) == 2
            message += "; with two leaves, a weak uplink would look the same" * is_two
            action = "If it is not built so, set verify.fabric.oversubscription." * (
                not self.search.limits.oversubscription
            )
            yield Finding(node=None, check=CHECK, severity="info", message=message, action=action)

    def _finding(
        self, node: str | None, severity: Severity, message: str, action: str, rail: int, runs: Runs, **fields: Any
    ) -> Finding:
        search, lost = self.search, self._loss(rail, runs)
        first = min(runs, key=lambda run: (len(search.runs[run].members), -search.runs[run].measured_at))
        run, reference = search.runs[first], float(search.expected[first, rail])
        value, deviation = reference * (1 - lost), -lost
        if self.rails[rail].is_latency and lost < 1:
            value, reference, deviation = 1 / value, 1 / reference, lost / (1 - lost)
        fields = {"check": CHECK, "part": NETWORK, "loss": lost, "deviation": deviation, **fields}
        return Finding(
            node=node,
            severity=severity,
            message=message,
            action=action,
            benchmark=run.benchmark,
            metric=f"{run.benchmark}/{self.rails[rail].metric}",
            value=value,
            reference=reference,
            threshold=f"{search.margin[first, rail]:.1%} below the usual group",
            evidence=run.evidence,
            **fields,
        )

    def _trouble(self, node: str, rail: int, runs: Runs) -> Trouble | None:
        """Wrong data first. Otherwise only if no run of the node has a speed, and its own cause before another's."""
        troubles = [self.search.runs[run].troubles.get(rail) for run in runs]
        known = [trouble for trouble in troubles if trouble and (all(troubles) or trouble.kind == "wrong")]
        return min(known, key=lambda one: (one.kind != "wrong", one.node != node, one.kind == "not run"), default=None)

    def _loss(self, rail: int, runs: Runs) -> float:
        """The lower of two, since a bad partner may have made the other."""
        with_speeds = [run for run in runs if self.search.speeds[run, rail] > 0]
        return float(median_low(self.search.loss[with_speeds or runs, rail]))

    def _worst(self, by_rail: ByRail) -> tuple[int, Runs]:
        return max(by_rail.items(), key=lambda item: self._loss(*item))

    def _by_loss(self, rail: int, runs: Runs, severity: Severity) -> Severity:
        return severity if self._loss(rail, runs) >= self.search.limits.fail_from else "warn"

    def _slow(self, rail: int, runs: Runs) -> str:
        lost = self._loss(rail, runs)
        return f"{self.test} carried nothing" if lost == 1 else f"{self.test} is {lost:.0%} slow"

    def _on(self, by_rail: ByRail) -> str:
        if len(by_rail) == len(self.rails) > 1:
            return " on every rail"
        names = ", ".join(filter(None, (self.rails[rail].name for rail in sorted(by_rail))))
        return names and f" on {names}"


def _retest(suspects: Sequence[str], partners: dict[str, str]) -> str:
    pairs = [f"{node} with {partners[node]}" for node in suspects[:8] if node in partners]
    return f"Run {', and '.join(pairs)}." if pairs else "Run it again with a partner that did well."
