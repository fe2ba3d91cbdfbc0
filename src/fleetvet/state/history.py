"""Nodes or a device over time. It reads a few small tables a run, and imports neither pandas nor Dask, to be quick."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from datetime import datetime
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa

from fleetvet.model.incidents import State, as_identity, time_at
from fleetvet.records import IDENTITIES, Verdict
from fleetvet.store.files import Damaged
from fleetvet.store.store import Store, time_of
from fleetvet.support.arrays import Indices
from fleetvet.support.errors import InputError, suggest

_THREADS = 4
_SCORE_TEXTS = ["node", "benchmark", "part", "device_kind", "reference"]

Row = dict[str, Any]
Places = Mapping[str, tuple[str, int | None]]  # by a node's name in one run: what was asked for, and which device


@dataclass
class Night:
    as_of: datetime
    node: str  # its name then
    verdict: Verdict | None = None  # None where the run's verdicts cannot be read
    measured_at: datetime | None = None
    findings: list[Row] = field(default_factory=list)
    worst: Row | None = None  # its largest loss: benchmark, part, device_kind, device and score
    damage: str = ""  # why the rest cannot be read


def history_of(store: Store, runs: list[str], state: State, names: list[str], last: int) -> dict[str, list[Night]]:
    """The last runs of each node, or of a device with that UUID or serial; oldest first."""
    known = {identity.value for node in state.nodes.values() for identity in node.identities}
    known |= {value for event in state.events for value in event.identities}
    nodes = [name for name in names if name in state.nodes or as_identity(name) not in known]
    places = {former: (name, None) for name in nodes for former in (*state.node(name).former_names, name)}
    found = _search(store, runs, nodes, last, lambda _run: places)
    devices = [name for name in names if name not in found]
    found |= _search(store, runs, devices, last, partial(_places_of_devices, store, devices))
    for name in names:
        if not any(night.verdict for night in found.get(name, ())):
            if name in found:
                raise InputError(f"no run that can be read has a node named {name}; {found[name][-1].damage}")
            if not (others := list(state.nodes)) and runs:
                others = store.read_table(f"runs/{runs[-1]}/verdicts.parquet", ["node"])["node"].to_pylist()
            raise InputError(f"{store.url}: no run has a node or a serial {name}{suggest(name, others)}")
    return {name: found[name][::-1] for name in names}


def _search(
    store: Store, runs: list[str], names: list[str], last: int, places_in: Callable[[str], Places]
) -> dict[str, list[Night]]:
    found = defaultdict[str, list[Night]](list)
    with ThreadPoolExecutor(_THREADS) as pool:
        for nights in pool.map(lambda run: _nights(store, run, places_in(run)), reversed(runs) if names else ()):
            for name, night in nights.items():
                found[name] += [night][: last - len(found[name])]
            if all(len(found.get(name, ())) == last for name in names):
                break
        pool.shutdown(cancel_futures=True)
    return dict(found)


def _places_of_devices(store: Store, names: list[str], run: str) -> Places:
    wanted = {as_identity(name): name for name in names}
    try:
        table = store.read_table(f"runs/{run}/attributes.parquet", ["node", "name", "value", "device"], ["value"])
    except Damaged:
        return {}
    texts = [text for text in table["value"].combine_chunks().dictionary.to_pylist() if as_identity(text) in wanted]
    rows = [_row(table, place) for place in _places_of(texts, table["value"]).tolist()]
    rows = [row for row in rows if row["name"] in IDENTITIES]
    return {row["node"]: (wanted[as_identity(row["value"])], row["device"]) for row in rows}


def _nights(store: Store, run: str, places: Places) -> dict[str, Night]:
    def read(name: str, columns: list[str] | None, categories: list[str]) -> Iterator[Row]:
        table = store.read_table(path := f"runs/{run}/{name}.parquet", columns, categories)
        with store.reading(path):
            own = _places_of(places, table["node"])
            if name == "verdicts":  # as a number: Arrow's own times would import pandas
                table = table.set_column(2, "measured_at", table["measured_at"].combine_chunks().view(pa.int64()))
            if name == "scores" and own.size:  # the largest first
                own = own[np.argsort(np.from_dlpack(table["score"].combine_chunks())[own])[::-1]]
        rows = (_row(table, place) for place in own.tolist())
        return (row for row in rows if row.get("device") is None or places[row["node"]][1] in (None, row["device"]))

    nights = {node: Night(time_of(run), node) for node in places}
    try:
        verdicts = list(read("verdicts", ["node", "verdict", "measured_at"], ["node"])) if places else []
        nights = {row["node"]: nights[row["node"]] for row in verdicts}
        for row in verdicts:
            nights[row["node"]].verdict = row["verdict"]
            nights[row["node"]].measured_at = time_at(row["measured_at"] / 1e6) if row["measured_at"] else None
        for row in read("findings", None, ["node"]) if nights else ():
            nights[row["node"]].findings.append(row)
        unscored = set(nights)
        for row in read("scores", [*_SCORE_TEXTS, "device", "score"], _SCORE_TEXTS) if nights else ():
            if row["reference"] and row["node"] in unscored:
                nights[row["node"]].worst = row
                unscored.remove(row["node"])
            if not unscored:
                break
    except Damaged as error:
        for night in nights.values():
            night.damage = str(error)
    return {places[node][0]: night for node, night in nights.items()}


def _places_of(texts: Collection[str], column: pa.ChunkedArray) -> Indices:
    """In a dictionary column. Arrow's own comparison with a Python value would import pandas."""
    matches = [np.zeros(0, dtype=bool)]
    for chunk in column.chunks:
        if chunk.null_count:  # a finding about the fleet has no node
            chunk = chunk.dictionary_decode().dictionary_encode(null_encoding="encode")
        is_wanted = np.array([text in texts for text in chunk.dictionary.to_pylist()], dtype=bool)
        matches.append(is_wanted[np.from_dlpack(chunk.indices).astype(np.intp)])
    return np.flatnonzero(np.concatenate(matches))


def _row(table: pa.Table, place: int) -> Row:
    return dict(table.slice(place, 1).to_pylist()[0])
