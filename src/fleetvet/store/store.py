"""The store's folders and files: what becomes visible when, and what two writers may do at once."""

import json
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import UTC, datetime, timedelta
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq
from fsspec.implementations.local import LocalFileSystem

from fleetvet.errors import InputError
from fleetvet.urls import open_filesystem, redact

FORMAT = 1
NIGHTLY, AFTER_CHANGE = "nightly", "after-change"  # the kinds of run
ABANDONED_AFTER = timedelta(days=7)
_MARKER = "fleetvet-store.json"
_MANIFEST = "manifest.json"
_RUN_ID = re.compile(r"[0-9]{8}T[0-9]{12}Z-[0-9a-f]{6}")

Document = dict[str, Any]


class Store:
    def __init__(self, url: str, create: bool = False) -> None:
        self.url = redact(url)
        self._fs, root = open_filesystem(url)
        self._root = root.rstrip("/")
        self._local = isinstance(self._fs, LocalFileSystem)
        with self._naming(""):
            exists = self._fs.exists(self._path(_MARKER))
        if not exists:
            if not create:
                raise InputError(f"{self.url}: there is no store here; fleetvet run makes one")
            self.write_json(_MARKER, {"format": FORMAT})
        if (found := self.read_json(_MARKER).get("format")) != FORMAT:
            raise InputError(f"{self.url}: the store has format {found}, and this fleetvet knows {FORMAT}; upgrade it")

    def begin_run(self, as_of: datetime) -> str:
        """The id of a new run, whose files go to `pending(id)` until it is committed."""
        for run in self._list("staging"):
            if _RUN_ID.fullmatch(run) and run < _stamp(as_of - ABANDONED_AFTER):
                self.abandon(run)
        return f"{_stamp(as_of)}-{os.urandom(3).hex()}"

    def pending(self, run: str) -> str:
        # An object store cannot rename a folder, so there the manifest alone tells a whole run from a part.
        return f"staging/{run}" if self._local else f"runs/{run}"

    def commit(self, run: str, manifest: Document) -> None:
        self.write_json(f"{self.pending(run)}/{_MANIFEST}", manifest)
        if self._local:
            with self._naming(f"runs/{run}"):
                os.makedirs(self._path("runs"), exist_ok=True)
                os.rename(self._path(self.pending(run)), self._path(f"runs/{run}"))

    def abandon(self, run: str) -> None:
        with suppress(OSError):
            if self._local or not self._is_whole(run):
                self._fs.rm(self._path(self.pending(run)), recursive=True)

    def runs(self, before: datetime | None = None) -> list[str]:
        """The committed ones, oldest first."""
        begun = (run for run in self._list("runs") if _RUN_ID.fullmatch(run) and not (before and run >= _stamp(before)))
        return [run for run in begun if self._is_whole(run)]

    def remove(self, name: str) -> None:
        with self._naming(name):
            self._fs.rm(self._path(name), recursive=True)

    def manifest(self, run: str) -> Document:
        return self.read_json(f"runs/{run}/{_MANIFEST}")

    def append(self, folder: str, document: Document) -> int:
        """Adds a numbered file, and never replaces one, whoever else is adding at the moment."""
        number = max(self._numbers(folder), default=0)
        while True:
            number += 1
            with suppress(FileExistsError):
                self._write(f"{folder}/{number:06d}.json", _encode({"number": number, **document}), only_new=True)
                return number

    def records(self, folder: str) -> list[Document]:
        """What `append` added, oldest first."""
        return [self.read_json(f"{folder}/{number:06d}.json") for number in self._numbers(folder)]

    def read_json(self, name: str) -> Document:
        with self._naming(name):
            return dict(json.loads(self._fs.cat_file(self._path(name))))

    def write_json(self, name: str, document: Document) -> None:
        self._write(name, _encode(document))

    def read_table(self, name: str, columns: list[str] | None = None, categories: list[str] | None = None) -> pa.Table:
        with self._naming(name):
            content = pa.BufferReader(self._fs.cat_file(self._path(name)))
            return pq.ParquetFile(content, read_dictionary=categories, page_checksum_verification=True).read(columns)

    def write_table(self, name: str, table: pa.Table) -> None:
        self._write(name, to_parquet(table))

    def files(self, folder: str) -> list[str]:
        return [f"{folder}/{name}" for name in self._list(folder) if not name.startswith(".")]

    def _write(self, name: str, content: bytes, only_new: bool = False) -> None:
        path = self._path(name)
        folder, _, base = path.rpartition("/")
        with self._naming(name):
            if "s3" in self._fs.protocol:  # it has no folders, and an object appears whole
                self._fs.pipe_file(path, content, mode="create" if only_new else "overwrite")
                return
            self._fs.makedirs(folder, exist_ok=True)
            if only_new and not self._local:
                self._fs.pipe_file(path, content, mode="create")
                return
            partial = f"{folder}/.{base}.{os.urandom(4).hex()}.part"
            if not self._local:
                self._fs.pipe_file(partial, content)
                self._fs.mv(partial, path)
                return
            try:
                with open(partial, "wb") as file:
                    file.write(content)
                    file.flush()
                    os.fsync(file.fileno())
                (os.link if only_new else os.replace)(partial, path)
            finally:
                with suppress(FileNotFoundError):
                    os.unlink(partial)

    def _is_whole(self, run: str) -> bool:
        return bool(self._fs.exists(self._path(f"runs/{run}/{_MANIFEST}")))

    def _numbers(self, folder: str) -> list[int]:
        return sorted(int(name[:-5]) for name in self._list(folder) if re.fullmatch(r"[0-9]+\.json", name))

    def _list(self, folder: str) -> list[str]:
        with self._naming(folder), suppress(FileNotFoundError):
            self._fs.invalidate_cache()
            return sorted(path.rstrip("/").rpartition("/")[2] for path in self._fs.ls(self._path(folder), detail=False))
        return []

    def _path(self, name: str) -> str:
        return f"{self._root}/{name}"

    @contextmanager
    def _naming(self, name: str) -> Iterator[None]:
        try:
            yield
        except Exception as error:  # each back end has errors of its own
            if (
                isinstance(error, FileExistsError)
                and re.search(r"/[0-9]+\.json\Z", name)
                and self._fs.exists(self._path(name))
            ):
                raise
            raise InputError(f"{self.url}/{name}: {getattr(error, 'strerror', None) or error}") from error


def to_parquet(table: pa.Table) -> bytes:
    sink = pa.BufferOutputStream()
    repeating = [field.name for field in table.schema if not pa.types.is_floating(field.type) and field.name != "track"]
    # Without Arrow's schema, dictionary columns are read back as plain text.
    pq.write_table(
        table, sink, compression="zstd", use_dictionary=repeating, store_schema=False, write_page_checksum=True
    )
    return bytes(sink.getvalue())


def _encode(document: Document) -> bytes:
    return json.dumps(document, indent=1).encode() + b"\n"


def _stamp(moment: datetime) -> str:
    return moment.astimezone(UTC).strftime("%Y%m%dT%H%M%S%fZ")
