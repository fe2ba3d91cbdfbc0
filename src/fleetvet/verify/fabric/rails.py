"""A node's rails: RDMA adapters such as mlx5_3, or network interfaces such as eth1."""

import fcntl
import os
import re
import socket
import struct
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from fleetvet.model.fabric_request import DEFAULT_RAIL, FELL_BACK
from fleetvet.verify.events import Device
from fleetvet.verify.host import ROOT

_GET_ADDRESS = 0x8915  # SIOCGIFADDR
_BYPASS = re.compile(r"NCCL INFO Channel [^\n]* via (P2P|SHM)\S*")


def rails_that_are_up(wanted: Sequence[str], with_rdma: bool, root: Path = ROOT) -> list[str]:
    """By default every RDMA adapter, if the test can use them."""
    adapters = sorted(path.name for path in root.glob("sys/class/infiniband/*")) if with_rdma else []
    return [rail for rail in wanted or adapters or [DEFAULT_RAIL] if _is_up(rail, root)]


def is_rdma(rail: str, root: Path = ROOT) -> bool:
    return (root / "sys/class/infiniband" / rail).is_dir()


def _is_up(rail: str, root: Path) -> bool:
    with suppress(OSError):
        if is_rdma(rail, root):
            return any(
                "ACTIVE" in state.read_text() for state in root.glob(f"sys/class/infiniband/{rail}/ports/*/state")
            )
        return rail == DEFAULT_RAIL or (root / "sys/class/net" / rail / "operstate").read_text().strip() in (
            "up",
            "unknown",
        )
    return False


def interface_of(address: str) -> str:
    with socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as probe:
        for _, name in socket.if_nameindex():
            with suppress(OSError):  # it has no IPv4 address
                own = socket.inet_ntoa(fcntl.ioctl(probe, _GET_ADDRESS, struct.pack("256s", name.encode()))[20:24])
                if own == address or (own.startswith("127.") and address.startswith("127.")):
                    return name
    raise OSError(f"no interface has {address} as its first IPv4 address; list the rails under verify.fabric.rails")


def nearest_gpu(rail: str, gpus: Sequence[Device], taken: Sequence[Device], root: Path = ROOT) -> Device:
    """The one that shares most of the PCI tree with the adapter; of those, the one with the fewest rails so far."""
    adapter = (root / "sys/class" / ("infiniband" if is_rdma(rail, root) else "net") / rail / "device").resolve()

    def nearness(gpu: Device) -> tuple[int, int]:
        shared = os.path.commonpath([adapter, (root / "sys/bus/pci/devices" / gpu.pci_address).resolve()])
        return shared.count("/"), -taken.count(gpu)

    return max(gpus, key=nearness)


def pinned_to(rail: str, own_address: str, root: Path = ROOT) -> dict[str, str]:
    """The variables that hold NCCL, RCCL and gloo to one rail. NCCL's own sockets use the meeting's interface."""
    apart = {"NCCL_PXN_DISABLE": "1", "NCCL_CROSS_NIC": "0", "NCCL_IB_MERGE_NICS": "0", "NCCL_MNNVL_ENABLE": "0"}
    apart["NCCL_ALGO"] = "Ring"  # with a tree, the bus bandwidth can exceed the network's
    if not is_rdma(rail, root):
        interface = interface_of(own_address) if rail == DEFAULT_RAIL else rail
        by_sockets = {"NCCL_NET": "Socket", "NCCL_IB_DISABLE": "1", "NCCL_SOCKET_IFNAME": f"={interface}"}
        return apart | by_sockets | {"GLOO_SOCKET_IFNAME": interface}
    with suppress(OSError):
        apart["NCCL_SOCKET_IFNAME"] = f"={interface_of(own_address)}"
    return apart | {"NCCL_IB_HCA": f"={rail}", "NCCL_IB_DISABLE": "0"}  # without the = a name is a prefix


def fallback_in(log: str, wants_rdma: bool) -> str:
    """What NCCL's log shows it to have used instead of the rail, if anything."""
    if found := _BYPASS.search(log):
        return f"{found[1]}, not the network"
    if wants_rdma and FELL_BACK.search(log):
        return "TCP sockets, not RDMA"
    return ""
