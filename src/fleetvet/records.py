"""What every reader and check reports. Standard library only: the bare verifier imports this."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal, NamedTuple

Severity = Literal["fail", "unknown", "warn", "info"]
Verdict = Literal["fail", "unknown", "warn", "pass"]
Status = Literal["complete", "cut", "unreadable", "ignored"]

VERDICTS: tuple[Verdict, ...] = ("fail", "unknown", "warn", "pass")
SEVERITIES: tuple[Severity, ...] = ("fail", "unknown", "warn", "info")


@dataclass(frozen=True, slots=True, kw_only=True)
class Finding:
    node: str | None  # None: about the fleet
    check: str
    severity: Severity
    message: str
    action: str = ""
    device: int | None = None
    device_kind: str | None = None  # gpu, nic, disk, cpu
    benchmark: str | None = None
    metric: str | None = None
    value: float | None = None
    reference: float | None = None
    deviation: float | None = None  # (value - reference) / reference
    loss: float | None = None  # the share of its speed that the part has lost
    evidence: str | None = None  # the path of the file that shows it
    part: str | None = None  # the hardware that it points to, such as "compute"
    metric_count: int | None = None  # how many metrics show it
    threshold: str | None = None  # what it was held to, in words
    waiver: str | None = None  # the reason given; a waived finding changes no verdict

    def __post_init__(self) -> None:
        # JSON has no NaN or infinity, and a wrong product is often one: the message tells those.
        for name in ("value", "reference", "deviation", "loss"):
            if (number := getattr(self, name)) is not None and not math.isfinite(number):
                object.__setattr__(self, name, None)


class Attribute(NamedTuple):
    """A fact about a node (`sku`, `driver`) or one of its devices (`pci_address`, `uuid`, `serial`)."""

    node: str
    name: str
    value: str
    device: int | None = None
    device_kind: str | None = None


class Evidence(NamedTuple):
    """One file read, or one check run, for one node."""

    node: str | None
    path: str
    reader: str
    measured_at: float  # seconds since the epoch: the file's own record, else its modification time
    status: Status = "complete"
    proves_correct: bool = False  # a check of the computed results, not of speed, passed
    group: tuple[str, ...] = ()  # the nodes that took part in a collective


def verdict_of(findings: Iterable[Finding]) -> Verdict:
    severities = {finding.severity for finding in findings if finding.waiver is None}
    return next((verdict for verdict in VERDICTS if verdict in severities), "pass")


def worst_first(findings: Iterable[Finding]) -> list[Finding]:
    """Within a severity, those that name a device come first."""
    return sorted(findings, key=lambda it: (it.waiver is not None, SEVERITIES.index(it.severity), it.device is None))


def name_device(kind: str | None, number: int | None) -> str:
    """Such as "GPU 3", or "" for the node as a whole."""
    if number is None:
        return ""
    return f"{kind.upper() if kind in ('gpu', 'nic', 'cpu') else kind or 'device'} {number}"


def on_device(kind: str | None, number: int | None) -> str:
    """Such as " on GPU 3", or "" for the node as a whole."""
    return "" if number is None else f" on {name_device(kind, number)}"


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'s' * (number != 1)}"


def describe_sku(device_models: list[str], cpu_model: str, mig: bool) -> str:
    """The attribute that says which nodes are alike, such as "8x NVIDIA A100-SXM4-40GB, AMD EPYC 7V12"."""
    devices = [f"{device_models.count(model)}x {model}" for model in sorted(set(device_models))]
    return ", ".join(part for part in (*devices, cpu_model, "MIG" if mig else "") if part)
