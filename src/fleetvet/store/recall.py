"""What a run needs to know of the runs before it."""

from collections.abc import Sequence
from dataclasses import asdict
from datetime import datetime

from fleetvet.errors import InputError
from fleetvet.memory.past import REMEMBERED_RUNS, OpenFailure, Past, PastRun
from fleetvet.memory.recurring import opens_a_failure
from fleetvet.records import Attribute, Finding, Severity
from fleetvet.store.baselines import in_force
from fleetvet.store.run import RunFolder
from fleetvet.store.store import Document, Store


def recall(store: Store) -> Past:
    """A damaged old run costs the memory of that run, not tonight's verdicts."""
    runs, findings = [], []
    for run in store.runs()[-REMEMBERED_RUNS:]:
        try:
            runs.append(_past_run(RunFolder.committed(store, run)))
        except InputError as error:
            findings.append(_forgotten(error, "info", "trends leave this run out"))
    failures, unreadable = open_failures(store)
    return Past(runs, in_force(store), failures, findings + unreadable)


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
        as_of = datetime.fromisoformat(manifest["as_of"])
        for failure in manifest["correctness_failures"]:
            finding = Finding(**failure["finding"])
            if finding.node not in cleared_at or cleared_at[finding.node] < as_of:
                failures.append(OpenFailure(as_of, finding, failure["uuid"]))
    return failures, findings


def failures_to_record(findings: Sequence[Finding], attributes: Sequence[Attribute]) -> list[Document]:
    """For the manifest, the first of each check and device, so that no run's tables need be opened to find them."""
    uuids = {(item.node, item.device): item.value for item in attributes if item.name == "uuid"}
    first = {(it.node, it.check, it.device): it for it in reversed(findings) if opens_a_failure(it)}
    return [{"finding": asdict(it), "uuid": uuids.get((it.node or "", it.device))} for it in first.values()]


def clear(store: Store, nodes: Sequence[str], reason: str, at: datetime, by: str) -> None:
    store.append("clearances", {"nodes": list(nodes), "reason": reason, "at": at.isoformat(), "by": by})


def _past_run(folder: RunFolder) -> PastRun:
    verdicts, scores = folder.read("verdicts"), folder.read("scores", ["track", "score"])
    by_node = dict(zip(verdicts["node"].to_pylist(), verdicts["verdict"].to_pylist(), strict=True))
    return PastRun(verdicts["as_of"][0].as_py(), by_node, scores["track"].to_numpy(), scores["score"].to_numpy())


def _forgotten(error: InputError, severity: Severity, cost: str) -> Finding:
    action = "Restore the file from a backup, or move the run's folder out of the store."
    return Finding(node=None, check="store", severity=severity, message=f"{error}; {cost}", action=action)
