"""What a table's rows show by themselves: cells that cannot be read, outcomes that are no pass, and errors."""

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from fleetvet.collect.files import File
from fleetvet.collect.outcomes import Count, Outcome, count_named, outcome_finding, outcome_of, severity_of_count
from fleetvet.collect.reading import bad_evidence
from fleetvet.collect.tables.sheets import Column
from fleetvet.collect.tables.times import RowTimes
from fleetvet.model.keys import parse_key
from fleetvet.records import Finding
from fleetvet.support.arrays import Floats, Indices


class Figures(NamedTuple):
    """One column of numbers, with each row's metric."""

    column: Column
    numbers: Floats  # per distinct cell
    metric: Column
    outcomes: Sequence[Outcome] = ()  # per distinct cell, if the numbers stand for outcomes


class Grid(NamedTuple):
    figures: list[Figures]
    values: Floats  # [row, figure]; NaN for a blank, and infinity for other text
    keys: list[str]
    key_of: Indices  # [row, figure]


def findings_by_row(file: File, grid: Grid, times: RowTimes | None) -> Callable[[str, Indices], list[Finding]]:
    """A function from a node and its rows to their findings: for each key and severity, the first."""
    counts = _counts(grid)
    is_count = np.zeros(len(grid.keys), dtype=bool)
    is_count[list(counts)] = True
    notable, counting = np.isinf(grid.values), is_count[grid.key_of]
    notable[counting] |= np.abs(grid.values[counting]) >= 1
    for number, figures in enumerate(grid.figures):
        if figures.outcomes:
            notable[:, number] = np.isin(figures.outcomes, ("fail", "unknown", "warn"))[figures.column.codes]

    is_any_notable = notable.any()

    def place(row: int) -> str:
        return f"{file.name}, row {row + 1} below the header"

    def unread(node: str, row: int, column: Column, kind: str) -> Finding:
        message = f"{place(row)}: {_cell(column, row)!r} in column {column.name.strip()} is not a {kind}"
        return bad_evidence(node, message, "Correct the table, or repeat the benchmark.")

    def of_cell(node: str, row: int, number: int) -> Iterator[Finding]:
        figures, value, code = grid.figures[number], float(grid.values[row, number]), int(grid.key_of[row, number])
        column, key = figures.column, grid.keys[code]
        name = column.name if figures.outcomes or len(figures.metric.cells) == 1 else _cell(figures.metric, row)
        said = f"{place(row)}: its {name.strip()} is {_cell(column, row)}"
        if figures.outcomes:
            if (outcome := figures.outcomes[column.codes[row]]) in ("fail", "unknown", "warn"):
                yield outcome_finding(node, outcome, said + ", which is no known success" * (outcome == "unknown"), key)
        elif not np.isinf(value):
            if severity := severity_of_count(counts[code][0], value, counts[code][1]):
                yield outcome_finding(node, severity, said, key, value, good=0)
        elif (cell := _cell(column, row).lower()).startswith("fail") and outcome_of(cell, "outcome") == "fail":
            yield outcome_finding(node, "fail", said, key, good=0)
        else:
            yield unread(node, row, column, "number")

    def of_rows(node: str, rows: Indices) -> list[Finding]:
        cells = np.argwhere(notable[rows]).tolist() if is_any_notable else []
        found = [one for index, number in cells for one in of_cell(node, rows[index], number)]
        if times:
            found += [unread(node, row, times.column, "date") for row in rows[np.isinf(times.seconds[rows])][:1]]
        first = {(one.severity, one.metric, one.device): one for one in reversed(found)}
        return list(reversed(first.values()))

    return of_rows


def _counts(grid: Grid) -> dict[int, tuple[Count, float]]:
    """By key that counts errors or holds an exit code: its kind, and the table's median."""
    kinds = {code: kind for code, key in enumerate(grid.keys) if (kind := count_named(parse_key(key).metric))}
    if not kinds:
        return {}
    cells = np.isin(grid.key_of, list(kinds)) & np.isfinite(grid.values)
    codes, values = grid.key_of[cells], grid.values[cells]
    order = np.lexsort((values, codes))
    present, starts, sizes = np.unique(codes[order], return_index=True, return_counts=True)
    medians = values[order][starts + (sizes - 1) // 2]
    return {code: (kinds[code], median) for code, median in zip(present.tolist(), medians.tolist(), strict=True)}


def _cell(column: Column, row: int) -> str:
    return str(column.cells[column.codes[row]]).strip()[:80]
