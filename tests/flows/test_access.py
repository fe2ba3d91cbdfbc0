"""The password, and who is given it."""

import os
import socket
import subprocess
import sys
from contextlib import nullcontext

import pytest
from engine import configure

from fleetvet.flows.access import PASSWORD_FILE, Served, announced, kept_password
from fleetvet.flows.capacity import check_capacity
from fleetvet.flows.serve import _addresses
from fleetvet.support.errors import InputError
from fleetvet.tasks.about import About

SERVED = Served(["http://127.0.0.1:1/api"], "http://head:1", "admin:secret")
WHAT_A_COMMAND_USES = """
from fleetvet.flows.launch import signed_in
from prefect.settings import get_current_settings, temporary_settings, PREFECT_API_URL
for url in (None, "http://127.0.0.1:1/api/", "http://127.0.0.1:2/api"):
    with temporary_settings({PREFECT_API_URL: url}), signed_in():
        print((password := get_current_settings().api.auth_string) and password.get_secret_value())
"""


def test_a_password_lasts_and_one_that_others_could_read_is_refused(tmp_path):
    assert kept_password(tmp_path) == kept_password(tmp_path)
    (tmp_path / PASSWORD_FILE).chmod(0o644)
    with pytest.raises(InputError, match="other users can read"):
        kept_password(tmp_path)


def test_it_goes_only_to_our_own_server_and_only_while_that_runs(tmp_path):
    def passwords():
        env = os.environ | {"PREFECT_HOME": str(tmp_path)}
        return subprocess.check_output([sys.executable, "-c", WHAT_A_COMMAND_USES], env=env, text=True).split()

    with announced(tmp_path, SERVED):
        assert passwords() == ["admin:secret", "admin:secret", "None"]
        note = subprocess.check_output(["cat", tmp_path / "fleetvet-serve.json"])
    (tmp_path / "fleetvet-serve.json").write_bytes(note)  # as a server that was killed leaves it
    assert passwords() == ["None"] * 3


def test_links_to_a_server_on_every_address_name_the_machine(monkeypatch):
    monkeypatch.setattr(socket, "getfqdn", lambda: "head.example.com")
    served = _addresses("0.0.0.0", 4200, "")
    assert (served.ui_url, served.api_urls[0]) == ("http://head.example.com:4200", "http://127.0.0.1:4200/api")
    monkeypatch.setenv("PREFECT_UI_URL", "https://proxy.example.com/")
    assert _addresses("0.0.0.0", 4200, "").ui_url == "https://proxy.example.com"


@pytest.mark.parametrize(
    ("nodes", "launcher", "is_borne"), [(27, "prefect", True), (28, "prefect", False), (500, "ssh", True)]
)
def test_sqlite_bears_as_many_workers_as_the_docs_say(tmp_path, nodes, launcher, is_borne):
    config = configure(tmp_path, verify={"nodes": f"n[1-{nodes}]", "launcher": launcher})
    with nullcontext() if is_borne else pytest.raises(InputError, match="postgresql"):
        check_capacity(config, About("", "", on_sqlite=True, most_files=1024))
