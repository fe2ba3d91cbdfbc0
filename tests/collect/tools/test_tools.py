"""Each tool's figures and faults, on synthetic output."""

import random
import re

import pytest
import tool_output as made
from checked import checked_nodes

from fleetvet.collect.tools.formats import parse

HEALTHY = made.one_of_each() | {
    "dcgm.txt": made.dcgm_table(),
    "latency.log": made.perftest(kind="Latency"),
    "decoded.log": "kern  :info  : 2027-01-02T03:04:05,000001+00:00 pci 0000:07:00.0: enabled\n",
    "query.csv": made.nvidia_smi_csv(),
}
FIGURES = [
    ("nccl.log", "nccl-tests:allreduce_x8/8589934592_busbw", 174.94),
    ("nccl.log", "nccl-tests:allreduce_x8/inplace_4194304_time", 71.9),
    ("nvbandwidth.log", "nvbandwidth/device_to_device_memcpy_read_ce_gpu2_and_gpu5_bw", 270),
    ("nvbandwidth.log", "nvbandwidth/host_device_latency_sm_gpu7_lat", 0.8),
    ("dcgm.json", "dcgm:pcie/h2d_bw:3", 24),
    ("dcgm.txt", "dcgm:memory/test_pass", 1),
    ("gpu-burn.log", "gpu-burn:fp32/flops:7", 17000),
    ("gpu-burn.log", "gpu-burn:fp32/temperature:0", 61),
    ("perftest.log", "perftest:write/mlx5_3_65536_bw", 24.5),
    ("latency.log", "perftest:write/mlx5_3_131072_lat_p99", 1.88),
    ("fio.json", "fio:rand_read/nvme2_read_bw", 3),
    ("fio.json", "fio:rand_read/nvme2_read_lat_p99", 250),
    ("nvidia-smi.xml", "inventory/gpu_temperature:5", 33),
    ("query.csv", "nvidia-smi/gpu_count", 8),
    ("rocm-smi.json", "inventory/gpu_temperature:3", 41),
    ("ibstat.txt", "ibstat/mlx5_2_port1_rate", 200),
]
NCCL_ERROR = "n1: Test NCCL failure common.cu:961 'unhandled system error'\n"
OLD_TABLE = [("GPU Memory", "Pass - GPUs: 0, 1"), ("", "Fail - GPU: 2"), ("Warning", "GPU 2 A DBE was detected")]
NEW_TABLE = [("memory", "Fail"), ("", "GPU0: Pass"), ("", "GPU2: Fail"), ("Warning: GPU2", "A DBE was detected")]
FAULTS = {
    "wrong values": (made.nccl(wrong=3), "fail", None, "wrong values"),
    "wrong values, old": (made.nccl().replace("#wrong", "error").replace("0 OK", "2 FAILED"), "fail", None, "2 FAILED"),
    "wrong values, then cut": (made.nccl(wrong=3)[:-200], "fail", None, "wrong values"),
    "NCCL error": (made.nccl()[:900] + "\n" + NCCL_ERROR, "unknown", None, "unhandled system error"),
    "NCCL out of memory": ("n1: Test CUDA failure common.cu:9 'out of memory'\n", "unknown", None, "out of memory"),
    "second run cut": (made.nccl() + made.nccl()[:-80], "unknown", None, "closing lines"),
    "first run cut": (made.nccl()[:-80] + "\n" + made.nccl(), "unknown", None, "closing lines"),
    "second run absent": (made.nccl() + "sh: all_gather_perf: command not found\n", "unknown", None, "not found"),
    "nvbandwidth": (made.nvbandwidth(error="[CUDA_ERROR_ECC_UNCORRECTABLE] in x"), "fail", None, "ECC_UNCORRECTABLE"),
    "unknown error": (made.nvbandwidth(error="[CUDA_ERROR_INVALID_VALUE] in x"), "unknown", None, "INVALID_VALUE"),
    "bad copy": (made.nvbandwidth(error=" Invalid value when checking the pattern at 0x1"), "fail", None, "wrong"),
    "DCGM hardware": (made.dcgm("memory"), "fail", 2, "DBE"),
    "DCGM remap": (made.dcgm("software", "Page Retirement/Row Remap: failed"), "fail", 2, "Row Remap"),
    "DCGM setting": (made.dcgm("software", "Persistence mode is disabled", 8), "warn", 2, "no fault of the hardware"),
    "DCGM library": (made.dcgm("pcie", "Cannot open libcuda.so", 4), "unknown", 2, "libcuda"),
    "DCGM error": ('{"DCGM Diagnostic": {"runtime_error": "No GPUs"}}', "unknown", None, "No GPUs"),
    "DCGM 3 table": (made.dcgm_table(*OLD_TABLE), "fail", 2, "A DBE was detected"),
    "DCGM 4 table": (made.dcgm_table(*NEW_TABLE), "fail", 2, "A DBE was detected"),
    "DCGM warning": (made.dcgm_table(("GPU Memory", "Warn - GPU: 1")), "warn", 1, "warned"),
    "faulty GPU": (made.gpu_burn(verdict="FAULTY"), "fail", 1, "faulty"),
    "burn errors": (made.gpu_burn(errors="12  (WARNING!)"), "fail", 1, "wrong results"),
    "dead worker": (made.gpu_burn(errors="-1  (DIED!)"), "fail", 1, "died"),
    "idle worker": (made.gpu_burn(speed=0), "unknown", 0, "no finished product"),
    "no verdict": (made.gpu_burn().partition("Tested")[0], "unknown", None, "verdict"),
    "connection": ("Couldn't connect to n2:18515\nUnable to init the socket connection\n", "unknown", None, "n2:18515"),
    "disk error": (made.fio(error=5), "fail", 2, "Input/output error"),
    "too many files": (made.fio(error=24), "unknown", 2, "Too many open files"),
    "fio's file": (made.fio(error=13), "unknown", 2, "Permission denied"),
    "ECC": (made.nvidia_smi(volatile=1), "fail", 1, "uncorrectable"),
    "ECC in CSV": (made.nvidia_smi_csv(errors=2), "fail", 1, "uncorrectable"),
    "remap failed": (made.nvidia_smi(failure="Yes"), "fail", 1, "could not remap"),
    "remap pending": (made.nvidia_smi(pending="Yes"), "warn", 1, "not yet remapped"),
    "narrow link": (made.nvidia_smi(width=8), "warn", 1, "x8 of x16"),
    "narrow AMD link": (made.rocm_smi(width=4), "warn", 1, "x4 of x16"),
    "slow-down": (made.nvidia_smi(slowdown="Active"), "warn", 1, "slowed down"),
    "off the bus": (made.dmesg(made.xid(79)), "fail", None, "Xid 79 at PCI 0000:08:00"),
    "remap Xid": (made.dmesg(made.xid(64)), "fail", None, "replace"),
    "unheard-of Xid": (made.dmesg(made.xid(999)), "unknown", None, "Xid 999"),
    "syslog": (made.xid(48, stamp="Jan  2 03:04:05 n1 kernel:"), "fail", None, "reset"),
    "port down": (made.ibstat((200, 0)), "warn", 1, "is down"),
    "slow port": (made.ibstat((200, 100)), "warn", 1, "100 Gb/s"),
    "two tools in a file": (made.nccl() + made.gpu_burn(verdict="FAULTY"), "fail", 1, "faulty"),
}
PREFIXES = ["2027-01-02T03:04:05.123456789Z ", "[2027-01-02 03:04:05] ", "Jan 02 03:04:05 ", " 0: ", "[1,0]<stdout>:"]


@pytest.mark.parametrize("name", HEALTHY)
def test_a_healthy_log_alone_exits_0_whatever_it_is_called(tmp_path, name):
    result = checked_nodes(tmp_path, {"n1": {"output": HEALTHY[name]}})
    assert result.verdicts.exit_status == 0
    assert {it.check for it in result.verdicts.all_findings()} <= {"reference", "skipped"}
    for key, value in (figure[1:] for figure in FIGURES if figure[0] == name):
        assert result.figures("n1")[key] == pytest.approx(value)


@pytest.mark.parametrize(("text", "verdict", "device", "words"), FAULTS.values(), ids=FAULTS)
def test_a_planted_fault_is_found(tmp_path, text, verdict, device, words):
    result = checked_nodes(tmp_path, {"n1": {"output": text}})
    assert result.verdicts.verdict == {"n1": verdict}
    assert result.verdicts.findings["n1"][0].device == device
    assert words in result.said_of("n1")


@pytest.mark.parametrize(
    "text",
    [
        made.nvidia_smi(lifetime=7),
        made.dmesg(made.xid(13), made.xid(31), made.xid(43)),
        made.dmesg(made.xid(79)) + made.dmesg(),
        made.dmesg("[ 9.000000] python[7]: Segmentation fault\n"),
    ],
    ids=["old ECC errors", "applications' Xids", "before the last boot", "another program's crash"],
)
def test_what_is_no_fault(tmp_path, text):
    files = {"output": text, "burn": made.gpu_burn()}
    assert checked_nodes(tmp_path, {"n1": files, "n2": files}).verdicts.verdict == {"n1": "pass", "n2": "pass"}


def test_only_checked_results_prove_a_node_correct():
    assert {name for name, text in HEALTHY.items() if parse(text)[0].proves_correct} == {
        "nccl.log",
        "dcgm.json",
        "dcgm.txt",
        "gpu-burn.log",
    }
    assert not parse(re.sub(r"      0\b", "    N/A", made.nccl()))[0].proves_correct
    assert not parse(made.nccl(wrong=1))[0].proves_correct


@pytest.mark.parametrize("prefix", [*PREFIXES, "gpu-07: ", "\x1b[32m"])
def test_prefixes_and_colours_change_nothing(prefix):
    for name, text in HEALTHY.items():
        if name not in ("dmesg.log", "decoded.log") and (text.count("\n") > 3 or prefix != "gpu-07: "):
            dressed = "".join(f"{prefix}{line}\r\n" for line in text.rstrip("\n").split("\n"))
            assert parse(dressed) == parse(text), name


def test_debug_lines_may_split_a_row_and_fill_the_head(tmp_path):
    debug = "n1:47:47 [0] NCCL INFO Connected all rings\n"
    noisy = debug * 1000 + made.nccl().replace("sum      -1", f"sum      -1{debug}", 1)
    result = checked_nodes(tmp_path, {"plain": {"log": made.nccl()}, "noisy": {"log": noisy}})
    assert result.figures("noisy") == result.figures("plain") != {}


def test_versions_share_their_names_and_units():
    named = "# Collective test starting: all_reduce_perf\n" + made.nccl() + "# Collective test concluded: x\n"
    extra_columns = re.sub(r"(#wrong|(?<=\d)      0\b)", r"\1  9", made.nccl())
    assert parse(named) == parse(extra_columns) == parse(made.nccl())
    one_place = re.sub(r"(?m)( +time +algbw +busbw #wrong| +[\d.]+ +[\d.]+ +[\d.]+ +0)$", "", made.nccl())
    assert parse(one_place)[0].keys == [key for key in parse(made.nccl())[0].keys if "inplace" not in key]
    in_mebibytes = parse(made.perftest(unit="MB/sec"))[0]
    assert in_mebibytes.keys == parse(made.perftest())[0].keys
    assert in_mebibytes.values[0] == pytest.approx(196 * 2**20 / 1e9)


def test_damage_never_raises():
    chance = random.Random(1)
    for text in HEALTHY.values():
        for _ in range(150):
            start = chance.randrange(len(text))
            junk = chance.choice(["", "\n", "nan", '"', "[]", "{}", "null", "9" * 400, "-", "\0"])
            for run in parse(text[:start] + junk + text[start + chance.choice([0, 1, 5, 200]) :]):
                assert len(run.keys) == len(run.values)
                assert run.keys or run.findings
