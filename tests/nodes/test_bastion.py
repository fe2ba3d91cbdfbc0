"""Many nodes behind one sshd with its stock limits, which drops connections beyond ten that are starting."""

import json
import re
from pathlib import Path

import pytest
from engine import configure
from services import ssh_server

from fleetvet.collect.over_ssh import copy_from_nodes
from fleetvet.model.config.operation import Ssh
from fleetvet.model.verify_result import Result
from fleetvet.nodes.campaign import verify_nodes
from fleetvet.nodes.jobs import Job
from fleetvet.support import commands
from fleetvet.support.errors import InputError
from fleetvet.support.urls import open_filesystem
from fleetvet.verify.remote import MARK


@pytest.fixture(scope="module")
def bastion(tmp_path_factory):
    """Its folder, and the options that lead to each node through it."""
    folder = tmp_path_factory.mktemp("bastion")
    with ssh_server(folder, most_starting=None) as way_there, ssh_server(folder / "nodes") as way_on:
        yield folder, ["-F", way_on, f"-oProxyCommand=ssh -F {way_there} -W %h:%p bastion"]


def test_200_nodes_all_answer(tmp_path, bastion):
    """A script stands in for the verifier, whose start would take most of the time."""
    folder, options = bastion
    answer = json.dumps(json.loads(Result("%s", 1, 7).to_json()))
    script = f"echo >> {tmp_path}/started; printf '\\n{MARK}{answer}\\n' $FLEETVET_NODE"
    verify = {"nodes": "n[1-200]", "launcher": "ssh", "python": ["sh", "-c", script]}
    config = configure(tmp_path, verify=verify, ssh={"options": options})
    launched = verify_nodes(config, [Job(node, seed=7) for node in config.verified_nodes], None, tmp_path, str)
    assert [json.loads(Path(path).read_text())["findings"] for path in launched.files] == [[]] * 200
    assert len((tmp_path / "started").read_text()) == 200  # no test ran twice
    assert "MaxStartups" in (folder / "sshd.log").read_text()


def test_collection_goes_through_too_and_a_node_that_is_down_is_not_waited_for(tmp_path, bastion, monkeypatch):
    (tmp_path / "one.json").write_text("{}")
    nodes, settings = [f"n{number}" for number in range(1, 41)], Ssh(options=bastion[1], retries=0)
    copies = copy_from_nodes(f"ssh://{{node}}{tmp_path}/one.json", nodes, settings, tmp_path)
    assert [copy.error for copy in copies] == [""] * 40
    monkeypatch.setattr(commands.random, "uniform", lambda *_: pytest.fail("it was tried again"))
    (copy,) = copy_from_nodes(f"ssh://{{node}}{tmp_path}/one.json", ["down"], settings, tmp_path)
    assert copy.error


@pytest.mark.parametrize("is_revoked", [False, True])
def test_sftp_reads_past_the_markers_of_known_hosts(tmp_path, bastion, monkeypatch, is_revoked):
    folder = bastion[0] / "nodes"
    port = re.search(r"ListenAddress 127.0.0.1:([0-9]+)", (folder / "sshd_config").read_text())[1]
    key, other = ((folder / f"{name}.pub").read_text() for name in ("host", "user"))
    (tmp_path / ".ssh").mkdir()
    lines = f"@cert-authority *.example.com {other}nonsense\n@revoked * {key if is_revoked else other}"
    (tmp_path / ".ssh" / "known_hosts").write_text(f"{lines}[127.0.0.1]:{port} {key}")
    (tmp_path / ".ssh" / "id_ed25519").write_bytes((folder / "user").read_bytes())
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.delenv("SSH_AUTH_SOCK", raising=False)
    monkeypatch.setattr("fleetvet.support.sftp.KnownHostsOnly.cachable", False)
    if is_revoked:
        with pytest.raises(InputError, match="not found in known_hosts"):
            open_filesystem(f"sftp://127.0.0.1:{port}{tmp_path}")
    else:
        files, path = open_filesystem(f"sftp://127.0.0.1:{port}{tmp_path}")
        assert files.isdir(f"{path}/.ssh")
