import pytest
from services import ssh_server


@pytest.fixture(scope="session")
def ssh(tmp_path_factory):
    """The `ssh` section of a configuration."""
    with ssh_server(tmp_path_factory.mktemp("ssh")) as config:
        yield {"options": ["-F", config], "retries": 1}
