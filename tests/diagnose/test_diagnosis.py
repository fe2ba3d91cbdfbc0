import json
import re
from datetime import date, timedelta

import pytest
from engine import checked, not_passing
from plain_nights import NODES
from plain_nights import results as night_of
from support import ROOT

from fleetvet.model.faults import CHECKS
from fleetvet.model.verify_result import Result
from fleetvet.records import SEVERITIES, sku_attribute
from fleetvet.support.errors import InputError

SLOW = {"function": "variance", "criteria": "lambda x: x < -0.05", "categories": "Link", "metrics": "link/.*_bw"}
BASELINE = {"link/a_bw": 100}
PAIR = [{"node": "good", "link/a_bw:0": 100, "link/a_bw:3": 99}, {"node": "bad", "link/a_bw:0": 100, "link/a_bw:3": 94}]


def test_a_broken_rule_gives_value_reference_device_and_action(tmp_path):
    results = checked(tmp_path, PAIR, rules={"slow": SLOW}, baseline=BASELINE)
    assert not_passing(results) == {"bad": "fail"}
    it = results.verdicts.findings["bad"][0]
    assert (it.check, it.metric, it.device, it.value, it.reference, it.deviation) == (
        "rules",
        "link/a_bw",
        3,
        94,
        100,
        -0.06,
    )
    assert it.action
    assert it.evidence.endswith("results-summary.jsonl")


def test_a_combined_rule_names_the_odd_device(tmp_path):
    criteria = 'lambda l: min(l["links"].values()) / max(l["links"].values()) < 0.95'
    rules = {
        "links": {"store": True, "categories": "Link", "metrics": "link/.*"},
        "skew": {"function": "multi_rules", "categories": "Skew", "criteria": criteria},
    }
    results = checked(tmp_path, [line | {"link/a_bw:1": 100} for line in PAIR], rules=rules)
    assert not_passing(results) == {"bad": "fail"}
    assert results.verdicts.findings["bad"][0].device == 3


def test_an_expected_node_that_sent_nothing_is_unknown(tmp_path):
    results = checked(tmp_path, [{"node": "gpu007", "link/a_bw": 100}], nodes="gpu[007-008]", baseline=BASELINE)
    assert not_passing(results) == {"gpu008": "unknown"}
    assert results.verdicts.exit_status == 1


@pytest.mark.parametrize("rules", [[], {"codes": SLOW | {"function": "value", "metrics": "link/return_code"}}])
def test_figures_with_nothing_to_be_held_against_warn(tmp_path, rules):
    results = checked(tmp_path, [{"node": "a", "link/a_bw": 1, "link/return_code": 0}], rules=rules)
    assert not_passing(results) == {"a": "warn"}
    assert "met no reference" in results.causes["a"][0]
    assert results.verdicts.exit_status == 0


def test_a_correctness_check_decides_by_itself(tmp_path):
    lines = [{"node": node, "gpu-burn/gpu_2_pass": passed} for node, passed in (("a", 1), ("b", 0))]
    results = checked(tmp_path, lines)
    assert not_passing(results) == {"b": "fail"}
    assert results.verdicts.findings["b"][0].device == 2


@pytest.mark.parametrize(
    ("rule", "baseline", "words"),
    [
        (SLOW | {"metrics": "link/a_wb"}, BASELINE, "did you mean link/a_bw"),
        (SLOW, {"x/y": 1}, "cannot judge link/a_bw"),
    ],
)
def test_a_rule_that_cannot_judge_is_a_finding_about_the_fleet(tmp_path, rule, baseline, words):
    verdicts = checked(tmp_path, PAIR, rules={"slow": rule}, baseline=baseline).verdicts
    assert words in verdicts.fleet_findings[0].message
    assert verdicts.exit_status == 1


def test_a_node_that_lacks_a_rules_benchmark_is_unknown_unless_it_took_part(tmp_path):
    lines = [
        {"node": "head", "link/a_bw": 100, "link/return_code": 0, "own/bw": 1},
        {"node": "peer", "link/return_code": 0, "own/bw": 1},
        {"node": "absent", "own/bw": 1},
    ]
    results = checked(tmp_path, lines, rules={"slow": SLOW}, baseline=BASELINE | {"own/bw": 1})
    assert not_passing(results) == {"absent": "unknown"}


def test_one_nodes_odd_key_drains_no_other_under_a_failure_check(tmp_path):
    rule = {
        "function": "failure_check",
        "criteria": "lambda x: x > 0",
        "categories": "F",
        "metrics": "link/return_code",
    }
    lines = [{"node": f"n{n}", "link/a_bw": 100, "link/return_code:0": 0} for n in range(5)]
    assert not_passing(checked(tmp_path, [*lines, {"node": "x", "link/return_code": 4}], rules={"f": rule})) == {
        "x": "fail"
    }


@pytest.mark.parametrize(
    ("change", "verdict"),
    [
        ({}, None),
        ({"device": 3, "metric": "a_bw", "max_loss": "7%"}, None),
        ({"device": 0}, "fail"),
        ({"metric": "other"}, "fail"),
        ({"max_loss": 0.055}, "fail"),
        ({"nodes": "good"}, "fail"),
        ({"check": "peers"}, "fail"),
        ({"expires": "2020-01-01"}, "fail"),
    ],
)
def test_a_waiver_covers_only_what_it_names(tmp_path, change, verdict):
    waiver = {"nodes": "bad", "check": "rules", "reason": "ticket 12", "expires": date.today() + timedelta(2)} | change
    results = checked(
        tmp_path,
        PAIR,
        rules={"slow": SLOW},
        baseline=BASELINE,
        waivers=[waiver],
        peers={"warn_from": 0.2, "fail_from": 0.3},
    )
    assert not_passing(results).get("bad") == verdict
    [finding] = [it for it in results.verdicts.findings["bad"] if it.check == "rules"]
    assert ("ticket 12" in (finding.waiver or "")) == (verdict is None)


def test_new_ecc_errors_fail_and_old_ones_do_not(tmp_path):
    lines = [
        {
            "node": node,
            "link/a_bw": 100,
            "monitor/gpu_uncorrected_ecc:1": new,
            "monitor/gpu_uncorrected_ecc_lifetime:1": 9,
        }
        for node, new in (("old", 0), ("new", 2))
    ]
    assert not_passing(checked(tmp_path, lines, baseline=BASELINE)) == {"new": "fail"}


@pytest.mark.parametrize(
    ("whole", "time", "verdict"), [(True, 1.7e9, "pass"), (False, 1.7e9, "unknown"), (False, 4e9, "unknown")]
)
def test_a_fleet_verified_on_only_some_devices_does_not_pass(tmp_path, whole, time, verdict):
    (tmp_path / "data").mkdir()
    for node in "abcdef":
        result = Result(node, time, 0, proves_correct=whole, measurements={"cpu-verify-matmul/fp32_flops:0": 100.5})
        (tmp_path / "data" / f"{node}.json").write_text(result.to_json())
    assert set(checked(tmp_path).verdicts.verdict.values()) == {verdict}


@pytest.mark.parametrize(
    ("left", "more", "verdict"),
    [
        (0.9, {}, None),
        (0.7, {}, "fail"),
        (0.7, {"max_loss": "40%"}, None),
        (0, {"max_loss": "99%"}, "fail"),
    ],
)
def test_a_waiver_covers_a_modest_loss_unless_it_states_more(tmp_path, left, more, verdict):
    waiver = {"nodes": "n1", "check": "peers", "reason": "fan", "expires": "2999-01-01"} | more
    assert not_passing(checked(tmp_path, night_of(0, {"n1": ("gemm :1", left)}), waivers=[waiver])).get("n1") == verdict


@pytest.mark.parametrize("sent", [None, {"monitor/gpu_temperature:0": 60}, {"gemm-flops/return_code": 32}])
def test_no_waiver_passes_a_node_that_gave_no_result(tmp_path, sent):
    waivers = [{"nodes": "n1", "check": check, "reason": "x", "expires": "2999-01-01"} for check in CHECKS]
    lines = [*night_of(0, nodes=NODES[1:]), *([{"node": "n1"} | sent] if sent else [])]
    assert not_passing(checked(tmp_path, lines, nodes="n1", waivers=waivers)) == {"n1": "unknown"}


def test_a_waiver_names_a_real_check(tmp_path):
    with pytest.raises(InputError, match=r"no check named Peer; did you mean peers\?"):
        checked(tmp_path, waivers=[{"nodes": "n1", "check": "Peer", "reason": "x", "expires": "2999-01-01"}])


def test_every_check_in_the_source_can_be_waived():
    text = "".join(path.read_text() for path in (ROOT / "src" / "fleetvet").rglob("*.py"))
    named = re.findall(r'(?:check=|"check": |\.find\(|finding\(\s*)"([a-z-]+)"(?=,)', text)
    assert set(named) - {*CHECKS, *SEVERITIES} == {"waiver", "in-common"}  # these name no node


def test_a_tools_count_of_gpus_is_read_from_its_field_and_not_from_the_name(tmp_path):
    (tmp_path / "data").mkdir()
    for node, gpus in zip("abcdef", (7, 8, 8, 8, 8, 8), strict=True):
        result = Result(node, 1.7e9, 0, proves_correct=True)
        result.add(sku_attribute(node, ["H100"] * gpus, "EPYC", False)._replace(value=f"reworded {gpus}"))
        (tmp_path / "data" / f"{node}.json").write_text(text := result.to_json())
        assert set(json.loads(text)["attributes"][0]) == {"node", "name", "value", "device", "device_kind"}  # format 1
    assert not_passing(checked(tmp_path)) == {"a": "unknown"}
