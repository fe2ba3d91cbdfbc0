"""Each command that advice gives is pasted as it stands, and does what the advice says. All figures are synthetic."""

import json
import re
import shlex

import pytest
import yaml
from command_line import parse
from days import command
from engine import configure, open_on
from simple_fleets import GEMM, fleet_of, scaled
from support import ROOT, verdicts_in
from tool_output import gpu_burn, write_nodes

from fleetvet.diagnose.inputs import Inputs
from fleetvet.pipeline import Run, execute


@pytest.fixture
def site(tmp_path):
    return tmp_path / "the site's files"


def run(site, lines=None, **keys):
    """As `fleetvet run --config` does it, without Prefect. Returns all its advice."""
    results = execute(Run(Inputs.read(configure(site, lines, **keys), site / "fleet.yaml")))
    return " ".join([*(finding.action for finding in results.verdicts.all_findings()), results.drain_withheld or ""])


def advised(text, name):
    return shlex.split(re.search(f"`fleetvet ({name} [^`]*)`", text)[1])


def paste(text, name):
    said = command(*advised(text, name))
    assert said.status == 0, said.text
    return said.text


def with_driver(updated, seed, speed=0.93):
    return scaled([line | {"driver": "v1"} for line in fleet_of(20, GEMM, seed=seed)], updated, speed, driver="v2")


@pytest.mark.parametrize("updated", [6, 20])
def test_promote_accepts_a_drivers_loss_and_no_greater_one(site, updated):
    run(site, with_driver(0, 0))
    paste(run(site, with_driver(updated, 1)), "baseline promote")
    run(site, with_driver(updated, 2))
    assert (verdicts_in(site / "out")["findings"], verdicts_in(site / "out")["nodes"]["n0"]["verdict"]) == ([], "pass")
    assert "baseline promote" in run(site, with_driver(updated, 3, speed=0.85))


def test_promote_replaces_a_slow_provisional_baseline(site):
    run(site, scaled(fleet_of(8, GEMM), 8, 0.5))
    paste(run(site, fleet_of(8, GEMM, seed=1)), "baseline promote")
    assert "slower than baseline 2" in str((run(site, scaled(fleet_of(8, GEMM), 8, 0.7)), verdicts_in(site / "out")))


def test_retire_takes_absent_nodes_out(site):
    run(site, fleet_of(8, GEMM))
    paste(run(site, fleet_of(6, GEMM, seed=1)), "retire")
    assert run(site, fleet_of(6, GEMM, seed=2)).strip() == ""


def test_release_lifts_a_withheld_drain_list(site):
    (site / "data").mkdir(parents=True)
    lines = [line | {"gemm/return_code": 32 * (number < 5)} for number, line in enumerate(fleet_of(12, GEMM))]
    advice = run(site, lines)
    assert verdicts_in(site / "out")["drain"] == []
    paste(advice, "release")
    run(site)
    assert len(verdicts_in(site / "out")["drain"]) == 5


def burns(site, uuid, **gpu_1):
    write_nodes(site / "data", {"n1": {"burn.log": gpu_burn(gpus=2, **gpu_1).replace("GPU-00000001", uuid)}})
    return run(site)


def test_after_change_is_for_the_failed_node_and_clear_closes_a_scrapped_gpus_incident(site):
    burns(site, "GPU-bad", errors="3 ", verdict="FAULTY")
    words = advised(command("status", "--config", site / "fleet.yaml").text, "after-change")
    parse(words)
    assert {"n1", "gpu", str(site / "fleet.yaml")} <= set(words)
    burns(site, "GPU-spare")
    assert open_on(site) == [""]
    incidents = command("incidents", "--open", "--json", "--config", site / "fleet.yaml").text
    paste(json.dumps(json.loads(incidents), ensure_ascii=False).replace('\\"', '"'), "clear")
    assert open_on(site) == []


def test_an_unknown_metric_is_declared_as_the_finding_says(site):
    lines = fleet_of(12, {"own/score (v2)": 7.0}, odd={"own/score (v2)": 0.5})
    run(site, lines, **yaml.safe_load(re.search("metrics: .*", run(site, lines))[0]))
    assert verdicts_in(site / "out")["nodes"]["n0"]["verdict"] == "fail"


def test_each_fixed_command_in_advice_is_a_real_one():
    sources = (path.read_text() for path in (ROOT / "src" / "fleetvet").rglob("*.py"))
    lines = [line for text in sources for line in text.splitlines() if re.search(r"action ?=|Run |run `", line)]
    commands = [found for line in lines for found in re.findall("`fleetvet ([a-z][^`]*)`", line)]
    assert len(commands) > 5
    for text in commands:
        if not text.startswith("bundle run"):  # it names a command, for a file that the user has given
            parse(shlex.split(re.sub("{.*?}", "1", text)))
