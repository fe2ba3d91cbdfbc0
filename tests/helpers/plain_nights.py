"""Nights of `fleetvet run` on synthetic files, in which each night has a folder of its own."""

import os

import numpy as np
import pytest
import synthetic
from engine import at, configure
from tool_output import write_nodes

from fleetvet.diagnose.inputs import Inputs
from fleetvet.model.incidents import Event
from fleetvet.pipeline import Run, commit, execute

NODES = [f"n{number}" for number in range(1, 13)]
KEYS = {
    "gemm-flops": [f"gemm-flops/{kind}_flops:{gpu}" for kind in ("fp32", "fp16", "bf16") for gpu in range(2)],
    "matmul": [f"matmul/{size}_flops:{gpu}" for size in ("small", "large") for gpu in range(2)],
    "mem-bw": [f"mem-bw/{way}_bw:{gpu}" for way in ("h2d", "d2h") for gpu in range(2)],
    "nccl-bw": [f"nccl-bw/allreduce_{size}_busbw" for size in (1024, 2048, 4096)],
}


def results(day, slow=None, nodes=NODES, suite=("gemm-flops", "mem-bw", "nccl-bw")):
    """`slow` has, by node, a part of the keys that are slow and the share of the speed that is left."""
    random = np.random.default_rng(round(day * 1000))
    for node in nodes:
        part, left = (slow or {}).get(node, ("", 1))
        keys = [key for benchmark in suite for key in KEYS[benchmark]]
        matches = [all(word in key for word in part.split()) for key in keys]
        speeds = [random.normal(100, 0.2) * left**is_slow for is_slow in matches]
        yield {"node": node} | dict(zip(keys, speeds, strict=True))


def planned(folder, day, lines=(), logs=None, measured=None, change=None, **keys):
    """`logs` has each node's files. They are measured an hour before the run, or on the day `measured`."""
    source = folder / f"day{day if measured is None else measured}"
    if not source.exists():
        source.mkdir(parents=True)
        if lines := list(lines):
            synthetic.write_lines(source / "results-summary.jsonl", lines)
        write_nodes(source, logs or {})
        for path in source.rglob("*"):
            os.utime(path, (at(day if measured is None else measured).timestamp() - 3600,) * 2)
    inputs = Inputs.read(configure(folder, sources=str(source), **keys))
    return Run(inputs, past_time=at(day), change=change, out=None)


def night(folder, day, lines=(), logs=None, **keys):
    return execute(planned(folder, day, lines, logs, **keys))


def changed(folder, day, part, lines=(), logs=None, node="n1", **keys):
    """The change ended half a day before."""
    change = Event([node], "ticket 7", at(day - 0.5), "operator", "change", part=part)
    return execute(planned(folder, day, lines, logs, change=change, **keys))


def break_at_commit(run):
    def call(stage, run):
        if stage is commit:
            raise KeyboardInterrupt
        stage(run)

    with pytest.raises(KeyboardInterrupt):
        execute(run, call)
