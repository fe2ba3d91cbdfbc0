import os
import subprocess
import sys
import time
from pathlib import Path

import httpx
import pytest
from hypothesis import settings
from support import free_port

os.environ |= {"PREFECT_SERVER_ANALYTICS_ENABLED": "false", "DO_NOT_TRACK": "1"}
os.environ.pop("PREFECT_API_URL", None)

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def prefect_env(tmp_path_factory):
    """The environment of a process that uses the one Prefect server of the test run, on loopback."""
    port, home = free_port(), tmp_path_factory.mktemp("prefect")
    env = os.environ | {"PREFECT_HOME": str(home), "PREFECT_API_URL": f"http://127.0.0.1:{port}/api"}
    command = [Path(sys.executable).with_name("prefect"), "server", "start", "--host=127.0.0.1", f"--port={port}"]
    with (home / "server.log").open("w") as log, subprocess.Popen(command, env=env, stdout=log, stderr=log) as server:
        try:
            while not _answers(f"{env['PREFECT_API_URL']}/health"):
                assert server.poll() is None, (home / "server.log").read_text()
                time.sleep(0.2)
            yield env
        finally:
            server.terminate()


def _answers(url):
    try:
        return httpx.get(url).is_success
    except httpx.TransportError:
        return False
