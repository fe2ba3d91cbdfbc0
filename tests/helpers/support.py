"""Helpers shared by the tests."""

import json
import socket
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
SHARED = ROOT.parent / "shared"
FLEETVET = str(Path(sys.executable).with_name("fleetvet"))

needs_shared = pytest.mark.skipif(not SHARED.is_dir(), reason="the public test files in ../shared are absent")


def fleetvet(*args, **options):
    """Run the installed command as a user would. No input may end in a traceback."""
    done = subprocess.run([FLEETVET, *map(str, args)], capture_output=True, text=True, check=False, **options)
    assert "Traceback" not in done.stderr, done.stderr
    return done


def verdicts_in(out):
    return json.loads((Path(out) / "verdicts.json").read_text())


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]
