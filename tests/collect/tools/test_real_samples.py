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
    assert result.fleet.nodes == ["n1"]
    if path.name in REFUSED:
        assert result.verdicts.verdict["n1"] == "unknown"
        assert REFUSED[path.name] in result.said_of("n1")
    else:
        key, value, status = READ[path.name]
        assert result.figures("n1")[key] == pytest.approx(value)
        assert result.verdicts.exit_status == status
