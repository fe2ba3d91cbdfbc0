"""Finding the files in the sources that a user names, and the node that each file belongs to."""

import glob
import os
import re
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Sequence
from pathlib import PurePosixPath
from typing import Any, NamedTuple

from fleetvet.collect.file_names import rotation_of
from fleetvet.collect.files import File, printable, without_compression
from fleetvet.collect.packed import ARCHIVE, extract
from fleetvet.collect.reading import Reader
from fleetvet.collect.spool import Spool, Spooled
from fleetvet.support.errors import InputError, cause_of
from fleetvet.support.limits import FOLDER_DEPTH, NESTED_LINKS
from fleetvet.support.urls import absolute, is_url, open_filesystem, redact

_UNDER_NODES = re.compile(r"(.*)(?:\A|/)nodes/(?!nodes/)([^/]+)/", re.DOTALL)
_UNDER_BENCHMARKS = re.compile(r"(.*)/([^/]+)/benchmarks/[^/]+/rank[^/]+/", re.DOTALL)
# Every node has files with these names, so the folder identifies the node.
_COMMON_NAMES = {"results-summary.json", "results.json", "sys_info.json", "monitor.jsonl"}
_STORE_MARKER = "fleetvet-store.json"


class NodeFolder(NamedTuple):
    """nodes/NAME. It is listed in a partition, since listing a fleet's folders costs as much as reading them."""

    path: str
    fs: Any
    spooled: Spooled | None = None

    @property
    def node(self) -> str:
        return printable(self.path.rpartition("/")[2])


class Found(NamedTuple):
    folders: list[NodeFolder]
    files: list[File]
    named: set[str]  # the URLs of files that the user gave by name, which must not be skipped silently


def find(sources: Sequence[str], readers: Sequence[Reader], skip: Collection[str] = ()) -> Found:
    """`skip` holds local paths that may lie inside a source and are not evidence, such as the output folder."""
    folders: dict[NodeFolder, None] = {}
    files: dict[File, None] = {}
    named = set()
    for source in sources:
        fs, paths, is_glob = _expand(source)
        for path in paths:
            if is_glob and path in skip:
                continue
            if not (os.path.isdir(path) if fs is None else fs.isdir(path)):
                files[file := _file_at(path, fs)] = None
                if not is_glob:
                    named.add(file.url)
            elif PurePosixPath(path).parent.name == "nodes" != PurePosixPath(path).name:
                folders[NodeFolder(path, fs)] = None
            else:
                for folder, children, names, refusal in walk(path, fs):
                    if _STORE_MARKER in names:
                        children.clear()
                        continue
                    children[:] = [child for child in children if f"{folder}/{child}" not in skip]
                    if folder.rpartition("/")[2] == "nodes":
                        # nodes.tar.gz unpacks to nodes/nodes/NAME.
                        nodes = (child for child in children if child != "nodes")
                        folders.update((NodeFolder(f"{folder}/{node}", fs), None) for node in nodes)
                        children[:] = {"nodes"}.intersection(children)
                    paths_here = (f"{folder}/{name}" for name in _with_required(folder, names, readers))
                    files.update((_file_at(here, fs, refusal), None) for here in paths_here if here not in skip)
    inside_folders = {(folder.path, folder.fs) for folder in folders}
    loose = [file for file in files if (f"{file.run}/nodes/{file.node}", file.fs) not in inside_folders]
    return Found(list(folders), loose, named)


class Unpacked(NamedTuple):
    sources: list[str]  # with a folder in place of each tar archive
    archives: dict[str, tuple[str, str]]  # by its scratch folder: that folder, and the archive's URL
    spooled: dict[str, Spooled]  # by node folder


def unpack_archives(sources: Sequence[str], scratch: Callable[[], str]) -> Unpacked:
    """`scratch` makes a folder. All that it makes lie side by side."""
    plain, archives, spooled = unpacked = Unpacked([], {}, {})
    for source in sources:
        if not ARCHIVE.search(source.partition("?")[0] if is_url(source) else source):
            plain.append(source)
            continue
        fs, paths, _ = _expand(source)
        for archive in (_file_at(path, fs) for path in paths):
            # Name the folder after the archive, whose name may be the only sign of the node.
            parents = f"nodes/{archive.node}/" if archive.in_node_folder else "nodes/" * archive.run.endswith("/nodes")
            root = os.path.normpath(scratch())
            folder = f"{root}/{parents}{ARCHIVE.sub('', archive.name) or 'archive'}"
            with open(f"{root}/.spool", "wb") as stream:
                spool = Spool(stream, root)
                # Below a node's folder, `find` lists each file by itself.
                extract(archive, folder, None if archive.in_node_folder else spool)
                spooled |= spool.take_out()
            plain.append(folder)
            archives[root] = folder, archive.url
    return unpacked


def check_exist(sources: Sequence[str]) -> None:
    for source in sources:
        _expand(source)


def files_in(folder: NodeFolder, readers: Sequence[Reader]) -> list[File]:
    node, run = folder.node, folder.path.rpartition("nodes/")[0].rstrip("/")
    listings, members = list(walk(folder.path, folder.fs)), dict[str, tuple[bytes | None, float | None]]()
    if folder.spooled:
        members = {path: (content, modified_at) for path, content, modified_at in folder.spooled.contents()}
        listings = _with_members(folder.path, listings, folder.spooled)
    files = []
    for parent, _, names, refusal in listings:
        for name in _with_required(parent, names, readers):
            content, written_at = members.get(path := f"{parent}/{name}", (None, None))
            files.append(
                File(path, node, run, folder.fs, True, content=content, refusal=refusal, written_at=written_at)
            )
    return files


def _with_members(top: str, listings: list["Listing"], spooled: Spooled) -> list["Listing"]:
    """What `walk` would give if the spooled members were on the disk too."""
    names = defaultdict(set, {listing.folder: set(listing.names) for listing in listings})
    for path, member in spooled.members.items():
        folder, _, name = path.rpartition("/") if member else (path, "", "")
        if "/." not in folder[len(top) :]:
            names[folder].update([name] if name and name[0] != "." else [])
            while (folder := folder.rpartition("/")[0]) not in names and len(folder) > len(top):
                names[folder] = set()
    return [Listing(folder, [], sorted(names[folder])) for folder in sorted(names, key=lambda path: path.split("/"))]


def _expand(source: str) -> tuple[Any, list[str], bool]:
    """The file system, the paths, and whether the source was a glob."""
    fs, path = open_filesystem(source) if is_url(source) else (None, absolute(source))
    try:
        if (os.path if fs is None else fs).exists(path):
            return fs, [path.rstrip("/") or "/"], False
        paths = sorted(set(local_glob(path)) if fs is None else fs.glob(path))
    except Exception as error:  # each back end has errors of its own
        raise InputError(f"{redact(source)}: {error}") from error
    if not paths:
        raise InputError(f"{redact(source)}: {_why_absent(fs, path)}")
    return fs, paths, True


def _why_absent(fs: Any, path: str) -> str:
    """fsspec reports an unreachable server as a missing file, so look for the real cause."""
    try:
        if fs is not None:
            fs.info(path)
    except OSError as error:
        if isinstance(error.__cause__, OSError) and not isinstance(error.__cause__, FileNotFoundError):
            return cause_of(error.__cause__)
    return "no such file or folder"


def _with_required(folder: str, names: list[str], readers: Sequence[Reader]) -> list[str]:
    required = (reader.required_in for reader in readers if reader.required_in)
    return names + [
        name
        for folders, name in required
        if name not in names and folders.search(folder) and name not in map(without_compression, names)
    ]


def _file_at(path: str, fs: Any, refusal: str = "") -> File:
    if owner := _UNDER_NODES.match(path) or _UNDER_BENCHMARKS.match(path):
        return File(path, printable(owner[2]), owner[1], fs, in_node_folder=True, refusal=refusal)
    pure = PurePosixPath(rotation_of(without_compression(path))[0])
    node = pure.parent.name if pure.name in _COMMON_NAMES else pure.stem
    return File(path, printable(node), path.rpartition("/")[0], fs, refusal=refusal)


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
        if children and fs is None:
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
