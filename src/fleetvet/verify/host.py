"""What Linux says about the machine, with no driver and no torch."""

import os
import platform
import re
from pathlib import Path

ROOT = Path("/")
NVIDIA, AMD, HABANA = "0x10de", "0x1002", "0x1da3"  # as PCI vendors

_PCI_DEVICES = "sys/bus/pci/devices"
# Vendor, and the PCI classes of its accelerators. AMD's plain VGA class is left out: CPUs and BMCs have those too.
_ACCELERATORS = {
    NVIDIA: ("0x0300", "0x0302"),  # VGA and 3D controllers, not NVSwitch bridges
    AMD: ("0x0380", "0x1200"),
    HABANA: ("0x1200",),
}


def pci_accelerators(root: Path = ROOT) -> dict[str, str]:
    """Each accelerator's address, and the name of its driver or ""."""
    return {
        device.name: (device / "driver").resolve().name if (device / "driver").is_symlink() else ""
        for device in sorted((root / _PCI_DEVICES).glob("*"))
        if _text(device / "class")[:6] in _ACCELERATORS.get(_text(device / "vendor"), ())
        and not (device / "physfn").exists()  # a virtual function of one that is counted
        and not _is_integrated_radeon(device)
    }


def _is_integrated_radeon(device: Path) -> bool:
    """A CPU's graphics can have an MI250's PCI class. Only separate cards have ids that begin with 6 or 7."""
    kind = _text(device / "vendor"), _text(device / "class")[:6]
    return kind == (AMD, "0x0380") and _text(device / "device")[:3] not in ("0x6", "0x7")


def is_off_the_bus(pci_address: str, root: Path = ROOT) -> bool:
    """The kernel goes on listing a device that has gone, but its configuration space then reads as all ones."""
    try:
        with (root / _PCI_DEVICES / pci_address / "config").open("rb", buffering=0) as config:
            return config.read(16) == b"\xff" * 16
    except OSError:
        return False


def forbidden_file(pci_address: str, root: Path = ROOT) -> str:
    """A file of the GPU that this process lacks or may not open, as under a device cgroup; else ""."""
    described = f"proc/driver/nvidia/gpus/{pci_address}"
    # The driver describes even a GPU that it cannot start. A container is shown only those that it was given.
    if pci_accelerators(root).get(pci_address) == "nvidia" and not (root / described).exists():
        return f"/{described}"
    information = _text(root / described / "information")
    names = [f"dev/nvidia{minor}" for minor in re.findall(r"^Device Minor:\s*(\d+)", information, re.MULTILINE)]
    if _text(root / _PCI_DEVICES / pci_address / "vendor") == AMD:
        nodes = (root / _PCI_DEVICES / pci_address).glob("drm/renderD*")
        names += ["dev/kfd", *(f"dev/dri/{node.name}" for node in nodes)]
    return next((f"/{name}" for name in names if not os.access(root / name, os.R_OK | os.W_OK)), "")


def gpu_vendors() -> set[str]:
    return {_text(ROOT / _PCI_DEVICES / address / "vendor") for address in pci_accelerators()}


def cpus_near(pci_address: str, root: Path = ROOT) -> set[int]:
    """The CPUs local to the PCI device, among those that this process may use."""
    mask = _text(root / _PCI_DEVICES / pci_address / "local_cpus").replace(",", "")
    return {cpu for cpu in os.sched_getaffinity(0) if int(mask, 16) >> cpu & 1} if mask else set()


def amd_identity(pci_address: str) -> dict[str, str]:
    """What amdgpu publishes; NVIDIA's driver has none of these files."""
    device = ROOT / _PCI_DEVICES / pci_address
    return {"serial": _text(device / "serial_number"), "firmware": _text(device / "vbios_version")}


def driver_version() -> str:
    return _text(ROOT / "sys/module/nvidia/version") or _text(ROOT / "sys/module/amdgpu/version")


def cpu_model() -> str:
    named = re.search(r"^model name\s*:(.*)", _text(ROOT / "proc/cpuinfo"), re.MULTILINE)
    return " ".join(named[1].split()) if named else platform.machine()


def cpu_design() -> list[str]:
    """A virtual machine may give several generations one model name."""
    lines = _text(ROOT / "proc/cpuinfo").partition("\n\n")[0].splitlines()
    design = [line for line in lines if line.startswith(("cpu family", "model", "flags", "Features", "CPU part"))]
    return design + [_text(size) for size in sorted(ROOT.glob("sys/devices/system/cpu/cpu0/cache/index*/size"))]


def loaded_libraries() -> set[tuple[str, int]]:
    """The name and size of each, which tell builds apart wherever they are installed."""
    mapped = set(re.findall(r" (/.*\.so[.0-9]*)$", _text(ROOT / "proc/self/maps"), re.MULTILINE))
    return {(path.name, path.stat().st_size) for path in map(Path, mapped) if path.exists()}


def available_memory(root: Path = ROOT) -> int:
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
