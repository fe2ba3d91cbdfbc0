"""Faults that come and go, and what changed since the last run."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import pairwise
from typing import Literal

from fleetvet.diagnose.past import CORRECTNESS_CHECKS, Past
from fleetvet.model.fleet import Fleet
from fleetvet.model.verdicts import Verdicts
from fleetvet.records import Finding

Change = Literal["new", "still bad", "recovered"]

FLAP_RUNS = 10
FLAP_CHANGES = 3  # one fault and its repair are two
STILL_OPEN = "still open: "


def flapping(verdicts: Verdicts, past: Past) -> Iterator[Finding]:
    for node, verdict in verdicts.verdict.items() if past.runs else ():
        failed = [one == "fail" for one in (*past.verdicts_of(node), verdict) if one != "unknown"][-FLAP_RUNS:]
        if (changes := sum(before != after for before, after in pairwise(failed))) >= FLAP_CHANGES:
            yield Finding(
                node=node,
                check="flapping",
                severity="warn",
                threshold=f"{FLAP_CHANGES} changes in {FLAP_RUNS} runs",
                message=f"it flaps: it went in and out of failure {changes} times in its last {len(failed)} runs",
                action="See fleetvet history for the node, and soak it with fleetvet verify --soak.",
            )


def still_open(fleet: Fleet, past: Past, findings: Sequence[Finding]) -> Iterator[Finding]:
    """A correctness failure stays with its node, and also goes with its device to another node."""
    told = {(it.node, it.check, it.device) for it in findings if it.severity == "fail"}
    holders = {it.value: (it.node, it.device) for it in fleet.attributes if it.name == "uuid"}
    for as_of, finding, uuid in past.open_failures:
        first_place = (finding.node, finding.device)
        for node, device in dict.fromkeys([first_place, holders.get(uuid or "", first_place)]):
            if node in fleet.row_of and (node, finding.check, device) not in told:
                told.add((node, finding.check, device))
                where = "" if node == finding.node else f", when the device was in {finding.node}"
                yield replace(
                    finding,
                    node=node,
                    device=device,
                    waiver=None,
                    message=f"{STILL_OPEN}on {as_of:%Y-%m-%d}{where}, {finding.message}",
                    action=f"A clean run leaves this open. After the repair, run: fleetvet clear {finding.node}",
                )


def opens_a_failure(finding: Finding) -> bool:
    is_new = not finding.message.startswith(STILL_OPEN)
    return finding.severity == "fail" and finding.check in CORRECTNESS_CHECKS and is_new


def changes(verdicts: Verdicts, past: Past) -> dict[str, Change]:
    """For the nodes that are, or last were, `fail` or `unknown`. Going from `unknown` to `fail` is new."""
    before = {node: verdict for run in past.runs for node, verdict in run.verdicts.items()}
    found: dict[str, Change] = {}
    for node, verdict in verdicts.verdict.items():
        was = before.get(node)
        if verdict in ("fail", "unknown"):
            found[node] = "still bad" if was in ("fail", verdict) else "new"
        elif was in ("fail", "unknown"):
            found[node] = "recovered"
    return found
