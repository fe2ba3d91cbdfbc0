import subprocess
import time

import psutil
from support import FLEETVET


def test_a_site_tool_ends_with_a_terminated_verifier(tmp_path):
    command = [FLEETVET, "verify", "--device=cpu", "--case=plain-fp32", "--tool=sleep 600", "--out", tmp_path]
    with subprocess.Popen(command) as verifier:
        while not (tools := [it for it in psutil.Process(verifier.pid).children() if _is_sleep(it)]):
            assert verifier.poll() is None
            time.sleep(0.1)
        verifier.terminate()
    assert not tools[0].is_running()
    assert not (tmp_path / "verdicts.json").exists()


def _is_sleep(process):
    try:
        return process.name() == "sleep"
    except psutil.NoSuchProcess:
        return False
