"""One node over time."""

from dataclasses import dataclass
from datetime import datetime
from functools import partial
from typing import Any

import pyarrow.compute as pc

from fleetvet.errors import InputError, suggest
from fleetvet.memory.scores import LIFETIME_ERRORS
from fleetvet.parallel import compute_here
from fleetvet.records import Finding, Verdict
from fleetvet.store.run import RunFolder
from fleetvet.store.store import Store
from fleetvet.store.tables import findings_in


@dataclass(frozen=True)
class Night:
    run: str
    as_of: datetime
    verdict: Verdict
    findings: list[Finding]
    worst: dict[str, Any] | None  # its largest loss: benchmark, part, device_kind, device and score


def history_of(store: Store, node: str, last: int) -> list[Night]:
    """The node's last runs, oldest first."""
    nights: list[Night] = []
    runs = store.runs()
    for end in range(len(runs), 0, -last):
        nights[:0] = filter(None, compute_here(partial(_night, store, node), runs[max(0, end - last) : end]))
        if len(nights) >= last:
            break
    if not nights:
        known = RunFolder.committed(store, runs[-1]).read("nodes")["node"].to_pylist() if runs else []
        raise InputError(f"{store.url}: no run has a node named {node}{suggest(node, known)}")
    return nights[-last:]


def _night(store: Store, node: str, run: str) -> Night | None:
    folder = RunFolder.committed(store, run)
    verdicts = folder.read("verdicts").filter(pc.field("node") == node).to_pylist()
    if not verdicts:
        return None
    findings = findings_in(folder.read("findings").filter(pc.field("node") == node))
    texts = ["node", "benchmark", "part", "device_kind"]
    scores = folder.read("scores", [*texts, "device", "score"], texts).filter(pc.field("node") == node).to_pylist()
    worst = max((it for it in scores if it["benchmark"] != LIFETIME_ERRORS), key=lambda it: it["score"], default=None)
    return Night(run, verdicts[0]["as_of"], verdicts[0]["verdict"], findings, worst)
