"""A synthetic site with the files that the pages' commands name."""

import json
import shutil
import tarfile

import numpy as np
import pytest
from engine import stored
from tool_output import nccl, write_nodes

NODES = [f"gpu{number:03d}" for number in range(13, 21)]
SLOW = {"function": "variance", "criteria": "lambda x: x < -0.05", "categories": "Copy", "metrics": ["mem-bw/.*_bw"]}


def healthy_lines(night):
    random = np.random.default_rng(night)
    for node in NODES:
        speeds = {f"mem-bw/h2d_bw:{gpu}": random.normal(26, 0.05) for gpu in range(4)}
        yield {"node": node, "mem-bw/return_code": 0, **speeds}


@pytest.fixture(scope="session")
def site(tmp_path_factory):
    """Every node is healthy, and the store has twelve nights."""
    folder = tmp_path_factory.mktemp("site")
    for night in range(12):
        stored(folder, healthy_lines(night), night, store="fleetvet-store")
    write_nodes(folder / "results", {node: {"nccl.log": nccl()} for node in NODES})
    with tarfile.open(folder / "run-2027-01-02.tar.gz", "w:gz") as archive:
        archive.add(folder / "results", "results")
    (folder / "logs").mkdir()
    for node in NODES:
        (folder / "logs" / f"{node}.log").write_text(nccl([node]))
    error = "gpu013: [rank5]: RuntimeError: CUDA error: uncorrectable ECC error encountered\n"
    (folder / "slurm-4711.out").write_text(error)
    (folder / "racks.csv").write_text("node,rack\n" + "".join(f"{node},r1\n" for node in NODES))
    shutil.copytree(folder / "data", folder / "outputs" / "2027-01-02_02-00-00")
    (folder / "diagnosis-rules.yaml").write_text(json.dumps({"superbench": {"rules": {"slow": SLOW}}}))
    (folder / "baseline.json").write_text(json.dumps({"mem-bw/h2d_bw": 26}))
    return folder
