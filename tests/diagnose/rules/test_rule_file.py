import pytest

from fleetvet.diagnose.rules.rule_file import read_rules
from fleetvet.support.errors import InputError

GOOD = "function: value, criteria: 'lambda x: x > 0', categories: C, metrics: a/b"


def rules_of(tmp_path, body):
    (tmp_path / "rules.yaml").write_text(f"superbench:\n  rules:\n    {body}\n")
    return read_rules([tmp_path / "rules.yaml"])


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        ("", "no rules under superbench.rules"),
        ("r: {categories: C, metrics: a/b}", "rule r: function is missing"),
        (f"r: {{{GOOD.replace('value', 'varience')}}}", "did you mean variance"),
        (f"r: {{{GOOD}, stoer: true}}", "did you mean store"),
        (f"r: {{{GOOD.replace('a/b', 'a/(')}}}", "not a regular expression"),
        (f"r: {{{GOOD}}}\n    r: {{{GOOD}}}", "r is given twice"),
        ("r: {statistics: p100, categories: C, metrics: a/b}", "unknown statistic p100"),
        ("r: {statistics: mean, categories: C, metrics: a/b, aggregate: a/b}", "with a (group)"),
        ("r: {function: multi_rules, criteria: 'lambda l: l[\"z\"] > 0', categories: C}", "no earlier rule named z"),
        ("r: [", "not valid YAML"),
    ],
)
def test_a_bad_file_is_named_with_the_cause(tmp_path, body, cause):
    with pytest.raises(InputError, match=r"rules\.yaml") as error:
        rules_of(tmp_path, body)
    assert cause in str(error.value)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_anchors_and_windows_files(tmp_path, encoding):
    text = f"superbench:\n  var:\n    usual: &usual {{{GOOD}}}\n  rules:\n    7:\n      <<: *usual\n      store: True\n"
    (tmp_path / "rules.yaml").write_text(text, encoding, newline="\r\n")
    [rule] = read_rules([tmp_path / "rules.yaml"]).diagnosis
    assert (rule.name, rule.store, rule.patterns) == ("7", True, ("a/b",))
