import pytest
from engine import checked

from fleetvet.diagnose.baseline_values import generate_baseline
from fleetvet.diagnose.rules.rule_file import read_rules
from fleetvet.model.baseline import read_baseline
from fleetvet.support.errors import InputError

SLOW = {"function": "variance", "criteria": "lambda x: x < -0.05", "categories": "C", "metrics": "link/bw"}


def baseline_of(folder, readings, rules, previous=None, places=None):
    lines = [
        {"node": f"n{n}", **(one if isinstance(one, dict) else {"link/bw": one})} for n, one in enumerate(readings)
    ]
    fleet = checked(folder, lines, rules=rules).fleet
    return generate_baseline(fleet, read_rules([folder / "rules.yaml"]), previous or {}, places=places)


@pytest.mark.parametrize(
    ("readings", "expected"),
    [
        ([100, 100, 102, 102, 91, 50], 101),  # 91 goes only once 50 has gone
        ([100] * 19 + [500], 100),
        ([100] * 9 + [500, 40], 100),
        ([5.5e-05], 5.5e-05),
        ([1 / 3], 0.333333),
    ],
)
def test_fix_threshold(tmp_path, readings, expected):
    assert baseline_of(tmp_path, readings, {"slow": SLOW}) == {"link/bw": expected}


def test_a_second_rule_starts_from_what_the_first_kept(tmp_path):
    rules = {"slow": SLOW, "fast": SLOW | {"criteria": "lambda x: x > 0.03"}}
    assert baseline_of(tmp_path, [100, 100, 100, 100, 106, 60], rules) == {"link/bw": 100}


def test_previous_values_win_unchanged(tmp_path):
    previous = {"link/bw": 123.456789012, "old/metric": 7}
    assert baseline_of(tmp_path, [{"link/bw:0": 100}], {"slow": SLOW}, previous, places=1) == previous


def test_a_pattern_with_a_rank_gets_the_pooled_value(tmp_path):
    rules = {"slow": SLOW | {"metrics": r"link/bw:\d+"}}
    assert baseline_of(tmp_path, [{"link/bw:0": 99, "link/bw:1": 101}], rules) == {"link/bw": 100}


def test_a_regular_expression_pools_and_each_member_keeps_its_name(tmp_path):
    rules = {"ib": {"statistics": "mean", "categories": "C", "metrics": "link/.*", "aggregate": r"ib(\d)_bw"}}
    assert baseline_of(tmp_path, [{"link/ib0_bw": 1, "link/ib1_bw": 2}], rules) == {
        "link/ib0_bw": 1.5,
        "link/ib1_bw": 1.5,
    }


def test_failed_nodes_never_feed_the_proposal(tmp_path):
    lines = [{"node": "a", "link/bw": 100, "link/return_code": 0}, {"node": "b", "link/bw": 99, "link/return_code": 4}]
    assert checked(tmp_path, lines).proposal["default"].values == {"link/bw": 100, "link/return_code": 0}
    assert checked(tmp_path, lines[1:]).proposal == {}


def test_numbers_that_superbench_wrote_as_text_are_read(tmp_path):
    (tmp_path / "b.json").write_text('{"a/b": "5.5e-05", "a/c": "nan", "a/d": null}')
    assert read_baseline(tmp_path / "b.json") == {"a/b": 5.5e-05}
    (tmp_path / "b.json").write_text('{"a/b": "fast"}')
    with pytest.raises(InputError, match=r"b\.json.*a/b is not a number"):
        read_baseline(tmp_path / "b.json")
