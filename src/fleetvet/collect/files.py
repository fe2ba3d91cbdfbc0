"""A file of a source, on the local disk or behind an fsspec URL."""

import io
import os
import stat
from collections import deque
from collections.abc import Iterator
from typing import IO, Any, NamedTuple

from fleetvet.collect.compression import SUFFIXES, unpacking
from fleetvet.support.limits import LINE, LOG_FILE, MIB, Limit, read_within
from fleetvet.support.urls import redact

HEAD_BYTES = 16384


def without_compression(path: str) -> str:
    return path.rpartition(".")[0] if path.endswith(SUFFIXES) else path


def printable(path: str) -> str:
    """A path whose bytes are not UTF-8 cannot go into JSON or Parquet as it is."""
    return path.encode(errors="backslashreplace").decode()


def _open_regular(path: str, flags: int) -> int:
    """Open only a file or a folder: a pipe would block, and a device may never end."""
    descriptor = os.open(path, flags | os.O_NONBLOCK)
    mode = os.fstat(descriptor).st_mode
    if not (stat.S_ISREG(mode) or stat.S_ISDIR(mode)):
        os.close(descriptor)
        raise ValueError("it is a pipe or a device, not a file")
    return descriptor


class File(NamedTuple):
    path: str
    node: str  # the node that the path suggests; node names inside the file overrule this
    run: str  # the folder of the run that left it
    fs: Any = None  # an fsspec file system, or None for the local disk
    in_node_folder: bool = False
    start: int = 0  # the piece to read: the lines that begin in [start, stop)
    stop: int | None = None
    content: bytes | None = None  # all of a small file, so that it is opened once
    compressed: bool = False  # it is unpacked as it is read
    refusal: str = ""  # set for a folder that exceeds a limit: why it is not opened
    written_at: float | None = None  # set for a member of an archive, which has only its `content` and is on no disk

    @property
    def name(self) -> str:
        return printable(self.path.rpartition("/")[2])

    @property
    def plain_path(self) -> str:
        return without_compression(self.path)

    @property
    def owner(self) -> str | None:
        """The node that the file is attributed to even when it cannot be read."""
        return self.node if self.in_node_folder else None

    @property
    def url(self) -> str:
        """For messages and the store. It never holds credentials."""
        return printable(self.path if self.fs is None else redact(self.fs.unstrip_protocol(self.path)))

    def open(self, buffering: int = -1) -> IO[bytes]:
        if self.refusal:
            raise ValueError(self.refusal)
        if self.content is not None:
            stream: IO[bytes] = io.BytesIO(self.content)
        elif self.fs is None:
            stream = open(self.path, "rb", buffering, opener=_open_regular)  # noqa: SIM115
        else:
            stream = io.BufferedReader(self.fs.open(self.path, "rb"), MIB)  # fsspec's own readline takes no limit
        return unpacking(stream) if self.compressed else stream

    def read(self, size: int = -1, limit: Limit = LOG_FILE) -> bytes:
        """The first `size` bytes, or the whole file. Raises ValueError if the whole file exceeds the limit."""
        if self.content is not None and not self.compressed:
            return self.content if size < 0 else self.content[:size]
        if size >= 0 and self.fs is None and not (self.compressed or self.refusal):
            # Every file's head is read, and creating a file object would double the cost.
            descriptor = _open_regular(self.path, os.O_RDONLY)
            try:
                return os.read(descriptor, size)
            finally:
                os.close(descriptor)
        with self.open(buffering=0) as stream:
            if size >= 0:
                return stream.read(size)
            if self.compressed or self.fs is not None:
                return read_within(stream, limit)
            limit.check(os.fstat(stream.fileno()).st_size)
            return stream.read()

    def tail(self, size: int) -> bytes:
        """At least the last `size` bytes, or all that there are."""
        with self.open() as stream:
            if not self.compressed:
                stream.seek(max(self.size() - size, 0))
            return b"".join(deque(iter(lambda: stream.read(size), b""), maxlen=2))

    def lines(self) -> Iterator[bytes]:
        """Raises ValueError at a line past the limit."""
        position, longest = self.start, LINE.most
        with self.open(buffering=MIB) as stream:
            if position:
                stream.seek(position - 1)
                # Skip the line that began in an earlier piece; that piece reports it if it is too long.
                position += len(stream.readline((self.stop or position + longest) - position + 1)) - 1
            while (self.stop is None or position < self.stop) and (line := stream.readline(longest + 1)):
                if len(line) > longest:
                    raise LINE.refusal()
                position += len(line)
                yield line

    def size(self) -> int:
        if self.content is not None:
            return len(self.content)
        return os.path.getsize(self.path) if self.fs is None else int(self.fs.size(self.path))

    def modified_at(self) -> float:
        """Seconds since the epoch, or 0 where the file system does not tell."""
        if self.written_at is not None:
            return self.written_at
        try:
            return os.path.getmtime(self.path) if self.fs is None else float(self.fs.modified(self.path).timestamp())
        except (NotImplementedError, OSError):
            return 0.0
