"""A pattern's opening spares searches, and changes no result."""

import random
import re
import warnings

from fleetvet.support.patterns import Pattern

PIECES = ["a", "a", "b", "/", "|", "(", ")", "(a|b)", "(:|$)", "*", "?", "{0}", "[", "]", "\\", "(?#)", "(?i:a)", "^"]


def test_a_pattern_finds_what_re_finds():
    chance, with_opening = random.Random(0), 0
    names = ["".join(chance.choices("abA/:(|", k=size % 5)) for size in range(60)]
    for _ in range(3000):
        text = "^" + "".join(chance.choices(PIECES, k=chance.randrange(1, 6)))
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", FutureWarning)  # of a set inside a set
            try:
                pattern, plain = Pattern(text, "a test"), re.compile(text)
            except ValueError:
                continue
        with_opening += bool(pattern.opening)
        assert all(name.startswith(pattern.opening) for name in names if plain.search(name)), text
    assert with_opening > 100


def test_a_drafted_pattern_has_its_metric_for_an_opening():
    assert Pattern("^mem-bw/h2d_bw(:|$)", "a test").opening == "mem-bw/h2d_bw"
