"""The keys that the lines of one JSON Lines file have in common, which spare most of the work on each line."""

import math
import struct
from collections import defaultdict, deque
from functools import lru_cache
from graphlib import CycleError, TopologicalSorter
from itertools import count, islice, pairwise

import msgspec
import numpy as np
import numpy.typing as npt

from fleetvet.collect.files import File
from fleetvet.collect.readers.flat_record import is_fact
from fleetvet.collect.reading import Reading
from fleetvet.model.keys import check_keys
from fleetvet.records import Attribute
from fleetvet.support.arrays import numbers_of

_MOST_LAYOUTS = 16  # each is tried on a line until one fits
_MOST_FIELDS = 20_000  # per layout: its fields are searched one by one when their order changes
_LINES_JOINED = 8
_NOT_IN_FIELDS = bytes(range(32)) + b'"\\'  # msgspec allows none of these in a field's name

_Places = npt.NDArray[np.int32]


class _Layout:
    """Decodes lines whose keys are known straight into numbers, at thrice the speed of building a dict."""

    def __init__(self, keys: tuple[str, ...], in_lines: tuple[str, ...], facts: tuple[str, ...]) -> None:
        """`in_lines` are the keys in the order that the lines have. A line may lack some."""
        self.keys, self.facts = keys, facts
        names = {f"field{number}": name for number, name in enumerate((*facts, *in_lines))}
        kinds = [(str | int, None)] * len(facts) + [(float, math.nan)] * len(keys)
        fields = [("node", str), *((name, *kind) for name, kind in zip(names, kinds, strict=True))]
        line = msgspec.defstruct("Line", fields, rename=names, forbid_unknown_fields=True, gc=False)  # type: ignore[arg-type]
        self._decode = msgspec.json.Decoder(line).decode
        self._pack = struct.Struct(f"{len(keys)}d").pack
        self._order = (
            slice(None) if keys == in_lines else numbers_of(keys, {key: at for at, key in enumerate(in_lines)})
        )

    def read(self, file: File, line: bytes) -> Reading | None:
        try:
            fields = msgspec.structs.astuple(self._decode(line))
        except (msgspec.DecodeError, ValueError):
            return None
        if not (node := fields[0].strip()):
            return None
        facts = zip(self.facts, fields[1 : 1 + len(self.facts)], strict=True)
        attributes = [Attribute(node, name, str(value)) for name, value in facts if value is not None]
        values = np.frombuffer(self._pack(*fields[1 + len(self.facts) :]))[self._order]
        return Reading(file, node, self.keys, values, attributes=attributes)


_layout_of = lru_cache(2 * _MOST_LAYOUTS)(_Layout)


class Layouts:
    """Learns from the lines that were read the slow way."""

    def __init__(self) -> None:
        self._place_of = defaultdict[str, int](count().__next__)
        self._seen: dict[bytes, _Places] = {}
        self._recent: deque[_Places] = deque(maxlen=_LINES_JOINED)
        self._layouts: list[_Layout] = []
        self._tries = 0

    def read(self, file: File, line: bytes) -> Reading | None:
        """None for a line that fits no layout."""
        return next(filter(None, (layout.read(file, line) for layout in self._layouts)), None)

    def learn(self, reading: Reading, is_plain: bool) -> Reading:
        """Gives the reading `places` instead of keys. A plain line has no field that tells of the test."""
        known = len(self._place_of)
        places = numbers_of(reading.keys, self._place_of).astype(np.int32)
        try:
            check_keys(list(islice(reversed(self._place_of), len(self._place_of) - known)))
        except ValueError:  # which is reported when the reading is vetted
            for _ in range(len(self._place_of) - known):
                self._place_of.popitem()
            self._place_of.default_factory = count(known).__next__
            return reading
        if not reading.keys:
            return reading
        first = self._seen.setdefault(places.tobytes(), places)
        if is_plain and len(self._place_of) == known and self._tries < _MOST_LAYOUTS:
            self._add_layout(reading, places, is_repeat=first is not places)
        if is_plain:
            self._recent.append(first)
        return reading._replace(keys=(), places=first)

    def with_keys(self, readings: list[Reading]) -> list[Reading]:
        keys = tuple(self._place_of)
        return [reading if reading.places is None else reading._replace(keys=keys) for reading in readings]

    def _add_layout(self, reading: Reading, places: _Places, is_repeat: bool) -> None:
        self._tries += 1
        keys = in_lines = reading.keys
        if not is_repeat:
            alike = [other for other in self._recent if 2 * np.isin(other, places).sum() > len(other)]
            if not alike or len(self._place_of) > _MOST_FIELDS:
                return
            if (order := _common_order([places, *alike])) is None:
                self._tries += _MOST_LAYOUTS // 4  # the search is slow, and lines in any order would repeat it
                self._recent.clear()
                return
            names = list(self._place_of)
            keys, in_lines = tuple(names[at] for at in sorted(order)), tuple(names[at] for at in order)
        facts = tuple(attribute.name for attribute in reading.attributes if is_fact(attribute.name))
        if not _is_field_name("".join(keys)):
            keys, in_lines = tuple(filter(_is_field_name, keys)), tuple(filter(_is_field_name, in_lines))
        if 0 < len(keys) <= _MOST_FIELDS and all(map(_is_field_name, facts)):
            layout = _layout_of(keys, in_lines, facts)
            self._layouts = [layout, *(other for other in self._layouts if other is not layout)]


def _is_field_name(name: str) -> bool:
    encoded = name.encode(errors="replace")
    return len(encoded.translate(None, _NOT_IN_FIELDS)) == len(encoded)


def _common_order(lines: list[_Places]) -> list[int] | None:
    """All keys of the lines, in an order that each of them follows. None if there is no such order."""
    sorter = TopologicalSorter[int](dict.fromkeys(lines[0].tolist(), ()))
    for before, after in dict.fromkeys(pair for line in lines for pair in pairwise(line.tolist())):
        sorter.add(after, before)
    try:
        return list(sorter.static_order())
    except CycleError:
        return None
