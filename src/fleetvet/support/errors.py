"""The one error that users are meant to see."""

import re
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from difflib import get_close_matches


class InputError(Exception):
    """A command cannot run. The message names the file and the cause; the exit status is 2."""


@contextmanager
def as_input_error(place: object) -> Iterator[None]:
    """A ValueError in the block becomes an InputError, with `place` before its message."""
    try:
        yield
    except ValueError as error:
        raise InputError(f"{place}: {error}") from error


@contextmanager
def exit_on_error() -> Iterator[None]:
    """Any error ends the program with status 2. Python's own status, 1, would read as a verdict."""
    try:
        yield
    except (InputError, OSError) as error:
        print(f"fleetvet: {describe(error)}", file=sys.stderr)
        sys.exit(2)
    except Exception:  # a bug of ours
        import traceback

        traceback.print_exc()
        sys.exit(2)


def suggest(word: str, known: Iterable[str], most: int = 1) -> str:
    """The end of a message about a mistyped name, or "" when nothing is near."""
    known, plain = list(known), _without_padding(word)
    nearest = [name for name in known if _without_padding(name) == plain and name != word][:most]
    nearest = nearest or get_close_matches(word, known, most, cutoff=0.5)
    return f"; did you mean {', '.join(nearest)}?" if nearest else ""


def _without_padding(name: str) -> str:
    """By its letters alone, n7 is as near to n17 as to N07."""
    return re.sub(r"(?<![0-9])0+(?=[0-9])", "", name.lower())


def cause_of(error: BaseException) -> str:
    """In the system's words where it has some: "No space left on device"."""
    return getattr(error, "strerror", None) or str(error) or type(error).__name__


def describe(error: BaseException) -> str:
    """With the file's name, where the error has one."""
    name = getattr(error, "filename", None)
    return f"{name}: {cause_of(error)}" if name else str(error)
