"""Seeded damage to system logs and DCGM's reports: no crash, and no fault that disappears."""

import random

import tool_output as made
from checked import checked_nodes
from system_logs import BAD_CPU, BAD_DIMM, BOOT, DEAD_ADAPTER, OFF_THE_BUS, STAMPS, firmware_record, log, sxid, syslog

from fleetvet.collect.tools import kernel_log
from fleetvet.collect.tools.formats import parse
from fleetvet.collect.tools.hosts import split_labelled, split_syslog
from fleetvet.records import verdict_of
from fleetvet.support.limits import FINDINGS

LINES = [BOOT, OFF_THE_BUS, BAD_CPU, DEAD_ADAPTER, *firmware_record("fatal", "memory"), *sxid(20034, "Fatal, Link 3")]
JUNK = [
    "\0",
    "\r",
    "\n",
    "é",
    "²",
    "-- Boot ",
    "9" * 30,
    "Feb 30 25:61:61 ",
    "2027-13-45T99:00:00Z ",
    ": ",
    "|",
    "[",
    "-" * 16,
]


def damaged(text, chance):
    for _ in range(chance.randint(1, 5)):
        place = chance.randrange(len(text) + 1)
        text = text[:place] + chance.choice(["", *JUNK]) + text[place + chance.choice([0, 0, 1, 5, 80]) :]
    return text


def test_a_damaged_log_is_still_read_to_its_end():
    chance = random.Random(14)
    for _ in range(1500):
        stamp = chance.choice(list(STAMPS.values()))
        text = damaged(log(*chance.choices(LINES, k=6), stamp=stamp), chance)
        split_labelled(text), split_syslog(text)
        assert verdict_of(kernel_log.parse(f"{text}\n{log(BAD_DIMM, stamp=stamp)}", None)[0].findings) == "fail", text


def test_a_damaged_report_of_dcgm_gives_findings_and_no_crash():
    chance = random.Random(15)
    reports = [made.dcgm("memory"), made.dcgm_table(("Diagnostic", "Fail - GPU: 1"), ("Warning", "Detected XID 79"))]
    for _ in range(600):
        assert all(run.findings or run.keys for run in parse(damaged(chance.choice(reports), chance)))


def test_a_log_with_too_many_faults_is_refused(tmp_path):
    lines = (f"NVRM: Xid (PCI:0000:07:00): {1000 + code}, pid=1" for code in range(FINDINGS.most + 1))
    result = checked_nodes(tmp_path, {"n1": {"dmesg": log(*lines)}, "n2": {"syslog": syslog("n2", BOOT)}})
    assert (result.verdicts.verdict["n1"], "10,000" in result.said_of("n1")) == ("unknown", True)
