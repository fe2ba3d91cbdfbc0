"""Reading what diagnosis needs of earlier runs: their scores and verdicts, and the baselines in force."""

from collections.abc import Mapping

import pyarrow as pa
import pyarrow.compute as pc

from fleetvet.diagnose.past import REMEMBERED_RUNS, Night, Past
from fleetvet.model.baseline import Proposal
from fleetvet.model.incidents import State
from fleetvet.records import Finding
from fleetvet.store.baselines import in_force
from fleetvet.store.damage import about_damage
from fleetvet.store.documents import Document
from fleetvet.store.files import Damaged
from fleetvet.store.run import RunFolder
from fleetvet.store.store import Store, time_of
from fleetvet.store.tables import microseconds


def read_past(
    store: Store, state: State, promotions: dict[str, Document], tested_at: Mapping[str, float]
) -> tuple[Past, list[Finding]]:
    """Also returns a finding for any damage. Of the runs on one node's same evidence, only the last counts."""
    later = {node: microseconds(seconds) for node, seconds in tested_at.items()}
    runs, damage, nights = [], [], 0
    for run in reversed(state.runs):
        if nights < REMEMBERED_RUNS and run.id not in state.lost_runs:
            nights += not run.after_change  # a day of changes does not push the nights out
            try:
                with store.reading(f"runs/{run.id}"):
                    runs.append(_night(RunFolder.committed(store, run.id), later))
            except Damaged as error:
                damage.append(about_damage(error, "info", "trends leave this run out"))
    baselines: Proposal = {}
    for number in sorted({promotion["baseline"] for promotion in promotions.values()}):
        try:
            baselines |= in_force(store, {group: one for group, one in promotions.items() if one["baseline"] == number})
        except Damaged as error:
            cost = f"baseline {number} is in force, and without it a loss on every node would be missed"
            damage.append(about_damage(error, "unknown", cost, "choose another with fleetvet baseline promote"))
    return Past(runs[::-1], baselines, {incident.node for incident in state.open_incidents}), damage


def _night(folder: RunFolder, later: dict[str, int | None]) -> Night:
    """`later` holds the time of each node's evidence in the runs after this one, and is brought up to date."""
    verdicts, scores = folder.read("verdicts"), folder.read("scores", ["node", "track", "score"], ["node"])
    by_node = dict(zip(verdicts["node"].to_pylist(), verdicts["verdict"].to_pylist(), strict=True))
    times = dict(zip(by_node, verdicts["measured_at"].cast(pa.int64()).to_pylist(), strict=True))
    if repeated := {node for node, time in times.items() if time and time == later.get(node)}:
        scores = scores.filter(~pc.field("node").isin(repeated))
    later |= {node: time for node, time in times.items() if time}
    return Night(time_of(folder.run), by_node, scores["track"].to_numpy(), scores["score"].to_numpy())
