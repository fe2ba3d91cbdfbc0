"""Compressed files, and tar archives of a run."""

import io
import os
import re
from collections.abc import Callable
from pkgutil import resolve_name
from typing import IO, Any

from fleetvet.collect.files import File
from fleetvet.errors import InputError

MOST_FILE_BYTES = 1 << 30  # of one compressed file, which is unpacked in memory
MOST_ARCHIVE_BYTES = 50 << 30  # of one archive, which is unpacked into the temporary folder
ARCHIVE = re.compile(r"\.(tar(\.(gz|bz2|xz|zst))?|tgz|tbz2|txz)\Z", re.IGNORECASE)
_OPENERS = {
    b"\x1f\x8b": "gzip:open",
    b"BZh": "bz2:open",
    b"\xfd7zXZ\0": "lzma:open",
    b"\x28\xb5\x2f\xfd": f"{__name__}:_open_zstd",
}
MAGIC = tuple(_OPENERS)


def _open_zstd(stream: IO[bytes]) -> Any:
    import pyarrow

    return io.BufferedReader(pyarrow.CompressedInputStream(stream, "zstd"))


def _opener(head: bytes) -> Callable[[IO[bytes]], IO[bytes]]:
    names = [name for magic, name in _OPENERS.items() if head.startswith(magic)]
    return resolve_name(names[0]) if names else lambda stream: stream


def decompress(file: File) -> File:
    """Raises ValueError."""
    content = io.BytesIO()
    try:
        with file.open() as packed, _opener(file.read(8))(packed) as stream:
            while content.tell() <= MOST_FILE_BYTES and (piece := stream.read(1 << 20)):
                content.write(piece)
    except Exception as error:  # each codec has errors of its own
        raise ValueError(f"it is cut short or damaged: {error}") from error
    if content.tell() > MOST_FILE_BYTES:
        raise ValueError(f"it unpacks to more than {MOST_FILE_BYTES >> 20:,} MiB; unpack it first")
    return file._replace(content=content.getvalue())


def extract(archive: File, into: str) -> None:
    import tarfile

    os.makedirs(into)
    total = end = 0
    try:
        with (
            archive.open() as packed,
            _opener(archive.read(8))(packed) as stream,
            # With ignore_zeros it reads on to the stream's end, where a codec notices a cut.
            tarfile.open(fileobj=stream, mode="r|", ignore_zeros=True) as tar,
        ):
            for member in tar:
                if (total := total + member.size) > MOST_ARCHIVE_BYTES:
                    raise ValueError(f"it unpacks to more than {MOST_ARCHIVE_BYTES >> 30} GiB")
                if not member.isdev():
                    tar.extract(member, into, filter="data")  # refuses paths and links that lead outside
                end = tar.offset
            if tar.offset < end + 2 * tarfile.BLOCKSIZE:  # a whole archive ends in two empty blocks
                raise ValueError("it is cut short")
    except Exception as error:  # each codec has errors of its own
        raise InputError(f"{archive.url}: the archive cannot be unpacked: {error}") from error
