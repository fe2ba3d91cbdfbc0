"""A row per node: a few leading fields, then a number per key."""

from collections import defaultdict
from dataclasses import dataclass

import numpy as np
import orjson

from fleetvet.model.fleet import Fleet
from fleetvet.support.arrays import Flags, Floats

Cell = str | bool | int | float | None


@dataclass(frozen=True)
class Table:
    nodes: list[str]
    fields: dict[str, list[Cell]]
    keys: list[str]
    values: Floats  # [node, key]
    is_deviation: Flags  # [key]: shown in percent
    is_judged: Flags  # [key]: rounded where the format is for reading
    violated: Flags | None = None  # [node, key]

    def leading_cells(self) -> list[tuple[Cell, ...]]:
        return list(zip(self.nodes, *self.fields.values(), strict=True))


def raw_table(fleet: Fleet, fields: dict[str, list[Cell]] | None = None) -> Table:
    """The data as it was read. Its text values are the fleet's attributes."""
    texts: dict[str, list[Cell]] = defaultdict(lambda: [None] * len(fleet.nodes))
    keys = set(fleet.keys)
    for item in fleet.attributes:
        if item.name not in keys:
            texts[item.name][fleet.row_of[item.node]] = item.value
    values = fleet.matrix.by_key(range(len(fleet.keys))).T
    plain = np.zeros(len(fleet.keys), dtype=bool)
    return Table(fleet.nodes, (fields or {}) | texts, fleet.keys, values, plain, plain)


def spell_numbers(row: Floats) -> bytes:
    """Format a row as b"1.5,0.0,null". A JSON encoder does it ten times as fast as Python does cell by cell."""
    return orjson.dumps(np.ascontiguousarray(row), option=orjson.OPT_SERIALIZE_NUMPY)[1:-1]


def fill(template: bytes, row: Floats, absent: bytes) -> bytes:
    """`template` has a %s for each number."""
    spelt = spell_numbers(row).split(b",") if len(row) else []
    for index in np.flatnonzero((row == np.rint(row)) | ~np.isfinite(row)).tolist():
        spelt[index] = absent if spelt[index] == b"null" else spelt[index].removesuffix(b".0")
    return template % tuple(spelt)
