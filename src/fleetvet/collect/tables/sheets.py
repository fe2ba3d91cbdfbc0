"""A file becomes named columns. Text stays as it was typed, so that nodes named 007, 1e3 or NA do too."""

import csv
import io
import re
from collections.abc import Iterator, Sequence
from itertools import islice
from typing import Any, NamedTuple

import numpy as np

from fleetvet.collect.tables import NODE_COLUMNS, plain
from fleetvet.fleet import Indices

MOST_TITLE_ROWS = 30
_DELIMITERS = ",;\t|"


class Column(NamedTuple):
    name: str
    cells: list[Any]  # the distinct ones: text, numbers or None
    codes: Indices  # per row, its cell

    def texts(self) -> list[str]:
        """Of `cells`. A spreadsheet holds rack 12 as 12.0."""
        return ["" if cell is None else _text_of(cell) for cell in self.cells]


class Sheet(NamedTuple):
    columns: list[Column]
    semicolons: bool = False  # which is how CSV is saved where the comma is the decimal mark


def _text_of(cell: Any) -> str:
    return str(int(cell) if isinstance(cell, float) and cell.is_integer() else cell).strip().strip('"')


def is_header(cells: Sequence[object]) -> bool:
    names = set(map(plain, cells))
    return not names.isdisjoint(NODE_COLUMNS) or names >= {"metric", "value"}


def sheets_in(data: bytes, name: str) -> list[Sheet]:
    """Those that have a header that we know. Raises ValueError."""
    if data.startswith(b"PAR1") or name.lower().endswith(".parquet"):
        return list(_parquet(data))
    return list(_workbook(data) if data.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0")) else _delimited(data))


def _delimited(data: bytes) -> Iterator[Sheet]:
    lines = io.TextIOWrapper(io.BytesIO(data), "utf-8-sig", errors="replace")
    headers = [
        (number, line)
        for number, line in enumerate(islice(lines, MOST_TITLE_ROWS))
        if is_header(re.split(f"[{_DELIMITERS}]", line))
    ]
    if not headers:
        return
    import pyarrow
    import pyarrow.csv

    # A title such as "Host,login1" can look like a header, but is narrower.
    above, header = max(headers, key=lambda pair: len(re.findall(f"[^{_DELIMITERS}\n]+", pair[1])))
    try:
        delimiter = csv.Sniffer().sniff(header, _DELIMITERS).delimiter
    except csv.Error:  # one column
        delimiter = ","
    names = next(csv.reader([header], delimiter=delimiter, skipinitialspace=True))
    numbered = [str(number) for number in range(len(names))]
    try:
        table = pyarrow.csv.read_csv(
            pyarrow.BufferReader(data + b"\n"),
            pyarrow.csv.ReadOptions(use_threads=False, block_size=1 << 24, skip_rows=above + 1, column_names=numbered),
            pyarrow.csv.ParseOptions(delimiter=delimiter, newlines_in_values=True, invalid_row_handler=_skip_if_blank),
            pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(numbered, pyarrow.string())),
        )
    except pyarrow.ArrowException as error:
        raise ValueError(f"{error}{'; save the table as CSV UTF-8' * ('UTF8' in str(error))}") from error
    yield Sheet(list(map(_from_arrow, names, table.columns)), delimiter == ";")


def _skip_if_blank(row: Any) -> str:
    return "error" if row.text.strip(f" {_DELIMITERS}") else "skip"


def _parquet(data: bytes) -> Iterator[Sheet]:
    import pyarrow
    import pyarrow.parquet

    try:
        file = pyarrow.parquet.ParquetFile(pyarrow.BufferReader(data))
        if is_header(file.schema_arrow.names):
            table = file.read(use_threads=False)
            named = zip(table.column_names, table.columns, strict=True)
            yield Sheet([_from_arrow(name, cells) for name, cells in named if not pyarrow.types.is_nested(cells.type)])
    except pyarrow.ArrowException as error:
        raise ValueError(str(error)) from error


def _from_arrow(name: str, cells: Any) -> Column:
    plain_cells = cells.cast(getattr(cells.type, "value_type", cells.type))
    if not len(cells):
        return Column(name, [], np.empty(0, np.intp))
    encoded = plain_cells.combine_chunks().dictionary_encode(null_encoding="encode")
    return Column(name, encoded.dictionary.to_pylist(), np.from_dlpack(encoded.indices).astype(np.intp))


def _workbook(data: bytes) -> Iterator[Sheet]:
    from python_calamine import CalamineError, CalamineWorkbook

    try:
        book = CalamineWorkbook.from_filelike(io.BytesIO(data))
        sheets = [book.get_sheet_by_name(name, load_merged_cells=False).to_python() for name in book.sheet_names]
    except CalamineError as error:
        raise ValueError(f"not a readable workbook: {error}") from error
    for rows in sheets:
        if headers := [number for number, row in enumerate(rows[:MOST_TITLE_ROWS]) if is_header(row)]:
            top = max(headers, key=lambda number: sum(cell != "" for cell in rows[number]))
            yield Sheet([_from_cells(str(name), cells) for name, *cells in zip(*rows[top:], strict=True)])


def _from_cells(name: str, cells: list[Any]) -> Column:
    code_of: dict[Any, int] = {}
    codes = np.array([code_of.setdefault(cell, len(code_of)) for cell in cells], dtype=np.intp)
    return Column(name, list(code_of), codes)
