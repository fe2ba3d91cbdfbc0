"""Unpacking tar archives of a run, which may be compressed."""

import os
import re
import tarfile
from collections.abc import Callable
from contextlib import suppress
from functools import cache, partial

from fleetvet.collect.compression import MAGIC, unpacking
from fleetvet.collect.files import File
from fleetvet.support.errors import InputError
from fleetvet.support.limits import ARCHIVE_MEMBERS, FOLDER_DEPTH, MIB, UNPACKED

ARCHIVE = re.compile(r"\.(tar(\.(gz|bz2|xz|zst))?|tgz|tbz2|txz)\Z", re.IGNORECASE)


def extract(archive: File, into: str) -> None:
    os.makedirs(into)
    total = end = in_small_files = 0
    has_links, make_folder = False, cache(partial(os.makedirs, exist_ok=True))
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
                has_links |= member.issym() or member.islnk()
                if _is_plain(member) and not has_links:
                    _write_plain(tar, member, f"{into}/{member.name}", make_folder)
                elif not member.isdev():
                    tar.extract(member, into, filter="data")  # refuses paths and links that lead outside
                end = tar.offset
            if tar.offset < end + 2 * tarfile.BLOCKSIZE:  # a whole archive ends in two empty blocks
                raise ValueError("it is cut short")
    except Exception as error:  # tarfile lets many kinds through from a damaged header
        raise InputError(f"{archive.url}: the archive cannot be unpacked: {error}") from error


def _is_plain(member: tarfile.TarInfo) -> bool:
    return (member.isdir() or (member.isreg() and member.size <= MIB)) and ".." not in member.name


def _write_plain(tar: tarfile.TarFile, member: tarfile.TarInfo, path: str, make_folder: Callable[[str], None]) -> None:
    """Skip tarfile's path check, which dominates the time for small files: without links, no path leads outside."""
    make_folder(path if member.isdir() else os.path.dirname(path))
    if content := tar.extractfile(member):
        with open(path, "wb") as file:
            file.write(content.read())
        with suppress(OverflowError):
            os.utime(path, (member.mtime, member.mtime))
