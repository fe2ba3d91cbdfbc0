"""What every reader and check reports. Standard library only: the bare verifier imports this."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal, NamedTuple

Severity = Literal["fail", "unknown", "warn", "info"]
Verdict = Literal["fail", "unknown", "warn", "pass"]
Status = Literal["complete", "cut", "unreadable", "ignored"]

IDENTITIES = ("uuid", "serial")  # the attributes that stay with a piece of hardware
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
    pci_address: str | None = None  # domain, bus and slot, where a log names a device by nothing else
    group: tuple[str, ...] = ()  # the hosts of the run over several nodes that shows it
    still_open: bool = False  # an open incident repeats it; this run's evidence does not show it
    switches: tuple[str, ...] = ()  # of a finding about the fleet: the leaf at fault, or those that it lies between

    def __post_init__(self) -> None:
        # JSON has no NaN or infinity, and a wrong product is often one: the message tells those.
        for name in ("value", "reference", "deviation", "loss"):
            if (number := getattr(self, name)) is not None and not math.isfinite(number):
                object.__setattr__(self, name, None)


class Hardware(NamedTuple):
    """What a `sku` says of a node."""

    gpu_count: int | None
    gpu_model: str
    host: str  # the CPU's model, and the rest


class Attribute(NamedTuple):
    """A fact about a node (`sku`, `driver`) or one of its devices (`pci_address`, `uuid`, `serial`)."""

    node: str
    name: str
    value: str
    device: int | None = None
    device_kind: str | None = None
    hardware: Hardware | None = None  # of a `sku` that a tool reported
    measured_at: float | None = None  # of a UUID or serial, which says where a device was at that time


class Evidence(NamedTuple):
    """One file read, or one check run, for one node."""

    node: str | None
    path: str
    reader: str
    measured_at: float  # seconds since the epoch: the file's own record, else its modification time
    status: Status = "complete"
    proves_correct: bool = False  # a check of the computed results, not of speed, passed
    group: tuple[str, ...] = ()  # the nodes that took part in a collective
    passive: bool = False  # read beside a running job, so it is never the node's test
    command: str = ""  # the name of the command that the verifier ran, if this is its output

    @property
    def is_test(self) -> bool:
        return self.status != "ignored" and not self.passive


def verdict_of(findings: Iterable[Finding]) -> Verdict:
    severities = {finding.severity for finding in findings if finding.waiver is None}
    return next((verdict for verdict in VERDICTS if verdict in severities), "pass")


def worst_first(findings: Iterable[Finding]) -> list[Finding]:
    """Within a severity, those that name a device come first."""
    return sorted(findings, key=lambda one: (bool(one.waiver), SEVERITIES.index(one.severity), one.device is None))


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


def sku_attribute(node: str, gpu_models: list[str], cpu_model: str, mig: bool) -> Attribute:
    """Says which nodes are alike, such as "8x NVIDIA A100-SXM4-40GB, AMD EPYC 7V12"."""
    models, host = sorted(set(gpu_models)), ", ".join(filter(None, [cpu_model, "MIG" * mig]))
    name = ", ".join(filter(None, [*(f"{gpu_models.count(model)}x {model}" for model in models), host]))
    return Attribute(node, "sku", name, hardware=Hardware(len(gpu_models) or None, ", ".join(models), host))
