"""perftest's runs on different memory, on synthetic output."""

import random

import pytest
import tool_output as made
from checked import checked_nodes

from fleetvet.collect.tools.formats import parse

CUDA = "initializing CUDA\nCUDA device 0: PCIe address is 1B:00\n\nPicking device No. 2\n"
BUFFER = "allocated GPU buffer of a 131072 address at 0x7f for type CUDA_MEM_{}\n"
FREED = "deallocating GPU buffer 00007f\ndestroying current CUDA Ctx\n"
WAITING = "* Waiting for client to connect... *\n"
HOST, DIRECT = "perftest:write/mlx5_3_65536_bw", "perftest:write_gpudirect/mlx5_3_gpu2_65536_bw"


def setting(line):
    return made.perftest().replace("mlx5_3\n", f"mlx5_3\n {line}\n")


@pytest.mark.parametrize(
    ("text", "keys"),
    [
        (WAITING + CUDA + BUFFER.format("DEVICE") + made.perftest() + FREED, [DIRECT]),
        (CUDA + made.perftest() + FREED + WAITING + made.perftest(0.5), [DIRECT, HOST]),
        (made.perftest(0.5) + CUDA + made.perftest(), [HOST, DIRECT]),
        (CUDA + BUFFER.format("HOST_PINNED") + made.perftest(), [HOST]),
        ("Using ROCm Device with ID: 2, Name: MI300X\n" + setting("Use ROCm memory : ON"), [DIRECT]),
        (setting("Use ROCm memory : ON"), [DIRECT.replace("gpu2_", "")]),
        (setting("Use ROCm memory : OFF"), [HOST]),
        (setting("Connection type : UD\t\tUsing SRQ      : OFF"), [HOST.replace("write", "write_ud")]),
    ],
    ids=range(8),
)
def test_runs_of_different_kinds_have_different_names(text, keys):
    [run] = parse(text)
    assert [key for key in run.keys if "65536" in key] == keys


def test_a_slow_gpu_direct_run_fails_beside_a_normal_host_run(tmp_path):
    chance = random.Random(0)

    def one_size(speed):
        return "".join(
            line for line in made.perftest(speed * chance.gauss(1, 0.002)).splitlines(True) if "131072" not in line
        )

    files = {f"n{n}": {"host": one_size(1), "gpu": CUDA + one_size(1 if n else 0.48)} for n in range(6)}
    result = checked_nodes(tmp_path, files)
    assert result.not_passing == {"n0": "fail"}
    assert "GPU-direct" in result.said_of("n0")


def test_memory_that_cannot_be_registered_is_no_fault_of_the_link():
    [run] = parse(CUDA + "Couldn't allocate MR with error=14\nfailed to create mr\n Couldn't create IB resources\n")
    assert [(one.severity, "GPU-direct module" in one.message) for one in run.findings] == [("unknown", True)]
