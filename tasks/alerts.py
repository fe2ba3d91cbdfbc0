"""Sending a run's news. The store remembers what was told, and keeps each message until its block has taken it."""

import fcntl
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from datetime import UTC, datetime
from pathlib import Path

import msgspec

from fleetvet.publish.alerts import Condition, conditions_now, news
from fleetvet.publish.results import Results
from fleetvet.records import counted
from fleetvet.state.status import present_state
from fleetvet.store.files import Damaged
from fleetvet.store.store import Store
from fleetvet.support.errors import InputError
from fleetvet.support.times import minute
from fleetvet.tasks.notify import Undelivered, deliver

LEDGER = "alerts.json"
MOST_WAITING = 100  # messages for one block; the oldest go first


class Message(msgspec.Struct, frozen=True):
    subject: str
    body: str
    at: datetime


class Ledger(msgspec.Struct):
    known: dict[str, Condition] = {}
    waiting: dict[str, list[Message]] = {}  # by block, oldest first


def alert(results: Results, store_url: str, blocks: Sequence[str], links: Sequence[str], home: Path) -> list[str]:
    """Returns a sentence for each block that still has messages waiting."""
    with _one_at_a_time(home):
        try:
            store: Store | None = (opened := Store(store_url))
            ledger, state = _read(opened), present_state(opened)[0]
        except InputError:  # better to tell what is known once more than to keep new failures back
            store, ledger, state = None, Ledger(), results.state
        now = conditions_now(results, state, ledger.known)
        fresh = _messages(results, news(ledger.known, now, state), links)
        waiting = {block: [*ledger.waiting.get(block, []), *fresh][-MOST_WAITING:] for block in blocks}
        _write(store, Ledger(now, waiting))  # first, since we may be killed while a block keeps us waiting
        had_messages = any(waiting.values())
        problems = [problem for block in blocks if (problem := _send(block, waiting[block], fresh))]
        if had_messages:
            _write(store, Ledger(now, waiting))
    return problems


def _messages(results: Results, lines: list[str], links: Sequence[str]) -> list[Message]:
    """None on a quiet night. Someone waits for the answer after a change, so that is always news."""
    if not lines and not results.answer:
        return []
    if results.answer:
        subject, lines = " ".join(results.answer.sentences), [*results.answer.reasons, *lines]
    else:
        subject, lines = results.verdicts.headline, [*lines, results.drain_withheld or "", *results.notes]
    return [Message(subject, "\n".join(dict.fromkeys(filter(None, [*lines, *links]))), datetime.now(UTC))]


def _send(block: str, waiting: list[Message], fresh: list[Message]) -> str:
    """Takes out of `waiting` what was delivered."""
    while waiting:
        late = "" if waiting[0] in fresh else f"(Delayed, from {minute(waiting[0].at)} UTC.)\n"
        try:
            deliver(block, waiting[0].subject, late + waiting[0].body)
        except Undelivered as error:
            return f"{error} The next run tries again, with {counted(len(waiting), 'message')} waiting."
        del waiting[0]
    return ""


def _read(store: Store) -> Ledger:
    with suppress(Damaged), store.reading(LEDGER):
        return msgspec.convert(store.read_json(LEDGER), Ledger)
    return Ledger()


def _write(store: Store | None, ledger: Ledger) -> None:
    with suppress(InputError):  # the messages go all the same, and will at worst be repeated
        if store:
            store.write_json(LEDGER, msgspec.to_builtins(ledger))


@contextmanager
def _one_at_a_time(home: Path) -> Iterator[None]:
    """Runs that end together would each tell the other's incidents."""
    home.mkdir(0o700, parents=True, exist_ok=True)
    with open(home / "fleetvet-alerts.lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        yield
