"""Findings about the store's own files."""

from fleetvet.model.faults import STORE
from fleetvet.records import Finding, Severity
from fleetvet.store.files import Damaged
from fleetvet.store.store import GIVEN_UP

MOVE_OUT = "move the run's folder out of the store"


def about_damage(error: Exception, severity: Severity, cost: str, or_else: str = "go on") -> Finding:
    """`unknown` is for damage that could let a bad node pass."""
    action = f"Restore it from a backup, or {or_else}."
    return Finding(node=None, check=STORE, severity=severity, message=f"{error}; {cost}", action=action)


def about_records(damaged: list[Damaged], cost: str) -> list[Finding]:
    return [about_damage(error, "unknown", cost, f"give it up by writing {GIVEN_UP} into it") for error in damaged]
