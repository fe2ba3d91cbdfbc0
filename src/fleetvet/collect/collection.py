"""Sources become one fleet: their files are found, read in partitions and merged."""

import math
import time
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from tempfile import TemporaryDirectory

from fleetvet.collect.dating import future_findings, is_future, undated
from fleetvet.collect.entry import Entry
from fleetvet.collect.leftovers import is_by_product
from fleetvet.collect.merge import merge
from fleetvet.collect.nights import with_newest_nights
from fleetvet.collect.partitions import divide, read_partition
from fleetvet.collect.readers import READERS, table
from fleetvet.collect.reading import Reader, bad_evidence
from fleetvet.collect.sources import Found, find, unpack_archives
from fleetvet.model import catalogue
from fleetvet.model.fleet import Fleet
from fleetvet.records import Finding, counted
from fleetvet.support import progress
from fleetvet.support.errors import InputError
from fleetvet.support.parallel import compute
from fleetvet.support.urls import redact

MOST_LISTED = 10


def collect(
    sources: Sequence[str],
    expected: Sequence[str] = (),
    skip: Collection[str] = (),
    readers: Sequence[Reader] = READERS,
    as_of: float | None = None,
) -> Fleet:
    """Of several nights in one folder or table, the last up to `as_of` counts."""
    if as_of:
        readers = [table.as_of(as_of) if reader.name == table.READER.name else reader for reader in readers]
    progress.begin("Reading results")
    with ExitStack() as cleanup:
        folders, archives, spooled = unpack_archives(sources, lambda: cleanup.enter_context(TemporaryDirectory()))
        found = find(folders, readers, skip)
        found = found._replace(folders=[folder._replace(spooled=spooled.get(folder.path)) for folder in found.folders])
        read = catalogue.carried(partial(read_partition, readers))
        partitions = compute(read, divide(found, readers), processes=True)
    entries = _drop_stray_findings([entry for partition in partitions for entry in partition], found)
    if archives:
        depth = next(iter(archives)).count("/") + 1
        entries = [_with_archive_path(entry, archives, depth) for entry in entries]
    now = max(time.time(), as_of or 0)
    entries = with_newest_nights(entries, now, as_of or math.inf)
    if future := [entry for entry in entries if is_future(entry, now)]:
        entries = [undated(entry) if is_future(entry, now) else entry for entry in entries]
    fleet = merge(entries, [*(folder.node for folder in found.folders), *expected])
    if not fleet.nodes:
        no_results = f"{', '.join(map(redact, sources))}: no results that fleetvet can read"
        if any(item.path.lower().endswith((".csv", ".tsv", ".xlsx", ".parquet")) for item in fleet.evidence):
            no_results += "; a table needs a column named node, and as CSV it must be saved in UTF-8"
        raise InputError(fleet.findings[0].message if fleet.findings else no_results)
    findings = [*fleet.findings, *future_findings(fleet, future), *_report_unknown_files(fleet, found.named)]
    return replace(fleet, findings=findings)


def _drop_stray_findings(entries: list[Entry], found: Found) -> list[Entry]:
    """Drop the findings of broken files outside node folders, unless tool logs lie there too: one may be a node's."""
    loose = {file.url for file in found.files if not file.in_node_folder}
    logs = (entry.evidence for entry in entries if entry.repeatable)
    if any(log.reader not in ("", "table") and log.path in loose for log in logs):
        return entries
    return [entry._replace(findings=()) if entry.evidence.status == "ignored" else entry for entry in entries]


def _report_unknown_files(fleet: Fleet, named: Collection[str]) -> Iterator[Finding]:
    """Report the files that no reader knows: those given by name one by one, and the others as a list per node."""
    unknown: dict[str | None, list[str]] = defaultdict(list)
    for item in fleet.evidence:
        if item.status == "ignored" and item.path in named:
            message = f"{item.path} was given as a source, but no reader knows its format"
            yield bad_evidence(None, message, "Check the file, or take it out of the sources.", evidence=item.path)
        elif item.status == "ignored" and not is_by_product(item.path):
            unknown[item.node].append(item.path.rpartition("/")[2])
    for node, names in unknown.items():
        shown = ", ".join(names[:MOST_LISTED]) + ", ..." * (len(names) > MOST_LISTED)
        message = f"{counted(len(names), 'file')} that no reader knows: {shown}"
        yield Finding(node=node, check="ignored", severity="info", message=message)


def _with_archive_path(entry: Entry, archives: Mapping[str, tuple[str, str]], depth: int) -> Entry:
    """Replace the temporary folder in the entry's paths with the URL of the archive that was unpacked there."""
    if not (archive := archives.get("/".join(entry.evidence.path.split("/", depth)[:depth]))):
        return entry
    path = entry.evidence.path.replace(*archive, 1)
    findings = [replace(old, message=old.message.replace(*archive), evidence=path) for old in entry.findings]
    facts = [fact._replace(value=fact.value.replace(*archive)) for fact in entry.attributes]  # a trace names its file
    return entry._replace(evidence=entry.evidence._replace(path=path), findings=findings, attributes=facts)
