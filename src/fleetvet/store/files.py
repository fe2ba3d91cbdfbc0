"""The files of a store, on any file system: each appears whole, and each error names its file and its kind."""

import json
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress

import msgspec
import pyarrow as pa
import pyarrow.parquet as pq

from fleetvet.store.documents import Document
from fleetvet.support.errors import InputError, cause_of
from fleetvet.support.urls import open_filesystem, redact

MARKER = "fleetvet-store.json"
VANISHED = "the store has vanished; was its file system unmounted?"
_BUGS = (AssertionError, AttributeError, ImportError, NameError, TypeError)  # ours, and no sign of damage


class Damaged(InputError):
    """One file is missing or unreadable, in a store that is otherwise there."""


class Files:
    def __init__(self, url: str) -> None:
        from fsspec.implementations.local import LocalFileSystem  # slow to import, and `check` has no use for it

        self.url = redact(url)
        self._fs, root = open_filesystem(url)
        self._root = root.rstrip("/")
        self._local = isinstance(self._fs, LocalFileSystem)

    def read_json(self, name: str) -> Document:
        with self.reading(name):
            return msgspec.convert(json.loads(self._fs.cat_file(self._path(name))), Document)

    def read_table(self, name: str, columns: list[str] | None = None, categories: list[str] | None = None) -> pa.Table:
        with self.reading(name):
            # In Arrow's own memory: one of its threads that frees Python's bytes as Python exits aborts the process.
            copy = pa.BufferOutputStream()
            copy.write(self._fs.cat_file(self._path(name)))
            content = pa.BufferReader(copy.getvalue())
            return pq.ParquetFile(content, read_dictionary=categories, page_checksum_verification=True).read(columns)

    def write_json(self, name: str, document: Document) -> None:
        self._write(name, to_json(document))

    def write_table(self, name: str, table: pa.Table) -> None:
        self._write(name, to_parquet(table))

    def files(self, folder: str) -> list[str]:
        return [f"{folder}/{name}" for name in self._list(folder) if not name.startswith(".")]

    def remove(self, name: str) -> None:
        with self._naming(name), suppress(FileNotFoundError):
            self._fs.rm(self._path(name), recursive=True)

    @contextmanager
    def reading(self, name: str) -> Iterator[None]:
        """Also for code that takes a table apart: Parquet's checksums do not cover the names of columns."""
        try:
            yield
        except (InputError, MemoryError, *_BUGS):
            raise
        except Exception as error:  # each back end and each decoder has errors of its own
            if isinstance(error, ConnectionError | TimeoutError):
                raise InputError(f"{self.url}/{name}: {cause_of(error)}") from error
            self._require_marker()
            cause = cause_of(error) if getattr(error, "errno", None) else f"damaged ({cause_of(error)})"
            missing = isinstance(error, FileNotFoundError)
            raise Damaged(f"{self.url}/{name}: {'missing' if missing else cause}") from error

    def _write(self, name: str, content: bytes, only_new: bool = False) -> None:
        """With `only_new`, FileExistsError says that another writer was first."""
        path = self._path(name)
        folder, _, base = path.rpartition("/")
        partial = f"{folder}/.{base}.{os.urandom(4).hex()}.part"
        on_s3 = "s3" in self._fs.protocol  # it has no folders, and an object appears whole
        if not on_s3:
            self._make_folder(name.rpartition("/")[0], anew=name == MARKER)
        with self._naming(name, FileExistsError if only_new else ()):
            if self._local:
                try:
                    with open(partial, "wb") as file:
                        file.write(content)
                        file.flush()
                        os.fsync(file.fileno())
                    (os.link if only_new else os.replace)(partial, path)
                finally:
                    with suppress(OSError):
                        os.unlink(partial)
                if only_new:
                    _sync(folder)
            elif on_s3 or only_new:
                try:
                    self._fs.pipe_file(path, content, mode="create" if only_new else "overwrite")
                except FileExistsError:
                    self._fs.invalidate_cache()
                    if self._fs.cat_file(path) != content:  # else it is our own first try, whose answer was lost
                        raise
            else:
                self._fs.pipe_file(partial, content)
                self._fs.mv(partial, path)

    def _make_folder(self, name: str, anew: bool = False) -> None:
        if not anew:  # or the empty mount point of a share would be filled
            self._require_marker()
        with self._naming(name):
            self._fs.makedirs(self._path(name), exist_ok=True)

    def _rename(self, old: str, new: str) -> None:
        """Of a local folder, at once and for good."""
        with self._naming(new):
            _sync(self._path(old))
            os.rename(self._path(old), self._path(new))
            _sync(os.path.dirname(self._path(new)))

    def _list(self, folder: str) -> list[str]:
        if not (names := self._list_unmarked(folder)):
            self._require_marker()  # a store that has gone is not one without failures
        return names

    def _list_unmarked(self, folder: str) -> list[str]:
        with self._naming(folder), suppress(FileNotFoundError):
            self._fs.invalidate_cache()
            return sorted(path.rstrip("/").rpartition("/")[2] for path in self._fs.ls(self._path(folder), detail=False))
        return []

    def _has(self, name: str) -> bool:
        """Not `exists`, which takes any error for absence."""
        try:
            self._fs.invalidate_cache()
            self._fs.info(self._path(name))
        except (FileNotFoundError, NotADirectoryError):
            return False
        except Exception as error:
            raise InputError(f"{self.url}/{name}: {cause_of(error)}") from error
        return True

    def _require_marker(self) -> None:
        if not self._has(MARKER):
            raise InputError(f"{self.url}: {VANISHED}")

    def _path(self, name: str) -> str:
        return f"{self._root}/{name}"

    @contextmanager
    def _naming(self, name: str, expected: type[Exception] | tuple[()] = ()) -> Iterator[None]:
        try:
            yield
        except expected:
            raise
        except Exception as error:
            if isinstance(error, FileNotFoundError) and name != MARKER:
                self._require_marker()
            raise InputError(f"{self.url}/{name}: {cause_of(error)}") from error


def to_parquet(table: pa.Table) -> bytes:
    sink = pa.BufferOutputStream()
    repeating = [field.name for field in table.schema if not pa.types.is_floating(field.type) and field.name != "track"]
    # Without Arrow's schema, dictionary columns are read back as plain text.
    pq.write_table(
        table, sink, compression="zstd", use_dictionary=repeating, store_schema=False, write_page_checksum=True
    )
    return bytes(sink.getvalue())


def to_json(document: Document) -> bytes:
    return json.dumps(document, indent=1).encode() + b"\n"


def _sync(folder: str) -> None:
    """A new name outlasts a power cut only once its folder is on the disk. Not every file system offers that."""
    descriptor = os.open(folder, os.O_RDONLY)
    with suppress(OSError):
        os.fsync(descriptor)
    os.close(descriptor)
