"""Check that each reader's output is valid for later stages, and keep a failure on one file from affecting others."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from functools import lru_cache, partial
from typing import Any

from fleetvet.collect.files import File
from fleetvet.collect.reading import Reader, Reading, unreadable
from fleetvet.model.keys import check_keys, check_name
from fleetvet.support.errors import InputError
from fleetvet.support.limits import DEVICE_NUMBER, JSON_DEPTH, METRICS, NODE_NAME

_LATEST_TIME = 2**63 // 10**9  # Parquet's and pandas' nanoseconds end in 2262

_check_usual_keys = lru_cache(4096)(check_keys)  # the ranks of every node have the same few layouts


def vetted(reader: Reader) -> Reader:
    read = partial(guarded, reader.name, reader.read if reader.combine else partial(_read, reader.read))
    return replace(reader, read=read, combine=reader.combine and partial(_combine, reader.combine))


def guarded(name: str, function: Callable[[Any], Any], argument: Any) -> Any:
    """Whatever goes wrong becomes a ValueError, which makes the file unreadable evidence."""
    try:
        return function(argument)
    except (InputError, OSError, ValueError):
        raise
    except RecursionError:
        raise JSON_DEPTH.refusal() from None
    except MemoryError:
        raise ValueError("there is not enough memory to read it") from None
    except Exception as error:
        raise ValueError(f"the reader {name} failed: {error!r}") from error


def check_node(name: str) -> None:
    NODE_NAME.check(len(name))
    check_name(name)


def _read(read: Callable[[File], Iterable[Reading]], file: File) -> list[Reading]:
    return list(_check_readings(read(file), check_keys))


def _combine(combine: Callable[[Any], Iterable[Reading]], files: list[tuple[File, Any]]) -> Iterator[Reading]:
    return _check_readings(combine(files), _check_usual_keys)


def _check_readings(readings: Iterable[Reading], check_layout: Callable[[tuple[str, ...]], None]) -> Iterator[Reading]:
    checked: dict[int, object] = {}  # by identity, since the lines of one file share their keys
    for reading in readings:
        try:
            check_node(reading.node or "")
        except ValueError as error:
            yield unreadable(reading.file, reading.file.owner, str(error))
            continue
        try:
            if id(reading.keys) not in checked and reading.places is None:
                check_layout(tuple(reading.keys))
                checked[id(reading.keys)] = reading.keys
            _check_details(reading)
        except ValueError as error:
            reading = unreadable(reading.file, reading.node, str(error))
        yield reading


def _check_details(reading: Reading) -> None:
    if reading.measured_at is not None and not 0 <= reading.measured_at < _LATEST_TIME:
        raise ValueError("its time is not between 1970 and 2262")
    for host in reading.group:
        check_node(host)
    for attribute in reading.attributes:
        _check_fields(attribute.device, attribute.name, attribute.value, attribute.device_kind)
    for finding in reading.findings:
        METRICS.check(abs(finding.metric_count or 0))
        names = (finding.check, finding.benchmark, finding.metric, finding.device_kind, finding.part)
        _check_fields(finding.device, finding.message, finding.action, *names)


def _check_fields(device: int | None, *texts: str | None) -> None:
    if device is not None:
        DEVICE_NUMBER.check(abs(device))
    for text in texts:
        if text and not text.isascii():
            check_name(text.replace("\0", ""))
