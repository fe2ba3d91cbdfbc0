"""`fleetvet health`, with stand-ins for the node's tools."""

import os
import subprocess
import sys
from datetime import UTC, datetime

import pytest
import tool_output
import typer
import yaml
from days import command
from stand_ins import SLEEP, XID_79, install, kernel_log
from support import ROOT

from fleetvet.__main__ import health_options
from fleetvet.cli import app
from fleetvet.verify import remote
from fleetvet.verify.request import Request


@pytest.fixture
def tools(tmp_path, monkeypatch):
    """Those of a healthy node, which Slurm calls n1."""
    install(folder := tmp_path / "bin", "nvidia-smi", tool_output.nvidia_smi())
    install(folder, "dmesg", kernel_log())
    install(folder, "ibstat", tool_output.ibstat())
    variables = {"PATH": folder, "XDG_CACHE_HOME": tmp_path / "cache", "FLEETVET_NODE_STATE": tmp_path / "state"}
    for name, value in (variables | {"SLURMD_NODENAME": "n1"}).items():
        monkeypatch.setenv(name, str(value))
    monkeypatch.chdir(tmp_path)
    return folder


def write(name, document):
    with open(name, "w") as file:
        yaml.safe_dump(document, file)
    return name


def test_a_healthy_node_says_nothing_and_a_fault_is_one_line(tools):
    assert command("health") == (0, "")
    install(tools, "dmesg", kernel_log(XID_79, XID_79.replace(": 79,", ": 48,")))
    status, text = command("health")
    assert (status, text.count("\n"), text.startswith("fleetvet health: GPU 1: Xid 79")) == (1, 1, True)


def test_the_reason_has_the_serial(tools):
    install(tools, "nvidia-smi", tool_output.nvidia_smi(volatile=2).replace("<gpu>", "<gpu><serial>77</serial>"))
    assert "[GPU 1, serial 77]" in command("health").text


def test_the_spec_and_a_change_of_it_or_of_the_node(tools):
    assert command(
        "health", "--spec", write("spec.yaml", {"gpus": 8, "burn_seconds": 60, "at_least": {"flops": 1}})
    ) == (0, "")
    install(tools, "nvidia-smi", tool_output.nvidia_smi(gpus=6))
    assert command("health", "--spec", "spec.yaml") == (1, "fleetvet health: it has 6 GPUs, and the spec asks for 8\n")
    write("spec.yaml", {"gpus": 8, "kinds": [{"nodes": "n1", "gpus": 6}]})
    assert command("health", "--spec", "spec.yaml").status == 0
    assert command("health", "--spec", "spec.yaml", "--node", "n2").status == 1
    write("fleet.yaml", {"spec": write("spec.yaml", {"ports": 4, "port_rate_gbps": 200})})
    assert command("health", "--config", "fleet.yaml").status == 0
    install(tools, "ibstat", tool_output.ibstat([200, 200, 0, 200]))
    assert "asks for 4 ports at 200 Gb/s, and it has 3" in command("health", "--config", "fleet.yaml").text
    write("spec.yaml", {"at_least": {"mlx5_2_port1_rate$": 100}})
    assert command("health", "--config", "fleet.yaml").status == 1


@pytest.mark.parametrize(
    ("changed", "status"), [({}, 0), ({"nodes": "n2"}, 1), ({"device": 0}, 1), ({"expires": "2020-01-01"}, 1)]
)
def test_waivers(tools, changed, status):
    install(tools, "dmesg", kernel_log(XID_79))
    waiver = {"nodes": "n1", "check": "health", "device": 1, "reason": "known", "expires": "2999-01-01"}
    assert command("health", "--config", write("fleet.yaml", {"waivers": [waiver | changed]})).status == status


def test_the_sites_own_faults(tools):
    install(tools, "dmesg", kernel_log(XID_79))
    write("fleet.yaml", {"faults": {"xid": [{"code": 79, "severity": "warn"}]}})
    assert [command("health", "--config", "fleet.yaml").status for _ in range(2)] == [0, 0]


def test_an_acknowledged_reset_ends_only_the_errors_before_it(tools):
    install(tools, "dmesg", kernel_log(XID_79))
    assert [command("health", *words).status for words in ([], ["--acknowledge"], [])] == [1, 0, 0]
    install(tools, "dmesg", kernel_log(XID_79, tool_output.xid(79, stamp=datetime.now(UTC).isoformat())))
    assert command("health").status == 1


def test_a_test_after_a_change_acknowledges_it(tools, tmp_path):
    install(tools, "dmesg", kernel_log(XID_79))
    (tmp_path / "state").mkdir()
    remote.answer(Request(node="n1", passive=True, since=datetime(2026, 2, 1, tzinfo=UTC).timestamp()))
    assert command("health").status == 0


def test_a_hung_tool_drains_nothing_and_hides_nothing(tools):
    install(tools, "nvidia-smi", "", f"exec {SLEEP} 3600")
    status, text = command("health", "--deadline", 2)
    assert (status, "nvidia-smi -q -x timed out" in text) == (0, True)
    install(tools, "dmesg", kernel_log(XID_79))
    assert command("health", "--deadline", 2).status == 1


def test_bad_input_is_no_fault_and_a_bad_cache_no_obstacle(tools, tmp_path):
    assert command("health", "--spec", write("spec.yaml", {"gpu": 8})).status == 2
    assert command("health", "--config", "absent.yaml").status == 2
    write("spec.yaml", {"gpus": 9})
    assert command("health", "--spec", "spec.yaml").status == 1
    for text in ("", "[1]", '{"settings": 5}', '{"settings": [1, 2, 3, 4]}'):
        for path in (tmp_path / "cache" / "fleetvet").iterdir():
            path.write_text(text)
        assert command("health", "--spec", "spec.yaml").status == 1


def test_the_quick_way_in_knows_every_option():
    for option in typer.main.get_command(app).commands["health"].params:
        assert list(health_options([option.opts[0], *["1"] * (not option.is_flag)])) == [option.name]
    assert [health_options(words) for words in (["--help"], ["--dra"], ["--deadline", "soon"], ["--spec"])] == [
        None
    ] * 4


def test_a_second_look_imports_nothing_heavy(tools):
    words = [sys.executable, "-X", "importtime", "-m", "fleetvet", "health", "--spec", write("spec.yaml", {"gpus": 8})]
    looks = [subprocess.run(words, capture_output=True, text=True, check=True).stderr for _ in range(2)]
    first, second = ({line.rpartition("|")[2].strip() for line in look.splitlines()} for look in looks)
    assert ("pydantic" in first, "torch" in first) == (True, False)
    assert second.isdisjoint({"numpy", "pydantic", "torch", "pyarrow", "prefect", "fsspec", "typer"})


@pytest.mark.parametrize(
    ("then", "status"),
    [
        (None, 0),
        ("echo ModuleNotFoundError >&2; exit 1", 0),
        ("echo 'fleetvet: fleet.yaml: unknown key' >&2; exit 2", 0),
        ("echo 'fleetvet health: Xid 79'; exit 2", 0),
        ("kill -SEGV $$", 0),
        ("echo 'fleetvet health: Xid 79'; exit 1", 1),
    ],
)
def test_the_script_fails_only_for_a_named_fault(tmp_path, then, status):
    if then:
        install(tmp_path, "fleetvet", "", then)
    install(tmp_path, "logger", "")
    script = (ROOT / "deployments" / "slurm-health.sh").read_text().replace("/opt/fleetvet/bin", str(tmp_path))
    script = script.replace("\nPATH=", f"\nPATH={tmp_path}{os.pathsep}")
    assert subprocess.run(["/bin/sh", "-c", script], env={}, capture_output=True, check=False).returncode == status
