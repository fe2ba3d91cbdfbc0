"""The picture of the fabric: leaves by rails, and leaf against leaf."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from statistics import median
from typing import NamedTuple

import numpy as np

from fleetvet.fabric.levels import Limits
from fleetvet.fabric.logged import OUR_TEST, Test, logged_tests
from fleetvet.fabric.search import Search
from fleetvet.fabric.topology import leaves_from
from fleetvet.publish.results import Results
from fleetvet.support.nodesets import fold

MOST_ROWS = 128  # the slowest


class Cell(NamedTuple):
    share: float  # of the usual speed
    verdict: str  # by which it is coloured
    about: str


class Grid(NamedTuple):
    rows: list[str]
    columns: list[str]
    cells: dict[tuple[int, int], Cell]  # by row and column
    left_out: int  # rows


class Picture(NamedTuple):
    test: str
    has_leaves: bool  # else the rows are nodes
    by_rail: Grid
    by_leaf: Grid | None


def picture_of(results: Results) -> Picture | None:
    """Of the test with the most runs."""
    fleet = results.fleet
    tests = logged_tests(fleet, results.diagnosis.peer_group) if any(item.group for item in fleet.evidence) else []
    if not (test := max((one for one in tests if not one.rails[0].is_latency), key=_size, default=None)):
        return None
    search = Search(test.runs, leaves_from(fleet.node_attributes), results.limits)
    if not search.compared:
        return None
    return Picture(test.name, bool(search.leaf_of), _by_rail(test, search), _by_leaf(test, search))


def _size(test: Test) -> int:
    return len(test.runs)


def _by_rail(test: Test, search: Search) -> Grid:
    """A port's figure is its best run, which no partner has spoilt. A leaf shows its slowest port."""
    across = search.crosses[:, None]
    within = search.best_of_node(np.where(across, np.nan, 1 - search.loss))
    shares = np.where(np.isnan(within), search.best_of_node(1 - search.loss), within)
    shares = np.fmax(shares, search.best_of_node(search.speeds / search.full))
    if test.name == OUR_TEST:  # which tries every rail, so a port without a figure carried nothing
        shares = np.where(np.isnan(search.top_speeds), 0, shares)
    names, margin = [rail.name or "all" for rail in test.rails], float(np.nanmedian(search.margin))
    slowest: dict[tuple[str, str], tuple[float, str]] = {}
    for node, own in zip(search.row_of, shares.tolist(), strict=True):
        row = search.leaf_of.get(node, "no leaf") if search.leaf_of else node
        for rail, share in zip(names, own, strict=True):
            if share == share:
                slowest[row, rail] = min(slowest.get((row, rail), (share, node)), (share, node))
    cells = {
        (row, rail): _cell(share, margin, search.limits, f"{node}, {rail}: {share:.0%} of the usual speed")
        for (row, rail), (share, node) in slowest.items()
    }
    return _grid(cells, names)


def _by_leaf(test: Test, search: Search) -> Grid | None:
    """From the runs whose nodes did well elsewhere, on the slowest rail."""
    losses, margin = np.where(search.among_sound, search.loss, np.nan), float(np.nanmedian(search.margin))
    found = defaultdict[tuple[str, ...], dict[int, list[float]]](lambda: defaultdict(list))
    for run, rail in np.argwhere(np.isfinite(losses)).tolist():
        if 1 <= len(leaves := sorted(search.leaves[run])) <= 2:
            found[leaves[0], leaves[-1]][rail].append(1 - losses[run, rail])
    cells = {}
    for (first, second), by_rail in found.items():
        share, rail = min((median(own), rail) for rail, own in by_rail.items())
        where = " on ".join(filter(None, [fold([first, second]), test.rails[rail].name]))
        cells[first, second] = cells[second, first] = _cell(share, margin, search.limits, f"{where}: {share:.0%}")
    return _grid(cells) if any(first != second for first, second in cells) else None


def _cell(share: float, margin: float, limits: Limits, about: str) -> Cell:
    verdict = "pass" if 1 - share < margin else "warn" if 1 - share < limits.fail_from else "fail"
    return Cell(min(share, 1), verdict, about)


def _grid(cells: Mapping[tuple[str, str], Cell], columns: list[str] | None = None) -> Grid:
    """Without `columns`, they are the rows again."""
    lowest = defaultdict[str, float](lambda: 1.0)
    for (row, _), cell in cells.items():
        lowest[row] = min(lowest[row], cell.share)
    rows = sorted(sorted(lowest, key=lowest.__getitem__)[:MOST_ROWS], key=lambda name: (len(name), name))
    row_of, column_of = _places(rows), _places(columns or rows)
    shown = {
        (row_of[row], column_of[column]): cell
        for (row, column), cell in cells.items()
        if row in row_of and column in column_of
    }
    return Grid(rows, columns or rows, shown, len(lowest) - len(rows))


def _places(names: Iterable[str]) -> dict[str, int]:
    return {name: place for place, name in enumerate(names)}
