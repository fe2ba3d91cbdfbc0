"""Every GPU test and benchmark. Needs an idle GPU, torch, numpy, PyYAML, safetensors and pytest; nothing installed."""

import os
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
STEPS = [
    "-m pytest --noconftest tests/verify/test_gpu.py",
    "benchmarks/matmul_suites.py --device cuda:0 quick akg",
    "benchmarks/matmul_faults.py --device cuda:0",
    "benchmarks/matmul_check.py --device cuda:0",
    "benchmarks/soak.py --device cuda:0",
]


def run(*arguments):
    path = os.pathsep.join(filter(None, [str(ROOT / "src"), os.environ.get("PYTHONPATH")]))
    return subprocess.call([sys.executable, *arguments], cwd=ROOT, env={**os.environ, "PYTHONPATH": path})


def main():
    if run("-c", "import sys, torch; sys.exit(not torch.cuda.is_available())"):
        sys.exit("torch sees no GPU, so nothing was run")
    failed = []
    for step in STEPS:
        print(f"\n$ python {step}", flush=True)
        if run(*step.split()):
            failed.append(step)
    sys.exit("Failed: " + "; ".join(failed) if failed else 0)


if __name__ == "__main__":
    main()
