"""Readers that other packages add through the entry point group `fleetvet.readers`."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cache, partial
from typing import Any

from fleetvet.collect.reading import Reader
from fleetvet.collect.vetting import guarded, vetted
from fleetvet.support.errors import InputError

GROUP = "fleetvet.readers"
# Marks the plugins' place among the readers. Finding them is slow, so that waits until a file gets this far.
PLUGINS = Reader("plugins", recognises=bool, read=list)


def with_plugins(readers: Sequence[Reader]) -> Iterator[Reader]:
    for reader in readers:
        if reader.name == PLUGINS.name:
            yield from installed()
        else:
            yield reader


@cache
def installed() -> list[Reader]:
    from importlib.metadata import entry_points

    readers = []
    for entry in sorted(entry_points(group=GROUP), key=lambda entry: entry.name):
        try:
            reader = entry.load()
        except Exception as error:  # skipping the plugin would pass nodes that it would have failed
            raise InputError(f"the reader {entry.name} ({entry.value}) cannot be loaded: {error!r}") from error
        if not isinstance(reader, Reader):
            raise InputError(f"the reader {entry.name} ({entry.value}) is not a fleetvet.collect.reading.Reader")
        recognises = partial(guarded, reader.name, reader.recognises)
        readers.append(vetted(replace(reader, recognises=recognises, read=partial(_read_whole, reader))))
    return readers


def _read_whole(reader: Reader, file: Any) -> Any:
    if reader.combine:
        return reader.read(file)
    readings = list(reader.read(file))
    if not readings or any(len(reading.keys) != len(reading.values) for reading in readings):
        raise ValueError(f"the reader {reader.name} must give a reading or more, with a value for each key")
    return readings
