"""The small files of an archive's node folders, kept end to end in one file.

Making and deleting a file and a folder for each rank takes longer than parsing the archive and all its results.
"""

import os
import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from typing import IO, NamedTuple

from fleetvet.support.limits import MIB

_NODE_FOLDER = re.compile(r"(?:[^/]*/)*?nodes/(?!nodes/)[^/]+(?=/)")
_MOST_BYTES = 32 * MIB  # of one node, whose files are in memory together


class Member(NamedTuple):
    start: int
    size: int
    modified_at: float


class Spooled(NamedTuple):
    """The part of one node's folder that is in the spool."""

    spool: str
    members: dict[str, Member | None]  # by path; None for a folder

    def contents(self) -> Iterator[tuple[str, bytes | None, float]]:
        with open(self.spool, "rb") as stream:
            for path, member in self.members.items():
                if member:
                    stream.seek(member.start)
                yield path, member and stream.read(member.size), member.modified_at if member else 0


class Spool:
    def __init__(self, stream: IO[bytes], root: str) -> None:
        """Node folders are looked for below `root`."""
        self._stream, self._root, self._sizes = stream, root, Counter[str]()
        self._members: dict[str, dict[str, Member | None]] = defaultdict(dict)

    def takes(self, path: str, content: bytes | None, modified_at: float) -> bool:
        """False if the file, or the folder that has no content, must go to the disk."""
        if not (found := _NODE_FOLDER.match(path, len(self._root))) or not 0 <= modified_at < 2**32:
            return False
        folder, size = path[: found.end()], len(content or b"")
        if self._sizes[folder] + size > _MOST_BYTES:
            return False
        if folder not in self._members:
            os.makedirs(folder, exist_ok=True)
        self._members[folder][path] = None if content is None else Member(self._stream.tell(), size, modified_at)
        self._sizes[folder] += self._stream.write(content or b"")
        return True

    def forget(self, path: str) -> None:
        """A later member of that name has gone to the disk."""
        if found := _NODE_FOLDER.match(path, len(self._root)):
            self._members.get(path[: found.end()], {}).pop(path, None)

    def take_out(self) -> dict[str, Spooled]:
        """By node folder, all that was spooled since the last call."""
        self._stream.flush()
        members, self._members = self._members, defaultdict(dict)
        return {folder: Spooled(self._stream.name, own) for folder, own in members.items()}
