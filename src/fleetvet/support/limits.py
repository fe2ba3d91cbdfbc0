"""The limits on input, which docs/limits.md lists. Standard library only: the bare verifier imports this."""

import io
import os
from pathlib import Path
from typing import IO, NamedTuple

from fleetvet.support.errors import InputError

MIB, GIB = 1 << 20, 1 << 30
DEFAULT_TOOL_DEADLINE = 900.0  # seconds
_UNIT_SIZES = {"MiB": MIB, "GiB": GIB}


class Limit(NamedTuple):
    what: str
    number: int
    unit: str = ""

    @property
    def most(self) -> int:
        """In bytes, where it is a size."""
        return self.number * _UNIT_SIZES.get(self.unit, 1)

    @property
    def figure(self) -> str:
        return f"{self.number:,} {self.unit}".strip()

    def refusal(self) -> ValueError:
        return ValueError(f"it is past the limit of {self.figure} on {self.what}")

    def check(self, amount: float) -> None:
        if amount > self.most:
            raise self.refusal()


# Evidence
JSON_FILE = Limit("a JSON file of results, or a baseline", 64, "MiB")
JSON_DEPTH = Limit("nesting in JSON", 1000, "levels")  # Python's recursion limit, which its decoders keep to
LINE = Limit("a line of JSON Lines, or a table's header", 16, "MiB")
LINES = Limit("lines of JSON Lines read at once", 1_000_000)
DAMAGED_LINES = Limit("damaged lines of JSON Lines read at once", 10_000)
LOG_FILE = Limit("a log, a verify result or a plugin's file", 256, "MiB")
RUNS = Limit("runs of a tool in one log", 10_000)
FINDINGS = Limit("findings of one run of a tool", 10_000)
TABLE_FILE = Limit("a table, unpacked", 2, "GiB")
TABLE_COLUMNS = Limit("a table's columns", 50_000)
TABLE_CELLS = Limit("a CSV or Parquet table", 200_000_000, "cells")
WORKBOOK_CELLS = Limit("a workbook, up to each sheet's farthest cell", 30_000_000, "cells")
WORKBOOK_MEMORY = Limit("memory to open a workbook", 3, "GiB")
TRACE_VALUE = Limit("one event of a trace, or its metadata", 16, "MiB")
METRICS = Limit("one node's metrics in one file", 250_000)
KEY = Limit("a metric's name", 500, "characters")
NODE_NAME = Limit("a node's name", 255, "characters")
DEVICES = Limit("devices in one report or trace", 4096)
DEVICE_NUMBER = Limit("a device's number", 999_999)
TOOL_OUTPUT = Limit("a site tool's output, on each stream", 64, "MiB")
FILES_OF_NODE = Limit("files of one node", 65_535)
FLEET_METRICS = Limit("distinct metrics of a fleet", 2_000_000)
MATRIX_CELLS = Limit("nodes times metrics in one array", 1_000_000_000)  # 8 GB

# Folders and compression
FOLDER_DEPTH = Limit("nesting of folders", 64, "levels")
NESTED_LINKS = Limit("links to folders that are reached through other links", 10_000)
UNPACKED = Limit("what a compressed file or an archive unpacks to", 50, "GiB")
FREELY_UNPACKED = 128 * MIB
COMPRESSION = Limit(f"compression, after the first {FREELY_UNPACKED // MIB} MiB", 250, "to 1")
ARCHIVE_MEMBERS = Limit("members of a tar archive", 2_000_000)

# What users write
YAML_FILE = Limit("a YAML file, with its aliases written out", 8, "MiB")
YAML_VALUES = Limit("values in a YAML file, with its aliases written out", 500_000)
YAML_DEPTH = Limit("nesting in YAML", 64, "levels")
NODES = Limit("a node set, or a list of them", 1_000_000, "nodes")
SITE_FAULTS = Limit("a site's entries in one table of faults", 1000)
CRITERIA = Limit("a rule's criteria", 2000, "characters")
CRITERIA_DEPTH = Limit("nesting in criteria", 100, "levels")
COMPREHENSIONS = Limit("nesting of comprehensions in criteria", 2, "levels")
CRITERIA_VALUES = Limit("values that criteria compute at once", 200_000_000)
PATTERN = Limit("a regular expression", 10_000, "characters")
PATTERN_REPEATS = Limit("the product of a pattern's counts, such as {8}", 100_000)
PATTERN_TIME = Limit("a pattern's CPU time, beyond 0.1 ms a name", 2, "s")
BUNDLE_FILE = Limit("a bundle", 32, "GiB")
BUNDLE_MEMBERS = Limit("members of a bundle", 100_000)


def read_within(stream: IO[bytes], limit: Limit) -> bytes:
    """All of a stream whose size is not known. Raises ValueError."""
    content = io.BytesIO()
    while piece := stream.read(MIB):
        content.write(piece)
        limit.check(content.tell())
    return content.getvalue()


def read_file(path: Path, limit: Limit) -> bytes:
    """A file that a user named, which may be a pipe."""
    try:
        with path.open("rb") as file:
            limit.check(size := os.fstat(file.fileno()).st_size)
            return file.read() if size else read_within(file, limit)
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from error
    except ValueError as error:
        raise InputError(f"{path}: {error}") from error


def check_unpacking(packed: int, unpacked: int) -> None:
    """Check the bytes unpacked so far. The ratio stops a zip bomb early; the size limit alone would take minutes."""
    UNPACKED.check(unpacked)
    if unpacked > FREELY_UNPACKED:
        COMPRESSION.check(unpacked / packed)
