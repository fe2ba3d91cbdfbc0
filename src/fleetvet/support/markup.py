"""Escaping for Markdown and XML, so that users' text is never read as markup."""

import re
from collections.abc import Iterable

NOT_IN_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")

_PLAIN_NAME = re.compile(r"[^\W_][\w./:+-]*")
# Escape only what would be markup in its position, so that keys and criteria stay as SuperBench writes them.
_MARKUP = re.compile(r"[|`]|\\(?=[^\w\s]|_|\Z)|(?<=\])\(|(?<!\S)[*_~]+(?=\S)")
_TAG = re.compile(r"<(?=[A-Za-z/!?])")
_ENTITY = re.compile(r"&(?=#?\w+;)")


def markdown_text(text: str) -> str:
    if _PLAIN_NAME.fullmatch(text):  # as nearly every key is, and there may be 100,000
        return text
    text = _MARKUP.sub(lambda found: "".join(f"\\{sign}" for sign in found[0]), " ".join(text.splitlines()))
    may_hold_tags, closing, rest = _ENTITY.sub("&amp;", text).rpartition(">")
    return _TAG.sub("&lt;", may_hold_tags) + closing + rest


def markdown_row(cells: Iterable[object]) -> str:
    return f"| {' | '.join(markdown_text(str(cell)) for cell in cells)} |\n"


def markdown_head(header: list[str]) -> str:
    return markdown_row(header) + "| --- " * len(header) + "|\n"


def markdown_table(header: list[str], rows: Iterable[Iterable[object]]) -> str:
    return markdown_head(header) + "".join(map(markdown_row, rows))
