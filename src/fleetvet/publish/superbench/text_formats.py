"""The Markdown, HTML, JSON and JSON Lines files of `sb result`."""

import json
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from html import escape
from typing import NamedTuple

import numpy as np

from fleetvet.diagnose.summaries import RuleRow
from fleetvet.publish.superbench.table import Cell, Table, fill
from fleetvet.support.markup import markdown_head, markdown_text
from fleetvet.support.statistics import to_places

ABSENT = "N/A"
_JSON_NAMES = {
    "Accept": "diagnosis/accept",
    "Number Of Issues": "diagnosis/issue_num",
    "Category": "diagnosis/category",
    "Defective Details": "diagnosis/issue_details",
}


class Page(NamedTuple):
    """The markup of a table in Markdown or HTML."""

    text: Callable[[str], str]
    head: Callable[[list[str]], str]
    heading: str
    row_start: str
    between: str
    row_end: str
    table_end: str


def _html_head(header: list[str]) -> str:
    cells = "".join(f"<th>{_html_text(name)}</th>" for name in header)
    return f"<table>\n<thead>\n<tr>{cells}</tr>\n</thead>\n<tbody>\n"


def _html_text(text: str) -> str:
    return escape(text).encode("ascii", "xmlcharrefreplace").decode()  # the fragment declares no encoding


PAGES = {
    "md": Page(markdown_text, markdown_head, "## {}\n", "| ", " | ", " |\n", "\n"),
    "html": Page(
        _html_text, _html_head, "<h2>{}</h2>\n", "<tr><td>", "</td><td>", "</td></tr>\n", "</tbody></table>\n"
    ),
}


def by_category(rows: Sequence[RuleRow], places: int) -> dict[str, list[RuleRow]]:
    """Group the rows by category, and round their values unless `places` is 0."""
    values = np.array([row.value for row in rows], dtype=np.float64)
    categories = defaultdict(list)
    for row, value in zip(rows, (to_places(values, places) if places else values).tolist(), strict=True):
        categories[row.category].append(RuleRow(*row[:-1], None if row.value is None else value))
    return categories


def summary_page(rows: Sequence[RuleRow], page: Page, places: int) -> str:
    names = {metric: page.text(metric) for metric in {row.metric for row in rows}}
    parts = []
    for category, members in by_category(rows, places).items():
        parts += [page.heading.format(page.text(category)), page.head(["metric", "statistics", "values"])]
        lines = ((names[row.metric], row.statistic, "" if row.value is None else str(row.value)) for row in members)
        parts += [page.row_start + page.between.join(cells) + page.row_end for cells in lines]
        parts.append(page.table_end)
    return "".join(parts)


def table_text(table: Table, file_format: str, places: int) -> Iterator[bytes]:
    if file_format in PAGES:
        return _table_page(table, PAGES[file_format], places)
    return _table_json(table) if file_format == "json" else _table_jsonl(table)


def _table_page(table: Table, page: Page, places: int) -> Iterator[bytes]:
    if not table.nodes:
        return
    yield page.head(["index", *table.fields, *table.keys]).encode()
    values = table.values * np.where(table.is_deviation, 100, 1)
    if places:
        values[:, table.is_judged] = to_places(values[:, table.is_judged], places)
    template = "".join(page.between + ("%s%%" if percent else "%s") for percent in table.is_deviation).encode()
    absent = ABSENT.encode()
    for cells, row in zip(table.leading_cells(), values, strict=True):
        leading = page.between.join(page.text(ABSENT if cell is None else str(cell)) for cell in cells)
        numbers = fill(template, row, absent).replace(absent + b"%", absent)
        yield (page.row_start + leading).encode() + numbers + page.row_end.encode()
    yield page.table_end.encode()


def _table_jsonl(table: Table) -> Iterator[bytes]:
    for node, (fields, numbers) in zip(table.nodes, _members(table, list(table.fields), ", "), strict=True):
        yield b'{%b%b, "index": %b}\n' % (fields.removeprefix(b", "), numbers, json.dumps(node).encode())


def _table_json(table: Table) -> Iterator[bytes]:
    members = _members(table, [_JSON_NAMES.get(name, name) for name in table.fields], ",\n        ")
    yield b"["
    for row, (node, (fields, numbers)) in enumerate(zip(table.nodes, members, strict=True)):
        comma = b"," if row else b""
        yield b'%b\n    {\n        "index": %b%b%b\n    }' % (comma, json.dumps(node).encode(), fields, numbers)
    yield b"\n]\n"


def _members(table: Table, names: list[str], separator: str) -> Iterable[tuple[bytes, bytes]]:
    """Per node, its fields and its numbers as JSON members, each after a separator."""
    template = "".join(f"{separator}{json.dumps(key).replace('%', '%%')}: %s" for key in table.keys).encode()
    for (_, *cells), row in zip(table.leading_cells(), table.values, strict=True):
        named = zip(names, cells, strict=True)
        fields = "".join(f"{separator}{json.dumps(name)}: {_json(cell)}" for name, cell in named)
        yield fields.encode(), fill(template, row, _json(None).encode())


def _json(cell: Cell) -> str:
    return json.dumps(ABSENT if cell is None else cell)
