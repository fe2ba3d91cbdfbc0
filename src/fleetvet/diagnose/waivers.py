"""Findings that the operator has accepted for a time."""

from collections.abc import Sequence
from dataclasses import replace
from datetime import date

from fleetvet.model.config import Waiver
from fleetvet.records import Finding
from fleetvet.support.nodesets import expand


def apply_waivers(findings: list[Finding], waivers: Sequence[Waiver], today: date) -> list[Finding]:
    """A waiver holds through the day on which it expires."""
    for waiver in waivers:
        nodes = {node for node_set in waiver.nodes for node in expand(node_set)}
        covered = [finding.node in nodes and _covers(waiver, finding) for finding in findings]
        if waiver.expires >= today:
            note = f"{waiver.reason} (until {waiver.expires})"
            findings = [replace(it, waiver=note) if on else it for it, on in zip(findings, covered, strict=True)]
        elif any(covered):
            message = f"the waiver of {waiver.check} for {', '.join(waiver.nodes)} expired on {waiver.expires}"
            findings = [*findings, Finding(node=None, check="waiver", severity="info", message=message)]
    return findings


def _covers(waiver: Waiver, finding: Finding) -> bool:
    return (
        finding.check == waiver.check
        and waiver.device in (None, finding.device)
        and (waiver.metric is None or bool(waiver.metric.search(finding.metric or "")))
        and (waiver.max_loss is None or (finding.loss is not None and finding.loss <= waiver.max_loss))
    )
