"""What a run needs to know of the runs before it."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict
from datetime import datetime

import pyarrow as pa
import pyarrow.compute as pc

from fleetvet.diagnose.past import REMEMBERED_RUNS, OpenFailure, Past, PastRun
from fleetvet.model.baseline import Proposal
from fleetvet.model.fleet import Fleet
from fleetvet.records import Finding
from fleetvet.state.damage import about_damage, doubting
from fleetvet.state.manifests import OldRun, failures_among, newest_first
from fleetvet.store.baselines import in_force, latest_promotions
from fleetvet.store.files import Damaged
from fleetvet.store.run import RunFolder
from fleetvet.store.store import AFTER_CHANGE, GIVEN_UP, Document, Store


def recall(store: Store, tonight: Mapping[str, float] | None = None) -> Past:
    """Damage is told in findings. Where it could hide a fault, each of tonight's nodes gets one too.

    Given when each node was last measured, only the last run on the same evidence is recalled: evidence that was
    carried over or read again is no new night.
    """
    old_runs, runs, nights = list(newest_first(store)), [], 0
    failures, findings = _open_among(store, old_runs)
    seen = None if tonight is None else {node: round(seconds * 1e6) for node, seconds in tonight.items()}
    for folder, manifest, _ in old_runs:
        if nights == REMEMBERED_RUNS:
            break
        nights += not manifest or manifest.kind != AFTER_CHANGE  # a day of repairs does not push the nights out
        try:
            with store.reading(folder.folder):
                runs.append(_past_run(folder, seen))
        except Damaged as error:
            findings.append(about_damage(error, "info", "trends leave this run out"))
    baselines = _baselines(store, findings)
    damage: list[Damaged] = []
    store.records("changes", damage)
    findings += _lost_records(damage, "evidence from before that change could count")
    return Past(runs[::-1], baselines, failures, findings + doubting(tonight or (), findings))


def open_failures(store: Store) -> tuple[list[OpenFailure], list[Finding]]:
    """Newest first; and a finding for each file that could not be asked."""
    return _open_among(store, list(newest_first(store)))


def failures_to_record(findings: Sequence[Finding], fleet: Fleet, as_of: datetime) -> list[Document]:
    """For the manifest, so that no run's tables need be opened to find them."""
    return [
        {"finding": asdict(it.finding), "uuid": it.uuid, "at": it.at.isoformat()}
        for it in failures_among(findings, fleet.attributes, fleet.evidence, as_of)
    ]


def clear(store: Store, nodes: Sequence[str], reason: str, at: datetime, by: str) -> None:
    store.append("clearances", {"nodes": list(nodes), "reason": reason, "at": at.isoformat(), "by": by})


def _open_among(store: Store, old_runs: Sequence[OldRun]) -> tuple[list[OpenFailure], list[Finding]]:
    damage: list[Damaged] = []
    records = store.records("clearances", damage)
    cleared_at = dict(sorted((node, datetime.fromisoformat(it["at"])) for it in records for node in it["nodes"]))
    failures, findings = [], _lost_records(damage, "the repair that it records is not known")
    for _, manifest, error in old_runs:
        if error and manifest:
            findings.append(about_damage(error, "info", "the run's tables stand in for it", "leave it so"))
        elif error:
            findings.append(about_damage(error, "unknown", "a correctness failure of this run would be missed"))
        for it in manifest.correctness_failures if manifest else ():
            if it.finding.node not in cleared_at or cleared_at[it.finding.node] < it.at:
                failures.append(OpenFailure(it.at, it.finding, it.uuid))
    return failures, findings


def _baselines(store: Store, findings: list[Finding]) -> Proposal:
    """Those in force that can be read. Adds to `findings`."""
    damage: list[Damaged] = []
    baselines: Proposal = {}
    promotions = latest_promotions(store, damage)
    findings += _lost_records(damage, "it is not known which baseline is in force")
    for number in sorted({it["baseline"] for it in promotions.values()}):
        try:
            baselines |= in_force(store, {group: it for group, it in promotions.items() if it["baseline"] == number})
        except Damaged as error:
            cost = f"baseline {number} is in force, and without it a loss on every node would be missed"
            findings.append(about_damage(error, "unknown", cost, "choose another with fleetvet baseline promote"))
    return baselines


def _lost_records(damage: Sequence[Damaged], cost: str) -> list[Finding]:
    return [about_damage(error, "unknown", cost, f"give it up by writing {GIVEN_UP} into it") for error in damage]


def _past_run(folder: RunFolder, later: dict[str, int] | None) -> PastRun:
    """`later` holds the time of each node's evidence in the runs after this one, and is brought up to date."""
    verdicts, scores = folder.read("verdicts"), folder.read("scores", ["node", "track", "score"], ["node"])
    by_node = dict(zip(verdicts["node"].to_pylist(), verdicts["verdict"].to_pylist(), strict=True))
    if later is not None:
        times = dict(zip(by_node, verdicts["measured_at"].cast(pa.int64()).to_pylist(), strict=True))
        if repeated := {node for node, time in times.items() if time and time == later.get(node)}:
            by_node = {node: verdict for node, verdict in by_node.items() if node not in repeated}
            scores = scores.filter(~pc.field("node").isin(repeated))
        later |= {node: time for node, time in times.items() if time}
    return PastRun(verdicts["as_of"][0].as_py(), by_node, scores["track"].to_numpy(), scores["score"].to_numpy())
