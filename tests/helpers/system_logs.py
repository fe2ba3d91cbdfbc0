"""Synthetic lines of a system log, in the wordings of the drivers' sources."""

BOOT = "Linux version 6.8.0-52-generic (build@example) #53 SMP"
PORT, ADAPTER, AMD = "pcieport 0000:40:01.1:", "mlx5_core 0000:5d:00.0:", "amdgpu 0000:63:00.0: amdgpu:"
OFF_THE_BUS = "NVRM: Xid (PCI:0000:48:00): 79, pid=1, GPU has fallen off the bus."
BAD_DIMM = "EDAC MC1: 1 UE memory read error on CPU_SrcID#0_MC#1_Chan#0_DIMM#0 (channel:0 slot:0 page:0x41c2a7)"
BAD_CPU = "mce: [Hardware Error]: CPU 17: Machine Check Exception: 5 Bank 1: bd80000000100134"
DEAD_ADAPTER = f"{ADAPTER} poll_health:825:(pid 0): device's health compromised - reached miss count"
BAD_DRIVE = "I/O error, dev nvme1n1, sector 81920 op 0x1:(WRITE) flags 0x800 phys_seg 2 prio class 0"
FATAL_PCIE = f"{PORT} PCIe Bus Error: severity=Uncorrectable (Fatal), type=Transaction Layer, (Requester ID)"

STAMPS = {
    "dmesg": "[52110.013000] ",
    "dmesg -t": "",
    "dmesg -T": "[Sat Jan  2 03:04:05 2027] ",
    "dmesg -H": "[  +0.000844] ",
    "dmesg -x": "kern  :err   : 2027-01-02T03:04:05,000001+00:00 ",
    "dmesg --time-format iso": "2027-01-02T03:04:05,000001+00:00 ",
    "kmsg": "3,1412,52110013000,-;",
    "syslog": "Jan  2 03:04:05 n1 kernel: [52110.013000] ",
    "journalctl": "2027-01-02T03:04:05+0000 n1.example.org kernel: ",
    "pdsh": "n1: [52110.013000] ",
}


def log(*lines, stamp=STAMPS["dmesg"]):
    return "".join(f"{stamp}{line}\n" for line in lines)


def syslog(host, *lines, day="Jan  2"):
    return log(*lines, stamp=f"{day} 03:04:05 {host} kernel: ")


def firmware_record(severity, section, number="{3}"):
    lines = [
        f"event severity: {severity}",
        f" Error 0, type: {severity}",
        " fru_text: B1",
        f"  section_type: {section}",
    ]
    return [f"{number}[Hardware Error]: {line}" for line in lines]


def sxid(code, words):
    start = f"nvidia-nvswitch3: SXid (PCI:0000:04:00.0): {code},"
    return [f"{start} {words}", f"{start} Severity 0 Engine instance 44", f"{start} Data {{0x0000002c, 0x00000000}}"]
