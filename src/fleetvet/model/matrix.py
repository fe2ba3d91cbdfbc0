"""A fleet's values by key and node, in memory that follows the number of values.

A key that many nodes have is a row of a dense array. The others are lists of cells, since one node may have 500,000
keys of its own, as the head of a test of all pairs does.
"""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import numpy.typing as npt

from fleetvet.support.arrays import Flags, Floats, Indices, Places
from fleetvet.support.errors import InputError
from fleetvet.support.limits import MATRIX_CELLS
from fleetvet.support.parallel import compute_here

CHUNK_CELLS = 1 << 20
_COMMON_FROM = 1 / 4  # of the nodes
_SEARCHES_KEPT = 16
_FILLED_BY_THREADS = 1 << 22  # cells


class Cells(NamedTuple):
    """Some values, with an item per value in each array."""

    rows: npt.NDArray[Any]
    columns: npt.NDArray[Any]
    values: Floats
    origins: npt.NDArray[np.uint16]  # which of its node's evidence it came from

    def at(self, which: Flags | Indices | slice) -> "Cells":
        return Cells._make(array[which] for array in self)

    def positions(self, which: Flags | slice = slice(None)) -> Iterator[tuple[int, int]]:
        return zip(self.rows[which].tolist(), self.columns[which].tolist(), strict=True)


_NO_CELLS = Cells(np.empty(0, np.int32), np.empty(0, np.int32), np.empty(0), np.empty(0, np.uint16))


@dataclass(frozen=True)
class Matrix:
    """A row is a node and a column a key."""

    slots: Indices  # [column]: its place in `common`, or -1
    common: Floats  # [slot, row]; NaN where the node has no such measurement
    origins: npt.NDArray[np.uint16]  # like `common`. All zeros, and so free, with one file a node
    rare: Cells  # by column, then row

    @property
    def row_count(self) -> int:
        return int(self.common.shape[1])

    def by_key(self, columns: Places, rows: Places | None = None) -> Floats:
        """A copy [column, row], with NaN for what was not measured."""
        columns = np.asarray(columns, dtype=np.intp)
        slots, width = self.slots[columns], self.row_count if rows is None else len(rows)
        if (slots >= 0).all():
            return self.common[slots] if rows is None else self.common[np.ix_(slots, np.asarray(rows, dtype=np.intp))]
        values = _unmeasured(len(columns), width)
        values[slots >= 0] = self.by_key(columns[slots >= 0], rows)
        numbers, places = self._rare_in(columns)
        found_rows = self.rare.rows[places]
        if rows is not None:
            found_rows = renumbering(rows, self.row_count)[found_rows]
            numbers, places, found_rows = (array[found_rows >= 0] for array in (numbers, places, found_rows))
        values[numbers, found_rows] = self.rare.values[places]
        return values

    def packed(self, columns: Places, rows: Flags | None = None) -> Floats:
        """Like `by_key`, for statistics that need not know whose a value is: rare keys take little room."""
        columns = np.asarray(columns, dtype=np.intp)
        if (self.slots[columns] >= 0).any():
            values = self.by_key(columns)
            return values if rows is None else values.compress(rows, axis=1)
        numbers, places = self._rare_in(columns)
        depths = places - self._starts[columns][numbers]
        values = _unmeasured(len(columns), int(depths.max(initial=0)) + 1)
        counts = slice(None) if rows is None else rows[self.rare.rows[places]]
        values[numbers[counts], depths[counts]] = self.rare.values[places[counts]]
        return values

    @cached_property
    def depths(self) -> Indices:
        """Per column, the room that it takes in `packed`."""
        return np.where(self.slots >= 0, self.row_count, np.maximum(np.diff(self._starts), 1))

    def cell(self, row: int, column: int) -> tuple[float, int]:
        """Its value, or NaN, and its origin."""
        if (slot := self.slots[column]) >= 0:
            return float(self.common[slot, row]), int(self.origins[slot, row])
        start, stop = self._starts[column : column + 2]
        place = start + np.searchsorted(self.rare.rows[start:stop], row)
        if place == stop or self.rare.rows[place] != row:
            return np.nan, 0
        return float(self.rare.values[place]), int(self.rare.origins[place])

    def cells(self, columns: Places) -> Cells:
        """What was measured, by row."""
        columns = np.asarray(columns, dtype=np.intp)
        cells = self._common_cells(columns[self.slots[columns] >= 0], 0, self.row_count)
        rare = self.rare.at(self._rare_places(columns))
        if len(rare.rows):
            cells = _joined([cells, rare])
            cells = cells.at(np.lexsort((cells.columns, cells.rows)))
        return cells

    @property
    def chunk_count(self) -> int:
        return len(self._chunk_rows) + -(-len(self.rare.rows) // CHUNK_CELLS)

    def chunk(self, number: int) -> Cells:
        """The chunks together hold all that was measured."""
        starts = self._chunk_rows
        if number < len(starts):
            return self._common_cells(np.flatnonzero(self.slots >= 0), starts[number], starts[number] + starts.step)
        first = (number - len(starts)) * CHUNK_CELLS
        return self.rare.at(slice(first, first + CHUNK_CELLS))

    def chunks(self) -> Iterator[Cells]:
        return map(self.chunk, range(self.chunk_count))

    def holders(self, rows: Places | None = None) -> Indices:
        """Per column, how many of the rows have it."""
        if rows is None or len(rows) == self.row_count:
            measured, counts = self._measured, np.diff(self._starts)
        else:
            measured = self._measured.take(np.asarray(rows, dtype=np.intp), axis=1)
            counts = np.bincount(self.rare.columns[self._rare_of(rows)], minlength=len(self.slots))
        counts[self.slots >= 0] = np.count_nonzero(measured, axis=1)[self.slots[self.slots >= 0]]
        return counts

    def first_holders(self, rows: Indices) -> Indices:
        """Per column, the first of the rows that has it, or `row_count`. `rows` ascend."""
        first, rare = np.full(len(self.slots), self.row_count), self.rare.at(self._rare_of(rows))
        np.minimum.at(first, rare.columns, rare.rows.astype(np.intp))
        measured = self._measured.take(rows, axis=1)
        of_slot = np.where(measured.any(axis=1), rows[measured.argmax(axis=1)], self.row_count)
        first[self.slots >= 0] = of_slot[self.slots[self.slots >= 0]]
        return first

    def has_any(self, columns: Places) -> Flags:
        """Per row."""
        columns = np.asarray(columns, dtype=np.intp)
        slots = self.slots[columns]
        has = np.asarray(self._measured[slots[slots >= 0]].any(axis=0))
        if (slots < 0).any():
            has[self.rare.rows[self._rare_places(columns)]] = True
        return has

    def last_origins(self, columns: Indices) -> Indices:
        """Per row, the highest origin of its cells in the columns, or -1 where it has none."""
        slots = self.slots[columns]
        origins = np.zeros(self.row_count, dtype=np.intp)
        if self._has_origins:
            rare = self.rare.at(self._rare_places(columns))
            origins[:] = self.origins[slots[slots >= 0]].max(axis=0, initial=0)
            np.maximum.at(origins, rare.rows, rare.origins.astype(np.intp))
        return np.where(self.has_any(columns), origins, -1)

    def only_columns(self, kept: Flags) -> "Matrix":
        if kept.all():
            return self
        rare = self.rare.at(kept[self.rare.columns])
        rare = rare._replace(columns=(kept.cumsum(dtype=np.int32) - 1)[rare.columns])
        return replace(self, slots=self.slots[kept], rare=rare)

    @cached_property
    def _measured(self) -> Flags:
        return np.asarray(self.common == self.common)

    @cached_property
    def _has_origins(self) -> bool:
        return bool(self.origins.any() or self.rare.origins.any())

    @cached_property
    def _starts(self) -> Indices:
        """Per column, where its cells begin in `rare`; and where the last ends."""
        return np.searchsorted(self.rare.columns, np.arange(len(self.slots) + 1, dtype=self.rare.columns.dtype))

    @property
    def _chunk_rows(self) -> range:
        return range(0, self.row_count, max(1, CHUNK_CELLS // max(len(self.common), 1)))

    def _rare_in(self, columns: Indices) -> tuple[Indices, Indices]:
        """For each rare cell of the columns: its column's place in `columns`, and its own in `rare`."""
        counts = self._starts[columns + 1] - self._starts[columns]
        return np.repeat(np.arange(len(columns)), counts), self._rare_places(columns)

    def _rare_places(self, columns: Indices) -> Indices:
        starts = self._starts[columns]
        counts = self._starts[columns + 1] - starts
        places = np.repeat(starts - counts.cumsum() + counts, counts)
        places += np.arange(len(places))
        return places

    def _rare_of(self, rows: Places | None) -> Indices | slice:
        if rows is None or len(rows) == self.row_count:
            return slice(None)
        chosen = renumbering(rows, self.row_count) >= 0
        # The checks of one peer group ask in turn, and a search passes over the cells of all groups.
        if (places := self._searched.get(name := chosen.tobytes())) is None:
            if len(self._searched) >= _SEARCHES_KEPT:
                self._searched.clear()
            places = self._searched[name] = np.flatnonzero(chosen[self.rare.rows])
        return places

    @cached_property
    def _searched(self) -> dict[bytes, Indices]:
        return {}

    def _common_cells(self, columns: Indices, start: int, stop: int) -> Cells:
        where = self.slots[columns], slice(start, stop)
        values, origins = self.common[where].T, self.origins[where].T
        measured = ~np.isnan(values)
        rows = np.repeat(np.arange(start, start + len(values)), np.count_nonzero(measured, axis=1))
        return Cells(rows, np.broadcast_to(columns, values.shape)[measured], values[measured], origins[measured])


class Filling:
    """A matrix in the making. Of two values for one cell, the later stays. Threads may fill different cells."""

    def __init__(self, row_count: int, holders: Indices) -> None:
        """`holders` says about how many rows have each column."""
        is_common = holders >= max(_COMMON_FROM * row_count, 1)
        self._slots = np.where(is_common, is_common.cumsum() - 1, -1)
        self._common = _unmeasured(int(is_common.sum()), row_count)
        self._origins = np.zeros(self._common.shape, dtype=np.uint16)
        self._rare: list[Cells] = []

    def put(self, cells: Cells) -> None:
        slots = self._slots[cells.columns]
        if (is_rare := slots < 0).any():
            rare = cells.at(is_rare)
            self._rare.append(rare._replace(rows=rare.rows.astype(np.int32), columns=rare.columns.astype(np.int32)))
            cells, slots = cells.at(~is_rare), slots[~is_rare]
        places = slots * self._common.shape[1] + cells.rows
        self._common.ravel()[places] = cells.values
        if cells.origins.any():
            self._origins.ravel()[places] = cells.origins

    def put_rows(self, rows: Indices, columns: Indices, values: Floats) -> None:
        """All values [row, column] of rows that have one file each; NaN is not measured. `rows` ascend."""
        slots = self._slots[columns]
        if (is_rare := slots < 0).any():
            rare, slots = values.T[is_rare], slots[~is_rare]
            measured, values = ~np.isnan(rare), values[:, ~is_rare]
            own = np.repeat(columns[is_rare].astype(np.int32), np.count_nonzero(measured, axis=1))
            of_rows = np.broadcast_to(rows.astype(np.int32), rare.shape)[measured]
            self._rare.append(Cells(of_rows, own, rare[measured], np.zeros(len(own), dtype=np.uint16)))
        if rows[-1] - rows[0] == len(rows) - 1:
            self._common[slots, rows[0] : rows[-1] + 1] = values.T
        else:
            self._common[slots[:, None], rows] = values.T

    def done(self) -> Matrix:
        fields, self._rare = list(zip(_NO_CELLS, *self._rare, strict=True)), []
        rows, columns = np.concatenate(fields[0]), np.concatenate(fields[1])
        row_count = self._common.shape[1]
        places: npt.NDArray[Any] = columns.astype(np.int32 if len(self._slots) * row_count < 2**31 else np.int64)
        places *= row_count
        places += rows
        # The cells come in long ascending runs, which a stable sort only has to merge.
        order = np.argsort(places, kind="stable")
        places = places[order]
        if not (is_last := np.append(places[1:] != places[:-1], True)[: len(places)]).all():
            order = order[is_last]
        del places, rows, columns
        rare = Cells(*_each(lambda parts: np.concatenate(parts)[order], fields, len(order)))
        return Matrix(self._slots, self._common, self._origins, rare)


def no_values(row_count: int) -> Matrix:
    return Filling(row_count, np.empty(0, dtype=np.intp)).done()


def matrix_of(row_count: int, holders: Indices, chunks: Iterable[Cells]) -> Matrix:
    filling = Filling(row_count, holders)
    for cells in chunks:
        filling.put(cells)
    return filling.done()


def renumbering(kept: Places, count: int) -> Indices:
    """For each of `count` old numbers, its place in `kept`, or -1."""
    numbers = np.full(count, -1)
    numbers[np.asarray(kept, dtype=np.intp)] = np.arange(len(kept))
    return numbers


def _joined(chunks: Iterable[Cells]) -> Cells:
    return Cells(*map(np.concatenate, zip(_NO_CELLS, *chunks, strict=True)))


def _each(function: Callable[[Any], Any], parts: list[Any], cells: int) -> list[Any]:
    """On threads if the arrays are large, since most of the time goes into the system's handing out of memory."""
    return compute_here(function, parts) if cells >= _FILLED_BY_THREADS else list(map(function, parts))


def _unmeasured(key_count: int, row_count: int) -> Floats:
    if key_count * row_count > MATRIX_CELLS.most:
        raise InputError(
            f"{row_count:,} nodes with {key_count:,} metrics exceed the limit of {MATRIX_CELLS.figure} cells"
        )
    values = np.empty((key_count, row_count))
    parts = np.array_split(values, 1 + 2 * values.size // _FILLED_BY_THREADS)
    _each(lambda part: part.fill(np.nan), parts, values.size)
    return values
