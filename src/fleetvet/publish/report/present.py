"""The page with the fleet's present state, its open incidents and its last reports. It needs no script."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from datetime import datetime
from itertools import islice
from typing import Any

from fleetvet.model.config import Config
from fleetvet.model.incidents import State
from fleetvet.publish.report.kept import folder_of, name_of
from fleetvet.publish.report.page import render
from fleetvet.records import VERDICTS, Finding
from fleetvet.state.status import incident_row, present_state, status_of
from fleetvet.store.files import Damaged
from fleetvet.store.store import NoStore, Store, time_of
from fleetvet.support.advice import located
from fleetvet.support.nodesets import fold

MOST_RUNS = 30


def present_html(config: Config, options: Sequence[str], now: datetime) -> str:
    """`options` are those with which a command finds the store."""
    state, damage, runs = State(), list[Finding](), []
    with suppress(NoStore):
        state, damage = present_state(store := Store(config.store))
        runs = list(islice(_runs(store, state, config), MOST_RUNS))
    nodes = status_of(state, damage, now)
    counts, doubtful = Counter(row["verdict"] for row in nodes.values()), defaultdict(list)
    for verdict in ("unknown", "warn"):
        for name in (name for name, row in nodes.items() if row["verdict"] == verdict):
            doubtful[verdict, nodes[name]["why"]].append(name)
    incidents = [incident for row in nodes.values() for incident in row["incidents"]]
    incidents += [incident_row(incident) for incident in state.open_incidents if not incident.node]
    return render(
        "present.html.j2",
        now=now,
        counts={verdict: counts[verdict] for verdict in VERDICTS},
        failing=fold(name for name, row in nodes.items() if row["verdict"] == "fail"),
        incidents=[
            row | {"closes_when": located(row["closes_when"] or "", options)}
            for row in sorted(incidents, key=lambda row: row["opened_at"], reverse=True)
        ],
        doubtful=[(verdict, why, fold(names)) for (verdict, why), names in doubtful.items()],
        damage=damage,
        runs=runs,
        latest=next((run["report"] for run in runs if run["report"] and not run["after_change"]), None),
    )


def _runs(store: Store, state: State, config: Config) -> Iterator[dict[str, Any]]:
    """Newest first."""
    for run in reversed(state.runs):
        with suppress(Damaged):
            report = name_of(run.id) if (folder_of(config) / name_of(run.id)).exists() else None
            headline = store.manifest(run.id).get("headline", "")
            yield {"at": time_of(run.id), "after_change": run.after_change, "headline": headline, "report": report}
