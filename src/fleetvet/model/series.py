"""A series is one metric on one device, with all its repeats."""

from collections.abc import Iterable
from typing import NamedTuple

from fleetvet.model.fleet import Fleet
from fleetvet.model.keys import Key, spell_key


class Series(NamedTuple):
    name: str  # its key without the run
    key: Key
    columns: list[int]  # one per repeat


def series_of(fleet: Fleet, columns: Iterable[int] | None = None) -> list[Series]:
    found: dict[str, Series] = {}
    for column in range(len(fleet.keys)) if columns is None else columns:
        name, key = fleet.keys[column], fleet.parsed[column]
        if key.benchmark and name.rfind("/") > len(key.benchmark):  # it has a run's number
            name = spell_key(key.benchmark, name.rpartition("/")[2])
        if known := found.get(name):
            known.columns.append(column)
        else:
            found[name] = Series(name, key, [column])
    return list(found.values())
