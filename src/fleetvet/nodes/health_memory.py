"""What `fleetvet health` made of its last look.

The configuration and the spec need pydantic and numpy, which take longer to import than all the rest takes. So their
answer is kept, and used for as long as the files and the node's readings stay the same.
"""

import json
import os
from collections.abc import Callable
from contextlib import suppress
from hashlib import blake2b
from pathlib import Path
from typing import Any, NamedTuple

from fleetvet.records import Attribute, Finding
from fleetvet.support.atomic import write_text
from fleetvet.support.version import __version__


class Settings(NamedTuple):
    """What the look itself needs of the configuration and the spec."""

    files: dict[str, str]  # by path, the digest of each that was read
    faults: dict[str, Any]
    asked: list[str]  # regular expressions for the readings that the spec judges
    most_out: float | None


class Look(NamedTuple):
    node: str
    failures: list[Finding]
    attributes: list[Attribute]
    readings: dict[str, float]
    day: str  # by which waivers expire


def digest_of_file(path: str) -> str:
    """Empty if it is no readable file."""
    with suppress(OSError):
        if os.path.isfile(path):
            with open(path, "rb") as file:
                return blake2b(file.read(1 << 24)).hexdigest()
    return ""


class Memory:
    """A file in this user's cache. Without one that can be written, `health` is only slower."""

    def __init__(self, node: str, given: object) -> None:
        folder = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
        self._path = Path(folder, "fleetvet", f"health-{_digest((__version__, node, given))[:16]}.json")
        self._kept: dict[str, Any] = {}
        with suppress(OSError, ValueError, TypeError):
            if self._path.stat().st_uid == os.geteuid():
                self._kept = dict(json.loads(self._path.read_bytes()))

    def settings(self, read: Callable[[], Settings]) -> Settings:
        with suppress(KeyError, TypeError, AttributeError):
            settings = Settings(*self._kept["settings"])
            if all(digest and digest_of_file(path) == digest for path, digest in settings.files.items()):
                return settings
        self._keep({"settings": (settings := read())})
        return settings

    def reason(self, look: Look, judge: Callable[[], str]) -> str:
        if self._kept.get("look") != (digest := _digest(look)) or not isinstance(self._kept.get("reason"), str):
            self._keep(self._kept | {"look": digest, "reason": judge()})
        return str(self._kept["reason"])

    def _keep(self, kept: dict[str, Any]) -> None:
        self._kept = kept
        with suppress(OSError):
            write_text(self._path, json.dumps(kept))


def _digest(facts: object) -> str:
    return blake2b(ascii(facts).encode()).hexdigest()
