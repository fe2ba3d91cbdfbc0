"""Dividing the files into partitions, and reading one."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from math import ceil
from typing import Any, NamedTuple

import numpy as np

from fleetvet.collect.files import HEAD_BYTES, File
from fleetvet.collect.reading import Reader, Reading, unreadable
from fleetvet.collect.sources import Found, NodeFolder, files_in
from fleetvet.fleet import Floats
from fleetvet.records import Attribute, Evidence, Finding

PARTITION_BYTES = 24 << 20  # below this, another process costs more than it saves
_NODE_FOLDER_BYTES = 1 << 20  # a guess, made before the folder is listed

# What must be read together: a node's folder, or the loose files of one node.
Unit = NodeFolder | list[File]


class Entry(NamedTuple):
    """A reading as it leaves its partition."""

    evidence: Evidence
    run: str
    digest_level: int
    keys: tuple[str, ...]
    values: Floats
    findings: Sequence[Finding]
    attributes: Sequence[Attribute]


def divide(found: Found, readers: Sequence[Reader]) -> list[list[Unit]]:
    sized: list[tuple[Unit, int]] = [(folder, _NODE_FOLDER_BYTES) for folder in found.folders]
    loose: dict[tuple[str, str], list[tuple[File, int]]] = defaultdict(list)
    for file in found.files:
        size, reader = 0, None
        with suppress(OSError):  # reading it reports the error
            size = file.size()
            reader = _reader_of(file, readers)[1] if size > PARTITION_BYTES else None
        if reader and reader.splittable:
            step = ceil(size / ceil(size / PARTITION_BYTES))
            sized += [([file._replace(start=start, stop=start + step)], step) for start in range(0, size, step)]
        else:
            loose[file.run, file.node].append((file, size))
    sized += [([file for file, _ in files], sum(size for _, size in files)) for files in loose.values()]
    partitions: list[list[Unit]] = []
    room = -1
    for unit, size in sized:
        if size > room:
            partitions.append([])
            room = PARTITION_BYTES
        partitions[-1].append(unit)
        room -= size
    return partitions


def read_partition(readers: Sequence[Reader], units: list[Unit]) -> list[Entry]:
    entries: list[Entry] = []
    for unit in units:
        entries += _read_files(files_in(unit, readers) if isinstance(unit, NodeFolder) else unit, readers)
    return entries


def _read_files(files: list[File], readers: Sequence[Reader]) -> Iterator[Entry]:
    to_combine: dict[str, list[tuple[File, Any]]] = defaultdict(list)
    for file in files:
        reader, parsed = None, None
        try:
            file, reader = _reader_of(file, readers)
            if reader is None:
                yield _entry(Reading(file, _owner(file), status="ignored"), None)
                continue
            parsed = reader.read(file)
        except (OSError, ValueError) as error:
            reader = reader or _reader_by_path(file, readers)
            cause = error.strerror if isinstance(error, OSError) and error.strerror else str(error)
            yield _entry(unreadable(file, _owner(file), cause), reader)
        if reader and reader.combine:
            to_combine[reader.name].append((file, parsed))
        else:
            yield from (_entry(reading, reader) for reading in parsed or ())
    for reader in readers:
        if reader.combine and reader.name in to_combine:
            yield from (_entry(reading, reader) for reading in reader.combine(to_combine[reader.name]))


def _reader_of(file: File, readers: Sequence[Reader]) -> tuple[File, Reader | None]:
    head = file.read(HEAD_BYTES)
    if len(head) < HEAD_BYTES:
        file = file._replace(content=head)
    text = head.removeprefix(b"\xef\xbb\xbf")
    return file, next((reader for reader in readers if reader.recognises(text)), None) or _reader_by_path(file, readers)


def _reader_by_path(file: File, readers: Sequence[Reader]) -> Reader | None:
    return next((reader for reader in readers if reader.usual_path and reader.usual_path.search(file.path)), None)


def _owner(file: File) -> str | None:
    return file.node if file.in_node_folder else None


def _entry(reading: Reading, reader: Reader | None) -> Entry:
    file, url = reading.file, reading.file.url
    evidence = Evidence(
        reading.node,
        url,
        reader.name if reader else "",
        reading.measured_at or file.modified_at(),
        reading.status,
        reading.proves_correct,
        reading.group,
    )
    findings = [finding if finding.evidence else replace(finding, evidence=url) for finding in reading.findings]
    values = np.asarray(reading.values, dtype=np.float64)
    level = reader.digest_level if reader else 0
    return Entry(evidence, file.run, level, reading.keys, values, findings, reading.attributes)
