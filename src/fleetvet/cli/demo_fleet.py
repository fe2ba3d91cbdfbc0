"""The example fleet of `fleetvet demo`. Its figures are synthetic, and say nothing about real hardware."""

import json
import shlex
import shutil
from datetime import UTC, datetime, timedelta
from pathlib import Path

import numpy as np

from fleetvet import configs
from fleetvet.diagnose.inputs import Inputs
from fleetvet.model.keys import RETURN_CODE, spell_key
from fleetvet.pipeline import Run, execute
from fleetvet.support.atomic import write_text

NODES = 63  # the configuration expects one more
GPUS = 8
# benchmark, metric, usual value, run-to-run noise, one per GPU
_METRICS = [
    *[
        ("gemm-flops", f"{kind}_flops", rate, 0.003, True)
        for kind, rate in (("fp64", 9e3), ("fp32", 18e3), ("fp16_tc", 28e4))
    ],
    *[("mem-bw", f"{way}_bw", 26.0, 0.004, True) for way in ("h2d", "d2h")],
    *[("gpu-stream", f"{kernel}_bw", 1390.0, 0.002, True) for kernel in ("copy", "scale", "triad")],
    *[("kernel-launch", f"{clock}_time", time, 0.02, True) for clock, time in (("event", 0.0056), ("wall", 0.0095))],
    *[("nccl-bw", f"allreduce_{2**power}_busbw", 235 - 2 ** (33 - power), 0.005, False) for power in range(28, 34)],
]
EARLIER_NIGHTS = 4
# node: benchmark, GPU, share of the speed that is left (0 is a crash), and the nights that show it (0 is tonight)
_FAULTS = {
    7: ("gemm-flops", 3, 0.78, (2, 1, 0)),
    12: ("gpu-stream", 2, 0.8, (2, 1)),
    19: ("mem-bw", 5, 0.5, (0,)),
    26: ("gpu-stream", 0, 0.965, (0,)),
    33: ("mem-bw", 6, 0.0, (0,)),
    **dict.fromkeys((49, 51, 52, 54, 55), ("nccl-bw", None, 0.86, (0,))),
}
_PER_LEAF, _WEAK_LEAF = 16, 2  # the configuration's leaf3


def write_demo(folder: Path) -> Path:
    """Stores the earlier nights, once, and writes tonight's results. Returns the configuration file."""
    source, now = folder / "synthetic-results", datetime.now(UTC)
    source.mkdir(parents=True, exist_ok=True)
    config = Path(
        shutil.copyfile(Path(configs.__file__).with_name("example-fleet.yaml"), folder / "example-fleet.yaml")
    )
    for ago in range(EARLIER_NIGHTS, 0, -1) if not (folder / "store").exists() else ():
        _write_night(source, ago)
        execute(Run(Inputs.load(config), past_time=now - timedelta(ago), out=None))
    _write_night(source, 0)
    return config


def _write_night(source: Path, ago: int) -> None:
    random = np.random.default_rng([2027, ago])
    lines = [json.dumps(_record(node, ago, random)) + "\n" for node in range(1, NODES + 1)]
    write_text(source / "results-summary.jsonl", "".join(lines))
    # Each node meets a neighbour, and a node of each of the next two leaves.
    for distance in (1, _PER_LEAF, 2 * _PER_LEAF) if not ago else ():
        for node in (node for node in range(NODES) if node // distance % 2 == 0):
            pair = node, partner if (partner := node + distance) < NODES else partner - 2
            crosses_weak_leaf = [one // _PER_LEAF for one in pair].count(_WEAK_LEAF) == 1
            log = _pair_log(pair, random.normal(1, 0.004) * (0.6 if crosses_weak_leaf else 1))
            write_text(source / "pairs" / f"{distance}-{node}.log", log)


def _pair_log(pair: tuple[int, int], speed: float) -> str:
    """As nccl-tests' all_reduce_perf prints it."""
    lines = ["# nThread 1 nGpus 1 minBytes 1073741824 maxBytes 8589934592 step: 2(factor)", "# Using devices"]
    lines += [
        f"#  Rank {rank} Group 0 Pid 1 on {_name(node + 1)} device 0 [0x07] synthetic" for rank, node in enumerate(pair)
    ]
    lines.append("# size count type redop root" + " time algbw busbw #wrong" * 2)
    for size in (2**power for power in range(30, 34)):
        figures = f" {size / (48e3 * speed):.1f} {48 * speed:.2f} {48 * speed:.2f} 0"
        lines.append(f"{size} {size // 4} float sum -1{figures * 2}")
    return "\n".join([*lines, "# Out of bounds values : 0 OK", f"# Avg bus bandwidth : {48 * speed:.2f}", ""])


def epilogue(config: Path) -> str:
    return (
        "\nThe demo worked. Its exit status is 1 because it found the planted faults, as in any run with a bad node.\n"
        f"Open {config.with_name('report.html')}, or try:\n"
        f"    fleetvet incidents --config {shlex.quote(str(config))}\n"
        f"    fleetvet history {_name(min(_FAULTS))} --config {shlex.quote(str(config))}"
    )


def _name(node: int) -> str:
    return f"synthetic-{node:02d}"


def _record(node: int, ago: int, random: np.random.Generator) -> dict[str, float | str]:
    record: dict[str, float | str] = {"node": _name(node)}
    faulty_benchmark, faulty_gpu, left, nights = _FAULTS.get(node, ("", None, 1.0, ()))
    for benchmark, metric, usual, noise, ranked in _METRICS:
        for gpu in range(GPUS) if ranked else [None]:
            share = left if (benchmark, gpu) == (faulty_benchmark, faulty_gpu) and ago in nights else 1.0
            record[spell_key(benchmark, RETURN_CODE, gpu)] = 0 if share else 32
            if share:
                record[spell_key(benchmark, metric, gpu)] = float(f"{usual * share * random.normal(1, noise):.6g}")
    return record
