"""The lines of a large log that hold one of a few hundred phrases, in one pass and in bounded memory."""

from collections import deque
from collections.abc import Iterator, Sequence
from typing import IO, NamedTuple

import hyperscan
import numpy as np

CHUNK_BYTES = 1 << 20
MOST_LINES = 20_000  # per phrase, from the log's start; and as many again from its end
END_CHUNKS = 32  # how many chunks count as a log's start, and as its end
CONTEXT_BYTES = 4096  # of a line on each side of its phrase, and of the text before it

Spans = dict[int, int]  # the ends of lines by their starts


class Line(NamedTuple):
    number: int
    text: str
    before: bytes  # the text since the last line that was found, or its end


class _Chunk(NamedTuple):
    data: bytes
    lines_before: int


class Search:
    """`early` phrases are looked for only at a log's start, and so may be common words."""

    def __init__(self, phrases: Sequence[str], early: Sequence[str] = ()) -> None:
        self._phrases = [phrase.encode() for phrase in (*phrases, *early)]
        self._first_early = len(phrases)
        self._databases: dict[tuple[int, ...], hyperscan.Database] = {}
        self.left_out = False  # some phrase had more lines than are read

    def lines(self, stream: IO[bytes]) -> Iterator[Line]:
        """In order. The last is an empty line at the log's end."""
        room, end = dict.fromkeys(range(len(self._phrases)), MOST_LINES), deque[_Chunk]()
        for number, chunk in enumerate(_chunks(stream)):
            end.append(chunk)
            if len(end) > END_CHUNKS:
                oldest = end.popleft()
                yield from _lines_at(oldest, self._spans_in(oldest.data, room))
            if number == 2 * END_CHUNKS:
                room = {phrase: left for phrase, left in room.items() if phrase < self._first_early}
        # A job's end matters most, however often it had repeated some error before. So the last chunks take what is
        # left of the room in order, and then get new room from the end backwards.
        spans = [self._spans_in(chunk.data, room) for chunk in end]
        room = {phrase: MOST_LINES for phrase in range(self._first_early) if phrase not in room}
        for chunk, own in zip(reversed(end), reversed(spans), strict=True):
            own |= self._spans_in(chunk.data, room, backwards=True)
        for chunk, own in zip(end, spans, strict=True):
            yield from _lines_at(chunk, own)
        if end:
            data, lines_before = end[-1]
            yield Line(lines_before + data.count(b"\n") + 1, "", data[-CONTEXT_BYTES:])

    def _spans_in(self, data: bytes, room: dict[int, int], backwards: bool = False) -> Spans:
        """`room` has the phrases that are still looked for, with how many more lines each may take."""
        matches: list[tuple[int, int]] = []
        if room:
            self._database(tuple(room)).scan(data, lambda phrase, _start, end, *_: matches.append((phrase, end)))
        spans = Spans()
        for phrase, found_end in reversed(matches) if backwards else matches:
            if phrase in room:
                start, end = _line_around(data, found_end - len(self._phrases[phrase]), found_end)
                spans[start] = max(end, spans.get(start, end))
                room[phrase] -= 1
                if not room[phrase]:
                    del room[phrase]
                    self.left_out |= phrase < self._first_early
        return spans

    def _database(self, phrases: tuple[int, ...]) -> hyperscan.Database:
        if phrases not in self._databases:
            database = self._databases[phrases] = hyperscan.Database()
            database.compile([self._phrases[phrase] for phrase in phrases], list(phrases), literal=True)
        return self._databases[phrases]


def _lines_at(chunk: _Chunk, spans: Spans) -> Iterator[Line]:
    data, number, counted_to, last_end = chunk.data, chunk.lines_before + 1, 0, 0
    for start, end in sorted(spans.items()):
        number, counted_to = number + _count_lines(data, counted_to, start), start
        before = data[max(last_end, start - CONTEXT_BYTES) : start]
        yield Line(number, data[start:end].decode(errors="replace").rstrip("\r\n"), before)
        last_end = end


def _line_around(data: bytes, found: int, found_end: int) -> tuple[int, int]:
    """A progress bar ends its lines with a carriage return."""
    earliest, latest = max(0, found - CONTEXT_BYTES), found_end + CONTEXT_BYTES
    start = data.rfind(b"\n", earliest, found) + 1 or earliest
    end = data.find(b"\n", found_end - 1, latest) + 1 or latest
    return data.rfind(b"\r", start, found) + 1 or start, data.find(b"\r", found_end - 1, end) + 1 or end


def _count_lines(data: bytes, start: int, stop: int) -> int:
    """numpy counts several times as fast, but a call costs too much for a short span."""
    if stop - start < CONTEXT_BYTES:
        return data.count(b"\n", start, stop)
    return int(np.count_nonzero(np.frombuffer(data, np.uint8, stop - start, start) == ord("\n")))


def _chunks(stream: IO[bytes]) -> Iterator[_Chunk]:
    """They end with a line. Within a very long line they overlap, so that no phrase is cut in two."""
    lines_before, overlap = 0, b""
    while data := stream.read(CHUNK_BYTES):
        rest = stream.readline(CONTEXT_BYTES)
        data = b"".join((overlap, data, rest or b"\n" * (not data.endswith(b"\n"))))
        overlap = b"" if data.endswith(b"\n") else data[-256:].rpartition(b"\n")[2]
        yield _Chunk(data, lines_before)
        lines_before += _count_lines(data, 0, len(data))
