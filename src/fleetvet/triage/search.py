"""The lines of a large log that hold one of a few hundred phrases, at the speed of a few searches for one."""

from collections import deque
from collections.abc import Iterator, Sequence
from typing import IO, NamedTuple

import numpy as np

CHUNK_BYTES = 1 << 20
MOST_LINES = 20_000  # per phrase, from the log's start; and as many again from its last chunks
END_CHUNKS = 16  # how many chunks count as a log's start, and as its end
CONTEXT_BYTES = 4096  # of a line on each side of its phrase, and of the text before it
_HASH_BITS, _MULTIPLIER = 20, np.uint32(0x9E3779B1)
_WORDS_AT_ONCE = 1 << 15  # so that the arrays stay in the CPU's cache
_MOST_WORDS = 4  # of a phrase, that the filter looks at


class Line(NamedTuple):
    number: int
    text: str
    before: bytes  # the text since the last line that was found, or its end


class _Chunk(NamedTuple):
    data: bytes
    lines_before: int


class _Filter:
    """Tells which phrases a chunk may hold, from the hashes of its aligned 4-byte words.

    Wherever a phrase starts, the words that it covers whole are among the chunk's. "Traceback" covers "Trac" and
    "ebac", or "race" and "back", or "aceb", or "ceba". A phrase of under 7 bytes may cover none, and always passes.
    """

    def __init__(self, phrases: Sequence[bytes]) -> None:
        self._always = 1 << _HASH_BITS
        self._seen = np.zeros(self._always + 1, dtype=bool)
        self._hashes = np.full((len(phrases), 4, _MOST_WORDS), self._always, dtype=np.intp)
        for number, phrase in enumerate(phrases):
            for start in range(min(4, len(phrase))):
                words = np.frombuffer(phrase, np.uint32, min((len(phrase) - start) // 4, _MOST_WORDS), start)
                self._hashes[number, start, : len(words)] = _hashed(words)

    def passed(self, data: bytes) -> list[int]:
        words, seen = np.frombuffer(data, np.uint32, len(data) // 4), self._seen
        seen[:], seen[self._always] = False, True
        for start in range(0, len(words), _WORDS_AT_ONCE):
            seen[_hashed(words[start : start + _WORDS_AT_ONCE])] = True
        return np.flatnonzero(np.any(seen[self._hashes].all(axis=2), axis=1)).tolist()


def _hashed(words: np.ndarray) -> np.ndarray:
    return np.asarray((words * _MULTIPLIER) >> (32 - _HASH_BITS), dtype=np.intp)


class Search:
    """`early` phrases are looked for only in a log's first chunks, and so may be short."""

    def __init__(self, phrases: Sequence[str], early: Sequence[str] = ()) -> None:
        self._phrases = [phrase.encode() for phrase in (*phrases, *early)]
        self._first_early = len(phrases)
        self._filter = _Filter(self._phrases)
        self.left_out = False  # some phrase had more lines than are read

    def lines(self, stream: IO[bytes]) -> Iterator[Line]:
        """In order. The last is an empty line at the log's end."""
        room, waiting = [MOST_LINES] * len(self._phrases), deque[_Chunk]()
        for number, chunk in enumerate(_chunks(stream)):
            waiting.append(chunk)
            if len(waiting) > END_CHUNKS:
                yield from self._lines_in(waiting.popleft(), room)
            if number == 2 * END_CHUNKS:
                room[self._first_early :] = [0] * (len(room) - self._first_early)
        # A job's end matters most, however often it had repeated some error before.
        room = [MOST_LINES if place < self._first_early else left for place, left in enumerate(room)]
        for chunk in waiting:
            yield from self._lines_in(chunk, room)
        if waiting:
            data, lines_before = waiting[-1]
            yield Line(lines_before + data.count(b"\n") + 1, "", data[-CONTEXT_BYTES:])

    def _lines_in(self, chunk: _Chunk, room: list[int]) -> Iterator[Line]:
        data, spans = chunk.data, dict[int, int]()
        for place in self._filter.passed(data):
            phrase, end = self._phrases[place], 0
            while room[place] and (found := data.find(phrase, end)) >= 0:
                start, end = _line_around(data, found, len(phrase))
                spans[start] = end
                room[place] -= 1
                self.left_out |= not room[place] and place < self._first_early
        number, counted_to, last_end = chunk.lines_before + 1, 0, 0
        for start, end in sorted(spans.items()):
            number, counted_to = number + data.count(b"\n", counted_to, start), start
            before = data[max(last_end, start - CONTEXT_BYTES) : start]
            yield Line(number, data[start:end].decode(errors="replace").rstrip("\r\n"), before)
            last_end = end


def _line_around(data: bytes, found: int, length: int) -> tuple[int, int]:
    """A progress bar ends its lines with a carriage return."""
    earliest, latest = max(0, found - CONTEXT_BYTES), found + length + CONTEXT_BYTES
    start = data.rfind(b"\n", earliest, found) + 1 or earliest
    end = data.find(b"\n", found + length - 1, latest) + 1 or latest
    return data.rfind(b"\r", start, found) + 1 or start, data.find(b"\r", found + length - 1, end) + 1 or end


def _chunks(stream: IO[bytes]) -> Iterator[_Chunk]:
    """They end with a line. Within a very long line they overlap, so that no phrase is cut in two."""
    lines_before, overlap = 0, b""
    while data := stream.read(CHUNK_BYTES):
        rest = stream.readline(CONTEXT_BYTES)
        data = b"".join((overlap, data, rest or b"\n" * (not data.endswith(b"\n"))))
        overlap = b"" if data.endswith(b"\n") else data[-256:].rpartition(b"\n")[2]
        yield _Chunk(data, lines_before)
        lines_before += int(np.count_nonzero(np.frombuffer(data, np.uint8) == ord("\n")))
