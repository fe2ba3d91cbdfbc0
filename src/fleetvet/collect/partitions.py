"""Dividing the files into partitions, and reading one."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from math import ceil
from typing import Any

import numpy as np

from fleetvet.collect.compression import MAGIC
from fleetvet.collect.dating import date_in_path, measured_at
from fleetvet.collect.entry import Entry, dated_identities
from fleetvet.collect.files import HEAD_BYTES, File
from fleetvet.collect.leftovers import leftover
from fleetvet.collect.packed import ARCHIVE
from fleetvet.collect.plugins import with_plugins
from fleetvet.collect.reading import Reader, Reading, unreadable
from fleetvet.collect.sources import Found, NodeFolder, files_in
from fleetvet.records import Evidence
from fleetvet.support.arrays import numbering, numbers_of
from fleetvet.support.parallel import CLUSTER, workers

PARTITION_BYTES = 24 << 20  # below this, another process costs more than it saves
_LARGEST_PIECE = 4  # times PARTITION_BYTES
_NODE_FOLDER_BYTES = 1 << 20  # a guess, made before the folder is listed
_FEW_LAYOUTS = 4

# What must be read together: a node's folder, or the loose files of one node.
Unit = NodeFolder | list[File]


def divide(found: Found, readers: Sequence[Reader]) -> list[list[Unit]]:
    sized: list[tuple[Unit, int]] = [(folder, _NODE_FOLDER_BYTES) for folder in found.folders]
    loose: dict[tuple[str, str], list[tuple[File, int]]] = defaultdict(list)
    for file in found.files:
        size, reader = 0, None
        with suppress(OSError, ValueError):  # reading it reports the error
            size = file.size()
            if size > PARTITION_BYTES:
                next(file.lines(), None)  # refuse an endless line here, or every piece would search for its end
                reader = _reader_by_content(file.read(HEAD_BYTES), readers)
        if reader and reader.splittable:
            step = ceil(size / _pieces_of(size))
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


def _pieces_of(size: int) -> int:
    """Each piece learns the file's layouts anew, so this machine's processes get few, and as many each."""
    most = ceil(size / PARTITION_BYTES)
    return most if CLUSTER.get() else min(most, workers() * ceil(most / workers() / _LARGEST_PIECE))


def read_partition(readers: Sequence[Reader], units: list[Unit]) -> list[Entry]:
    entries: list[Entry] = []
    for unit in units:
        entries += _read_files(files_in(unit, readers) if isinstance(unit, NodeFolder) else unit, readers)
    # Equal layouts become one object, which is sent back and looked up once.
    layouts: dict[tuple[str, ...], tuple[str, ...]] = {}
    for index, entry in enumerate(entries):
        if entry.repeatable:
            entries[index] = entry._replace(keys=layouts.setdefault(entry.keys, entry.keys))
    return _with_shared_keys(entries)


def _with_shared_keys(entries: list[Entry]) -> list[Entry]:
    """If nodes differ in their keys, send back indices into one shared tuple instead of each node's own strings."""
    own = [entry.keys for entry in entries if entry.keys and not entry.repeatable and entry.places is None]
    layouts = {id(keys): keys for keys in own}
    if len(layouts) <= _FEW_LAYOUTS:
        return entries
    place_of = numbering()
    places = {identity: numbers_of(keys, place_of).astype(np.int32) for identity, keys in layouts.items()}
    shared = tuple(place_of)
    return [
        entry._replace(keys=shared, places=places[id(entry.keys)])
        if id(entry.keys) in places and not entry.repeatable
        else entry
        for entry in entries
    ]


def _read_files(files: list[File], readers: Sequence[Reader]) -> Iterator[Entry]:
    to_combine: dict[str, tuple[Reader, list[tuple[File, Any]]]] = {}
    for file in files:
        reader, parsed = None, None
        try:
            file, reader = _reader_of(file, readers)
            if reader is None:
                yield _entry(leftover(file), None)
                continue
            parsed = reader.read(file)
        except (OSError, ValueError) as error:
            if file.fs is not None and isinstance(error, ConnectionError):  # an outage says nothing about a node
                raise ConnectionError(error.errno, error.strerror or str(error), file.url) from error
            reader = reader or _reader_by_path(file, readers)
            cause = error.strerror if isinstance(error, OSError) and error.strerror else str(error)
            yield _entry(unreadable(file, file.owner, cause), reader)
        if reader and reader.combine:
            to_combine.setdefault(reader.name, (reader, []))[1].append((file, parsed))
        else:
            yield from (_entry(reading, reader) for reading in parsed or ())
    for reader, parsed_files in to_combine.values():
        if reader.combine:
            yield from (_entry(reading, reader) for reading in reader.combine(parsed_files))


def _reader_of(file: File, readers: Sequence[Reader]) -> tuple[File, Reader | None]:
    head = file.read(HEAD_BYTES)
    if len(head) < HEAD_BYTES and file.content is None:
        file = file._replace(content=head)
    reader = _reader_by_content(head, readers)
    if reader is None and head.startswith(MAGIC) and not ARCHIVE.search(file.path):
        file = file._replace(compressed=True)
        reader = _reader_by_content(file.read(HEAD_BYTES), readers)
    return file, reader or _reader_by_path(file, readers)


def _reader_by_content(head: bytes, readers: Sequence[Reader]) -> Reader | None:
    text = head.removeprefix(b"\xef\xbb\xbf")
    for reader in with_plugins(readers) if text else ():
        if reader.recognises(text):
            return reader
    return None


def _reader_by_path(file: File, readers: Sequence[Reader]) -> Reader | None:
    path = file.plain_path
    for reader in with_plugins(readers):
        if reader.usual_path and reader.usual_path.search(path):
            return reader
    return None


def _entry(reading: Reading, reader: Reader | None) -> Entry:
    file, url = reading.file, reading.file.url
    stated = reading.measured_at or date_in_path(file)
    evidence = Evidence(
        reading.node,
        url,
        reading.tool or (reader.name if reader and reading.status != "ignored" else ""),
        measured_at(file, stated),
        reading.status,
        reading.proves_correct,
        reading.group,
        reading.passive,
        reading.command,
    )
    findings = [finding if finding.evidence else replace(finding, evidence=url) for finding in reading.findings]
    attributes = dated_identities(reading.attributes, evidence.measured_at)
    values = np.asarray(reading.values, dtype=np.float64)
    level = reader.digest_level if reader else 0
    repeatable = bool(reading.tool or (reader and reader.repeatable))
    keys = tuple(reading.keys)
    return Entry(evidence, file.run, level, keys, values, findings, attributes, repeatable, reading.places, stated)
