"""Markdown in which users' text stays text."""

import re
from collections.abc import Iterable

# Only what would be read as markup where it stands, so that keys and criteria stay as SuperBench writes them.
_MARKUP = re.compile(r"[|`]|\\(?=[^\w\s]|_|\Z)|(?<=\])\(|(?<!\S)[*_~]+(?=\S)")
_TAG = re.compile(r"<(?=[A-Za-z/!?])")
_ENTITY = re.compile(r"&(?=#?\w+;)")


def markdown_text(text: str) -> str:
    text = _MARKUP.sub(lambda found: "".join(f"\\{sign}" for sign in found[0]), " ".join(text.splitlines()))
    may_hold_tags, closing, rest = _ENTITY.sub("&amp;", text).rpartition(">")
    return _TAG.sub("&lt;", may_hold_tags) + closing + rest


def markdown_row(cells: Iterable[object]) -> str:
    return f"| {' | '.join(markdown_text(str(cell)) for cell in cells)} |\n"


def markdown_head(header: list[str]) -> str:
    return markdown_row(header) + "| --- " * len(header) + "|\n"


def markdown_table(header: list[str], rows: Iterable[Iterable[object]]) -> str:
    return markdown_head(header) + "".join(map(markdown_row, rows))
