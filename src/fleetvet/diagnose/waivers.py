"""Findings that the operator has accepted for a time."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from datetime import date

from fleetvet.model.config import Waiver
from fleetvet.model.incidents import waiver_note
from fleetvet.records import Finding
from fleetvet.support.nodesets import expand

MODEST_LOSS = 0.15  # what a waiver covers unless it states `max_loss`


def apply_waivers(findings: list[Finding], waivers: Sequence[Waiver], today: date) -> list[Finding]:
    """A waiver holds through the day on which it expires."""
    for waiver in (waiver for waiver in waivers if waiver.expires >= today):
        note, covered = waiver_note(waiver.reason, waiver.expires), _covered(waiver, findings)
        findings = [replace(one, waiver=note) if on else one for one, on in zip(findings, covered, strict=True)]
    return findings


def expired_waivers(findings: list[Finding], waivers: Sequence[Waiver], today: date) -> Iterator[Finding]:
    for waiver in waivers:
        if waiver.expires < today and any(_covered(waiver, findings)):
            message = f"the waiver of {waiver.check} for {', '.join(waiver.nodes)} expired on {waiver.expires}"
            yield Finding(node=None, check="waiver", severity="info", message=message)


def _covered(waiver: Waiver, findings: list[Finding]) -> list[bool]:
    nodes = {node for node_set in waiver.nodes for node in expand(node_set)}
    return [
        finding.node in nodes
        and finding.check == waiver.check
        and waiver.device in (None, finding.device)
        and (waiver.metric is None or bool(waiver.metric.search(finding.metric or "")))
        and (waiver.max_loss is None if finding.loss is None else finding.loss <= (waiver.max_loss or MODEST_LOSS))
        for finding in findings
    ]
