"""Rows, saved as each kind of table."""

import csv
import io

import openpyxl
import pyarrow
import pyarrow.parquet
from checked import checked


def as_csv(rows, **dialect):
    csv.writer(text := io.StringIO(), **{"lineterminator": "\n"} | dialect).writerows(rows)
    return text.getvalue()


def as_workbook(rows):
    book = openpyxl.Workbook()
    book.active.append(["Notes"])
    sheet = book.create_sheet()
    for row in [["Burn-in"], [], *rows]:
        sheet.append(row)
    book.save(data := io.BytesIO())
    return data.getvalue()


def as_parquet(rows):
    table = pyarrow.table({name: list(cells) for name, *cells in zip(*rows, strict=True)})
    pyarrow.parquet.write_table(table.set_column(0, rows[0][0], table[0].dictionary_encode()), data := io.BytesIO())
    return data.getvalue()


def read(folder, content, name="table.csv"):
    (folder / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return checked(folder / name)
