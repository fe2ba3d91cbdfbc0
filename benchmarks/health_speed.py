"""`fleetvet health` beside `python -c pass` and the time of its tools, which are stand-ins with synthetic output.

python benchmarks/health_speed.py [--repeats 20]
"""

import argparse
import os
import statistics
import sys
import tempfile
from pathlib import Path

from timing import measure, python

sys.path.insert(0, str(Path(__file__).parents[1] / "tests" / "helpers"))
import gpu_forms
import tool_output
from stand_ins import XID_79, install, kernel_log

TARGET = 20
# What `health` runs on a node with NVIDIA's GPUs.
TOOLS = "nvidia-smi -q -x; nvidia-smi nvlink --status; nvidia-smi nvlink --errorcounters; nvidia-smi; dmesg; ibstat"


def make_node(folder, *errors):
    install(folder, "dmesg", kernel_log(*errors) + tool_output.dmesg(filler=3000).partition("\n")[2])
    install(folder, "ibstat", tool_output.ibstat([200] * 8))
    answers = {"-q": gpu_forms.xml(8), "--status": gpu_forms.nvlink(gpus=8, links=18)}
    answers["--errorcounters"] = gpu_forms.nvlink_errors(gpus=8)
    for option, text in answers.items():
        (folder / f"answer{option}").write_text(text)
    cases = " ".join(f"*{option}*) exec /bin/cat {folder}/answer{option};;" for option in answers)
    (folder / "nvidia-smi").write_text(f'#!/bin/sh\ncase "$*" in {cases} esac\n')
    (folder / "nvidia-smi").chmod(0o755)
    return folder


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--repeats", type=int, default=20)
    repeats = parser.parse_args().repeats
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        sound, faulty = make_node(folder / "sound"), make_node(folder / "faulty", XID_79)
        (folder / "spec.yaml").write_text("gpus: 8\npcie_width: 16\nports: 8\n")
        (folder / "fleet.yaml").write_text("spec: spec.yaml\n")
        health = [sys.executable, "-m", "fleetvet", "health"]
        with_spec = [*health, "--config", folder / "fleet.yaml"]
        cases = {  # the tools, the cache, the command, and whether it must find a fault
            "python -c pass": (sound, "", python("pass"), False),
            "its tools alone": (sound, "", ["/bin/sh", "-c", f"({TOOLS}) >/dev/null"], False),
            "health": (sound, "a", health, False),
            "health, with a spec": (sound, "b", with_spec, False),
            "health, with a spec and Xid 79": (faulty, "c", with_spec, True),
            "the first look after a change": (sound, "new-{}", with_spec, False),
        }
        # As in an installation, Python finds its modules compiled.
        os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
        os.environ["PYTHONPYCACHEPREFIX"] = str(folder / "compiled")
        times = {title: [] for title in cases}
        for turn in range(repeats + 1):
            for title, (tools, cache, command, fails) in cases.items():
                os.environ |= {"PATH": str(tools), "XDG_CACHE_HOME": str(folder / cache.format(turn))}
                seconds, _, output = measure(command)
                assert bool(output) == fails, (title, output)
                times[title] += [seconds] * bool(turn)
    floor, tools, *_ = (medians := {title: statistics.median(own) for title, own in times.items()}).values()
    print(f"{'':34}{'ms':>6}  x python -c pass, beyond the tools (target: {TARGET})")
    for number, (title, seconds) in enumerate(medians.items()):
        print(f"{title:34}{seconds * 1000:6.0f}" + f"  {(seconds - tools) / floor:5.1f}" * (number > 1))


if __name__ == "__main__":
    main()
