"""A file of a source, on the local disk or behind an fsspec URL."""

import io
import os
from collections.abc import Iterator
from typing import IO, Any, NamedTuple, cast

from fleetvet.urls import redact

HEAD_BYTES = 16384
_COMPRESSED = (".gz", ".bz2", ".xz", ".zst")


def without_compression(path: str) -> str:
    return path.rpartition(".")[0] if path.endswith(_COMPRESSED) else path


def printable(path: str) -> str:
    """A path whose bytes are not UTF-8 cannot go into JSON or Parquet as it is."""
    return path.encode(errors="backslashreplace").decode()


class File(NamedTuple):
    path: str
    node: str  # whose it is, going by the path; a file that names its nodes overrules this
    run: str  # the folder of the run that left it
    fs: Any = None  # an fsspec file system, or None for the local disk
    in_node_folder: bool = False
    start: int = 0  # the piece to read: the lines that begin in [start, stop)
    stop: int | None = None
    content: bytes | None = None  # all of a small file, so that it is opened once; or of an unpacked one

    @property
    def name(self) -> str:
        return self.path.rpartition("/")[2]

    @property
    def plain_path(self) -> str:
        return without_compression(self.path)

    @property
    def owner(self) -> str | None:
        """The node that answers for it even when it cannot be read."""
        return self.node if self.in_node_folder else None

    @property
    def url(self) -> str:
        """For messages and the store. It never holds credentials."""
        return printable(self.path if self.fs is None else redact(self.fs.unstrip_protocol(self.path)))

    def open(self) -> IO[bytes]:
        if self.content is not None:
            return io.BytesIO(self.content)
        return open(self.path, "rb") if self.fs is None else cast(IO[bytes], self.fs.open(self.path, "rb"))

    def read(self, size: int = -1) -> bytes:
        if self.content is not None:
            return self.content if size < 0 else self.content[:size]
        with open(self.path, "rb", buffering=0) if self.fs is None else self.open() as stream:
            return stream.read(size)

    def lines(self) -> Iterator[bytes]:
        on_disk = self.fs is None and self.content is None
        with open(self.path, "rb", buffering=1 << 20) if on_disk else self.open() as stream:
            position = self.start
            if position:
                stream.seek(position - 1)
                position += len(stream.readline()) - 1
            while (self.stop is None or position < self.stop) and (line := stream.readline()):
                position += len(line)
                yield line

    def size(self) -> int:
        return os.path.getsize(self.path) if self.fs is None else int(self.fs.size(self.path))

    def modified_at(self) -> float:
        """Seconds since the epoch, or 0 where the file system does not tell."""
        try:
            return os.path.getmtime(self.path) if self.fs is None else float(self.fs.modified(self.path).timestamp())
        except (NotImplementedError, OSError):
            return 0.0
