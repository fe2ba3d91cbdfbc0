"""The Excel files of `sb result`.

Both kinds repeat the raw data, 2.5 million cells for 1,000 nodes. Libraries that take a cell at a time need many
times longer for that than the whole analysis, so the sheets' XML (ECMA-376, part 1) is written here row by row.
"""

import math
import re
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from html import escape
from itertools import islice
from pathlib import Path
from zipfile import ZIP_DEFLATED, ZipFile

import numpy as np

from fleetvet.diagnose.summaries import RuleRow
from fleetvet.model.fleet import Fleet
from fleetvet.publish.superbench.table import Cell, Table, fill, raw_table, spell_numbers
from fleetvet.support.arrays import Floats
from fleetvet.support.atomic import replacing
from fleetvet.support.errors import InputError
from fleetvet.support.markup import NOT_IN_XML

MOST_COLUMNS = 16_384
MOST_ROWS = 1_048_576
MOST_CELLS = 60_000_000  # keeps a sheet under the 2 GB that a plain zip holds
MOST_CHARACTERS = 32_767  # in a cell

_ROWS_PER_WRITE = 64
_SCHEMAS = "http://schemas.openxmlformats.org"
_MAIN = f'xmlns="{_SCHEMAS}/spreadsheetml/2006/main"'
_RELATIONS = f"{_SCHEMAS}/officeDocument/2006/relationships"
_TYPE = "application/vnd.openxmlformats-officedocument.spreadsheetml"
# Excel escapes a character that XML forbids as _x0007_. In text that already looks like that, it escapes the "_".
_TO_ESCAPE = re.compile(f"{NOT_IN_XML.pattern}|_(?=x[0-9A-Fa-f]{{4}}_)")
# A number's style is 1 for percent, plus 2 for red.
_NUMBER_CELLS = np.array([b'<c s="%d"><v>%%s</v></c>' % style for style in range(4)], dtype=object)
_STYLES = (
    f'<styleSheet {_MAIN}><fonts count="2"><font><sz val="11"/><name val="Calibri"/></font>'
    '<font><sz val="11"/><color rgb="FF9C0006"/><name val="Calibri"/></font></fonts>'
    '<fills count="3"><fill><patternFill patternType="none"/></fill><fill><patternFill patternType="gray125"/></fill>'
    '<fill><patternFill patternType="solid"><fgColor rgb="FFFFC7CE"/></patternFill></fill></fills>'
    '<borders count="1"><border/></borders><cellStyleXfs count="1"><xf/></cellStyleXfs><cellXfs count="4">'
    + "".join(
        f'<xf numFmtId="{10 * percent}" fontId="{red}" fillId="{2 * red}" borderId="0" xfId="0" '
        'applyNumberFormat="1" applyFont="1" applyFill="1"/>'
        for red in (0, 1)
        for percent in (0, 1)
    )
    + '</cellXfs><cellStyles count="1"><cellStyle name="Normal" xfId="0" builtinId="0"/></cellStyles></styleSheet>'
)


def raw_sheet(fleet: Fleet) -> Iterator[bytes]:
    _check_size(len(fleet.nodes) + 1, len(fleet.keys) + 1)  # before a table that large is made
    return table_sheet(raw_table(fleet))


def table_sheet(table: Table) -> Iterator[bytes]:
    header = [None, *table.fields, *table.keys]
    _check_size(len(table.nodes) + 1, len(header))
    yield _row(header)
    for number, (cells, row) in enumerate(zip(table.leading_cells(), table.values, strict=True)):
        if table.violated is None:
            numbers = _plain_cells(row)
        else:
            template = b"".join(_NUMBER_CELLS[table.is_deviation + 2 * table.violated[number]].tolist())
            numbers = fill(template, row, b"null")
        yield _row(cells, numbers if np.isfinite(row).all() else numbers.replace(b"<v>null</v>", b""))


def summary_sheet(rows: Sequence[RuleRow]) -> Iterator[bytes]:
    _check_size(len(rows), 4)
    text_cell = cache(_cell)
    for _, category, metric, statistic, value in rows:
        yield f"<row>{text_cell(category)}{text_cell(metric)}{text_cell(statistic)}{_cell(value)}</row>".encode()


def write_workbook(path: Path, sheets: dict[str, Iterator[bytes]]) -> None:
    numbered = list(enumerate(sheets, 1))
    parts = {f"worksheets/sheet{number}.xml": "worksheet" for number, _ in numbered} | {"styles.xml": "styles"}
    types = "".join(
        f'<Override PartName="/xl/{part}" ContentType="{_TYPE}.{kind}+xml"/>' for part, kind in parts.items()
    )
    listed = "".join(f'<sheet name="{name}" sheetId="{number}" r:id="rId{number}"/>' for number, name in numbered)
    with replacing(path) as partial, ZipFile(partial, "w", ZIP_DEFLATED, compresslevel=1) as book:
        book.writestr(
            "[Content_Types].xml",
            f'<Types xmlns="{_SCHEMAS}/package/2006/content-types">'
            '<Default Extension="rels" ContentType="application/vnd.openxmlformats-package.relationships+xml"/>'
            '<Default Extension="xml" ContentType="application/xml"/>'
            f'<Override PartName="/xl/workbook.xml" ContentType="{_TYPE}.sheet.main+xml"/>{types}</Types>',
        )
        book.writestr("_rels/.rels", _relations({"xl/workbook.xml": "officeDocument"}))
        book.writestr("xl/_rels/workbook.xml.rels", _relations(parts))
        book.writestr(
            "xl/workbook.xml", f'<workbook {_MAIN} xmlns:r="{_RELATIONS}"><sheets>{listed}</sheets></workbook>'
        )
        book.writestr("xl/styles.xml", _STYLES)
        for part, rows in zip(parts, sheets.values(), strict=False):
            _write_sheet(book, f"xl/{part}", rows)


def _write_sheet(book: ZipFile, part: str, rows: Iterator[bytes]) -> None:
    # Deflating takes twice as long as formatting and releases the GIL, so it gets its own thread.
    with book.open(part, "w") as stream, ThreadPoolExecutor(1) as deflater:
        written = deflater.submit(stream.write, f"<worksheet {_MAIN}><sheetData>".encode())
        while batch := b"".join(islice(rows, _ROWS_PER_WRITE)):
            written.result()
            written = deflater.submit(stream.write, batch)
        written.result()
        stream.write(b"</sheetData></worksheet>")


def _relations(parts: dict[str, str]) -> str:
    relations = "".join(
        f'<Relationship Id="rId{number}" Type="{_RELATIONS}/{kind}" Target="{part}"/>'
        for number, (part, kind) in enumerate(parts.items(), 1)
    )
    return f'<Relationships xmlns="{_SCHEMAS}/package/2006/relationships">{relations}</Relationships>'


def _check_size(rows: int, columns: int) -> None:
    if rows > MOST_ROWS or columns > MOST_COLUMNS or rows * columns > MOST_CELLS:
        raise InputError(f"{rows:,} rows of {columns:,} columns do not fit an Excel sheet; choose another format")


def _row(cells: Iterable[Cell], numbers: bytes = b"") -> bytes:
    return b"<row>%b%b</row>" % ("".join(map(_cell, cells)).encode(), numbers)


def _plain_cells(row: Floats) -> bytes:
    return b"<c><v>%b</v></c>" % spell_numbers(row).replace(b",", b"</v></c><c><v>") if len(row) else b""


def _cell(cell: Cell) -> str:
    """Text is an inline string, which is never read as a formula."""
    if isinstance(cell, str):
        text = cell if len(cell) <= MOST_CHARACTERS else cell[: MOST_CHARACTERS - 3] + "..."
        text = _TO_ESCAPE.sub(lambda found: f"_x{ord(found[0]):04X}_", escape(text, quote=False))
        return f'<c t="inlineStr"><is><t xml:space="preserve">{text}</t></is></c>'
    if isinstance(cell, bool):
        return f'<c t="b"><v>{cell:d}</v></c>'
    return "<c/>" if cell is None or not math.isfinite(cell) else f"<c><v>{cell}</v></c>"
