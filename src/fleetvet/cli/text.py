"""Prints text and tables from input data safely, escaping what the terminal cannot or should not show."""

import json
import sys
from collections.abc import Iterable, Sequence


def printable(text: str) -> str:
    if not text.isprintable():
        text = "".join(character if character.isprintable() else ascii(character)[1:-1] for character in text)
    return text.encode(sys.stdout.encoding, errors="backslashreplace").decode(sys.stdout.encoding)


def print_json(document: object) -> None:
    print(json.dumps(document, default=lambda moment: moment.isoformat()))


def print_table(title: str, columns: Sequence[str], rows: Iterable[Sequence[str]], left: Sequence[str] = ()) -> None:
    """Cells are plain text, and are never cut or wrapped to fit the terminal."""
    from rich import box
    from rich.console import Console
    from rich.table import Column, Table
    from rich.text import Text

    headers = (Column(name, justify="left" if name in left else "right") for name in columns)
    table = Table(*headers, box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
    for row in rows:
        table.add_row(*(Text(printable(cell)) for cell in row))
    print(title)
    Console(width=10_000).print(table)
    print()


def print_columns(header: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    """Cells beyond the last column are further lines of it. Without Rich, which takes a second for 1,000 rows."""
    last, table = len(header) - 1, [[printable(cell) for cell in row] for row in (header, *rows)]
    widths = [max(len(row[column]) for row in table if len(row[column]) <= 40) for column in range(last)]
    indent = " " * (sum(widths) + 2 * last)
    for row in table:
        start = "".join(f"{cell:{width}}  " for cell, width in zip(row, widths, strict=False))
        print((start + f"\n{indent}".join(row[last:])).rstrip())
