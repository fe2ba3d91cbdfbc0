"""A small, sound, synthetic file of each kind that `collect` reads, by its path in a node's folder."""

import json

import tool_output as made

from fleetvet.model.verify_result import Output, Result
from fleetvet.records import Attribute, Finding


def _trace():
    events = [
        {"ph": "X", "cat": "kernel", "name": name, "pid": 0, "ts": 10 * start, "dur": 5.5, "args": {"device": 0}}
        for start, name in enumerate(["gemm", "ncclKernel_AllReduce"], 1)
    ]
    about = {"distributedInfo": {"rank": 0, "world_size": 2}, "host_name": "a", "baseTimeNanoseconds": 17 * 10**17}
    return json.dumps(about | {"traceEvents": events})


def _verify_result():
    return Result(
        "a",
        1.7e9,
        7,
        findings=[Finding(node="a", check="health", severity="warn", message="warm", device=0, value=80.0, loss=0.1)],
        attributes=[Attribute("a", "serial", "17", 0, "gpu")],
        measurements={"matmul/fp32_flops:0": 19.5},
        outputs=[Output("ib", "ibstat", made.ibstat([200]), 0)],
    ).to_json()


_ITEM = {"name": "mem-bw", "type": "micro", "run_count": 2, "return_code": 0, "end_time": "2026-01-02 03:04:05"}
_GPU = {"product_name": made.GPU, "ecc_errors": {"volatile": {"dram_uncorrectable": "0"}}}
_LINES = [{"node": node, "rack": 7, "mem-bw/h2d_bw:0": 25.5, "mem-bw/return_code:0": 0} for node in "abc"]

SAMPLES = {
    "nccl.log": made.nccl(gpus=2, sizes=2),
    "pair.log": made.nccl(hosts=("a", "b"), gpus=1, sizes=3) + "a:12:34 [0] NCCL INFO Destroy COMPLETE\n",
    "nvbandwidth.log": made.nvbandwidth(gpus=2),
    "dcgm.json": json.dumps(json.loads(made.dcgm("memory", gpus=3))),
    "dcgm.txt": made.dcgm_table(
        ("GPU Memory", "Fail - GPUs: 2, 3"), ("Warning", "GPU 2 has a DBE"), ("", "GPU1: Pass")
    ),
    "gpu-burn.log": made.gpu_burn(gpus=2, steps=2),
    "perftest.log": made.perftest(),
    "fio.json": made.fio(),
    "nvidia-smi.xml": made.nvidia_smi(gpus=1),
    "nvidia-smi.csv": made.nvidia_smi_csv(gpus=2),
    "rocm-smi.json": made.rocm_smi(gpus=2),
    "dmesg.log": made.dmesg(made.xid(79), "[ 9.000000] SXid (PCI:0000:07:00): 1, Fatal\n[ 9.000001] amdgpu: 1 error\n"),
    "ibstat.txt": made.ibstat([200, 0]),
    "error.log": "GPU 0: A100 (UUID: 1)\n12:00:01 [1,0]<stdout>: bash: Error (x): 12 Killed\n",
    "wide.csv": 'node,rack,gpu,copy_bw,gemm/flops,status\na,r1,0,24.9,"19500",ok\na,r1,1,25.0,19470,ok\n',
    "long.csv": "node;benchmark;metric;value\na;gemm;flops;19,5\na;gemm;flops;19,6\n",
    "results-summary.jsonl": "".join(json.dumps(line) + "\n" for line in _LINES),
    "results-summary.json": json.dumps(_LINES[0], indent=2),
    "benchmarks/mem-bw/rank0/results.json": json.dumps(
        [_ITEM | {"result": {"h2d_bw": [25.5, 25.6], "d2h_bw": [24.0]}, "reduce_op": {"h2d_bw": "avg"}}]
    ),
    "monitor.jsonl": '{"time": "2026-01-02 03:04:05", "gpu_temperature:0": 61, "gpu_uncorrected_ecc:0": 0}\n',
    "sys_info.json": json.dumps({"Accelerator": {"nvidia_info": {"driver_version": "550.54", "gpu": [_GPU]}}}),
    "rank0.pt.trace.json": _trace(),
    "verify-result.json": _verify_result(),
}
