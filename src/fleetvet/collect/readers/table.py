"""Tables of any benchmark's figures, or of the nodes' attributes."""

import math
import re
from dataclasses import replace
from functools import partial

from fleetvet.collect.files import File
from fleetvet.collect.leftovers import is_foreign, leftover
from fleetvet.collect.readers import tool_logs
from fleetvet.collect.reading import Reader, Reading
from fleetvet.collect.tables import NODE_COLUMNS, plain
from fleetvet.collect.vetting import vetted
from fleetvet.support.limits import TABLE_FILE

_NAME = "|".join([*NODE_COLUMNS, "metric"]).replace("_", "[ _-]").encode()
_HEADER = re.compile(
    rb'(?:[^\r\n]*[\r\n]){0,30}?(?![ \t]*["\']?[{\[#])'
    rb'(?:[^\r\n]*[,;\t] *"?(?:%s) *"?[,;\t\r\n]| *"?(?:%s) *"?[,;\t][^\r\n])' % (_NAME, _NAME),
    re.IGNORECASE,
)
_STEMS, _HEADER_LINES = {name[:4] for name in _NAME.split(b"|")}, 31
# Columns that only our own exports and stores have.
_OUR_OWN = (
    {"verdict", "peer_group"},
    {"verdict", "since"},
    {"check", "severity"},
    {"evidence_id"},
    {"run", "track"},
    {"run", "device_kind"},
)


def _recognises(head: bytes) -> object:
    if head.startswith(b"PAR1"):
        return True
    if head.lstrip()[:1] in b"{[<":
        return False
    first_lines = b"\n".join(head.split(b"\n", _HEADER_LINES)[:_HEADER_LINES]).lower()
    return any(map(first_lines.__contains__, _STEMS)) and _HEADER.match(head)  # the first test is far quicker


def _read(file: File, as_of: float = math.inf) -> list[Reading]:
    from fleetvet.collect.tables.readings import read_sheet
    from fleetvet.collect.tables.sheets import sheets_in

    may_be_table = not is_foreign(file) or file.name == "verdicts.csv"  # its columns tell whether that one is ours
    sheets = sheets_in(file.read(limit=TABLE_FILE), file.name) if may_be_table else []
    if not sheets:
        return list(tool_logs.READER.read(file))  # nvidia-smi writes CSV too
    names = [{plain(column.name) for column in sheet.columns} for sheet in sheets]
    if any(columns <= own for own in names for columns in _OUR_OWN):
        return [leftover(file)]
    readings = [reading for sheet in sheets for reading in read_sheet(file, sheet, as_of)]
    if not readings:
        raise ValueError("the table has no rows")
    return readings


READER = Reader(
    "table",
    _recognises,
    _read,
    usual_path=re.compile(r"\.(csv|tsv|parquet|xlsx|xlsm|xls|ods)\Z", re.IGNORECASE),
    repeatable=True,
)


def as_of(seconds: float) -> Reader:
    """The reader for a past time, at which a table's later rows did not exist."""
    return vetted(replace(READER, read=partial(_read, as_of=seconds)))
