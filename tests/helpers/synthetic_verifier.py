"""Stands in for `python -m fleetvet.verify.remote` on a node with two GPUs. Its results are synthetic.

Its first argument is a folder, where NODE.wrong makes GPU 1 compute wrongly and NODE.dmesg is the kernel log.
"""

import random
import sys
import time
from pathlib import Path

from fleetvet.model.verify_result import Output, Result
from fleetvet.records import Attribute, Finding
from fleetvet.verify import remote

if __name__ == "__main__":
    request, _ = remote.decode(sys.stdin.buffer.read())
    node, folder = remote.this_node(), Path(sys.argv[1])
    result = Result(node, time.time(), request.seed, not request.passive, passive=request.passive, since=request.since)
    for gpu in range(2):
        result.add(Attribute(node, "serial", f"S-{node}-{gpu}", gpu, "gpu"))
        result.add(Attribute(node, "pci_address", f"0000:0{7 + gpu}:00.0", gpu, "gpu"))
        for sample in () if request.passive else range(5):
            result.measurements[f"verify-matmul/{sample}/fp32_flops:{gpu}"] = random.Random(f"{node}{sample}").gauss(
                1000, 1
            )
    if (folder / f"{node}.wrong").exists() and not request.passive:
        result.proves_correct = False
        result.add(
            Finding(node=node, check="matmul", severity="fail", message="a wrong product", device=1, device_kind="gpu")
        )
    if (log := folder / f"{node}.dmesg").exists():
        result.add(Output("kernel-log", "dmesg", log.read_text(), 0, expected="kernel-log"))
    print(f"a banner\n{remote.MARK}{result.to_json(indent=None)}")
