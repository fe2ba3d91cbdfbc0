"""The JSON of a trace, decoded a chunk of whole events at a time."""

import codecs
import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from io import BufferedReader
from itertools import islice
from typing import IO, Any

import msgspec
import numpy as np
from isal import igzip, isal_zlib

from fleetvet.support.limits import JSON_DEPTH, TRACE_VALUE, check_unpacking
from fleetvet.trace import GZIP_MAGIC, CutTrace

CHUNK_BYTES = 1 << 20

_EVENTS_KEY = re.compile(rb'"traceEvents"\s*:\s*\[')
_BETWEEN_OBJECTS = re.compile(rb"\}\s*,\s*\{")
_SEPARATOR = re.compile(rb"\s*,")
_NOT_FINITE = re.compile(rb"([:,\[]\s*)-?(?:inf|nan|Infinity|NaN)(?=\s*[,\]}])")
# A valid escape, or the backslash of an invalid one, such as in a Windows path or half a surrogate pair.
_ESCAPE = re.compile(rb'(\\(?:["\\/bfnrt]|u(?i:d[89ab][0-9a-f]{2}\\ud[c-f][0-9a-f]{2}|(?!d[89a-f])[0-9a-f]{4})))|\\')
_CONTROLS_TO_SPACES = bytes.maketrans(bytes(range(32)), b" " * 32)
_IS_STRUCTURAL = bytes(byte in b'"[]{}' for byte in range(256))
_DEPTH_CHANGE = np.array([(byte in b"[{") - (byte in b"]}") for byte in range(256)], dtype=np.int8)


class Event(msgspec.Struct, gc=False):
    """Most events are the host's and are dropped, so all but the category stays undecoded."""

    cat: str | None = None
    ph: Any = "X"
    name: msgspec.Raw = msgspec.Raw(b'""')
    pid: msgspec.Raw = msgspec.Raw(b"null")
    ts: msgspec.Raw = msgspec.Raw(b"null")
    dur: msgspec.Raw = msgspec.Raw(b"null")
    args: msgspec.Raw = msgspec.Raw(b"null")


_decode_events = msgspec.json.Decoder(list[Event]).decode


def scan(stream: IO[bytes], take: Callable[[list[Event]], None], chunk_bytes: int = CHUNK_BYTES) -> dict[str, Any]:
    """Hand the events to `take` in batches, and return the other top-level fields."""
    chunks = _chunks(stream, chunk_bytes)
    head, rest = _split_at_events(chunks)
    tail = _scan_events(rest, chunks, take)
    while more := _read_more(tail, chunks):
        tail += more
    outline = head + tail
    if not (_structure(outline)[1] == 0).any():
        raise CutTrace
    metadata = _decode_mended(msgspec.json.decode, outline)
    return metadata if isinstance(metadata, dict) else {}


def _chunks(stream: IO[bytes], size: int) -> Iterator[bytes]:
    buffered = BufferedReader(stream)  # type: ignore[type-var]
    plain = igzip.open(buffered) if buffered.peek(2).startswith(GZIP_MAGIC) else buffered  # type: ignore[no-untyped-call]
    try:
        for chunk in iter(partial(plain.read, size), b""):
            if plain is not buffered and buffered.seekable():
                check_unpacking(buffered.tell(), plain.tell())
            yield chunk
    except EOFError:
        raise CutTrace from None
    except (igzip.BadGzipFile, isal_zlib.error) as error:  # type: ignore[misc]
        raise ValueError(f"the gzip data is damaged: {error}") from error


def _split_at_events(chunks: Iterator[bytes]) -> tuple[bytes, bytes]:
    """The text up to and including the bracket that opens the events, and what was read past it."""
    text = b""
    while more := _read_more(text, chunks):
        text = (text + more).removeprefix(codecs.BOM_UTF8).lstrip()
        if text.startswith(b"["):
            return text[:1], text[1:]
        if not text.startswith(b"{") and not codecs.BOM_UTF8.startswith(text):
            raise ValueError("not a profiler trace: it is neither UTF-8 JSON nor gzipped JSON")
        if (end := _start_of_events(text)) is not None:
            return text[:end], text[end:]
    if (_structure(text)[1] == 0).any():
        raise ValueError("not a profiler trace: it has no list of traceEvents")
    raise CutTrace


def _start_of_events(text: bytes) -> int | None:
    """The offset just past the bracket of the top-level traceEvents, which is nearly always the first match."""
    ends = (key.end() for key in _EVENTS_KEY.finditer(text))
    for candidates in (list(islice(ends, 1)), list(ends)):
        if candidates:
            offsets, depths = _structure(text[: candidates[-1]])
            if len(at_top := np.intersect1d(offsets[depths == 2] + 1, candidates)):
                return int(at_top[0])
    return None


def _scan_events(text: bytes, chunks: Iterator[bytes], take: Callable[[list[Event]], None]) -> bytes:
    """Pass all events to `take`. Return the text already read, starting at the bracket that closes them."""
    while True:
        events, text = _leading_events(text)
        take(events)
        if text.startswith(b"]"):
            return text
        if more := _read_more(text, chunks):
            text += more
        elif not events:
            raise CutTrace


def _leading_events(text: bytes) -> tuple[list[Event], bytes]:
    """The whole events that `text` begins with, and the rest."""
    # A guess is enough: text cut inside a string or a nested value does not decode.
    if guess := _last_gap(text):
        with suppress(ValueError, RecursionError):
            events = _decode_events(b"".join((b"[", memoryview(text)[: guess.start() + 1], b"]")))
            return events, text[guess.end() - 1 :]
    offsets, depths = _structure(text)
    if len(closing := offsets[depths < 0]):
        end = resume = int(closing[0])
        if text[end : end + 1] != b"]":
            raise ValueError("the JSON is damaged: a brace closes the list of events")
    else:
        gaps = (_SEPARATOR.match(text, int(offset) + 1) for offset in offsets[depths == 0][::-1])
        if not (gap := next(filter(None, gaps), None)):
            return [], text
        end, resume = gap.span()
    return _decode_mended(_decode_events, b"[%b]" % text[:end].rstrip().removesuffix(b",")), text[resume:]


def _last_gap(text: bytes) -> re.Match[bytes] | None:
    brace = len(text)
    while (brace := text.rfind(b"}", 0, brace)) >= 0:
        if gap := _BETWEEN_OBJECTS.match(text, brace):
            return gap
    return None


def _structure(text: bytes) -> tuple[Any, Any]:
    """The offset of each bracket and brace outside strings, and the depth of nesting after it."""
    unescaped = text.replace(b"\\\\", b"__").replace(b'\\"', b"__")
    offsets = np.flatnonzero(np.frombuffer(unescaped.translate(_IS_STRUCTURAL), dtype=bool))
    marks = np.frombuffer(unescaped, dtype=np.uint8)[offsets]
    is_quote = marks == ord('"')
    counted = ~(np.logical_xor.accumulate(is_quote) | is_quote)
    return offsets[counted], np.cumsum(_DEPTH_CHANGE[marks[counted]], dtype=np.int32)


def _decode_mended(decode: Callable[[bytes], Any], text: bytes) -> Any:
    """Repair the text, then decode it: profilers print names and floats unescaped, which is not always valid JSON."""
    text = _NOT_FINITE.sub(rb"\1null", text.translate(_CONTROLS_TO_SPACES))
    text = _ESCAPE.sub(lambda escape: escape[1] or rb"\\", text)
    try:
        return decode(text.decode(errors="replace").encode())
    except msgspec.ValidationError as error:
        raise ValueError(f"not a profiler trace: {str(error).partition(' - at ')[0]}") from error
    except RecursionError:
        raise JSON_DEPTH.refusal() from None
    except msgspec.DecodeError as error:
        # msgspec counts bytes from the chunk, which would mislead.
        cause = str(error).removeprefix("JSON is malformed: ").partition(" (byte ")[0]
        raise ValueError(f"the JSON is damaged: {cause}") from error


def _read_more(text: bytes, chunks: Iterator[bytes]) -> bytes:
    """Read about as much again as `text` holds, so that an unfinished value is searched only a few times."""
    TRACE_VALUE.check(len(text))
    more = next(chunks, b"")
    while len(more) < min(len(text), TRACE_VALUE.most - len(text)) and (chunk := next(chunks, b"")):
        more += chunk
    return more
