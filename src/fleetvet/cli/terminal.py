"""What the commands that judge a fleet or read its store show."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from typing import TYPE_CHECKING

from rich.console import Console
from rich.progress import BarColumn, Progress, TextColumn, TimeElapsedColumn
from rich.table import Table
from rich.text import Text

from fleetvet.cli.text import printable
from fleetvet.support import progress

if TYPE_CHECKING:
    from fleetvet.publish.digest import Digest

COLOURS = {"fail": "bold red", "unknown": "magenta", "warn": "yellow", "pass": "green"}
MOST_CAUSES = 3


def plain(text: object, style: str = "") -> Text:
    """Names from the data are neither Rich's markup nor the terminal's control codes."""
    return Text("\n".join(map(printable, str(text).split("\n"))), style)


def new_table(*header: str) -> Table:
    table = Table(box=None, pad_edge=False)
    for name in header:
        table.add_column(name, overflow="fold")
    return table


def show(*things: Table | str) -> None:
    console = Console(highlight=False)
    if not console.is_terminal:
        console.width = 1000  # in a pipe or a log, a wrapped line would break names apart
    for thing in things:
        with console.capture() as captured:
            console.print(plain(thing) if isinstance(thing, str) else thing, soft_wrap=isinstance(thing, str))
        print("\n".join(line.rstrip() for line in captured.get().splitlines()))


def show_digest(digest: "Digest") -> None:
    table = new_table("Node", "Verdict", "Why")
    for node, verdict, causes in digest.rows:
        more = [f"and {len(causes) - MOST_CAUSES} more"] if len(causes) > MOST_CAUSES else []
        table.add_row(plain(node), plain(verdict, COLOURS[verdict]), plain("\n".join(causes[:MOST_CAUSES] + more)))
    if digest.rows_left_out:
        table.add_row("", "", f"and {digest.rows_left_out:,} more nodes")
    if digest.answer:
        show(*digest.answer, "")
    if digest.rows:
        show(table, "")
    show(digest.headline, *digest.notes)
    show(f"Files in {digest.out}: {', '.join(digest.files)}")


class _Bar:
    def __init__(self, bar: Progress) -> None:
        self._bar = bar
        self._task = bar.add_task("")

    def begin(self, step: str) -> None:
        self._bar.reset(self._task, description=step)

    def advance(self, done: int, total: int) -> None:
        self._bar.update(self._task, completed=done, total=total, refresh=total < 200 or done % (total // 100) == 0)


class _Log:
    def begin(self, step: str) -> None:
        print(step, file=sys.stderr, flush=True)

    def advance(self, done: int, total: int) -> None: ...


@contextmanager
def showing_progress(of_flow: bool = False) -> Iterator[None]:
    """A flow has long waits, so its bar keeps moving and a log gets its steps.

    Otherwise the bar has no thread of its own, so that parsing may still fork.
    """
    console = Console(stderr=True)
    columns = (TextColumn("{task.description}"), BarColumn(), *[TimeElapsedColumn()] * of_flow)
    bar = Progress(*columns, console=console, transient=True, auto_refresh=of_flow)
    token = progress.LISTENER.set(_Bar(bar) if console.is_terminal else _Log() if of_flow else None)
    try:
        with bar if console.is_terminal else nullcontext():
            yield
    finally:
        progress.LISTENER.reset(token)
