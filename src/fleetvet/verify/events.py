"""What a child process tells its parent. A job is a generator of these, and of `Finding` and `Attribute`.

A child does not know its node's name: it leaves it empty, and the parent fills it in.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

from fleetvet.model.digests import Digests
from fleetvet.model.keys import spell_key
from fleetvet.model.verify_result import Measurement, Outcome, Settings
from fleetvet.records import Attribute, Finding, Severity, name_device

BUSY = "busy"
RESET_GPU = "Drain the node and reset the GPU or reboot; reseat or replace it if that does not bring it back."
DRAIN = "Drain the node and have the device tested."


def drain_and_repeat(command: str) -> str:
    return f"Drain the node. To repeat: `{command}`"


@dataclass(frozen=True)
class Device:
    name: str  # torch's: cpu, cuda:0
    number: int = 0  # nvidia-smi's where NVML answers, else torch's
    model: str = ""
    multiprocessors: int = 0
    pci_address: str = ""
    serial: str = ""
    in_use: str = ""  # the sign that another job is using it, if any

    @property
    def kind(self) -> str:
        return "gpu" if self.name.startswith("cuda") else "cpu"

    @property
    def label(self) -> str:
        """Such as "GPU 3 (0000:4b:00.0, serial 1654)": tools number GPUs differently."""
        details = ", ".join(filter(None, (self.pci_address, self.serial and f"serial {self.serial}")))
        return name_device(self.kind, self.number) + (f" ({details})" if details else "")

    def benchmark(self, name: str) -> str:
        return f"cpu-verify-{name}" if self.kind == "cpu" else f"verify-{name}"

    def measurement(self, benchmark: str, metric: str, value: float, sample: int | None = None) -> Measurement:
        return Measurement(spell_key(self.benchmark(benchmark), metric, self.number, sample), value)

    def attribute(self, name: str, value: str) -> Attribute:
        return Attribute("", name, value, self.number, self.kind)

    def finding(self, check: str, severity: Severity, message: str, action: str = "", **more: Any) -> Finding:
        return Finding(
            node=None,
            device=self.number,
            device_kind=self.kind,
            check=check,
            severity=severity,
            message=f"{self.label}: {message}",
            action=action,
            **more,
        )

    def broken(self, cause: str) -> Finding:
        return self.finding("devices", "fail", f"cannot be used: {cause}", RESET_GPU)

    def busy(self, sign: str) -> Finding:
        message = f"not judged, because another job is using it: {sign}"
        return self.finding(BUSY, "unknown", message, "Verify the node again when it is idle.")


HOST = Device("cpu")


class Step(NamedTuple):
    """Says what is about to be done, and restarts the deadline."""

    what: str
    extra_seconds: float = 0.0


JOINING = Step("joining the all-reduce", 60)


class Survey(NamedTuple):
    """The GPUs as torch sees them."""

    gpus: tuple[Device, ...] = ()
    built_for_gpus: bool = False
    error: str = ""  # torch's reason for seeing none
    mig: bool = False
    driver: str = "nvidia"  # the kernel's driver that this torch works with
    broken: Mapping[str, str] = {}  # by PCI address, why a GPU is lost or needs a reset
    forbidden: Mapping[str, str] = {}  # by PCI address, a device file that this process may not open


class Unusable(NamedTuple):
    """The device could not be opened, so its process takes no more jobs."""

    finding: Finding


class Likeness(NamedTuple):
    """Equal for devices that must give the same bits."""

    value: str


class Product(NamedTuple):
    """A sound dense product."""

    case: str  # with all that its bits depend on, since two suites may have cases of one name
    digest: int


Event = Step | Outcome | Measurement | Survey | Settings | Finding | Attribute | Likeness | Product | Digests | Unusable
Events = Iterator[Event]
