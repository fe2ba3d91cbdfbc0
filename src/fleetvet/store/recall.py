"""What a run needs to know of the runs before it."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import asdict
from datetime import UTC, datetime

import pyarrow as pa
import pyarrow.compute as pc

from fleetvet.errors import InputError
from fleetvet.fleet import Fleet
from fleetvet.memory.past import REMEMBERED_RUNS, OpenFailure, Past, PastRun
from fleetvet.memory.recurring import opens_a_failure
from fleetvet.records import Finding, Severity
from fleetvet.store.baselines import in_force
from fleetvet.store.run import RunFolder
from fleetvet.store.store import AFTER_CHANGE, Document, Store


def recall(store: Store, tonight: Mapping[str, float] | None = None) -> Past:
    """A damaged old run costs the memory of that run, not tonight's verdicts.

    Given when each node was last measured, only the last run on the same evidence is recalled: evidence that was
    carried over or read again is no new night.
    """
    runs, findings = [], []
    seen = None if tonight is None else {node: round(seconds * 1e6) for node, seconds in tonight.items()}
    for run in _remembered(store):
        try:
            runs.append(_past_run(RunFolder.committed(store, run), seen))
        except InputError as error:
            findings.append(_forgotten(error, "info", "trends leave this run out"))
    failures, unreadable = open_failures(store)
    return Past(runs[::-1], in_force(store), failures, findings + unreadable)


def open_failures(store: Store) -> tuple[list[OpenFailure], list[Finding]]:
    """Newest first; and a finding for each run that could not be asked."""
    cleared_at = {node: datetime.fromisoformat(it["at"]) for it in store.records("clearances") for node in it["nodes"]}
    failures, findings = [], []
    for run in reversed(store.runs()):
        try:
            manifest = store.manifest(run)
        except InputError as error:
            findings.append(_forgotten(error, "unknown", "a correctness failure of this run would be missed"))
            continue
        for failure in manifest["correctness_failures"]:
            as_of = datetime.fromisoformat(failure["at"])
            finding = Finding(**failure["finding"])
            if finding.node not in cleared_at or cleared_at[finding.node] < as_of:
                failures.append(OpenFailure(as_of, finding, failure["uuid"]))
    return failures, findings


def failures_to_record(findings: Sequence[Finding], fleet: Fleet, as_of: datetime) -> list[Document]:
    """For the manifest, the first of each check and device, so that no run's tables need be opened to find them."""
    uuids = {(item.node, item.device): item.value for item in fleet.attributes if item.name == "uuid"}
    first = {(it.node, it.check, it.device): it for it in reversed(findings) if opens_a_failure(it)}
    # Dated by its evidence, so that reading the same file after the repair does not open it again.
    times = {(item.node, item.path): item.measured_at for item in fleet.evidence} if first else {}
    now = as_of.timestamp()
    return [
        {
            "finding": asdict(it),
            "uuid": uuids.get((it.node or "", it.device)),
            "at": datetime.fromtimestamp(min(times.get((it.node, it.evidence or "")) or now, now), UTC).isoformat(),
        }
        for it in first.values()
    ]


def clear(store: Store, nodes: Sequence[str], reason: str, at: datetime, by: str) -> None:
    store.append("clearances", {"nodes": list(nodes), "reason": reason, "at": at.isoformat(), "by": by})


def _remembered(store: Store) -> list[str]:
    """Newest first. A day of repairs does not push the nights out."""
    runs: list[str] = []
    nights = 0
    for run in reversed(store.runs()):
        if nights == REMEMBERED_RUNS:
            break
        runs.append(run)
        with suppress(InputError):  # `open_failures` reports it
            nights += store.manifest(run)["kind"] != AFTER_CHANGE
    return runs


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


def _forgotten(error: InputError, severity: Severity, cost: str) -> Finding:
    action = "Restore the file from a backup, or move the run's folder out of the store."
    return Finding(node=None, check="store", severity=severity, message=f"{error}; {cost}", action=action)
