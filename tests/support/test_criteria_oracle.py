"""The criteria language and users' patterns, against Python's own."""

import random
import re
import warnings

import numpy as np
import pytest

from fleetvet.diagnose.rules.criteria import Criteria, Stored
from fleetvet.support.patterns import Pattern

# As many links as nodes, so that two axes that are mixed up still fit.
LINKS = np.array([[10.0, 0.5, 4.0], [-2.5, 8.0, 4.0], [10.0, 1.0, 0.0]])
COUNTS = np.array([0.0, 1, 2])
NUMBERS = [
    *(f"({{n}} {sign} {{n}})" for sign in ("+", "-", "*", "/", "//", "%", "<", ">=", "==", "!=", "and", "or")),
    *(f"{function}({{n}})" for function in ("abs", "bool", "float", "round", "-")),
    *(f"{function}({{s}})" for function in ("min", "max", "sum", "len", "any", "all") * 2),
    *("(not {n})", "({n} ** 2)", "min({n}, {n})", "max({n}, {n}, {n})", "({n} if {n} else {n})", "({n} < {n} <= {n})"),
]


def expression(choose, names, sequences, depth):
    def number(names, depth):
        if not depth:
            return choose([*names, *names, "0", "1", "2", "0.5", "True"])
        fill = {"{n}": number, "{s}": sequence}
        return re.sub(r"\{.\}", lambda hole: fill[hole[0]](names, choose(range(depth))), choose(NUMBERS))

    def sequence(names, depth):
        if not depth:
            return choose([*sequences, f"[{number(names, 0)}, {number(names, 0)}, {number(names, 1)}]"])
        item, source = choose("vw"), sequence(names, choose(range(depth)))
        condition = choose(["", f" if {number([*names, item], depth - 1)}"])
        return f"[{number([*names, item], depth)} for {item} in {source}{condition}]"

    return f"lambda x: {number(names, depth)} < {number(names, depth)}"


def python_says(text, arguments):
    """None where Python has no answer, as for a division by 0."""
    function, answers = eval(text), []
    for argument in arguments:
        try:
            answers.append(function(argument))
        except (ArithmeticError, ValueError):
            answers.append(None)
    return answers


@pytest.mark.parametrize("of_labels", [False, True])
def test_criteria_agree_with_python(of_labels):
    if of_labels:
        names, sequences = ['x["count"]', 'x["links"]["q"]', 'len(x["links"])'], ['x["links"].values()'] * 3
        whole, shape = {"count": COUNTS, "links": Stored(list("pqr"), LINKS)}, 3
        each = [{"count": n, "links": dict(zip("pqr", LINKS[:, n].tolist(), strict=True))} for n in range(3)]
    else:
        names, sequences, whole, shape, each = ["x"], [], LINKS, LINKS.shape, LINKS.ravel().tolist()
    choose, times, compared = random.Random(1).choice, 1000, 0
    for _ in range(times):
        text = expression(choose, names, sequences, 4)
        try:
            criteria = Criteria.parse(text, whole if of_labels else np.zeros(1))
        except ValueError as error:
            if "past the limit" not in str(error):
                raise
            continue
        ours = np.broadcast_to(criteria(whole), shape).ravel().tolist()
        for answer, expected in zip(ours, python_says(text, each), strict=True):
            assert expected in (answer, None), text
            compared += expected is not None
    assert compared > times


PIECES = [
    *"ab1:/_.^$|*+?-{}[],e",
    *(r"\d", r"\w", r"\b", r"\Z", r"\1", r"\{", r"\[", r"\\", r"\N{DIGIT ONE}", "[ab]", "[^a]", "[[:digit:]]"),
    *("{2}", "{1,}", "{,2}", "{e<=1}", "{d}", "{}", "{,}", "*?", "++", "(?i)"),
    *["(", "(?:", "(?=", "(?!", "(?<=a", "(?<!b", "(?>", "(?P<n>", ")", ")", ")", "(a)", "(b|1)", "(.*)"],
]


def test_patterns_mean_what_they_do_in_python():
    chance, times, compared = random.Random(1), 8000, 0
    for _ in range(times):
        text = "".join(chance.choices(PIECES, k=chance.randint(1, 6)))
        with warnings.catch_warnings(action="ignore", category=FutureWarning):
            try:
                python = re.compile(text)
            except re.error:
                with pytest.raises(ValueError, match="not a regular expression"):
                    Pattern(text, "")
                continue
            ours = Pattern(text, "")
        for name in ("ab/a_1:1", "aab", "B11", "a{d}", "d]", "a{}", "a{e<=1}", "[:", ""):
            match = python.search(name)
            assert ours.search(name) == (match and match.regs), (text, name)
            compared += bool(match)
    assert compared > times / 10
