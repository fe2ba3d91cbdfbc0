"""The real samples, with figures taken from their text."""

import pytest
from checked import checked_nodes
from support import SHARED, needs_shared

pytestmark = needs_shared

READ = {
    "nccl_allreduce.log": ("nccl-tests:allreduce_x8/8589934592_busbw", 235.26, 0),
    "nccl_alltoall.log": ("nccl-tests:alltoall_x8/inplace_8589934592_time", 33234, 0),
    "nccl_broadcast.log": ("nccl-tests:broadcast_x8/4_time", 33.96, 0),
    "nccl_2.17.8_allreduce_EXCERPT.log": ("nccl-group:allreduce_x2_on2/67108864_time", 2649049, 0),
    "nvbandwidth_results.log": ("nvbandwidth/host_to_device_memcpy_ce_cpu1_and_gpu2_bw", 312.11, 0),
    "nvbandwidth_v0.5.json": ("nvbandwidth/host_device_latency_sm_gpu0_lat", 0.649879, 0),
    "nvbandwidth_v0.5_with_noise.txt": ("nvbandwidth/host_to_device_memcpy_ce_gpu0_bw", 12.3964, 0),
    "DCGMIDiag_r2_results.json": ("dcgm:pcie/d2h_bw:0", 13.15, 0),
    "DCGMIIncorrectresults.json": ("dcgm:pcie/bidirectional_lat:0", 4.532, 1),
    "gb10-level1.json": ("dcgm:software/test_pass", 0, 0),
    "gb10-level2-partial-skip.json": ("dcgm:software/test_pass", 0, 0),
    "gpu_burn.log": ("gpu-burn:fp64_tc/flops:7", 16926, 0),
    "ib_loopback_8M_size.log": ("perftest:write/ib0_8388608_bw", 24056.72 * 2**20 / 1e9, 0),
    "ib_loopback_all_sizes.log": ("perftest:write/ib0_2_bw", 5.30 * 2**20 / 1e9, 0),
    "disk_performance.log": ("fio:rand_read_write/nvme0_read_iops", 85138.890741, 0),
    "Results_FIO_ReadWrite.json": ("fio:disk_fill/write_bw", 0.067267937, 0),
    "a100-sxm4-v12.xml": ("inventory/gpu_power_limit:0", 500, 0),
    "tesla-t4.xml": ("nvidia-smi/pcie_width:0", 8, 0),
    "rtx-3080-v13.xml": ("inventory/gpu_temperature:0", 27, 0),
    "query-gpu-8xH100.csv": ("inventory/gpu_memory_temperature:1", 34, 0),
    "query-gpu-1xT4-NA.csv": ("inventory/gpu_uncorrected_ecc:0", 5, 1),
    "mi100_rocm602.json": ("inventory/gpu_temperature:0", 55, 0),
}
REFUSED = {"dcgm_diag_schema.json": "schema", "Results_FIO_Error_1.txt": "err=84"}


@pytest.mark.parametrize("path", sorted(SHARED.glob("data/tools/*/*")), ids=lambda path: path.name)
def test_every_sample_is_read_or_refused(tmp_path, path):
    result = checked_nodes(tmp_path, {"n1": {"output": path.read_bytes()}})
    assert set(result.fleet.nodes) == {"n1", *(host for item in result.fleet.evidence for host in item.group)}
    if path.name in REFUSED:
        assert result.verdicts.verdict["n1"] == "unknown"
        assert REFUSED[path.name] in result.said_of("n1")
    else:
        key, value, status = READ[path.name]
        assert result.figures("n1")[key] == pytest.approx(value)
        assert result.verdicts.exit_status == status


def _by_gpu(key, values):
    return {f"{key}:{gpu}": value for gpu, value in enumerate(values)}


# By file: some of its figures, and the severity, device and some words of each finding about the node's health.
MORE = {
    "ibstatus-a100.txt": (
        {f"ibstat/mlx5_{port}_port1_rate": rate for port, rate in enumerate([200] * 8 + [40])},
        [],
    ),
    "status-a100.txt": (
        _by_gpu("nvlink/nvlinks_active", [12] * 8) | {"nvlink/gpu_count": 8, "nvlink/nvlink_rate:7": 25},
        [],
    ),
    # The six links that are down led to the eighth GPU, which is not listed.
    "status-v100-inactive.txt": (
        _by_gpu("nvlink/nvlinks_active", [6, 6, 6, 4, 5, 4, 5]) | {"nvlink/nvlink_rate:3": 25.781},
        [
            ("fail", None, "7 GPUs"),
            *(("warn", gpu, f"link {links}") for gpu, links in {3: "3, 5", 4: "1", 5: "0, 4", 6: "1"}.items()),
        ],
    ),
    "dmesg-clean-boot.log": ({}, []),
    "syslog-ib-flaps.log": ({"kernel-log/error_count": 6}, [("warn", None, "ib6: lost carrier")]),
    "table-550.txt": (
        _by_gpu("inventory/gpu_temperature", [27, 24, 23, 23, 27, 22, 24, 23])
        | _by_gpu("inventory/gpu_memory_mib", [81559] * 8)
        | {"nvidia-smi/gpu_count": 8, "inventory/gpu_power_limit:7": 700, "inventory/gpu_uncorrected_ecc:7": 0},
        [],
    ),
    "query-535-power-brake.txt": (
        {"nvidia-smi/gpu_count": 8, "nvidia-smi/pcie_width:0": 16, "inventory/pcie_generation:0": 5}
        | {"inventory/pcie_replays:0": 67, "inventory/gpu_temperature:0": 29, "inventory/gpu_memory_temperature:0": 39}
        | {"inventory/gpu_memory_mib:0": 81559, "inventory/gpu_power_limit:0": 700, "inventory/gpu_ecc_enabled:0": 1},
        [("warn", gpu, "power brake") for gpu in range(8)],
    ),
}


@pytest.mark.parametrize("path", sorted(SHARED.glob("data/more-tools/*/*")), ids=lambda path: path.name)
def test_every_sample_of_a_nodes_state_is_read(tmp_path, path):
    result, (figures, faults) = checked_nodes(tmp_path, {"n1": {"output": path.read_bytes()}}), MORE[path.name]
    assert [item.status for item in result.fleet.evidence] == ["complete"]
    assert figures.items() <= result.figures("n1").items()
    found = [one for one in result.verdicts.findings["n1"] if one.check != "reference" and one.severity != "info"]
    assert [(one.severity, one.device) for one in found] == [fault[:2] for fault in faults]
    assert all(words in one.message for one, (_, _, words) in zip(found, faults, strict=True))
