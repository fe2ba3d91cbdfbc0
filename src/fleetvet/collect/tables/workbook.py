"""A workbook's cells, read in a process of their own.

calamine allocates every cell up to a sheet's farthest one, and aborts the process if that allocation fails.
"""

import io
import pickle
import resource
import subprocess
import sys
import zipfile
from contextlib import suppress
from typing import Any

from fleetvet.support.limits import TABLE_FILE, WORKBOOK_CELLS, WORKBOOK_MEMORY, check_unpacking

Rows = list[list[Any]]


def rows_by_sheet(data: bytes) -> list[Rows]:
    """Raises ValueError."""
    done = subprocess.run([sys.executable, "-P", "-m", __name__], input=data, capture_output=True, check=False)
    if not done.returncode:
        sheets: list[Rows] = pickle.loads(done.stdout)
        return sheets
    stderr = done.stderr.decode(errors="replace").strip()
    if "memory allocation" in stderr or "MemoryError" in stderr:
        raise ValueError(f"{WORKBOOK_MEMORY.refusal()}; delete any stray cell far from the table")
    raise ValueError(stderr.rpartition("\n")[2] or f"not a readable workbook: its reader ended with {done.returncode}")


def _read(data: bytes) -> list[Rows]:
    from python_calamine import CalamineWorkbook, CellError

    if data.startswith(b"PK"):
        unpacked = sum(member.file_size for member in zipfile.ZipFile(io.BytesIO(data)).infolist())
        TABLE_FILE.check(unpacked)
        check_unpacking(len(data), unpacked)
    book, sheets, cells = CalamineWorkbook.from_filelike(io.BytesIO(data)), [], 0
    for name in book.sheet_names:
        sheet = book.get_sheet_by_name(name, load_merged_cells=False)
        WORKBOOK_CELLS.check(cells := cells + sheet.height * sheet.width)
        rows: Rows = sheet.to_python(preserve_errors=True)  # or #DIV/0! would be a blank
        for row in (row for row in rows if CellError in map(type, row)):
            row[:] = [cell.value if isinstance(cell, CellError) else cell for cell in row]
        sheets.append(rows)
    return sheets


if __name__ == "__main__":
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    with suppress(ValueError):  # a lower limit holds already
        resource.setrlimit(resource.RLIMIT_DATA, (WORKBOOK_MEMORY.most,) * 2)
    try:
        pickle.dump(_read(sys.stdin.buffer.read()), sys.stdout.buffer)
    except BaseException as error:  # a panic in Rust is no Exception
        cause = WORKBOOK_CELLS.refusal() if "Cell limit" in str(error) else str(error) or repr(error)
        sys.exit(f"not a readable workbook: {cause}")
