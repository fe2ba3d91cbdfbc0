"""SuperBench's summaries: results-summary.jsonl has a line per node, nodes/HOST/results-summary.json one object."""

import math
import re
import struct
from codecs import BOM_UTF8
from dataclasses import replace
from functools import cache, lru_cache, partial
from itertools import islice
from typing import Any

import msgspec
import numpy as np

from fleetvet.collect.files import HEAD_BYTES, File
from fleetvet.collect.readers.flat_record import DECODER, FIRST_MEMBERS, is_fact, read_record, tells_of_test
from fleetvet.collect.reading import Reader, Reading, unreadable
from fleetvet.collect.vetting import vetted
from fleetvet.records import Attribute
from fleetvet.support.jsondata import decode
from fleetvet.support.limits import DAMAGED_LINES, JSON_FILE, LINES, MIB

_NODE = re.compile(rb'"node"\s*:\s*"([^"\\\x00-\x1f\x80-\xff]+)"')
_COMMENTS = rb"(?:\s*(?:#|//)[^\n]*\n)*+\s*"
_COMMENT = re.compile(rb"\s*(?:#|//|\Z)")  # or an empty line
_ARRAY = re.compile(rb'\s*\[\s*\{[^{}\[\]]*?"node"\s*:[^{}\[\]]*+(?:\}|\Z)')
_ARRAY_DECODER = msgspec.json.Decoder(list[dict[str, Any]])
_MOST_LAYOUTS = 16  # each is tried on a line until one fits
_MOST_FIELDS = 20_000  # per layout: its fields are searched one by one when their order changes
_COUNTED_BYTES = 256 * MIB  # past this offset, counting the lines before each damaged piece would be too slow


class _Layout:
    """Decodes lines whose keys are known straight into numbers, at twice the speed of building a dict."""

    def __init__(self, keys: tuple[str, ...], facts: tuple[str, ...]) -> None:
        self.keys, self.facts = keys, facts
        names = {f"field{number}": name for number, name in enumerate((*facts, *keys))}
        kinds = [(str | int, None)] * len(facts) + [(float, math.nan)] * len(keys)
        fields: list[Any] = [("node", str), *((name, *kind) for name, kind in zip(names, kinds, strict=True))]
        line = msgspec.defstruct("Line", fields, rename=names, forbid_unknown_fields=True, gc=False)
        self._decode = msgspec.json.Decoder(line).decode
        self._pack = struct.Struct(f"{len(keys)}d").pack

    def read(self, file: File, line: bytes) -> Reading | None:
        try:
            fields = msgspec.structs.astuple(self._decode(line))
        except (msgspec.DecodeError, ValueError):
            return None
        if not (node := fields[0].strip()):
            return None
        facts = zip(self.facts, fields[1 : 1 + len(self.facts)], strict=True)
        attributes = [Attribute(node, name, str(value)) for name, value in facts if value is not None]
        values = np.frombuffer(self._pack(*fields[1 + len(self.facts) :]))
        return Reading(file, node, self.keys, values, attributes=attributes)


_layout_of = lru_cache(2 * _MOST_LAYOUTS)(_Layout)


def _layout_for(reading: Reading) -> _Layout | None:
    facts = tuple(attribute.name for attribute in reading.attributes if is_fact(attribute.name))
    # msgspec allows none of these in a field's name.
    is_usable = len(reading.keys) <= _MOST_FIELDS and not re.search(r'["\\\x00-\x1f]', "".join(reading.keys + facts))
    return _layout_of(reading.keys, facts) if is_usable else None


def read(file: File) -> list[Reading]:
    if _ARRAY.match(file.read(HEAD_BYTES).removeprefix(BOM_UTF8)):
        return [] if file.start else _read_array(file)  # the first piece reads all of it
    readings: list[Reading] = []
    layouts: list[_Layout] = []
    damaged, lines_before = 0, cache(partial(_lines_before, file))
    shared_keys: dict[tuple[str, ...], tuple[str, ...]] = {}
    for number, line in enumerate(file.lines(), 1):
        LINES.check(number)
        if _COMMENT.match(line):
            continue
        if reading := next(filter(None, (layout.read(file, line) for layout in layouts)), None):
            readings.append(reading)
            continue
        try:
            record = decode(line, DECODER)
            if "node" not in record:
                if not file.name.endswith(".jsonl") and len(list(islice(file.lines(), 2))) == 1:
                    return read_node_summary(file)
                raise ValueError('it has no "node"')
            is_plain = not any("/" not in key and tells_of_test(key) for key in record)
            reading = read_record(file, record)
        except ValueError as error:
            DAMAGED_LINES.check(damaged := damaged + 1)
            node = named[1].decode() if (named := _NODE.search(line)) else None
            place = f"{number} after byte {file.start:,}" if file.start > _COUNTED_BYTES else lines_before() + number
            readings.append(unreadable(file, node, f"line {place}: {error}"))
            continue
        keys = shared_keys.setdefault(reading.keys, reading.keys)
        readings.append(reading._replace(keys=keys))
        # A layout is worth building only for keys that repeat, in the same order.
        is_worth_it = is_plain and keys is not reading.keys and len(layouts) < _MOST_LAYOUTS
        if is_worth_it and (layout := _layout_for(reading)):
            layouts = [layout, *(other for other in layouts if other is not layout)]
    if not readings and not file.start:
        raise ValueError("the file is empty")
    return readings


def _read_array(file: File) -> list[Reading]:
    records = decode(file.read(limit=JSON_FILE).removeprefix(BOM_UTF8), _ARRAY_DECODER)
    LINES.check(len(records))
    if nameless := [number for number, record in enumerate(records, 1) if "node" not in record]:
        raise ValueError(f'item {nameless[0]} of the array has no "node"')
    return [read_record(file, record) for record in records]


def _lines_before(piece: File) -> int:
    """Count the lines that begin before the piece: the first, and one after each line feed except a final one."""
    with piece.open() as stream:
        sizes = (min(MIB, piece.start - 1 - done) for done in range(0, piece.start - 1, MIB))
        return bool(piece.start) + sum(stream.read(size).count(b"\n") for size in sizes)


def read_node_summary(file: File) -> list[Reading]:
    # A baseline has the very same form, and is often kept beside the results.
    if "baseline" in file.name.lower():
        return [Reading(file, None, status="ignored")]
    return [read_record(file, decode(file.read(limit=JSON_FILE), DECODER))]


NODE_READER = Reader(
    "superbench-node-summary",
    re.compile(rb"\s*\{[ \t\r]*\n" + FIRST_MEMBERS).match,
    read_node_summary,
    usual_path=re.compile(r"/results-summary\.json\Z"),
    digest_level=1,
)
READER = Reader(
    "superbench-summary",
    re.compile(_COMMENTS + rb"\{" + FIRST_MEMBERS + rb"|" + _ARRAY.pattern).match,
    read,
    usual_path=re.compile(r"/results-summary\.jsonl\Z"),
    digest_level=2,
    splittable=True,
)
# For commands that accept only this kind of file, so that a wrong file is reported with its cause and line.
ANY_FILE = vetted(replace(READER, usual_path=re.compile("")))
