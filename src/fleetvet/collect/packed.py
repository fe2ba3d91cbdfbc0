"""Unpacking tar archives of a run, which may be compressed."""

import os
import re
import tarfile
from contextlib import suppress
from functools import cache, partial

from fleetvet.collect.compression import MAGIC, unpacking
from fleetvet.collect.files import File
from fleetvet.collect.spool import Spool
from fleetvet.support.errors import InputError
from fleetvet.support.limits import ARCHIVE_MEMBERS, FOLDER_DEPTH, MIB, UNPACKED

ARCHIVE = re.compile(r"\.(tar(\.(gz|bz2|xz|zst))?|tgz|tbz2|txz)\Z", re.IGNORECASE)


def extract(archive: File, into: str, spool: Spool | None = None) -> None:
    """What the spool takes is not written into the folder."""
    os.makedirs(into)
    total = end = in_small_files = 0
    unpacked = _Unpacked(into, spool)
    try:
        with (
            archive.open() as packed,
            unpacking(packed, lambda: in_small_files) if archive.read(8).startswith(MAGIC) else packed as stream,
            # ignore_zeros makes tarfile read to the end of the stream, where the codec detects truncation.
            tarfile.open(fileobj=stream, mode="r|", ignore_zeros=True) as tar,
        ):
            for number, member in enumerate(tar, 1):
                UNPACKED.check(total := total + member.size)
                ARCHIVE_MEMBERS.check(number)
                FOLDER_DEPTH.check(member.name.count("/"))
                # Small files are exempt from the ratio limit: xz packs near-identical inventories a thousandfold.
                in_small_files += member.size if member.size <= MIB else 0
                unpacked.add(tar, member)
                end = tar.offset
            if tar.offset < end + 2 * tarfile.BLOCKSIZE:  # a whole archive ends in two empty blocks
                raise ValueError("it is cut short")
    except Exception as error:  # tarfile lets many kinds through from a damaged header
        raise InputError(f"{archive.url}: the archive cannot be unpacked: {error}") from error


class _Unpacked:
    def __init__(self, folder: str, spool: Spool | None) -> None:
        self._folder, self._spool, self._has_links = folder, spool, False
        self._make_folder = cache(partial(os.makedirs, exist_ok=True))

    def add(self, tar: tarfile.TarFile, member: tarfile.TarInfo) -> None:
        if member.isdev():
            return
        if member.issym() or member.islnk():  # it may lead to any file, so all must be on the disk
            for spooled in self._spool.take_out().values() if self._spool else ():
                for earlier in spooled.contents():
                    self._write(*earlier)
            self._spool, self._has_links = None, True
        path = os.path.normpath(f"{self._folder}/{member.name}")
        is_small = member.isdir() or (member.isreg() and member.size <= MIB)
        if self._has_links or not is_small or ".." in member.name:
            tar.extract(member, self._folder, filter="data")  # refuses paths and links that lead outside
        else:
            content = stream.read() if (stream := tar.extractfile(member)) else None
            if self._spool and self._spool.takes(path, content, member.mtime):
                return
            self._write(path, content, member.mtime)
        if self._spool:
            self._spool.forget(path)

    def _write(self, path: str, content: bytes | None, modified_at: float) -> None:
        """Skip tarfile's path check, which dominates the time for small files: without links, no path leads outside."""
        self._make_folder(path if content is None else os.path.dirname(path))
        if content is not None:
            with open(path, "wb") as file:
                file.write(content)
            with suppress(OverflowError):
                os.utime(path, (modified_at, modified_at))
