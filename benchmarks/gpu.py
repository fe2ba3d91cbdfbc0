"""Every GPU test and benchmark, in under 8 minutes. It goes on past failures, and saves all that it sees.

Needs an idle GPU, torch, numpy, PyYAML, safetensors, nvidia-ml-py and pytest. fleetvet need not be installed.
"""

import argparse
import os
import shutil
import signal
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
QUERIES = {
    "nvidia-smi.xml": "nvidia-smi -q -x",
    "nvidia-smi.txt": "nvidia-smi -q",
    "nvidia-smi-topology.txt": "nvidia-smi topo -m",
    "nvidia-smi-nvlink.txt": "nvidia-smi nvlink --status",
    "nvidia-smi-nvlink-errors.txt": "nvidia-smi nvlink --errorcounters",
    "rocm-smi.json": "rocm-smi --showallinfo --json",
    "amd-smi-static.json": "amd-smi static --json",
    "amd-smi-metric.json": "amd-smi metric --json",
}
QUERY_SECONDS = 20  # for all of them together


def steps_for(device, gpus, out):
    """The file for each step's output, its seconds and its command. What a step leaves over goes to the next."""
    installed = {name: command.split() for name, command in QUERIES.items() if shutil.which(command.split()[0])}
    yield from ((name, QUERY_SECONDS / len(installed), command) for name, command in installed.items())
    on_device = ["--device", device]
    # A borrowed container may hold only some of its host's GPUs, which would leave the node unknown.
    on_all = ["--device", device.partition(":")[0], "--expect-devices", gpus]
    for name, seconds, arguments in (
        ("verify", 60, ["-m", "fleetvet.verify", *on_all, "--soak", "6", "--out", out]),
        (
            "suites",
            60,
            ["benchmarks/matmul_suites.py", *on_device, "--runs", "1", "quick", *["akg"] * (device != "cpu")],
        ),
        ("soak", 40, ["benchmarks/soak.py", *on_device, "--seconds", "6"]),
        ("tests", 190, ["-m", "pytest", "-v", "--noconftest", "-p", "no:cacheprovider", "tests/verify/test_gpu.py"]),
        ("faults", 70, ["benchmarks/matmul_faults.py", *on_device]),
        ("check", 25, ["benchmarks/matmul_check.py", *on_device]),
    ):
        yield f"{name}.log", seconds, [sys.executable, "-u", *map(str, arguments)]


def run_step(command, seconds, log):
    path = os.pathsep.join(filter(None, [str(ROOT / "src"), os.environ.get("PYTHONPATH")]))
    with log.open("wb") as output:
        process = subprocess.Popen(
            command, cwd=ROOT, env=os.environ | {"PYTHONPATH": path}, stdout=output, stderr=output, process_group=0
        )
    try:
        return f"status {process.returncode}" if process.wait(max(seconds, 0)) else "ok"
    except subprocess.TimeoutExpired:
        return "out of time"
    finally:
        with suppress(ProcessLookupError):  # not waited for: a process that is stuck in a driver never ends
            os.killpg(process.pid, signal.SIGKILL)


def run_all(steps, out):
    """Returns how each step ended."""
    due, endings, summary = time.monotonic(), {}, ""
    for name, seconds, command in steps:
        start, due = time.monotonic(), due + seconds
        endings[name] = run_step(command, due - start, out / name)
        if name.endswith(".log"):
            print(f"\n$ python {' '.join(command[2:])}\n{(out / name).read_text(errors='replace')}", flush=True)
        summary += f"{name:32}{time.monotonic() - start:6.0f} s  {endings[name]}\n"
        (out / "summary.txt").write_text(summary)
    print(f"{summary}All output is in {out}")
    return endings


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, default=Path("gpu-results"))
    parser.add_argument("--device", default="cuda:0", help="cpu rehearses the command without a GPU")
    options = parser.parse_args()
    probe = [sys.executable, "-c", "import torch; print(torch.cuda.device_count())"]
    gpus = int(subprocess.run(probe, stdout=subprocess.PIPE, check=False).stdout or 0)
    if options.device != "cpu" and not gpus:
        sys.exit("torch sees no GPU, so nothing was run")
    (out := options.out.absolute()).mkdir(parents=True, exist_ok=True)
    endings = run_all(steps_for(options.device, gpus, out), out)
    sys.exit(any(ending != "ok" for name, ending in endings.items() if name not in QUERIES))


if __name__ == "__main__":
    main()
