"""The example fleet of `fleetvet demo`. Its figures are synthetic, and say nothing about real hardware."""

import json
import shlex
import shutil
from pathlib import Path

import numpy as np

from fleetvet import configs
from fleetvet.model.keys import RETURN_CODE, spell_key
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
# node: benchmark, GPU, share of the speed that is left; 0 is a crash
_FAULTS = {
    7: ("gemm-flops", 3, 0.78),
    19: ("mem-bw", 5, 0.5),
    26: ("gpu-stream", 0, 0.965),
    33: ("mem-bw", 6, 0.0),
    **dict.fromkeys((49, 51, 52, 54, 55), ("nccl-bw", None, 0.86)),
}


def write_demo(folder: Path) -> Path:
    """Returns the configuration file."""
    random = np.random.default_rng(2027)
    lines = [json.dumps(_record(node, random)) + "\n" for node in range(1, NODES + 1)]
    write_text(folder / "synthetic-results" / "results-summary.jsonl", "".join(lines))
    return Path(shutil.copyfile(Path(configs.__file__).with_name("example-fleet.yaml"), folder / "example-fleet.yaml"))


def epilogue(config: Path) -> str:
    return (
        "\nThe demo worked. Its exit status is 1 because it found the planted faults, as in any run with a bad node.\n"
        f"Open {config.with_name('report.html')}, or try:\n"
        f"    fleetvet history {_name(min(_FAULTS))} --config {shlex.quote(str(config))}"
    )


def _name(node: int) -> str:
    return f"synthetic-{node:02d}"


def _record(node: int, random: np.random.Generator) -> dict[str, float | str]:
    record: dict[str, float | str] = {"node": _name(node)}
    faulty_benchmark, faulty_gpu, left = _FAULTS.get(node, ("", None, 1.0))
    for benchmark, metric, usual, noise, ranked in _METRICS:
        for gpu in range(GPUS) if ranked else [None]:
            share = left if (benchmark, gpu) == (faulty_benchmark, faulty_gpu) else 1.0
            record[spell_key(benchmark, RETURN_CODE, gpu)] = 0 if share else 32
            if share:
                record[spell_key(benchmark, metric, gpu)] = float(f"{usual * share * random.normal(1, noise):.6g}")
    return record
