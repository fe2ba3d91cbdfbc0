"""Progress reports from the engine to an optional listener."""

from contextvars import ContextVar
from typing import Protocol


class Listener(Protocol):
    def begin(self, step: str) -> None: ...
    def advance(self, done: int, total: int) -> None: ...


LISTENER: ContextVar[Listener | None] = ContextVar("listener", default=None)


def begin(step: str) -> None:
    if listener := LISTENER.get():
        listener.begin(step)


def advance(done: int, total: int) -> None:
    if listener := LISTENER.get():
        listener.advance(done, total)
