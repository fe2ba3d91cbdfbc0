"""The CSV tables of the GPU tools, as printed amid other output or as a spreadsheet saves them."""

import csv
import re
from collections.abc import Iterator
from typing import NamedTuple

from fleetvet.collect.tools.text import quote

_HEADER = re.compile(
    r'\n((?:[ "]*+[a-z_][\w.]*+(?: \[[^\n,;\]]*\])?[ "]*+[,;\t])+[ "]*+[a-z_][^\n]*'
    r"|(?:ecc\.|remapped_rows\.|gpu_recovery_action)[^\n]*)",
    re.IGNORECASE,
)
_COMPLAINT = re.compile("the device handle for |infoROM is corrupted")  # nvidia-smi prints these between its rows


class Table(NamedTuple):
    header: str
    rows: Iterator[dict[str, str]]  # by the columns' names in lower case, without units; a damaged row raises


def tables_in(text: str, has_field: re.Pattern[str]) -> Iterator[Table]:
    """`has_field` finds one of the tool's columns in a header. With --loop, a header comes again within its table."""
    last = None
    for header in _HEADER.finditer(text):
        if header[1] != last and has_field.search(header[1]):
            last = header[1]
            yield Table(last, _rows(text, header, has_field))


def _rows(text: str, header: re.Match[str], has_field: re.Pattern[str]) -> Iterator[dict[str, str]]:
    delimiter = max(",;\t", key=header[1].count)
    names = [name.partition(" [")[0].lower() for name in _cells(header[1], delimiter)]
    for line in _lines_under(text, header, has_field, delimiter):
        if any(cells := _cells(line, delimiter)):
            if len(cells) != len(names) or (names[-1] and not cells[-1]):
                raise ValueError(f"the row {quote(line)} is cut short or damaged")
            yield dict(zip(names, cells, strict=True))


def _lines_under(text: str, header: re.Match[str], has_field: re.Pattern[str], delimiter: str) -> Iterator[str]:
    """Up to the next header, or the next line of other output."""
    start, row_before = header.end() + 1, ""
    while start < len(text):
        end = text.find("\n", start) % (len(text) + 1)
        line = text[start:end]
        if line != header[1] and line.strip() and not _COMPLAINT.search(line):
            if (other := _HEADER.match(text, start - 1)) and has_field.search(other[1]):
                return
            is_cut_row = end >= len(text) - 1 and _begins_like(line, row_before)
            if delimiter in header[1] and delimiter not in line and not is_cut_row:
                return
            yield (row_before := line)
        start = end + 1


def _begins_like(line: str, row: str) -> bool:
    """A shell's prompt after the table does not."""
    return not row or line[0] == row[0] or (line[0] + row[0]).isdecimal()


def _cells(line: str, delimiter: str) -> list[str]:
    try:
        return [" ".join(cell.split()) for cell in next(csv.reader([line], delimiter=delimiter, skipinitialspace=True))]
    except csv.Error as error:
        raise ValueError(f"the row {quote(line)} is damaged: {error}") from error
