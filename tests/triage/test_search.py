import io
import random

import pytest

from fleetvet.triage import search
from fleetvet.triage.search import Search


@pytest.fixture(autouse=True)
def _small_chunks(monkeypatch):
    monkeypatch.setattr(search, "CHUNK_BYTES", 512)


def found(searcher, text):
    return [(line.number, line.text) for line in searcher.lines(io.BytesIO(text.encode())) if line.text]


def test_it_finds_exactly_the_lines_that_a_plain_search_finds():
    chance = random.Random(7)

    def word(most):
        return "".join(chance.choices("abcdé :", k=chance.randint(1, most)))

    for _ in range(30):
        phrases = [f"x{word(30)}" for _ in range(20)]
        lines = [word(60) + chance.choice([*phrases, *["x"] * 60]) + word(9) for _ in range(300)]
        expected = [(number, line) for number, line in enumerate(lines, 1) if any(one in line for one in phrases)]
        assert found(Search(phrases), "\n".join(lines)) == expected


def test_a_phrase_is_found_anywhere_in_an_endless_line():
    for before in range(4590, 4620):
        assert "uncorrectable" in found(Search(["uncorrectable"]), "." * before + "uncorrectable" + "." * 9000)[0][1]


def test_a_progress_bar_is_no_part_of_the_line():
    assert found(Search(["Error: "]), " 1%|\r 2%|\rKeyError: 3\r\n") == [(1, "KeyError: 3")]


def test_a_flood_of_one_phrase_hides_neither_another_nor_the_end(monkeypatch):
    monkeypatch.setattr(search, "MOST_LINES", 400)
    searcher, flood = Search(["a warning", "a rare error"]), "a warning that comes again and again\n" * 2000
    lines = found(searcher, f"{flood}a rare error\n{flood}a warning at last\n")
    assert {(2001, "a rare error"), (4002, "a warning at last")} <= set(lines)
    assert (searcher.left_out, len(lines) < 802) == (True, True)
