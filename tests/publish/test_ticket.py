import csv
import re
import tarfile
import zipfile
from dataclasses import replace

import gpu_forms
import pytest
import tool_output
from days import command
from engine import at, stored
from nights import NODES, WRONG, changed, night, planned
from stand_ins import XID_79, kernel_log

from fleetvet.model.config.operation import Ssh
from fleetvet.model.incidents import Event, Incident, Sign
from fleetvet.model.verify_result import Output, Result
from fleetvet.pipeline import execute
from fleetvet.publish.ticket_evidence import fetch
from fleetvet.records import Finding
from fleetvet.store.store import Store


def ticket(folder, name, node=None):
    """The text, and by name the other files."""
    said = command("ticket", name, "--config", folder / "fleet.yaml", "--out", folder / "tickets")
    assert said.status == 0, said.text
    with zipfile.ZipFile(folder / "tickets" / f"{node or name}.zip") as archive:
        files = {member: archive.read(member).decode() for member in archive.namelist()}
    text = files.pop("ticket.txt")
    assert text in said.text
    return " ".join(text.split()), files


def test_a_slow_gpu_and_a_wrong_one(tmp_path):
    night(tmp_path, 0, NODES)
    exact = replace(WRONG, action="Drain it. To repeat: `fleetvet verify --case tiny --seed 7`")
    night(tmp_path, 1, NODES, {"n1": {"findings": [exact]}, "n2": {"speed": 0.7}})
    text, files = ticket(tmp_path, "A-n1-1", "n1")
    assert "wrong result of GPU 1, open serial: A-n1-1" in text
    assert "to repeat it: `fleetvet verify --case tiny --seed 7` on the node" in text
    assert text.index("2026-03-01 02:00 pass") < text.index("opened: a wrong product")
    assert Result.from_json(files["evidence/1-verify-result.json"]).node == "n1"
    text, _ = ticket(tmp_path, "n2")
    assert re.search(r"measured: [67][09]\d\.\d+ \(-(29|30)\.\d%\) expected: (99|100)\d", text), text


def test_a_gpu_that_was_replaced_keeps_its_own_serial(tmp_path):
    night(tmp_path, 0, NODES, {"n1": {"findings": [WRONG]}})
    changed(tmp_path, 1, "gpu", {"serial": "B"})
    text, _ = ticket(tmp_path, "A-n1-1", "n1")
    assert ("serial: A-n1-1" in text, "serial: B-n1-1" in text, "change: ticket 7" in text) == (True, False, True)


def test_a_kernel_log_and_a_port(tmp_path):
    ports = tool_output.ibstat([200, 0, 200, 200]).replace("0x01", "0xaa", 1).replace("0x01", "0xbb", 1)
    files = {node: {"ibstat.txt": tool_output.ibstat(), "smi.xml": gpu_forms.xml(node=node)} for node in NODES}
    files["n1"] |= {"ibstat.txt": ports, "dmesg.log": kernel_log(XID_79)}
    tool_output.write_nodes(tmp_path / "data", files)
    stored(tmp_path)
    text, packed = ticket(tmp_path, "n1")
    assert ("GUID mlx5_1: 0xbb" in text, "0xaa" in text, "`dmesg -T`" in text) == (True, False, True), text
    assert sorted(packed.values()) == [kernel_log(XID_79), ports]
    next((tmp_path / "data").rglob("dmesg.log")).unlink()
    assert "dmesg.log (not packed, since it can no longer be read: No such file" in ticket(tmp_path, "n1")[0]


def test_a_table_of_the_fleet_gives_only_the_nodes_own_lines(tmp_path):
    stored(tmp_path, [{"node": node, "mem-bw/return_code:0": 32 * (node == "n1")} for node in ("n1", "n10", "n2")])
    text, files = ticket(tmp_path, "n1")
    assert list(files.values()) == ['{"node": "n1", "mem-bw/return_code:0": 32}\n']
    assert "may no longer show it" in text  # the run was as of an earlier time


def test_evidence_in_a_result_an_archive_a_url_and_on_a_node(tmp_path, ssh):
    result = Result("n1", 0, 0, outputs=[Output("kernel-log", "dmesg", "the log", 0)])
    (path := tmp_path / "verify-result.json").write_text(result.to_json())
    with tarfile.open(tmp_path / "run.tar.gz", "w:gz") as archive:
        archive.add(path, "nodes/n1/verify-result.json")
    for place in (path, f"file://{path}", f"ssh://n1{path}", f"{tmp_path}/run.tar.gz/nodes/n1/verify-result.json"):
        assert fetch(f"{place}#kernel-log", Ssh(**ssh))[:4] == ("kernel-log.txt", b"the log", "", "dmesg"), place


def test_a_node_cannot_have_another_file_packed(tmp_path):
    (tmp_path / "private").write_text("not for the vendor")
    night(tmp_path, 0, NODES, {"n1": {"findings": [replace(WRONG, evidence=str(tmp_path / "private"))]}})
    assert "not for the vendor" not in ticket(tmp_path, "n1")[1].values()


@pytest.mark.parametrize(
    ("name", "cause"), [("n2", "n2 has had no incident"), ("n1,m1", "m1 is in no run; did you mean n1")]
)
def test_a_name_without_an_incident_writes_nothing(tmp_path, name, cause):
    night(tmp_path, 0, NODES, {"n1": {"findings": [WRONG]}})
    said = command("ticket", name, "--config", tmp_path / "fleet.yaml", "--out", tmp_path / "tickets")
    assert (said.status, cause in said.text, (tmp_path / "tickets").exists()) == (2, True, False)


def test_the_csv_files_and_the_drain_commands_have_the_serial_even_of_a_silent_node(tmp_path):
    night(tmp_path, 0, NODES, {"n1": {"findings": [WRONG]}})
    run = planned(tmp_path, 30, {node: {} for node in NODES[1:]})
    run.out = ""
    execute(run)

    def column(name, column):
        with open(tmp_path / "out" / name, newline="") as file:
            return {(row["node"], row[column]) for row in csv.DictReader(file) if row[column]}

    assert column("verdicts.csv", "serials") == column("findings.csv", "serial") == {("n1", "A-n1-1")}
    assert "[GPU 1, serial A-n1-1]" in (tmp_path / "out" / "drain-commands.txt").read_text()


def test_a_switch_has_a_ticket_of_its_own(tmp_path):
    night(tmp_path, 0, NODES)
    slow = Finding(node=None, check="groups", severity="fail", message="leaf2 is slow", switches=("leaf2",))
    incident = Incident("1", None, None, None, "failed test", "network", at(1), slow, [Sign(slow, at(1), 0, "")])
    Store(str(tmp_path / "store")).add_event(Event([], "", at(1), "", "failure", failures=[incident]))
    text, _ = ticket(tmp_path, "leaf2")
    assert (text.startswith("Switch leaf2 "), "`fleetvet fabric`" in text, "opened: leaf2 is slow" in text) == (
        True,
    ) * 3
