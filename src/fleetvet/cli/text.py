"""Prints text and tables from input data safely, escaping what the terminal cannot or should not show."""

import sys
from collections.abc import Iterable, Sequence


def printable(text: str) -> str:
    text = "".join(character if character.isprintable() else ascii(character)[1:-1] for character in text)
    return text.encode(sys.stdout.encoding, errors="backslashreplace").decode(sys.stdout.encoding)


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
