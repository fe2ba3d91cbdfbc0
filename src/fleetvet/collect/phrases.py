"""Which of many phrases a text holds, in one pass over it."""

import threading
from collections.abc import Sequence
from typing import Any


class Phrases(threading.local):
    """Each thread compiles them for itself, since Hyperscan's memory for a search cannot be shared."""

    def __init__(self, phrases: Sequence[str]) -> None:
        self._phrases = phrases
        self._database: Any = None

    def found_in(self, text: str) -> set[str]:
        if self._database is None:
            import hyperscan

            self._database = hyperscan.Database()
            encoded, numbers = [phrase.encode() for phrase in self._phrases], list(range(len(self._phrases)))
            self._database.compile(encoded, numbers, flags=hyperscan.HS_FLAG_SINGLEMATCH, literal=True)
        found: set[str] = set()
        self._database.scan(text.encode(errors="replace"), lambda number, *_: found.add(self._phrases[number]))
        return found
