"""A table's columns, read from any format, and the numbers in them."""

import csv
import io
import math
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import partial
from itertools import islice
from typing import Any, NamedTuple

import numpy as np

from fleetvet.collect.tables import NODE_COLUMNS, plain
from fleetvet.support.arrays import Floats, Indices, numbering, numbers_of
from fleetvet.support.limits import LINE, MIB, TABLE_CELLS, TABLE_COLUMNS, TABLE_FILE, check_unpacking

MOST_TITLE_ROWS = 30
MOST_WORDINGS = 50  # in a column that only its cells show to be one of outcomes
_DELIMITERS = ",;\t|"
_BLANKS = {"", "-", "na", "n/a", "nan", "null", "none"}
_DECIMAL_COMMA = re.compile(r"[-+]?[0-9]+,[0-9]+([eE][-+]?[0-9]+)?")
_GROUPED = re.compile(r"[-+]?[1-9][0-9]{0,2}([,.'\s][0-9]{3})+([.,][0-9]+)?")
_CLOCK_DURATION = re.compile(r"(?:([0-9]+)-)?(?:([0-9]+):)?([0-9]+):([0-9]{2}(?:\.[0-9]+)?)")
_SPELT_DURATION = re.compile(r"(?:([0-9]+)d ?)?(?:([0-9]+)h ?)?(?:([0-9]+)m(?:in)? ?)?(?:([0-9]+(?:\.[0-9]+)?) ?s)?")


class Column(NamedTuple):
    name: str
    cells: Sequence[Any]  # the distinct ones: text, numbers or None. Those of a column of figures may repeat
    codes: Indices  # per row, the index of its cell

    @property
    def has_many_figures(self) -> bool:
        return isinstance(self.cells, _ArrowCells) and self.cells.numbers is not None

    def texts(self) -> list[str]:
        """`cells` as text. A spreadsheet holds rack 12 as 12.0."""
        return ["" if cell is None else _text_of(cell) for cell in self.cells]


class _ArrowCells(Sequence[Any]):
    """Cells that become Python objects only when needed: a column of figures may have millions."""

    def __init__(self, array: Any, numbers: Floats | None = None) -> None:
        self._array, self.numbers = array, numbers

    def __len__(self) -> int:
        return len(self._array)

    def __getitem__(self, index: Any) -> Any:
        return self._array[index].as_py()

    def __iter__(self) -> Iterator[Any]:
        yield from self._array.to_pylist()

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Floats:
        numbers = _arrow_numbers(self._array) if self.numbers is None else self.numbers
        return np.array(list(self), dtype=np.float64) if numbers is None else numbers


def _arrow_numbers(cells: Any) -> Floats | None:
    """NaN for an empty cell. None if Arrow cannot read one: Python also reads numbers with spaces around them."""
    import pyarrow.compute as pc

    if cells.type not in ("string", "large_string", "double") or (cells.null_count and cells.type != "double"):
        return None
    is_filled = cells.is_valid() if cells.type == "double" else pc.binary_length(cells).cast("bool")
    with suppress(ValueError):
        if is_filled.true_count == len(cells):
            return np.asarray(np.from_dlpack(cells.cast("double")), dtype=np.float64)
        numbers = np.full(len(cells), np.nan)
        numbers[np.from_dlpack(is_filled.cast("uint8")).view(bool)] = np.from_dlpack(
            cells.filter(is_filled).cast("double")
        )
        return numbers
    return None


def _names_figures(name: str) -> bool:
    return "/" in name or plain(name) == "value"


class Sheet(NamedTuple):
    columns: list[Column]
    semicolons: bool = False  # which is how CSV is saved where the comma is the decimal mark


def _text_of(cell: Any) -> str:
    return str(int(cell) if isinstance(cell, float) and cell.is_integer() else cell).strip().strip('"')


def is_blank(cell: object) -> bool:
    return str(cell).strip().lower() in _BLANKS


def is_header(cells: Sequence[object]) -> bool:
    names = set(map(plain, cells))
    return not names.isdisjoint(NODE_COLUMNS) or names >= {"metric", "value"}


def sheets_in(data: bytes, name: str) -> list[Sheet]:
    """The file's sheets that have a known header. Raises ValueError."""
    if data.startswith(b"PAR1") or name.lower().endswith(".parquet"):
        return list(_parquet(data))
    return list(_workbook(data) if data.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0")) else _delimited(data))


def _delimited(data: bytes) -> Iterator[Sheet]:
    lines = io.TextIOWrapper(io.BytesIO(data), "utf-8-sig", errors="replace")
    headers = [
        (number, line)
        for number, line in enumerate(islice(iter(partial(lines.readline, LINE.most + 1), ""), MOST_TITLE_ROWS))
        if is_header(re.split(f"[{_DELIMITERS}]", line))
    ]
    if not headers:
        return
    import pyarrow
    import pyarrow.csv

    # A title such as "Host,login1" can look like a header, but is narrower.
    above, header = max(headers, key=lambda pair: len(re.findall(f"[^{_DELIMITERS}\n]+", pair[1])))
    LINE.check(len(header))
    unquoted = re.sub(r'"[^"]*"|\([^()]*\)', "", header)
    delimiter = max(_DELIMITERS, key=unquoted.count)
    TABLE_COLUMNS.check(header.count(delimiter) + 1)
    TABLE_CELLS.check(_marks_in(data, delimiter) if len(data) > TABLE_CELLS.most else 0)
    try:
        names = next(csv.reader([header], delimiter=delimiter, skipinitialspace=True))
    except csv.Error as error:
        raise ValueError(f"its header is damaged: {error}") from error
    numbered = [str(number) for number in range(len(names))]
    # Labels repeat, and so take little room in a dictionary.
    labels = pyarrow.dictionary(pyarrow.int32(), pyarrow.string())
    kinds = {
        number: pyarrow.string() if _names_figures(name) else labels
        for number, name in zip(numbered, names, strict=True)
    }
    try:
        table = pyarrow.csv.read_csv(
            pyarrow.BufferReader(data if data.endswith(b"\n") else data + b"\n"),
            pyarrow.csv.ReadOptions(use_threads=False, block_size=1 << 24, skip_rows=above + 1, column_names=numbered),
            pyarrow.csv.ParseOptions(delimiter=delimiter, newlines_in_values=True, invalid_row_handler=_skip_if_blank),
            pyarrow.csv.ConvertOptions(column_types=kinds),
        )
    except pyarrow.ArrowException as error:
        raise ValueError(f"{error}{'; save the table as CSV UTF-8' * ('UTF8' in str(error))}") from error
    if len(table) and table.column(numbered[-1])[-1].as_py().endswith("\n") and data.count(b'"') % 2:
        raise ValueError(f"a quote in row {len(table)} below the header never closes")
    yield Sheet(list(map(_from_arrow, names, table.columns)), delimiter == ";")


def _marks_in(data: bytes, delimiter: str) -> int:
    """Delimiters and line feeds. numpy counts them four times as fast as `bytes.count`."""
    blocks = np.split(np.frombuffer(data, np.uint8), range(MIB // 4, len(data), MIB // 4))
    return sum(int(np.count_nonzero(block == ord(mark))) for block in blocks for mark in (delimiter, "\n"))


def _skip_if_blank(row: Any) -> str:
    return "error" if row.text.strip(f" {_DELIMITERS}") else "skip"


def _parquet(data: bytes) -> Iterator[Sheet]:
    import pyarrow
    from pyarrow.parquet import ParquetFile

    try:
        file = ParquetFile(pyarrow.BufferReader(data))
        if is_header(file.schema_arrow.names):
            meta = file.metadata
            groups = [meta.row_group(number) for number in range(meta.num_row_groups)]
            TABLE_COLUMNS.check(meta.num_columns)
            TABLE_CELLS.check(sum(group.num_rows for group in groups) * meta.num_columns)
            TABLE_FILE.check(unpacked := sum(group.total_byte_size for group in groups))
            check_unpacking(len(data), unpacked)
            flat = [field.name for field in file.schema_arrow if not pyarrow.types.is_nested(field.type)]
            file = ParquetFile(pyarrow.BufferReader(data), metadata=meta, read_dictionary=_text_columns(file, groups))
            table = file.read(flat, use_threads=False)
            yield Sheet(list(map(_from_arrow, table.column_names, table.columns)))
    except pyarrow.ArrowException as error:
        raise ValueError(str(error)) from error


def _text_columns(file: Any, groups: list[Any]) -> list[int]:
    """The columns to read as dictionaries, so that a long text that every row repeats is held only once."""
    return [
        number
        for number, column in enumerate(file.schema)
        if column.physical_type == "BYTE_ARRAY"
        # Arrow cannot read DELTA encodings into a dictionary.
        and not any(name.startswith("DELTA") for group in groups for name in group.column(number).encodings)
    ]


def _from_arrow(name: str, cells: Any) -> Column:
    if not len(cells):
        return Column(name, [], np.empty(0, np.intp))
    encoded = cells.chunk(0) if cells.num_chunks == 1 else cells.combine_chunks()
    if hasattr(encoded, "dictionary"):
        # Its indices may be null, and its dictionary may hold what no row has.
        used = encoded.indices.dictionary_encode(null_encoding="encode")
        distinct, codes = encoded.dictionary.take(used.dictionary), used.indices
    elif (
        _names_figures(name)
        and len(encoded[: 4 * MOST_WORDINGS].unique()) > MOST_WORDINGS
        and (numbers := _arrow_numbers(encoded)) is not None
    ):
        # Few figures repeat, and finding those takes longer than all the rest.
        return Column(name, _ArrowCells(encoded, numbers), np.arange(len(encoded)))
    else:
        encoded = encoded.dictionary_encode(null_encoding="encode")
        distinct, codes = encoded.dictionary, encoded.indices
    return Column(name, _ArrowCells(distinct), np.from_dlpack(codes).astype(np.intp))


def _workbook(data: bytes) -> Iterator[Sheet]:
    from fleetvet.collect.tables.workbook import rows_by_sheet

    for rows in rows_by_sheet(data):
        if headers := [number for number, row in enumerate(rows[:MOST_TITLE_ROWS]) if is_header(row)]:
            top = max(headers, key=lambda number: sum(cell != "" for cell in rows[number]))
            yield Sheet([_from_cells(str(name), cells) for name, *cells in zip(*rows[top:], strict=True)])


def _from_cells(name: str, cells: list[Any]) -> Column:
    code_of = numbering()
    codes = numbers_of(cells, code_of)
    return Column(name, list(code_of), codes)


def numbers_in(column: Column, semicolons: bool) -> Floats:
    """A number per distinct cell: NaN for a blank, infinity for other text. Raises ValueError if one is ambiguous."""
    with suppress(TypeError, ValueError):
        return np.asarray(column.cells, dtype=np.float64)
    texts = column.texts()
    commas = list(filter(_DECIMAL_COMMA.fullmatch, texts))
    ambiguous = [text for text in texts if _GROUPED.fullmatch(text) and math.isinf(_number(text.replace(",", ".")))]
    if commas and not semicolons and all(map(_GROUPED.fullmatch, commas)):
        ambiguous += commas
    elif commas:
        ambiguous += [text for text in column.cells if isinstance(text, str) and _has_decimal_point(text)]
    if ambiguous:
        raise ValueError(
            f"{ambiguous[0]!r} in column {column.name.strip()} is ambiguous: write the numbers with one kind of "
            "decimal mark and no thousands separator"
        )
    return np.array([_number(text.replace(",", ".")) for text in texts], dtype=np.float64)


def durations_in(column: Column) -> Floats:
    """Seconds per distinct cell, for times such as Slurm's 1-02:03:04 and the shell's 2m3.5s. Else as `numbers_in`."""

    def seconds(text: str) -> float:
        if not text or not (found := _CLOCK_DURATION.fullmatch(text) or _SPELT_DURATION.fullmatch(text)):
            return _number(text)
        return sum(float(part) * unit for part, unit in zip(found.groups("0"), (86400, 3600, 60, 1), strict=True))

    return np.array(list(map(seconds, column.texts())), dtype=np.float64)


def _has_decimal_point(text: str) -> bool:
    return "." in text and math.isfinite(_number(text))


def _number(text: str) -> float:
    try:
        return float(text)
    except ValueError:
        return math.nan if text.lower() in _BLANKS else math.inf
