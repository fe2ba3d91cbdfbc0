"""The catalogue of faults against the makers' tables, and with a site's entries."""

import random
import re
from pathlib import Path

import pytest
import tool_output as made
import yaml
from checked import checked_nodes
from support import ROOT, fleetvet
from system_logs import BOOT, log, syslog

from fleetvet.collect.tools import kernel_log
from fleetvet.model import catalogue

MAKERS = yaml.safe_load(Path(__file__).with_name("makers_codes.yaml").read_text())
PAGE = (ROOT / "docs/faults.md").read_text()

# By what the maker says: the severities that follow from it. Any other is a departure, and must give its reason.
FOLLOWS = {
    "xid": {
        "RESET_GPU|RESTART_BM|CHECK_MECHANICALS|WORKFLOW_NVLINK5?_ERR|WORKFLOW_XID_48|XID_154": "fail",
        "IGNORE|RESTART_APP|WORKFLOW_XID_45": "info",
        "CONTACT_SUPPORT|RESTART_VM|UPDATE_SWFW|CHECK_UVM": "unknown",
        "NONE_GIVEN": "fail unknown warn info",
    },
    "sxid": {"ALWAYS_FATAL|CAN_BE_FATAL": "fail", "NOT_FATAL": "warn"},
    "dcgm": {
        r"(ISOLATE|RESET) \w+|TRIAGE (HARDWARE|PERF)": "fail",
        "MONITOR (HARDWARE|PERF)": "warn",
        "MONITOR (SOFTWARE|INTERNAL)": "unknown",
        r"(CONFIG|UNKNOWN) \w+|TRIAGE (SOFTWARE|INTERNAL)": "unknown",
    },
}


def codes_in(spans):
    return [code for span in spans.split() for code in range(int(span.split("-")[0]), int(span.split("-")[-1]) + 1)]


@pytest.mark.parametrize(("name", "count"), [("xid", 172), ("sxid", 93), ("dcgm", 133)])
def test_every_code_is_rated_as_its_maker_rates_it_or_says_why_not(name, count):
    rating_of = {code: rating for rating, spans in MAKERS[name].items() for code in codes_in(spans)}
    assert len(rating_of) == count
    unexplained = []
    for code, rating in rating_of.items():
        (follows,) = [severities for pattern, severities in FOLLOWS[name].items() if re.fullmatch(pattern, rating)]
        fault = catalogue.table(name).by_code(code)
        if not fault or (fault.severity not in follows.split() and not fault.departs):
            unexplained.append((code, rating, fault and fault.severity))
    assert unexplained == []


def test_a_log_gives_each_xid_its_rating():
    for code in (code for spans in MAKERS["xid"].values() for code in codes_in(spans)):
        (finding,) = kernel_log.parse(log(f"NVRM: Xid (PCI:0000:07:00): {code}, pid=1"), None)[0].findings
        assert finding.severity == catalogue.table("xid").by_code(code).severity


@pytest.mark.parametrize("name", catalogue.table_names())
def test_a_shipped_table_would_pass_as_a_sites(name):
    groups = yaml.safe_load((ROOT / f"configs/faults/{name}.yaml").read_text())
    entries = [group | entry for group in groups for entry in group["faults"]]
    catalogue.checked(
        {name: [{key: value for key, value in entry.items() if key != "faults" and value != ""} for entry in entries]}
    )
    table = catalogue.table(name)
    for fault in table.faults:
        assert fault.source, fault
        assert fault.action or fault.severity == "info", fault
        assert all(table[other] for other in fault.explains)
        assert fault.severity != "fail" or fault.cause == "hardware", fault


@pytest.mark.parametrize("name", MAKERS)
def test_the_page_gives_every_departure(name):
    assert [fault.departs for fault in catalogue.table(name).faults if fault.departs not in PAGE] == []


@pytest.mark.parametrize("name", ["kernel", "job"])
def test_scanning_a_text_finds_what_matching_each_line_finds(name):
    table, chance = catalogue.table(name), random.Random(14)
    signs = [sign for fault in table.faults for sign in fault.signs]
    for _ in range(40):
        lines = []
        for sign in chance.sample(signs, 12):
            phrases = [*sign, *chance.choice(signs)][chance.randrange(2) : chance.randrange(1, 6)]
            lines.append("".join(chance.choice(["", " 17 ", "é", "x"]) + phrase for phrase in phrases))
        expected = [(line, fault) for line in lines if (fault := table.match(line))]
        assert [(hit.line, hit.fault) for hit in table.scan("\n".join(lines))] == expected


def test_the_pages_example_overrules_and_extends(tmp_path):
    example = yaml.safe_load(PAGE.split("```yaml")[1].split("```")[0])
    logs = {
        "contained": log(BOOT, "NVRM: Xid (PCI:0000:07:00): 94, pid=1, Contained"),
        "corrected": log(BOOT, *["pcieport 0000:40:01.1: AER: Corrected error received"] * 5),
        "evicted": syslog("evicted", BOOT, "LustreError: 167-0: scratch-OST0001: This client was evicted by it"),
    }
    files = {node: {"burn": made.gpu_burn(), "log": text} for node, text in logs.items()}
    assert checked_nodes(tmp_path, files).not_passing == {"contained": "warn", "corrected": "warn"}
    result = checked_nodes(tmp_path, files, **example)
    assert result.not_passing == {"contained": "fail", "evicted": "warn"}
    assert "Mount the file system again" in result.said_of("evicted")
    assert catalogue.table("xid").by_code(94).severity == "warn"


@pytest.mark.parametrize(
    ("faults", "cause"),
    [
        ("{xids: []}", "no table named xids"),
        ("{xid: [{code: 13, severity: fatal}]}", "entry 1 of xid: severity must be one of"),
        ("{xid: [{code: 999, severity: fail}]}", "is new, and so needs means, part, remedy"),
        ("{kernel: [{name: pcie_corected, times: 9}]}", "pcie_corrected"),
        ("{kernel: [{name: mine, sign: '*'}]}", "sign must be text"),
    ],
)
def test_a_wrong_entry_is_refused_with_its_cause(tmp_path, faults, cause):
    (tmp_path / "fleet.yaml").write_text(f"faults: {faults}\n")
    done = fleetvet("check", tmp_path, "--config", tmp_path / "fleet.yaml", cwd=tmp_path)
    assert (done.returncode, cause in done.stderr, "fleet.yaml" in done.stderr) == (2, True, True), done.stderr
