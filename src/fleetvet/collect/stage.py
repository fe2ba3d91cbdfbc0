"""The collect stage."""

from collections.abc import Collection, Sequence
from dataclasses import replace
from functools import partial

from fleetvet import progress
from fleetvet.collect.merge import merge
from fleetvet.collect.partitions import divide, read_partition
from fleetvet.collect.readers import READERS
from fleetvet.collect.reading import Reader
from fleetvet.collect.sources import find
from fleetvet.errors import InputError
from fleetvet.fleet import Fleet
from fleetvet.parallel import compute
from fleetvet.records import Finding
from fleetvet.urls import redact


def collect(
    sources: Sequence[str],
    expected: Sequence[str] = (),
    skip: Collection[str] = (),
    readers: Sequence[Reader] = READERS,
) -> Fleet:
    progress.begin("Reading results")
    found = find(sources, readers, skip)
    partitions = compute(partial(read_partition, readers), divide(found, readers), processes=True)
    fleet = merge(
        [entry for entries in partitions for entry in entries],
        [*(folder.node for folder in found.folders), *expected],
    )
    if not fleet.nodes:
        nothing = f"{', '.join(map(redact, sources))}: no results that fleetvet can read"
        raise InputError(fleet.findings[0].message if fleet.findings else nothing)
    ignored = [item.path for item in fleet.evidence if item.status == "ignored"]
    passed_over = [
        Finding(
            node=None,
            check="evidence",
            severity="unknown",
            message=f"{path} was given as a source, but no reader knows its format",
            action="Check the file, or take it out of the sources.",
            evidence=path,
        )
        for path in ignored
        if path in found.named
    ]
    return replace(fleet, findings=[*fleet.findings, *passed_over])
