"""`fleetvet check` on a folder of synthetic tool output, one file of each kind a node, beside reading its bytes."""

import argparse
import random
import sys
import tempfile
from pathlib import Path

from pipeline_speed import FLEETVET, report

sys.path.insert(0, str(Path(__file__).resolve().parent.parent / "tests"))
import tool_output as made

READ_BYTES = """
import os, sys
for folder, _, names in os.walk(sys.argv[1]):
    for name in names:
        with open(f"{folder}/{name}", "rb") as file: file.read()
"""


def write_fleet(folder, nodes):
    """The files have about the sizes of real ones from a node with 8 GPUs. Returns the bytes of a node."""
    chance = random.Random(0)
    alike = {"nvidia-smi.xml": made.nvidia_smi(clock_rates=300), "dmesg.log": made.dmesg(filler=2500)}
    for number in range(nodes):
        files = made.one_of_each(lambda: chance.gauss(1, 0.004)) | alike
        files["nccl.log"] = made.nccl(speed=chance.gauss(1, 0.004), sizes=31)
        files["gpu-burn.log"] = made.gpu_burn(chance.gauss(1, 0.004), steps=180)
        made.write_nodes(folder, {f"gpu{number:05}": files})
    return sum(map(len, files.values()))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--nodes", type=int, default=1000)
    parser.add_argument("--repeats", type=int, default=3)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        size = write_fleet(Path(folder), options.nodes)
        print(f"{options.nodes:,} nodes with 10 files each, {size * options.nodes / 1e6:,.0f} MB")
        floor = [sys.executable, "-c", READ_BYTES, "nodes"]
        report({"reading the bytes": floor, "check": [FLEETVET, "check", "nodes"]}, options.repeats, folder)


if __name__ == "__main__":
    main()
