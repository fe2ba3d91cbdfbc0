"""Helpers shared by the tests."""

import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parent.parent
SHARED = ROOT.parent / "shared"
FLEETVET = str(Path(sys.executable).with_name("fleetvet"))

needs_shared = pytest.mark.skipif(not SHARED.is_dir(), reason="the public test files in ../shared are absent")


def fleetvet(*args, **options):
    """Run the installed command as a user would. No input may end in a traceback."""
    done = subprocess.run([FLEETVET, *map(str, args)], capture_output=True, text=True, check=False, **options)
    assert "Traceback" not in done.stderr, done.stderr
    return done
