"""One node over time. It reads three small tables a run, and imports neither pandas nor Dask, to answer at once."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from datetime import datetime
from functools import partial
from itertools import islice
from typing import Any

import numpy as np
import pyarrow as pa

from fleetvet.model.faults import LIFETIME_ERRORS
from fleetvet.records import Finding, Verdict
from fleetvet.store.files import Damaged
from fleetvet.store.store import Store, time_of
from fleetvet.support.arrays import Indices
from fleetvet.support.errors import InputError, suggest

_THREADS = 4
_SCORE_TEXTS = ["node", "benchmark", "part", "device_kind"]


@dataclass
class Night:
    run: str
    as_of: datetime
    verdict: Verdict | None = None  # None where the run's verdicts cannot be read
    findings: list[Finding] = field(default_factory=list)
    worst: dict[str, Any] | None = None  # its largest loss: benchmark, part, device_kind, device and score
    damage: str = ""  # why the rest cannot be read


def history_of(store: Store, node: str, last: int) -> list[Night]:
    """The node's last runs, oldest first."""
    runs = store.runs()
    with ThreadPoolExecutor(_THREADS) as pool:
        nights = list(islice(filter(None, pool.map(partial(_night, store, node), reversed(runs))), last))
        pool.shutdown(cancel_futures=True)
    if not any(night.verdict for night in nights):
        if nights:
            raise InputError(f"no run that can be read has a node named {node}; {nights[0].damage}")
        known = store.read_table(f"runs/{runs[-1]}/verdicts.parquet", ["node"])["node"].to_pylist() if runs else []
        raise InputError(f"{store.url}: no run has a node named {node}{suggest(node, known)}")
    return nights[::-1]


def _night(store: Store, node: str, run: str) -> Night | None:
    def read(name: str, columns: list[str] | None, categories: list[str]) -> tuple[pa.Table, Indices]:
        table = store.read_table(f"runs/{run}/{name}.parquet", columns, categories)
        with store.reading(f"runs/{run}/{name}.parquet"):
            return table, _places_of(node, table["node"])

    night = Night(run, time_of(run))
    try:
        verdicts, own = read("verdicts", ["node", "verdict"], ["node"])
        if not own.size:
            return None
        night.verdict = verdicts["verdict"][own[0]].as_py()
        findings, own = read("findings", None, ["node"])
        night.findings = [Finding(**_row(findings.drop_columns("run"), place)) for place in own]
        scores, own = read("scores", [*_SCORE_TEXTS, "device", "score"], _SCORE_TEXTS)
        losses = np.setdiff1d(own, _places_of(LIFETIME_ERRORS, scores["benchmark"])).tolist()
        if losses:
            column = scores["score"]
            night.worst = _row(scores, max(losses, key=lambda place: column[place].as_py()))
    except Damaged as error:
        night.damage = str(error)
    return night


def _places_of(text: str, column: pa.ChunkedArray) -> Indices:
    """In a dictionary column. Arrow's own comparison with a Python value would import pandas."""
    matches = [np.zeros(0, dtype=bool)]
    for chunk in column.chunks:
        if chunk.null_count:  # a finding about the fleet has no node
            chunk = chunk.dictionary_decode().dictionary_encode(null_encoding="encode")
        texts = chunk.dictionary.to_pylist()
        matches.append(np.from_dlpack(chunk.indices) == (texts.index(text) if text in texts else -1))
    return np.flatnonzero(np.concatenate(matches))


def _row(table: pa.Table, place: int) -> dict[str, Any]:
    return dict(table.slice(place, 1).to_pylist()[0])
