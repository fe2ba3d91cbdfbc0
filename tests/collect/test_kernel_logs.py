"""Kernel logs: their faults, their boots and their hosts, on synthetic lines."""

import gzip
import os
import random

import pytest
import tool_output as made
from checked import checked, checked_nodes
from support import SHARED, needs_shared
from system_logs import (
    ADAPTER,
    AMD,
    BAD_CPU,
    BAD_DIMM,
    BAD_DRIVE,
    BOOT,
    DEAD_ADAPTER,
    FATAL_PCIE,
    OFF_THE_BUS,
    PORT,
    STAMPS,
    firmware_record,
    log,
    sxid,
    syslog,
)

from fleetvet.collect.file_names import host_in
from fleetvet.collect.tools import kernel_log
from fleetvet.records import verdict_of

CORRECTED_PCIE = [
    f"{PORT} AER: Corrected error received: 0000:40:01.1",
    f"{PORT} PCIe Bus Error: severity=Corrected, type=Physical Layer, (Receiver ID)",
]
NVLINK_XID = "NVRM: Xid (PCI:0000:c4:00): 145, RLW_RXPIPE {} XC0 i0 Link 11 (0x0409a0c2 0x00000008)"
CLEAN_UP = "NVRM: Xid (PCI:0000:c4:00): 45, pid=5512, name=python3, Ch 00000004 caused by previous Xid {}"
RECOVERY = "NVRM: Xid (PCI:0000:c4:00): 154, GPU recovery action changed from {} to {}"
NO_POWER = "Unable to change power state from D3cold to D0, device inaccessible"
NO_FIRMWARE = "{0} 0000:{1}:00.0: Direct firmware load for {0}/some.bin failed with error -2"
NO_START = "NVRM: GPU 0000:63:00.0: RmInitAdapter failed! (0x61:0x56:1927)"
# The lines, the verdict, the part, and words of the worst finding.
FAULTS = [
    ([FATAL_PCIE], "fail", "baseboard", "at PCI 0000:40:01"),
    ([f"{PORT} AER: Multiple Uncorrected (Fatal) error received: 0000:43:00.0"], "fail", "baseboard", "PCI 0000:43:00"),
    ([f"{PORT} DPC: containment event, status:0x1f01 source:0x0000"], "fail", "baseboard", "fatal PCIe"),
    (
        [f"{PORT} AER: Uncorrectable (Non-Fatal) error message received from 0000:43:00.0"],
        "warn",
        "baseboard",
        "not fatal",
    ),
    (CORRECTED_PCIE * 3, "warn", "baseboard", "3 times"),
    ([BAD_DIMM], "fail", "memory", "on MC1"),
    (["Memory failure: 0xe16677: recovery action for dirty LRU page: Recovered"], "fail", "memory", "uncorrectable"),
    (firmware_record("recoverable", "memory error"), "fail", "memory", "uncorrectable"),
    (firmware_record("recoverable", "PCIe error"), "warn", "baseboard", "survived"),
    (firmware_record("corrected", "memory error") * 3, "warn", "baseboard", "corrected"),
    (
        ["BERT: Error records from previous boot:", *firmware_record("fatal", "memory error", "")],
        "warn",
        "baseboard",
        "boot",
    ),
    (["EDAC MC0: 5213 CE memory read error on CPU_SrcID#0_MC#0_Chan#1_DIMM#0"], "warn", "memory", "5,213 times"),
    ([BAD_CPU], "fail", "cpu", "machine check"),
    (["[Hardware Error]: Uncorrected, software containable error."], "fail", "cpu", "machine check"),
    ([DEAD_ADAPTER], "fail", "nic", "PCI 0000:5d:00"),
    (
        [f"{ADAPTER} wait_func:1132:(pid 7): CREATE_QP(0x500) timeout. Will cause a leak of a command resource"],
        "fail",
        "nic",
        "firmware",
    ),
    (["mlx5_core 0000:5d:00.0: probe with driver mlx5_core failed with error -110"], "fail", "nic", "could not start"),
    (
        [f"{ADAPTER} Port module event[error]: module 0, Cable error, Bad or shorted cable/module"],
        "warn",
        "nic",
        "cable",
    ),
    (["mlx5_core 0000:5d:00.0 ens3np0: Link down"] * 3, "warn", "nic", "on ens3np0"),
    (["message repeated 9 times: [ ixgbe 0000:01:00.0 eth2: NIC Link is Down]"], "warn", "nic", "9 times"),
    ([BAD_DRIVE], "fail", "disk", "on nvme1"),
    (["nvme nvme2: controller is down; will reset: CSTS=0xffffffff, PCI_STATUS=0x10"], "fail", "disk", "on nvme2"),
    (
        ["nvme nvme2: I/O tag 7 (1007) opcode 0x2 (I/O Cmd) QID 2 timeout, aborting req_op:READ(0)"],
        "warn",
        "disk",
        "slow",
    ),
    (["EXT4-fs (nvme0n1p2): Remounting filesystem read-only"], "fail", "disk", "file system"),
    (
        ["XFS (sdc): Log I/O Error (0x2) detected at xlog_ioend_work.  Shutting down filesystem."],
        "warn",
        "disk",
        "on sdc",
    ),
    (["md/raid1:md0: Disk failure on nvme1n1p1, disabling device."], "fail", "disk", "array"),
    (
        [f"{AMD} {{1}}socket: 0, die: 1, 2 new uncorrectable hardware errors detected in umc block"],
        "fail",
        "gpu",
        "uncorr",
    ),
    ([f"{AMD} GPU reset begin!", f"{AMD} GPU reset(1) failed"], "fail", "gpu", "reset of the GPU that failed"),
    ([f"{AMD} GPU reset begin!", f"{AMD} GPU reset(1) succeeded!"], "warn", "gpu", "reset the GPU"),
    (
        ["NVRM: nvAssertOkFailedNoLog: Assertion failed: GPU lost from the bus [NV_ERR_GPU_IS_LOST]"],
        "fail",
        "gpu",
        "bus",
    ),
    ([CLEAN_UP.format(149)] * 2, "fail", "gpu", "Xid 149 at PCI 0000:c4:00"),
    ([NVLINK_XID.format("Nonfatal"), CLEAN_UP.format(145)], "warn", "gpu", "not fatal"),
    ([NVLINK_XID.format("Nonfatal"), NVLINK_XID.format("Fatal")], "fail", "gpu", "Xid 145"),
    ([RECOVERY.format("0x0 (None)", "0x1 (GPU Reset Required)")], "fail", "gpu", "Xid 154"),
    (["NVRM: Xid (PCI:0000:c4:00): 4711, pid=1"], "unknown", "gpu", "does not list"),
    (
        ["NVRM: GPU6 _kgspBootGspRm: (the GPU is likely in a bad state and may need to be reset)"],
        "fail",
        "gpu",
        "reset",
    ),
    (
        [
            "NVRM: The NVIDIA GPU 0000:b3:00.0\n  NVRM: (PCI ID: 10de:2330) installed in this system has"
            "\n  NVRM: fallen off the bus"
        ],
        "fail",
        "gpu",
        "at PCI 0000:b3:00",
    ),
    ([f"nvidia 0000:41:00.0: {NO_POWER}"], "fail", "gpu", "off the bus"),
    ([f"nvme 0000:41:00.0: {NO_POWER}"], "fail", "disk", "stopped answering"),
    ([NO_FIRMWARE.format("amdgpu", "63"), f"{AMD} Fatal error during GPU init"], "unknown", "driver", "firmware file"),
    ([NO_FIRMWARE.format("nvidia", "63"), NO_START], "unknown", "driver", "firmware file"),
    ([NO_FIRMWARE.format("nvidia", "64"), NO_START], "fail", "gpu", "could not start"),
    (["nvme0n1: I/O Cmd(0x2) @ LBA 32, 8 blocks, I/O Error (sct 0x2 / sc 0x81) DNR"], "fail", "disk", "failed to read"),
    (["ata2.00: error: { UNC }"], "fail", "disk", "failed to read"),
    (["bnxt_en 0000:21:00.0 eth0: Firmware fatal reset event received"], "fail", "nic", "on eth0"),
    ([f"{ADAPTER} Port module event: module 0, Cable unplugged"] * 10, "warn", "nic", "losing contact"),
    (["BUG: kernel NULL pointer dereference, address: 00000000000000b0"], "unknown", "other", "crash"),
    (["INFO: task nvidia-smi:4711 blocked for more than 120 seconds."], "warn", "gpu", "hung"),
    (sxid(20034, "Fatal, Link 30 LTSSM Fault Up"), "fail", "gpu", "SXid 20034 at PCI 0000:04:00"),
    (sxid(20034, "Non-fatal, Link 30 LTSSM Fault Up"), "warn", "gpu", "(1 time)"),
    (sxid(99001, "Fatal, Link 3 something new"), "fail", "gpu", "SXid 99001"),
]
HARMLESS = [
    *CORRECTED_PCIE,
    *sxid(22013, "Non-fatal, Link 44 Minion Link DLREQ interrupt"),
    *[f"mlx5_core 0000:{bus}:00.0 enp{bus}s0np0: Link down" for bus in (18, 29, 40, 53)],
    CLEAN_UP.format(31),
    RECOVERY.format("0x1 (GPU Reset Required)", "0x0 (None)"),
    f"{PORT} AER: enabled with IRQ 28",
    f"{PORT} DPC: error containment capabilities: Int Msg #0, RPExt+ PoisonedTLP+",
    f"{ADAPTER} mlx5_pcie_event:295:(pid 9): Detected insufficient power on the PCIe slot (27W).",
    f"{AMD} 0 uncorrectable hardware errors detected in umc block",
    f"{AMD} ring gfx_0.0.0 uses VM inv eng 0 on hub 0",
    "pci 0000:17:00.0: BAR 7: failed to assign [mem size 0x10000000 64bit pref]",
    "EDAC MC0: Giving out device to module i10nm_edac controller Intel_10nm Socket#0 IMC#0",
    "mce: [Hardware Error]: CPU 0: Machine Check: 0 Bank 6: ee0000000040110a",
    "nvme nvme0: Shutdown timeout set to 10 seconds",
    "ata3: SATA link down (SStatus 0 SControl 300)",
    "I/O error, dev loop7, sector 0 op 0x0:(READ) flags 0x80700",
    "I/O error, dev sr0, sector 0 op 0x0:(READ) flags 0x80700",
    "operation not supported error, dev nvme0n1, sector 2048 op 0x9:(WRITE_ZEROES)",
    "EXT4-fs (nvme0n1p2): re-mounted. Opts: errors=remount-ro. Quota mode: none.",
    "EXT4-fs error (device loop3): ext4_lookup:1855: inode #2: comm ls: deleted inode referenced",
    "XFS (md0): Ending clean mount",
    NO_FIRMWARE.format("amdgpu", "12"),
    "mlx5_core 0000:1b:00.1: Port module event: module 1, Cable unplugged",
    "INFO: task python3:4711 blocked for more than 120 seconds.",
    "Out of memory: Killed process 4711 (python3)",
    "python3[4711]: segfault at 0 ip 00007f sp 00007f error 4 in libnccl.so.2",
]


def findings_in(text):
    return kernel_log.parse(text, None)[0].findings


def with_a_test(folder, **files):
    """Node n1 with these files, and a peer for its speed."""
    burn = {"burn.log": made.gpu_burn()}
    return checked_nodes(folder, {"n1": burn | files, "peer1": burn | {"dmesg": log(BOOT)}})


@pytest.mark.parametrize(("lines", "verdict", "part", "words"), FAULTS, ids=[fault[0][-1][-50:] for fault in FAULTS])
def test_a_fault_is_found_among_harmless_lines(lines, verdict, part, words):
    noise = [line for line in HARMLESS if not any(word in line for word in ("Corrected", "Xid", "Machine Check"))]
    text = log(BOOT, *noise[:9], *lines, *noise[9:])
    findings = findings_in(text)
    assert verdict_of(findings) == verdict
    worst = next(finding for finding in findings if finding.severity == verdict)
    assert (worst.part, words in worst.message, bool(worst.action)) == (part, True, True)
    # The verifier sends only the lines that matter.
    assert findings_in("".join(f"{line}\n" for line in kernel_log.lines_that_matter(text))) == findings


def test_harmless_lines_pass(tmp_path):
    assert with_a_test(tmp_path, dmesg=log(BOOT, *HARMLESS)).not_passing == {}


@pytest.mark.parametrize("stamp", STAMPS.values(), ids=STAMPS)
@pytest.mark.parametrize("ending", ["\n", "\r\n"])
def test_every_form_of_the_log_gives_the_same_findings(tmp_path, stamp, ending):
    lines = [BAD_DIMM, DEAD_ADAPTER, *firmware_record("recoverable", "memory error"), BAD_DRIVE]
    result = with_a_test(tmp_path, saved=log(*lines, stamp=stamp).replace("\n", ending))
    found = [finding.message for finding in result.verdicts.findings["n1"] if finding.check == "health"]
    assert sorted(found) == sorted(finding.message for finding in findings_in(log(*lines)))


@pytest.mark.parametrize(("plain", "saved"), [(" ", "\xa0"), (": ", "\x1b[0m: \x1b[31m"), ("\n", "\r"), ("\n", "  \n")])
def test_a_coloured_or_pasted_log_gives_the_same_verdicts(tmp_path, plain, saved):
    text = syslog("n1", *firmware_record("recoverable", "memory error")) + syslog("n2", BOOT) + syslog("n3", BAD_DIMM)
    (tmp_path / "all.log").write_bytes(text.replace(plain, saved).encode())
    assert checked(tmp_path).verdicts.verdict == {"n1": "fail", "n2": "warn", "n3": "fail"}


def test_a_script_may_put_the_log_before_or_after_a_tool(tmp_path):
    faulty = made.gpu_burn(verdict="FAULTY")
    files = {"n1": {"all": log(BAD_DIMM) + faulty}, "n2": {"all": faulty + log(BAD_DIMM)}}
    result = checked_nodes(tmp_path, files)
    assert all("faulty" in result.said_of(node) and "host's memory" in result.said_of(node) for node in files)


def test_a_flapping_port_shows_in_a_syslog_without_the_kernels_lines(tmp_path):
    ports = ["ib3"] * 4 + ["ib0", "ib1", "ib2"] + ["cni0", "veth12ab", "docker0"] * 5
    text = log(*(f"{port}: Lost carrier" for port in ports), stamp="Jan  2 03:04:05 n1 systemd-networkd[53]: ")
    (warning,) = [line for line in with_a_test(tmp_path, syslog=text).said_of("n1").split("\n") if "warn:" in line]
    assert "on ib3, a network link that went down (4 times)" in warning


def test_a_pcie_error_at_a_gpus_address_is_that_gpus(tmp_path):
    result = with_a_test(tmp_path, smi=made.nvidia_smi(), dmesg=log(FATAL_PCIE.replace(PORT, "nvidia 0000:08:00.0:")))
    worst = result.verdicts.findings["n1"][0]
    assert (worst.severity, worst.part, worst.device) == ("fail", "gpu", 1)


def test_an_error_before_the_last_boot_is_only_noted(tmp_path):
    result = with_a_test(tmp_path, dmesg=log(BOOT, BAD_DIMM, BOOT))
    assert result.not_passing == {}
    assert "info: before the last boot: an error on MC1" in result.said_of("n1")


@pytest.mark.parametrize("stamp", STAMPS.values(), ids=STAMPS)
def test_only_the_kernels_own_banner_is_a_boot(stamp):
    assert verdict_of(findings_in(log(BAD_DIMM, BOOT, stamp=stamp))) == "pass"
    for quoted in (f"Loading modules backported from {BOOT}", f'audit: data="{BOOT}"'):
        assert verdict_of(findings_in(log(BAD_DIMM, quoted, stamp=stamp))) == "fail"


@pytest.mark.parametrize("line", [BOOT, f"Jan  2 04:00:00 n1 kata[7]: [    0.000000] {BOOT}"], ids=["proc", "guest"])
def test_another_programs_banner_hides_no_error(line):
    assert verdict_of(findings_in(f"{syslog('n1', BAD_DIMM)}{line}\n")) == "fail"


def test_a_search_for_an_error_is_no_error():
    search = "Jan  2 04:00:00 n1 sudo[7]: ada : COMMAND=/usr/bin/grep NVRM.*fallen off the bus /var/log/syslog\n"
    flaps = "Jan  2 04:00:00 n1 systemd-networkd[5]: ib0: Lost carrier\n" * 3
    assert [finding.severity for finding in findings_in(syslog("n1", BOOT) + search + flaps)] == ["warn"]


def test_a_driver_after_dmesgs_date_is_no_host(tmp_path):
    lines = [BAD_DIMM, "nvme nvme2: controller is down; will reset"]
    (tmp_path / "gpu07.log").write_text(log(*lines, stamp=STAMPS["dmesg --time-format iso"]))
    assert checked(tmp_path).verdicts.verdict == {"gpu07": "fail"}


@pytest.mark.parametrize(("newer", "older"), [("Jan  9", "Jan  2"), ("Jan  2", "Dec 30")])
def test_a_log_with_its_newest_lines_first_goes_by_their_dates(newer, older):
    old = syslog("n1", BOOT, "eth0: renamed", day=older)
    assert verdict_of(findings_in(syslog("n1", BAD_DIMM, day=newer) + old)) == "fail"
    assert verdict_of(findings_in(syslog("n1", BOOT, day=newer) + old + syslog("n1", BAD_DIMM, day=older))) == "pass"
    assert verdict_of(findings_in(syslog("n1", BAD_DIMM, day=older) + syslog("n1", BOOT, day=newer))) == "pass"


@pytest.mark.parametrize(
    "names",
    [("kern.log.10.gz", "kern.log.2", "kern.log"), ("messages-20261226", "messages-20270102", "messages")],
    ids=["numbered", "dated"],
)
@pytest.mark.parametrize("place", ["nodes/n1/", "n1."])
def test_rotated_logs_give_the_verdict_of_one_log(tmp_path, names, place):
    chance = random.Random(3)
    for trial in range(8):
        pieces = [chance.choices([BOOT, OFF_THE_BUS, "eth0: renamed"], k=2) for _ in names]
        for name, lines in zip(names, pieces, strict=True):
            (path := tmp_path / str(trial) / f"{place}{name}").parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes((gzip.compress if name.endswith(".gz") else bytes)(log(*lines).encode()))
        fails = verdict_of(findings_in("".join(log(*lines) for lines in pieces))) == "fail"
        assert checked(tmp_path / str(trial)).verdicts.verdict == {"n1": "fail" if fails else "warn"}, pieces


@pytest.mark.parametrize(("age", "verdict"), [(86400, "pass"), (0, "fail")])
def test_only_a_newer_dmesg_outdates_a_rotated_log(tmp_path, age, verdict):
    """/var/log/dmesg is written once, at boot."""
    with_a_test(tmp_path, dmesg=log(BOOT), **{"kern.log.1": log(OFF_THE_BUS)})
    rotated = tmp_path / "nodes/n1/kern.log.1"
    os.utime(rotated, (rotated.stat().st_mtime - age,) * 2)
    assert checked(tmp_path).verdicts.verdict["n1"] == verdict


@pytest.mark.parametrize(
    "stamp",
    [
        "Jan  2 03:04:05 {}.example.org kernel: ",
        "2027-01-02T03:04:05.123456+01:00 {} kernel: [ 9.000000] ",
        "<3>1 2027-01-02T03:04:05Z {} kernel - - - ",
        "{}: [ 9.000000] ",
    ],
)
def test_each_host_of_a_shared_log_has_its_own_boots_and_errors(tmp_path, stamp):
    chance = random.Random(4)
    lines = [(f"gpu{chance.randrange(12)}", chance.choice([BOOT, OFF_THE_BUS, BAD_DIMM])) for _ in range(60)]
    (tmp_path / "all.log").write_text("".join(log(line, stamp=stamp.format(host)) for host, line in lines))
    expected = {host: "warn" if line == BOOT else "fail" for host, line in lines}
    assert checked(tmp_path / "all.log").verdicts.verdict == expected


def test_a_log_server_is_not_blamed_for_its_clients(tmp_path):
    text = syslog("n1", BOOT) + syslog("n2", OFF_THE_BUS) + syslog("packer-17", BOOT)
    assert with_a_test(tmp_path, syslog=text).not_passing == {"n2": "fail"}


def test_pdsh_and_dshbak_output_of_a_tool_is_split(tmp_path):
    outputs = {
        "n1": made.gpu_burn(),
        "n2": made.gpu_burn(verdict="FAULTY"),
        "n3": "bash: gpu_burn: command not found\n",
    }
    lines = [
        (number, f"{host}: {line}\n") for host, text in outputs.items() for number, line in enumerate(text.splitlines())
    ]
    (tmp_path / "pdsh").write_text(
        "".join(line for _, line in sorted(lines)) + "pdsh@head: n3: ssh exited with exit code 127\n"
    )
    banner = "-" * 16
    (tmp_path / "dshbak").write_text("".join(f"{banner}\n{host}\n{banner}\n{text}" for host, text in outputs.items()))
    for name in ("pdsh", "dshbak"):
        assert checked(tmp_path / name).verdicts.verdict == {"n1": "pass", "n2": "fail", "n3": "unknown"}


@needs_shared
def test_real_logs():
    clean, flaps = (
        SHARED / "data/more-tools/kernel" / name for name in ("dmesg-clean-boot.log", "syslog-ib-flaps.log")
    )
    assert verdict_of(findings_in(clean.read_text())) == "pass"
    (warning,) = [finding for finding in findings_in(flaps.read_text()) if finding.severity != "info"]
    assert (warning.severity, warning.part, warning.value) == ("warn", "nic", 6)


def test_a_loose_syslog_belongs_to_the_host_in_its_lines(tmp_path):
    (tmp_path / "case-4711.log").write_text(syslog("gpu07", OFF_THE_BUS))
    assert checked(tmp_path).verdicts.verdict == {"gpu07": "fail"}


@pytest.mark.parametrize(
    ("stem", "host"),
    [
        *[
            (f"gpu001{ending}", "gpu001")
            for ending in ("", "_burn", "-burn-in", ".dmesg", "_nvidia_smi_q", "_whatever")
        ],
        *[
            (f"gpu001{ending}", "gpu001")
            for ending in ("_burn_20270102_0304", "-dcgm-r3-2027-01-02", "_4711815", "_run2")
        ],
        *[
            (f"gpu001{ending}", "gpu001")
            for ending in ("-burn-600s", "-dmesg-T", "-after-reboot", "-nvidia-bug-report", " (1)", " - Copy", "-xid79")
        ],
        *[
            (f"{start}gpu001", "gpu001")
            for start in ("dmesg_T_", "nccl_8gpu_", "hw-errors-", "burn-in-", "nvidia-smi-q-")
        ],
        *[(f"{start}dgx-a100-07", "dgx-a100-07") for start in ("", "gpu-burn-", "20270102-dmesg.", "nccl_all_reduce_")],
        *[
            (name, name)
            for name in ("alpha", "node_1", "rack1_node2", "node-test-01", "ip-10-0-1-23", "10.0.0.7", "r1n2")
        ],
        *[(name, None) for name in ("dmesg", "slurm-4711815", "gpu_burn_fp16", "dcgm-r3", "2027-01-02")],
    ],
)
def test_the_host_in_a_files_name(stem, host):
    assert host_in(stem) == host
