"""The site's tools and passive watching, with stand-in programs on a PATH of their own."""

import os
import shutil
import sys
from datetime import datetime

import pytest
import tool_output as made
from checked import checked
from support import fleetvet, verdicts_in

from fleetvet.model.config import load_config
from fleetvet.model.verify_result import Result
from fleetvet.support.errors import InputError
from fleetvet.verify.request import Request, Tool
from fleetvet.verify.resets import acknowledge_reset
from fleetvet.verify.run import verify_machine
from fleetvet.verify.tools import run_tool

CAT, SLEEP = shutil.which("cat"), shutil.which("sleep")


@pytest.fixture
def install(tmp_path, monkeypatch):
    (folder := tmp_path / "bin").mkdir()
    monkeypatch.setenv("PATH", str(folder))

    def install(name, text, then="exit 0"):
        (folder / f"{name}.text").write_text(text)
        (folder / name).write_text(f"#!/bin/sh\n{CAT} '{folder / name}.text'\n{then}\n")
        (folder / name).chmod(0o755)

    return install


def test_passive_reads_the_state_and_never_looks_tested(tmp_path, install):
    install("nvidia-smi", made.nvidia_smi())
    install("dmesg", made.dmesg())
    install("ibstat", "ibpanic: no devices", "exit 255")
    assert fleetvet("verify", "--passive", "--node", "n1", "--out", tmp_path / "out").returncode == 0
    assert verdicts_in(tmp_path / "out")["nodes"]["n1"]["verdict"] == "warn"
    result = checked(tmp_path / "out", require="verify")
    assert {item.reader for item in result.fleet.evidence if item.node} == {
        "verify-passive",
        "nvidia-smi",
        "kernel-log",
    }
    assert "no verify result" in result.said_of("n1")
    assert checked(tmp_path / "out").verdicts.verdict == {"n1": "unknown"}


def test_passive_finds_a_fault_and_runs_no_tool(tmp_path, install):
    install("dmesg", "dmesg: read kernel buffer failed: Operation not permitted", "exit 1")
    install("journalctl", made.xid(79, stamp="2027-01-02T03:04:05+0000 n1 kernel:"))
    install("burn", "", f": > {tmp_path}/ran")
    verify_machine(Request(node="n1", passive=True, tools=(Tool("burn", ("burn",)),)), tmp_path / "out")
    assert checked(tmp_path / "out").verdicts.verdict == {"n1": "fail"}
    assert not (tmp_path / "ran").exists()
    assert fleetvet("verify", "--passive", "--out", tmp_path / "again").returncode == 1
    assert fleetvet("verify", "--passive", "--soak", 5, "--out", tmp_path / "again").returncode == 2


def test_errors_before_a_repair_do_not_count(tmp_path, install):
    stamps = {79: "2027-01-01T23:00:00,000001+00:00", 63: "2027-01-02T03:00:00,000001+01:00"}
    install("dmesg", "".join(made.xid(code, stamp=stamp) for code, stamp in stamps.items()))
    repaired = datetime.fromisoformat("2027-01-02T00:00:00Z").timestamp()
    said = checked(verify_machine(Request(node="n1", passive=True, since=repaired), tmp_path)).said_of("n1")
    assert "Xid 63" in said
    assert "Xid 79" not in said


def test_an_acknowledged_reset_holds_for_a_verification_by_hand(tmp_path, install, monkeypatch):
    monkeypatch.setenv("FLEETVET_NODE_STATE", str(tmp_path))
    install("dmesg", made.xid(79, stamp="2024-01-01T23:00:00,000001+00:00"))
    acknowledge_reset("n1")
    runs = [fleetvet("verify", "--passive", "--node", node, "--out", tmp_path / node) for node in ("n1", "n2")]
    assert [done.returncode for done in runs] == [0, 1]


@pytest.mark.parametrize(("row", "status", "words"), [("n1,pass", 0, "n1: pass"), ("n1.lab,FAIL", 1, "n1: fail")])
def test_a_tools_table_counts_on_the_node_too(tmp_path, install, row, status, words):
    install("site", f"node,status,copy_bw\n{row},3\n")
    done = fleetvet("verify", "--device=cpu", "--case=plain-fp32", "--tool=site", "--node=n1", "--out", tmp_path)
    assert (done.returncode, words in done.stdout) == (status, True), done.stdout


def test_a_verification_runs_the_tools_and_carries_their_output(tmp_path, install):
    install("dcgmi", made.dcgm("memory"), "exit 226")
    tools = (Tool("dcgm", ("dcgmi", "diag")),)
    request = Request(node="n1", devices=("cpu",), suites=(), builtin_models=False, measure=False, tools=tools)
    result = checked(verify_machine(request, tmp_path / "out"))
    assert result.verdicts.verdict == {"n1": "fail"}
    assert result.verdicts.findings["n1"][0].evidence.endswith("verify-result.json#dcgm")
    assert result.figures("n1")["dcgm:pcie/h2d_bw:0"] == 24


def test_a_tool_given_on_the_command_line_decides_the_verdict(tmp_path, install):
    install("gpu_burn", made.gpu_burn(verdict="FAULTY"))
    done = fleetvet("verify", "--device", "cpu", "--case", "plain-fp32", "--tool", "gpu_burn 60", "--out", tmp_path)
    assert done.returncode == 1
    assert "gpu-burn found GPU 1 faulty" in done.stdout
    assert fleetvet("verify", "--tool", "'", "--out", tmp_path).returncode == 2


@pytest.mark.parametrize(
    ("text", "then", "verdict", "words"),
    [
        (made.nccl(), "exit 0", "pass", ""),
        ("metric,value\nsite/bw,3\n", "exit 0", "warn", "its speeds met no reference"),
        (made.nccl(), "exit 3", "unknown", "ended with status 3"),
        (made.dcgm("software", "Persistence mode is disabled", 8), "exit 226", "warn", "Persistence"),
        ("all is well", "exit 0", "unknown", "no format that a reader knows"),
        ("", "echo 'no licence' >&2; exit 1", "unknown", "no licence"),
        (None, "", "unknown", "could not be started"),
    ],
    ids=["clean", "table", "bad status", "explained status", "foreign", "error", "absent"],
)
def test_how_a_tool_ended_counts(tmp_path, install, text, then, verdict, words):
    if text is not None:
        install("tool", text, then)
    result = Result("n1", 1e9, 0, proves_correct=True, outputs=[run_tool(Tool("site", ("tool",)))])
    (tmp_path / "result.json").write_text(result.to_json())
    judged = checked(tmp_path / "result.json")
    assert judged.verdicts.verdict == {"n1": verdict}
    assert words in judged.said_of("n1")


def test_a_tool_is_stopped_at_its_deadline(tmp_path):
    output = run_tool(Tool("hang", (SLEEP, "600"), deadline_seconds=0.2))
    assert (output.exit_status, output.trouble) == (None, "timed out after 0.2 s")
    (tmp_path / "result.json").write_text(Result("n1", 1e9, 0, proves_correct=True, outputs=[output]).to_json())
    assert checked(tmp_path).verdicts.verdict == {"n1": "unknown"}


def test_what_a_tool_leaves_behind_is_stopped(tmp_path):
    os.mkfifo(pipe := tmp_path / "pipe")
    reader = os.open(pipe, os.O_RDONLY | os.O_NONBLOCK)
    program = f"import subprocess; subprocess.Popen([{SLEEP!r}, '600'], stdout=open({str(pipe)!r}, 'w'))"
    assert run_tool(Tool("parent", (sys.executable, "-c", program))).exit_status == 0
    os.set_blocking(reader, True)
    assert os.read(reader, 1) == b""  # returns once the last writer is gone
    os.close(reader)


def test_the_configuration_picks_tools_by_part(tmp_path):
    (path := tmp_path / "fleet.yaml").write_text(
        """verify:
  tools:
    - {name: dcgm, command: dcgmi diag -r 2 -j, parts: [gpu, driver], deadline: 60}
    - {name: disk, command: [fio, my job.fio], parts: disk, nightly: false}
    - {name: any, command: "check 'a b'"}
"""
    )
    verify = load_config(path).verify
    assert [tool.command for tool in verify.tools_for("disk")] == [["fio", "my job.fio"], ["check", "a b"]]
    names = {part: [tool.name for tool in verify.tools_for(part)] for part in (None, "nic", "other")}
    assert names == {None: ["dcgm", "any"], "nic": ["any"], "other": ["dcgm", "disk", "any"]}
    path.write_text(path.read_text().replace("name: any", "name: disk"))
    with pytest.raises(InputError, match="two tools are named disk"):
        load_config(path)
