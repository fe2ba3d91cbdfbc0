"""benchmarks/gpu.py, which gets one chance on a borrowed GPU."""

import runpy
import sys

from support import ROOT

GPU = runpy.run_path(str(ROOT / "benchmarks" / "gpu.py"))


def test_it_goes_on_past_a_failure_and_a_hang_and_keeps_their_output(tmp_path):
    programs = {
        "hangs": (0.1, "import time; time.sleep(600)"),
        "fails": (600, "print(7); 1 / 0"),
        "ends": (0, "print(8)"),
    }
    steps = [(f"{name}.log", seconds, [sys.executable, "-c", code]) for name, (seconds, code) in programs.items()]
    assert GPU["run_all"](steps, tmp_path) == {"hangs.log": "out of time", "fails.log": "status 1", "ends.log": "ok"}
    assert "ZeroDivisionError" in (tmp_path / "fails.log").read_text()
    assert "out of time" in (tmp_path / "summary.txt").read_text()


def test_its_steps_fit_8_minutes_and_save_what_the_smi_tools_print(tmp_path, monkeypatch):
    (tmp_path / "nvidia-smi").write_text('#!/bin/sh\necho "asked $*"\n')
    (tmp_path / "nvidia-smi").chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))
    steps = list(GPU["steps_for"]("cuda:0", 1, tmp_path))
    assert sum(seconds for _, seconds, _ in steps) < 470
    GPU["run_all"]([(name, 600, command) for name, _, command in steps if name in GPU["QUERIES"]], tmp_path)
    assert (tmp_path / "nvidia-smi.xml").read_text() == "asked -q -x\n"
    assert all((ROOT / word).exists() for *_, command in steps for word in command if word.endswith(".py"))
