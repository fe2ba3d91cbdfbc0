"""The shared situations whose right verdicts are model-labelled."""

import subprocess
import sys

import pytest
from support import FLEETVET, SHARED, needs_shared


@needs_shared
@pytest.mark.parametrize("kind", ["incidents", "references", "faults", "fabric"])
def test_each_case_holds(kind):
    command = [sys.executable, SHARED / "tools" / "scenarios.py", FLEETVET, SHARED / "cases" / "verdicts" / kind]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stdout + done.stderr
