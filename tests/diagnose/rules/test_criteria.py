import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from fleetvet.diagnose.rules.criteria import Criteria, Stored

LINKS = np.array([[10.0, 10.0, 4.0], [9.9, 8.0, 4.0], [10.0, 10.0, 4.1]])
LABELS = {"a": np.array([0.0, 1, 2]), "b": np.array([0.0, 1, 0]), "links": Stored(["p", "q", "r"], LINKS)}


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ('bool(label["a"] + label["b"] >= 2)', [0, 1, 1]),
        ('True if label["a"] >= 2 else False', [0, 0, 1]),
        ('min(label["links"].values()) / max(label["links"].values()) < 0.95', [0, 1, 0]),
        ('any(v < 0.9 * max(label["links"].values()) for v in label["links"].values())', [0, 1, 0]),
        ('len([v for v in label["links"].values() if v < 9]) >= 2', [0, 0, 1]),
        ('sum(label["links"].values()) / len(label["links"]) < 9.5', [0, 1, 1]),
        ('all(v > 5 for v in label["links"].values())', [1, 1, 0]),
        ('any(any(v - w > 1 for w in label["links"].values()) for v in label["links"].values())', [0, 1, 0]),
        ('label["links"]["q"] < 9', [0, 1, 1]),
        ('sum([label["a"] > 0, label["b"] > 0]) == 2', [0, 1, 0]),
        ('max(label["a"], label["b"], 1) > 1', [0, 0, 1]),
    ],
)
def test_combined_criteria(text, expected):
    assert Criteria.parse(f"lambda label: {text}", LABELS)(LABELS).tolist() == expected


def test_a_missing_value_does_not_hide_the_others():
    labels = {"links": Stored(["p", "q", "r"], np.array([[np.nan], [5.0], [10.0]]))}
    assert Criteria.parse('lambda l: min(l["links"].values()) < 6', labels)(labels).all()


@pytest.mark.parametrize(
    "text",
    [
        'lambda x: bool(__import__("os").getpid())',
        "lambda x: x.__class__ > 0",
        "lambda x: x < 0 or open('f')",
        "lambda x: False and print(x)",
        "lambda x: (y := x) > 0",
        "lambda x: 'a' * 10**9 > x",
        "lambda x: x + 1",
        "lambda x: y > 0",
        "lambda x, y: x > y",
        "lambda x=print(1): x > 0",
        "lambda *x: x > 0",
        "x > 0",
        "lambda x: x >",
        "lambda x: " + "-" * 1900 + "x > 0",
        "lambda x: x > 1" + "0" * 400,
    ],
)
def test_all_else_is_refused(text):
    with pytest.raises(ValueError, match=r"not allowed|must|not a|limit"):
        Criteria.parse(text, np.zeros(1))


def test_huge_powers_cost_nothing():
    assert not Criteria.parse("lambda x: x > 9**9**9**9", np.zeros(1))(np.ones(3)).any()


numbers = st.recursive(
    st.sampled_from(["x", "0", "1", "2", "0.5", "True"]),
    lambda inner: st.one_of(
        st.builds("({} {} {})".format, inner, st.sampled_from(["+", "-", "*", "<", ">=", "==", "and", "or"]), inner),
        st.builds("{}({})".format, st.sampled_from(["abs", "bool", "float", "round", "-"]), inner),
        st.builds("(not {})".format, inner),
        st.builds("{}({}, {})".format, st.sampled_from(["min", "max"]), inner, inner),
        st.builds("({} if {} else {})".format, inner, inner, inner),
        st.builds("({} < {} <= {})".format, inner, inner, inner),
    ),
    max_leaves=8,
)


@given(numbers, numbers)
def test_agrees_with_python(left, right):
    text, values = f"lambda x: {left} < {right}", [-2.5, -1.0, 0.0, 0.5, 1.0, 3.0]
    ours = np.broadcast_to(Criteria.parse(text, np.zeros(1))(np.array(values)), len(values))
    assert ours.tolist() == [eval(text)(value) for value in values]
