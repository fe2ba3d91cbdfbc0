"""`dcgmi health --check`, on synthetic reports in the layout of its source."""

import json
import textwrap

import pytest

from fleetvet.collect.tools import dcgm_health
from fleetvet.records import verdict_of


def in_each_form(health, words):
    lines = textwrap.wrap(words, 50)
    border = f"+{'-' * 27}+{'-' * 58}+"
    rows = [("Overall Health", health)]
    body = {"Overall Health": {"value": health}}
    if words:
        rows += [("GPU", ""), ("-> 3", health), ("   -> Errors", ""), ("      -> Memory system", health)]
        rows += [("", line) for line in lines]
        errors = {"children": {"Memory system": {"value": health, "overflow": lines}}}
        body["GPU"] = {"children": {"3": {"value": health, "children": {"Errors": errors}}}}
    table = [border, f"| {'Health Monitor Report':85}|", border.replace("-", "=")]
    table += [*(f"| {left:26}| {right:57}|" for left, right in rows), border]
    return "\n" + "\n".join(table), json.dumps({"body": body, "header": ["Health Monitor Report"]}, indent=1)


@pytest.mark.parametrize(
    ("health", "words", "found"),
    [
        ("Healthy", "", []),
        ("Failure", "", [("unknown", None)]),
        ("Failure", "Of all that the watch saw: Detected 1 volatile double-bit ECC error(s) in GPU 3.", [("fail", 3)]),
        ("Warning", "Detected clocks event due to power violation in GPU 3.", [("warn", 3)]),
        ("Failure", "GPU 3's NvLink link 0 is currently down", [("unknown", 3)]),
        ("Failure", "Words of a later version", [("unknown", 3)]),
        ("Warning", "Words of a later version", [("warn", 3)]),
    ],
)
def test_both_forms_give_the_same_findings(health, words, found):
    (table,), (document,) = (dcgm_health.parse(text, "") for text in in_each_form(health, words))
    assert table == document
    assert [(finding.severity, finding.device) for finding in table.findings] == found


def test_a_cut_table_never_passes():
    table = in_each_form("Healthy", "")[0]
    for end in range(len(table)):
        assert verdict_of(dcgm_health.parse(table[:end], "")[0].findings) == "unknown"
