"""A node's parts. A change names a whole part, such as `gpu`; a finding may point inside one, as `compute` does."""

from typing import Literal

Part = Literal["gpu", "nic", "disk", "cpu", "memory", "baseboard", "driver", "firmware", "other"]
Depth = Literal["quick", "standard", "deep"]  # of the test after a change

# What findings point to: the whole part that it belongs to, and what to check when it is slow.
_INSIDE: dict[str, tuple[Part, str]] = {
    "compute": ("gpu", "Check cooling and power."),
    "device memory": ("gpu", "Check the memory clock, ECC counts and row remaps."),
    "host transfers": ("gpu", "Check the PCIe link width."),
    "interconnect": ("gpu", "Check the links between the devices and the fabric manager."),
    "cooling": ("gpu", "Check the airflow and the heat sink."),
    "power": ("gpu", "Check the power limit and supply."),
    "clocks": ("gpu", "Check the clock settings and throttle reasons."),
    "network": ("nic", "Check the port's rate, cable and error counters."),
    "GPU-direct": ("nic", "Check the PCIe path between the GPU and the adapter: link widths, ACS and the IOMMU."),
    "disk": ("disk", "Check the drive's health and its link."),
    "host": ("cpu", "Check the CPU governor, NUMA and BIOS settings, and stray processes."),
}
# By the part at fault, the changes that can have cured it.
CURES: dict[str, tuple[Part, ...]] = {
    "gpu": ("gpu", "baseboard", "driver", "firmware"),
    "cpu": ("cpu", "memory", "baseboard", "firmware"),
    "nic": ("nic", "baseboard", "driver", "firmware"),
    "disk": ("disk", "baseboard", "firmware"),
    "memory": ("memory", "cpu", "baseboard", "firmware"),
    "baseboard": ("baseboard", "firmware", "gpu", "nic", "disk", "cpu", "memory"),  # the log names no device
}
NOUNS = {"gpu": "the GPU", "nic": "the adapter", "disk": "the drive", "cpu": "the CPU", "memory": "the host's memory"}


def whole_part(part: str | None, device_kind: str | None) -> str:
    if part in _INSIDE:
        return _INSIDE[part][0]
    return part if part in CURES else device_kind or "other"


def advice_for(part: str | None) -> str:
    return _INSIDE[part][1] if part in _INSIDE else "Run the benchmark again, and inspect the hardware that it uses."


def how_slow(share: float) -> str:
    if 0.47 <= share <= 0.53:
        return "at half speed"
    return f"{share:.1%} slow" if share < 0.1 else f"{share:.0%} slow"
