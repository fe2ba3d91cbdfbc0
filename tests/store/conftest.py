import shutil

import pytest
from days import live_two_nights


@pytest.fixture(scope="session")
def lived(tmp_path_factory):
    folder = tmp_path_factory.mktemp("lived")
    live_two_nights(folder)
    return folder


@pytest.fixture
def fleet(lived, tmp_path):
    """The folder of a fleet that has lived two nights."""
    return shutil.copytree(lived, tmp_path / "fleet")
