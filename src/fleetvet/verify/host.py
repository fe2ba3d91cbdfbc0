"""What Linux says about the machine, with no driver and no torch. `root` is / except in tests."""

import platform
import re
from pathlib import Path

# Vendor, and the PCI classes of its accelerators. AMD's plain VGA class is left out: CPUs and BMCs have those too.
_ACCELERATORS = {
    "0x10de": ("0x0300", "0x0302"),  # NVIDIA: VGA and 3D controllers, not NVSwitch bridges
    "0x1002": ("0x0380", "0x1200"),  # AMD Instinct
    "0x1da3": ("0x1200",),  # Habana
}


def pci_accelerators(root: Path) -> dict[str, str]:
    """Each accelerator's address, and the name of its driver or ""."""
    return {
        device.name: (device / "driver").resolve().name if (device / "driver").is_symlink() else ""
        for device in sorted(root.glob("sys/bus/pci/devices/*"))
        if _text(device / "class")[:6] in _ACCELERATORS.get(_text(device / "vendor"), ())
        and not (device / "physfn").exists()  # a virtual function of one that is counted
    }


def gpu_vendors(root: Path) -> set[str]:
    return {_text(root / "sys/bus/pci/devices" / address / "vendor") for address in pci_accelerators(root)}


def amd_identity(root: Path, pci_address: str) -> dict[str, str]:
    """What amdgpu publishes; NVIDIA's driver has none of these files."""
    device = root / "sys/bus/pci/devices" / pci_address
    return {"serial": _text(device / "serial_number"), "firmware": _text(device / "vbios_version")}


def driver_version(root: Path) -> str:
    return _text(root / "sys/module/nvidia/version") or _text(root / "sys/module/amdgpu/version")


def cpu_model(root: Path) -> str:
    named = re.search(r"^model name\s*:(.*)", _text(root / "proc/cpuinfo"), re.MULTILINE)
    return " ".join(named[1].split()) if named else platform.machine()


def available_memory(root: Path) -> int:
    """Bytes that this process can still take, within the limits of its container or Slurm job."""
    system = re.search(r"^MemAvailable:\s*(\d+)", _text(root / "proc/meminfo"), re.MULTILINE)
    room = [int(system[1]) << 10 if system else 1 << 31]  # without /proc, enough for the default suite
    for line in _text(root / "proc/self/cgroup").splitlines():
        _, controllers, path = line.split(":", 2)
        if controllers not in ("", "memory"):
            continue
        limit_file, used_field = ("memory.limit_in_bytes", "total_rss") if controllers else ("memory.max", "anon")
        group = Path(path.lstrip("/"))
        for folder in (root / "sys/fs/cgroup" / controllers / level for level in (group, *group.parents)):
            if (limit := _text(folder / limit_file)).isdigit():
                used = re.search(rf"^{used_field} (\d+)", _text(folder / "memory.stat"), re.MULTILINE)
                room.append(int(limit) - (int(used[1]) if used else 0))
    return max(min(room), 0)


def _text(path: Path) -> str:
    try:
        return path.read_text(errors="replace").strip()
    except OSError:
        return ""
