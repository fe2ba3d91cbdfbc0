"""Without an optional library, the message has the command that installs it."""

import os
import shlex
import subprocess
import tomllib

import pytest
from support import ROOT

EXTRAS = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["optional-dependencies"]


@pytest.mark.parametrize(
    ("command", "module", "requirements"),
    [
        ("check s3://bucket/results", "s3fs", EXTRAS["s3"]),
        ("baseline list --store s3://bucket/store", "s3fs", EXTRAS["s3"]),
        ("check sftp://127.0.0.1:1/results", "paramiko", EXTRAS["sftp"]),
        ("check ssh://127.0.0.1:1/results", "paramiko", EXTRAS["sftp"]),
        ("check https://127.0.0.1:1/results", "aiohttp", ["aiohttp"]),
        ("bundle run model.bpte", "executorch", EXTRAS["bpte"]),
    ],
)
def test_the_command_for_a_missing_library(installed, tmp_path, command, module, requirements):
    (tmp_path / f"{module}.py").write_text(f"raise ModuleNotFoundError('No module named {module}')")
    (tmp_path / "model.bpte").write_bytes(b"\x08\0\0\0BP08" + bytes(64))
    env = os.environ | {"PYTHONPATH": str(tmp_path), "AWS_ENDPOINT_URL": "http://127.0.0.1:1"}
    done = subprocess.run(
        [installed / "fleetvet", *command.split()], cwd=tmp_path, env=env, capture_output=True, text=True
    )
    assert done.returncode == 2
    words = shlex.split(done.stderr.rpartition("install it with: ")[2])
    assert words[:4] == [str(installed / "python"), "-m", "pip", "install"], done.stderr
    assert all(wanted.startswith(one) for wanted, one in zip(words[4:], requirements, strict=True))
