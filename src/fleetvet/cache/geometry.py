"""The shape of a machine's caches and TLB: from a file, or from Linux."""

import mmap
import re
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any

from fleetvet.support.errors import InputError, suggest
from fleetvet.support.yamlfile import read_yaml

MOST_ENTRIES = 1 << 26  # of all levels and the TLB together; each takes 8 bytes to simulate
LANES = 8  # the ways of a set are held in groups of this many
HOST_CACHES = Path("/sys/devices/system/cpu/cpu0/cache")

_AMOUNT = re.compile(r"([0-9][0-9_]{0,20}) ?(?:([KMG])(?:i?B)?|B)?", re.IGNORECASE)
_UNITS = {"": 1, "K": 1 << 10, "M": 1 << 20, "G": 1 << 30}


def _require_positive(**numbers: int) -> None:
    for name, number in numbers.items():
        if not 0 < number < 2**62:
            raise ValueError(f"{name} must be at least 1 and below 2**62, not {number}")


@dataclass(frozen=True)
class Level:
    size: int  # bytes
    ways: int
    line: int  # bytes

    def __post_init__(self) -> None:
        _require_positive(size=self.size, ways=self.ways, line=self.line)
        if self.size % (self.ways * self.line):
            raise ValueError(f"size {self.size} is not a multiple of ways x line ({self.ways} x {self.line})")

    @property
    def sets(self) -> int:
        return self.size // (self.ways * self.line)


@dataclass(frozen=True)
class Tlb:
    entries: int
    ways: int

    def __post_init__(self) -> None:
        _require_positive(entries=self.entries, ways=self.ways)
        if self.entries % self.ways:
            raise ValueError(f"entries {self.entries} is not a multiple of ways ({self.ways})")


@dataclass(frozen=True)
class Geometry:
    page_size: int
    tlb: Tlb
    levels: tuple[Level, ...]  # L1 first

    def __post_init__(self) -> None:
        _require_positive(page_size=self.page_size)
        if not self.levels:
            raise ValueError("levels must hold at least one level")
        if (entries := self.tlb.entries + sum(level.sets * level.ways for level in self.levels)) > MOST_ENTRIES:
            raise ValueError(f"{entries:,} lines and TLB entries are more than the {MOST_ENTRIES:,} that can be held")


# Linux does not report the TLB. This is the first-level data TLB of Jittor's checker.
ASSUMED_TLB = Tlb(entries=64, ways=4)


def read_geometry(path: Path) -> Geometry:
    document = read_yaml(path)
    try:
        _require_fields(document, Geometry, "the geometry")
        if not isinstance(document["levels"], list):
            raise ValueError("levels must be a list, L1 first")
        levels = [_parse_part(level, Level, f"level {number}") for number, level in enumerate(document["levels"], 1)]
        page_size = _amount(document["page_size"], "page_size")
        return Geometry(page_size, _parse_part(document["tlb"], Tlb, "tlb"), tuple(levels))
    except ValueError as error:
        raise InputError(f"{path}: {error}") from error


def host_geometry(caches: Path = HOST_CACHES) -> Geometry:
    """The data caches of CPU 0 and the page size, with `ASSUMED_TLB`."""
    try:
        data_caches = [index for index in caches.glob("index*") if _text(index / "type") != "Instruction"]
        if not data_caches:
            raise ValueError("no data cache is listed")
        data_caches.sort(key=lambda index: int(_text(index / "level")))
        return Geometry(mmap.PAGESIZE, ASSUMED_TLB, tuple(map(_host_level, data_caches)))
    except (OSError, ValueError) as error:
        raise InputError(f"{caches}: this machine does not tell its caches ({error}); give --geometry") from error


def format_bytes(count: int) -> str:
    for unit in "GMK":
        if count >= _UNITS[unit]:
            return f"{count / _UNITS[unit]:.4g} {unit}iB"
    return f"{count} B"


def _host_level(index: Path) -> Level:
    size, ways, line = (
        _amount(_text(index / name), name) for name in ("size", "ways_of_associativity", "coherency_line_size")
    )
    _require_positive(size=size, line=line)
    ways = ways or size // line  # 0 stands for fully associative
    # The size is in whole KiB, and one that a hypervisor reports may not divide evenly into sets.
    return Level(size - size % (ways * line), ways, line)


def _text(path: Path) -> str:
    return path.read_text().strip()


def _parse_part(mapping: Any, shape: Any, where: str) -> Any:
    _require_fields(mapping, shape, where)
    try:
        return shape(**{name: _amount(value, name) for name, value in mapping.items()})
    except ValueError as error:
        raise ValueError(f"{where}: {error}") from error


def _require_fields(mapping: Any, shape: Any, where: str) -> None:
    names = [field.name for field in fields(shape)]
    if not isinstance(mapping, dict):
        raise ValueError(f"{where} must be a mapping of {', '.join(names)}")
    if unknown := [str(name) for name in mapping if name not in names]:
        raise ValueError(f"{where} has no field {unknown[0]!r}{suggest(unknown[0], names)}")
    if missing := [name for name in names if name not in mapping]:
        raise ValueError(f"{where} lacks {', '.join(missing)}")


def _amount(value: Any, name: str) -> int:
    if not isinstance(value, str | int) or not (amount := _AMOUNT.fullmatch(str(value).strip())):
        given = repr(value[:40]) if isinstance(value, str) else "empty" if value is None else type(value).__name__
        raise ValueError(f"{name} must be a whole number such as 64 or 32 KiB, not {given}")
    return int(amount[1].replace("_", "")) * _UNITS[(amount[2] or "").upper()]
