import os

import pytest
from disks import small_disk
from hypothesis import settings
from services import PrefectServer, chromium, ssh_server

os.environ |= {"PREFECT_SERVER_ANALYTICS_ENABLED": "false", "DO_NOT_TRACK": "1"}
os.environ.pop("PREFECT_API_URL", None)

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")

# `make quick`: from the readers to the verdicts, with no server.
QUICK = ("tests/collect/", "tests/diagnose/", "tests/model/", "tests/spec/", "tests/state/", "tests/cli/test_advice")
SLOW = (
    "test_cuts",
    "test_sftp",
    "test_plugins",
    "test_real_trace",
    "test_state_machine",
    "test_past",
    "test_group_runs",
)


def pytest_collection_modifyitems(items):
    for item in items:
        if item.nodeid.startswith(QUICK) and item.path.stem not in SLOW and "prefect_server" not in item.fixturenames:
            item.add_marker(pytest.mark.quick)


@pytest.fixture(scope="session")
def prefect_server(tmp_path_factory):
    """The one Prefect server of the test run, on loopback. A test that stops it must start it again."""
    server = PrefectServer(tmp_path_factory.mktemp("prefect"))
    try:
        server.start()
        yield server
    finally:
        server.stop()


@pytest.fixture(scope="session")
def prefect_env(prefect_server):
    """The environment of a process that uses that server."""
    return prefect_server.env


@pytest.fixture(scope="session")
def ssh(tmp_path_factory):
    """The `ssh` section of a configuration."""
    with ssh_server(tmp_path_factory.mktemp("ssh")) as config:
        yield {"options": ["-F", config], "retries": 1}


@pytest.fixture
def disk(tmp_path):
    with small_disk(tmp_path / "disk") as mounted:
        yield mounted


# Playwright keeps an event loop running in this thread, which must be gone before other modules' tests.
@pytest.fixture(scope="module")
def browser():
    with chromium() as it:
        yield it
