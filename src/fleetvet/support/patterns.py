"""The regular expressions that users write: Python's, with a limit on their cost."""

import math
import re
from functools import cached_property, partial
from time import thread_time
from typing import Any, Self

from fleetvet.support.errors import InputError
from fleetvet.support.limits import PATTERN, PATTERN_REPEATS, PATTERN_TIME

Spans = tuple[tuple[int, int], ...]  # of a match, then of its groups

_FREE_SECONDS = 1e-4  # not counted per search, so that a cheap pattern may search any number of names
_LEAST_COUNT = re.compile(r"\{([0-9]+)")
# Plain text to `re`, but to `regex` fuzzy matching, a{e<2}, and POSIX classes, [[:digit:]].
_EXTENSION = re.compile(r"\\N\{[^}]{,100}\}|\\.|(\{(?![0-9]*+,[0-9]*\}|[0-9]+\})|(?<=\[):)", re.DOTALL)
_OPENING = re.compile(r"\^([\w/:-]*)(?![*+?{])")
_SIMPLE_GROUP = re.compile(r"\([^()\[\]\\]*\)")


class Pattern(str):
    """The text of a pattern. `origin` says where it was written, for the message if it takes too long."""

    origin: str
    flags: int
    groups: int
    opening: str  # all that it finds begins with this
    _found: dict[str, Spans | None]
    _seconds: float

    def __new__(cls, text: str, origin: str, flags: int = 0) -> Self:
        """Raises ValueError."""
        PATTERN.check(len(text))
        self = super().__new__(cls, text)
        self.origin, self.flags, self._found, self._seconds = origin, flags, {}, 0.0
        try:
            self.groups = re.compile(text, flags).groups
        except (re.error, RecursionError, OverflowError) as error:
            raise ValueError(f"{text} is not a regular expression: {error}") from error
        # `regex` unrolls counted repeats such as {8}, so limit their product.
        PATTERN_REPEATS.check(math.prod(int(count) or 1 for count in _LEAST_COUNT.findall(text)))
        is_anchored = not flags and "|" not in _SIMPLE_GROUP.sub("", text) and "(?" not in text
        self.opening = found[1] if is_anchored and (found := _OPENING.match(text)) else ""
        return self

    def __reduce__(self) -> Any:
        return Pattern, (str(self), self.origin, self.flags)

    def search(self, name: str) -> Spans | None:
        if not name.startswith(self.opening):
            return None
        if name not in self._found:
            search, start = self._search, thread_time()
            try:
                match = search(name)
                self._seconds += max(thread_time() - start - _FREE_SECONDS, 0)
                PATTERN_TIME.check(self._seconds)
            except (TimeoutError, MemoryError, ValueError):
                raise InputError(
                    f"{self.origin}: the regular expression {self:.200} is too slow on {name:.200}: "
                    f"{PATTERN_TIME.refusal()}; avoid a repeat inside a repeat, such as (a+)+"
                ) from None
            self._found[name] = match and match.regs
        return self._found[name]

    @cached_property
    def _search(self) -> Any:
        # With no group and two repeats at most, one search of a name is short, and `re` starts sooner.
        if "(" not in self and sum(map(self.count, "*+?{")) <= 2:
            return re.compile(str(self), self.flags).search
        import regex

        text = _EXTENSION.sub(lambda found: "\\" * bool(found[1]) + found[0], self)
        try:
            return partial(regex.compile(text, self.flags).search, timeout=PATTERN_TIME.most, concurrent=False)
        except (regex.error, RecursionError) as error:
            raise InputError(f"{self.origin}: {self:.200} is not a regular expression: {error}") from error
