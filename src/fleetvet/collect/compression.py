"""gzip, bzip2, xz and zstd, unpacked as they are read."""

import io
from collections.abc import Callable
from pkgutil import resolve_name
from typing import IO, Any

from fleetvet.support.limits import check_unpacking

SUFFIXES = (".gz", ".bz2", ".xz", ".zst")
_OPENERS = {
    b"\x1f\x8b": "isal.igzip:open",
    b"BZh": "bz2:open",
    b"\xfd7zXZ\0": "lzma:open",
    b"\x28\xb5\x2f\xfd": f"{__name__}:_open_zstd",
}
MAGIC = tuple(_OPENERS)


def unpacking(packed: IO[bytes], uncounted: Callable[[], int] = lambda: 0) -> IO[bytes]:
    """Decompress a stream that begins with one of MAGIC. Reading raises ValueError; closing closes `packed`.

    `uncounted` returns how many of the bytes so far are exempt from the limit on the compression ratio.
    """
    return io.BufferedReader(_Unpacking(packed, uncounted), 1 << 16)


def _open_zstd(stream: IO[bytes]) -> Any:
    import pyarrow

    return pyarrow.CompressedInputStream(stream, "zstd")


class _Unpacking(io.RawIOBase):
    def __init__(self, packed: IO[bytes], uncounted: Callable[[], int]) -> None:
        self._packed, self._uncounted, self._unpacked = packed, uncounted, 0
        head = packed.read(8)
        packed.seek(0)
        self._codec = resolve_name(next(name for magic, name in _OPENERS.items() if head.startswith(magic)))(packed)

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        try:
            count: int = self._codec.readinto(buffer)
        except Exception as error:  # each codec has errors of its own
            raise ValueError(f"it is cut short or damaged: {error}") from error
        self._unpacked += count
        check_unpacking(self._packed.tell(), self._unpacked - self._uncounted())
        return count

    def close(self) -> None:
        self._packed.close()
        super().close()
