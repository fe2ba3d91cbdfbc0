"""A row per node: a few leading fields, then a number per key."""

from dataclasses import dataclass

import msgspec
import numpy as np

from fleetvet.fleet import Flags, Fleet, Floats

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
    texts: dict[str, list[Cell]] = {}
    for item in fleet.attributes:
        texts.setdefault(item.name, [None] * len(fleet.nodes))[fleet.row_of[item.node]] = item.value
    texts = {name: cells for name, cells in texts.items() if name not in fleet.keys}
    plain = np.zeros(len(fleet.keys), dtype=bool)
    return Table(fleet.nodes, (fields or {}) | texts, fleet.keys, fleet.values, plain, plain)


def spell_numbers(row: Floats) -> bytes:
    """Such as b"1.5,0,null,". A JSON encoder spells a row ten times as fast as Python spells its cells."""
    return (msgspec.json.encode(row.tolist())[1:-1] + b",").replace(b".0,", b",") if len(row) else b""


def fill(template: bytes, row: Floats, absent: bytes) -> bytes:
    """`template` has a %s for each number."""
    return template % tuple(spell_numbers(row).replace(b"null", absent).split(b",")[:-1])
