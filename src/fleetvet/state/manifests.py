"""Old runs' manifests. One that is damaged is made again from its run's tables."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from datetime import UTC, datetime
from typing import NamedTuple

from fleetvet.records import Attribute, Evidence, Finding
from fleetvet.state.recurring import opens_a_failure
from fleetvet.store import tables
from fleetvet.store.documents import Failure, Manifest
from fleetvet.store.files import Damaged
from fleetvet.store.run import RunFolder
from fleetvet.store.store import AFTER_CHANGE, NIGHTLY, Store, time_of


class OldRun(NamedTuple):
    folder: RunFolder
    manifest: Manifest | None  # None where its tables are damaged too
    damage: Damaged | None = None  # of the manifest


def newest_first(store: Store) -> Iterator[OldRun]:
    for run in reversed(store.runs_to_recall()):
        folder = RunFolder.committed(store, run)
        try:
            old = OldRun(folder, store.checked_manifest(run))
        except Damaged as error:
            old = OldRun(folder, None, error)
            with suppress(Damaged), store.reading(folder.folder):
                old = OldRun(folder, _from_tables(folder), error)
        yield old


def failures_among(
    findings: Sequence[Finding], attributes: Iterable[Attribute], evidence: Iterable[Evidence], as_of: datetime
) -> list[Failure]:
    """The first of each check and device."""
    first = {(it.node, it.check, it.device): it for it in reversed(findings) if opens_a_failure(it)}
    if not first:
        return []
    uuids = {(item.node, item.device): item.value for item in attributes if item.name == "uuid"}
    # Dated by its evidence, so that reading the same file after the repair does not open it again.
    times = {(item.node, item.path): item.measured_at for item in evidence}
    now = as_of.timestamp()
    return [
        Failure(
            it,
            uuids.get((it.node or "", it.device)),
            datetime.fromtimestamp(min(times.get((it.node, it.evidence or "")) or now, now), UTC),
        )
        for it in first.values()
    ]


def _from_tables(folder: RunFolder) -> Manifest:
    as_of, findings = time_of(folder.run), tables.findings_in(folder.read("findings"))
    attributes = (Attribute(*row) for row in tables.rows_of(tables.ATTRIBUTES, folder.read("attributes")))
    failures = failures_among(findings, attributes, folder.read_evidence(), as_of)
    after_change = f"{folder.folder}/before_after.parquet" in folder.store.files(folder.folder)
    carried = folder.store.read_json(f"{folder.folder}/attendance.json")["attendance"]
    return Manifest(AFTER_CHANGE if after_change else NIGHTLY, as_of, as_of, carried and "not known", failures)
