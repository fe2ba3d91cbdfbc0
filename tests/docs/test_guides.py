"""Each guide is followed on a synthetic site, and shows what its commands really print."""

import doctest
import re
import shlex
import subprocess

import gpu_forms as forms
import numpy as np
import pytest
import synthetic
import tool_output as made
from command_line import parse
from doc_blocks import GUIDES, blocks_of, commands_in
from engine import at, stored
from simple_fleets import GEMM, fleet_of, on_gpu
from support import FLEETVET

from fleetvet.model.verify_result import Result

NODES = [f"gpu{number:03}" for number in range(1, 17)]


def delivery(folder):
    speeds = np.random.default_rng(0).normal(1, 0.003, len(NODES))
    files = {
        node: {
            "smi.xml": forms.xml(node=node, width=8 if node == "gpu005" else 16),
            "ports.txt": made.ibstat(),
            "burn.log": made.gpu_burn(speed, gpus=4).replace(made.GPU, forms.H100).replace("GPU-0000", f"GPU-{node}-"),
        }
        for node, speed in zip(NODES[:-1], speeds, strict=False)
    }
    made.write_nodes(folder / "results", files)


def night(seed, slow=0.8):
    lines = fleet_of(len(NODES), GEMM, odd=on_gpu(2, slow), seed=seed)
    return [line | {"node": node} for line, node in zip(lines, np.roll(NODES, -6).tolist(), strict=True)]


def nightly(folder):
    synthetic.write_lines(folder / "results" / "results-summary.jsonl", night(0))


def repair(folder):
    stored(folder, night(0))
    synthetic.write_lines(folder / "data" / "results-summary.jsonl", night(1, slow=1))


def failed_job(folder):
    lines = ["gpu007: [rank26]: RuntimeError: CUDA error: uncorrectable ECC error encountered"]
    timed_out = "Watchdog caught collective operation timeout: WorkNCCL(SeqNum=812, OpType=ALLREDUCE)"
    lines += [f"{NODES[rank // 4]}: [rank{rank}]: [Rank {rank}] {timed_out}" for rank in range(64) if rank != 26]
    (folder / "slurm-4711.out").write_text("\n".join(lines) + "\n")


def small_lab(folder):
    (folder / "results").mkdir()
    for seed, (node, left) in enumerate({"lab1": 1, "lab2": 0.8}.items()):
        noise = np.random.default_rng(seed).normal(1, 0.003, 4).tolist()
        keys = [f"verify-matmul/{kind}_flops:{gpu}" for kind in ("bf16", "fp32") for gpu in range(2)]
        figures = {key: 5e4 * noise.pop() * left ** key.endswith(":1") for key in keys}
        result = Result(node, at(0).timestamp(), 0, proves_correct=True, measurements=figures)
        (folder / "results" / f"{node}.json").write_text(result.to_json())


def printed_by(command, folder, env):
    done = subprocess.run([FLEETVET, *shlex.split(command)[1:]], cwd=folder, env=env, capture_output=True, text=True)
    assert done.returncode < 2, done.stderr
    return done.stdout.replace(f"{folder}/", "")


@pytest.mark.parametrize("guide", GUIDES)
def test_a_guide_shows_what_its_commands_print(guide, tmp_path, prefect_env):
    globals()[GUIDES[guide].stem.replace("-", "_")](tmp_path)
    for block in blocks_of(guide):
        if block.file_name:
            (tmp_path / block.file_name).write_text(block.text)
        for command in commands_in(block.text) if not block.language else ():
            parse(shlex.split(command)[1:])
        for step in re.split(r"(?m)^\$ ", block.text)[1:] if block.language == "console" else ():
            command, _, shown = step.partition("\n")
            printed = printed_by(command, tmp_path, prefect_env)
            assert doctest.OutputChecker().check_output(
                shown, printed, doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE
            ), printed
