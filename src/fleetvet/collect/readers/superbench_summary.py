"""SuperBench's summaries: results-summary.jsonl has a line per node, nodes/HOST/results-summary.json one object."""

import re
from codecs import BOM_UTF8
from dataclasses import replace
from functools import cache, partial
from itertools import islice
from typing import Any

import msgspec

from fleetvet.collect.files import HEAD_BYTES, File
from fleetvet.collect.readers.flat_record import DECODER, FIRST_MEMBERS, bare_keys, read_record, tells_of_test
from fleetvet.collect.readers.line_layouts import Layouts
from fleetvet.collect.reading import Reader, Reading, unreadable
from fleetvet.collect.vetting import vetted
from fleetvet.support.jsondata import decode
from fleetvet.support.limits import DAMAGED_LINES, JSON_FILE, LINES, MIB

_NODE = re.compile(rb'"node"\s*:\s*"([^"\\\x00-\x1f\x80-\xff]+)"')
_COMMENTS = rb"(?:\s*(?:#|//)[^\n]*\n)*+\s*"
_COMMENT = re.compile(rb"\s*(?:#|//|\Z)")  # or an empty line
_ARRAY = re.compile(rb'\s*\[\s*\{[^{}\[\]]*?"node"\s*:[^{}\[\]]*+(?:\}|\Z)')
_ARRAY_DECODER = msgspec.json.Decoder(list[dict[str, Any]])
_COUNTED_BYTES = 256 * MIB  # past this offset, counting the lines before each damaged piece would be too slow


def read(file: File) -> list[Reading]:
    if _ARRAY.match(file.read(HEAD_BYTES).removeprefix(BOM_UTF8)):
        return [] if file.start else _read_array(file)  # the first piece reads all of it
    readings: list[Reading] = []
    layouts = Layouts()
    damaged, lines_before = 0, cache(partial(_lines_before, file))
    for number, line in enumerate(file.lines(), 1):
        LINES.check(number)
        if _COMMENT.match(line):
            continue
        if reading := layouts.read(file, line):
            readings.append(reading)
            continue
        try:
            record = decode(line, DECODER)
            if "node" not in record:
                if not file.name.endswith(".jsonl") and len(list(islice(file.lines(), 2))) == 1:
                    return read_node_summary(file, record)
                raise ValueError('it has no "node"')
            reading = read_record(file, record, bare := bare_keys(record))
        except ValueError as error:
            DAMAGED_LINES.check(damaged := damaged + 1)
            node = named[1].decode() if (named := _NODE.search(line)) else None
            place = f"{number} after byte {file.start:,}" if file.start > _COUNTED_BYTES else lines_before() + number
            readings.append(unreadable(file, node, f"line {place}: {error}"))
            continue
        readings.append(layouts.learn(reading, is_plain=not any(map(tells_of_test, bare))))
    if not readings and not file.start:
        raise ValueError("the file is empty")
    return layouts.with_keys(readings)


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


def read_node_summary(file: File, record: dict[str, Any] | None = None) -> list[Reading]:
    # A baseline has the very same form, and is often kept beside the results.
    if "baseline" in file.name.lower():
        return [Reading(file, None, status="ignored")]
    return [read_record(file, record or decode(file.read(limit=JSON_FILE), DECODER))]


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
