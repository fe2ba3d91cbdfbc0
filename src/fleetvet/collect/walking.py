"""Listing a tree of folders, following links."""

import glob
import os
from collections.abc import Iterator
from typing import Any, NamedTuple

from fleetvet.support.errors import InputError
from fleetvet.support.limits import FOLDER_DEPTH, NESTED_LINKS


class Listing(NamedTuple):
    folder: str
    children: list[str]  # remove a name from this list to keep the walk out of that folder
    names: list[str]
    refusal: str = ""  # why `names`, which are folders, were not listed


def walk(top: str, fs: Any) -> Iterator[Listing]:
    """Top down, in order, without hidden entries. A folder that cannot be listed is given as a file, which then
    fails to open and so becomes a finding."""
    errors: list[OSError] = []
    # fsspec takes several times as long over a local tree, because it asks for every entry's status.
    steps = os.walk(top, onerror=errors.append, followlinks=True) if fs is None else fs.walk(top, on_error="raise")
    links, deepest = _Links(), top.count("/") + FOLDER_DEPTH.most
    for folder, children, names in steps:
        children[:] = sorted(child for child in children if not child.startswith("."))
        if children and folder.count("/") >= deepest:
            yield Listing(folder, [], children[:1], str(FOLDER_DEPTH.refusal()))
            children.clear()
        if fs is None:
            children[:] = [child for child in children if not links.loops(folder, child)]
        if links.nested > NESTED_LINKS.most:
            errors.clear()
            yield _as_file(top, str(NESTED_LINKS.refusal()))
            break
        yield Listing(folder.rstrip("/"), children, sorted(name for name in names if name and name[0] != "."))
    yield from (_as_file(str(error.filename)) for error in errors)


def local_glob(pattern: str) -> Iterator[str]:
    """Like `glob`, but ** does not follow a loop of links."""
    before, recursive, after = f"{pattern}/".partition("/**/")
    if not recursive:
        yield from glob.iglob(pattern)
        return
    for top in filter(os.path.isdir, glob.iglob(before or "/")):
        for folder, _, names, refusal in walk(top, None):
            if refusal:
                raise InputError(f"{folder}/{names[0]}: {refusal}")
            yield from local_glob(f"{glob.escape(folder)}/{after.removesuffix('/') or '*'}")


def _as_file(folder: str, refusal: str = "") -> Listing:
    parent, _, name = folder.rpartition("/")
    return Listing(parent, [], [name], refusal)


class _Links:
    """The links to folders that one walk has met."""

    def __init__(self) -> None:
        self.nested = 0
        self._real_parent: dict[str, str] = {}  # by link, the real path of its folder

    def loops(self, folder: str, child: str) -> bool:
        """True if the child links back to a folder that the walk came through, or to one above that."""
        if not os.path.islink(path := f"{folder}/{child}"):
            return False
        self._real_parent[path] = os.path.realpath(folder)
        above = (path.rsplit("/", up)[0] for up in range(path.count("/")))
        passed = [self._real_parent[link] for link in above if link in self._real_parent]
        self.nested += len(passed) > 1
        target = f"{os.path.realpath(path).rstrip('/')}/"
        return any(f"{real}/".startswith(target) for real in passed)
