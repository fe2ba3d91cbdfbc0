import json
import os
import shlex
import subprocess
from dataclasses import replace

from ClusterShell.NodeSet import NodeSet
from engine import checked
from support import verdicts_in

from fleetvet.records import Finding


def commands_in(out):
    lines = (out / "drain-commands.txt").read_text().splitlines()
    return [shlex.split(line) for line in lines if line and not line.startswith("#")]


def test_the_list_holds_the_failing_nodes_and_not_the_unknown(usual, published):
    out = published(usual)
    assert (out / "drain.txt").read_text() == "n[03-04,17]\n"
    commands = commands_in(out)
    assert commands[0][:4] == ["scontrol", "update", "NodeName=n03", "State=DRAIN"]
    assert commands[0][4].startswith("Reason=fleetvet: GPU 1: ")
    assert commands[3:] == [["kubectl", "cordon", node] for node in ("n03", "n04", "n17")]
    assert not any(os.access(path, os.X_OK) for path in out.iterdir())


def test_drained_nodes_are_set_apart(usual, published):
    out = published(replace(usual, already_drained={"n04": "ticket 12", "n09": "new disk"}))
    assert (out / "drain.txt").read_text() == "n[03,17]\n"
    assert verdicts_in(out)["drain"] == ["n03", "n17"]
    assert "n04" not in str(commands_in(out))
    assert (out / "drain-commands.txt").read_text().endswith('drained already.\n#   "n04"\n')


def test_a_healthy_run_empties_the_list(usual, fleets, published):
    published(usual)
    out = published(fleets.with_findings(usual, []))
    assert (out / "drain.txt").read_text() == ""
    assert commands_in(out) == []


def test_a_withheld_list_is_offered_nowhere_and_the_old_one_goes(usual, fleets, published):
    (published(usual) / "verdicts.json").unlink()
    failing = [Finding(node=node, check="rules", severity="fail", message="slow") for node in fleets.names[:7]]
    out = published(fleets.with_findings(usual, failing))
    assert not (out / "drain.txt").exists()
    assert commands_in(out) == []
    assert verdicts_in(out)["drain"] == []
    for name in ("drain-commands.txt", "report.html", "summary.md", "junit.xml", "verdicts.json"):
        assert "more than a quarter" in (out / name).read_text()
    assert '"yes"' not in (out / "verdicts.csv").read_text()
    assert "fleetvet_node_drain{" not in (out / "fleetvet.prom").read_text()
    assert "fleetvet_drain_withheld 1\n" in (out / "fleetvet.prom").read_text()


def test_odd_names_never_become_other_nodes_or_commands(odd, fleets, published, tmp_path):
    out = published(odd)
    assert set(verdicts_in(out)["drain"]) == {*fleets.odd_names, "n1"}
    assert list(NodeSet((out / "drain.txt").read_text().strip())) == ["n1"]
    assert ':** n1 and "$(x)", ' in (out / "summary.md").read_text()

    # A real shell reads the file, with functions in place of the two tools.
    script = 'scontrol() { printf "%s\\0" "$#" "$2"; }; kubectl() { printf "%s\\0" cordon "${@: -1}"; }; . "$1"'
    done = subprocess.run(["bash", "-c", script, "-", out / "drain-commands.txt"], capture_output=True, cwd=tmp_path)
    assert (done.returncode, done.stderr) == (0, b"")
    words = done.stdout.decode().split("\0")[:-1]
    calls = list(zip(words[::2], words[1::2], strict=True))
    cordoned = [name for tool, name in calls if tool == "cordon"]
    assert calls[: len(cordoned)] == [("4", f"NodeName={name}") for name in cordoned]
    text = (out / "drain-commands.txt").read_text()
    by_hand = [json.loads(line[1:]) for line in text.splitlines() if line.startswith('#   "')]
    assert sorted(cordoned + by_hand) == sorted([*fleets.odd_names, "n1"])
    assert {"a,b", "n[1-3]", "ALL", "../x", "a b", "two\nlines"} <= set(by_hand)
    assert {"$(x)", "a|b", "=1+1"} <= set(cordoned)
    assert "kubectl cordon -- -rf\n" in text


def test_a_reason_stays_one_argument_on_one_line(usual, fleets, published):
    finding = Finding(node="n01", check="logs", severity="fail", message="it's\n$(bad)\x1b" + "x" * 999)
    scontrol, _ = commands_in(published(fleets.with_findings(usual, [finding])))
    assert scontrol[4:] == ["Reason=fleetvet: it's $(bad)..."]


def test_one_failing_node_alone_is_proposed(published, tmp_path):
    results = checked(tmp_path, [{"node": "only", "mem-bw/return_code:0": 32}])
    assert (published(results) / "drain.txt").read_text() == "only\n"
