"""The store's runs and numbered records: what becomes visible when, and what two writers may do at once."""

import gzip
import os
import re
from collections.abc import Callable, Collection, Mapping
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from functools import cached_property
from itertools import chain, filterfalse
from typing import Any

import msgspec

from fleetvet.model.actions import Action, Actions
from fleetvet.model.incidents import Event, State
from fleetvet.store.documents import EVENTS, RECORDS, Counts, Manifest
from fleetvet.store.documents import Document as Document
from fleetvet.store.files import MARKER, Damaged, Files, to_json
from fleetvet.support.errors import InputError

FORMAT = 2
NIGHTLY, AFTER_CHANGE = "nightly", "after-change"  # the kinds of run
ABANDONED_AFTER = timedelta(days=7)
GIVEN_UP = '{"lost": true}'  # what an operator writes in place of a record that cannot be restored
_MANIFEST, _STATE = "manifest.json", "state.json.gz"
_STAMP = "%Y%m%dT%H%M%S%fZ"
_RUN_ID = re.compile(r"[0-9]{8}T[0-9]{12}Z-[0-9a-f]{6}")
_PRUNED = ".pruned"
_ROLL = "committed"  # has an empty file for each run, so that the loss of a whole folder shows


class NoStore(InputError):
    """Nothing of a store is at the URL."""


class Store(Files):
    def __init__(self, url: str, create: bool = False) -> None:
        super().__init__(url)
        if not self._has(MARKER):
            self._create(create)
        try:
            with self.reading(MARKER):
                found = msgspec.convert(self.read_json(MARKER)["format"], int)
        except Damaged as error:
            raise InputError(f"{error}; restore it") from error
        self._refuse_other(found, MARKER)
        self._format = found

    def begin_run(self, as_of: datetime) -> str:
        """The id of a new run, whose files go to `pending(id)` until it is committed."""
        if self._format < FORMAT:  # all the migration that format 1 needs: its files are read as they are
            self.write_json(MARKER, {"format": FORMAT})
        for run in set(self.runs()).difference(self._list(_ROLL)):  # of format 1, or killed just after its commit
            self._write(f"{_ROLL}/{run}", b"")
        for run in filter(_RUN_ID.fullmatch, self._list("staging")):
            with suppress(FileNotFoundError):  # not by its id: a run on a past night has an old one
                if self._fs.modified(self._path(f"staging/{run}")) < datetime.now(UTC) - ABANDONED_AFTER:
                    self.abandon(run)
        run = f"{_stamp(as_of)}-{os.urandom(3).hex()}"
        if self._local:  # a store that is read-only shows now, not after an hour of tests
            self._make_folder(self.pending(run))
        return run

    def pending(self, run: str) -> str:
        # An object store cannot rename a folder, so there the manifest alone tells a whole run from a part.
        return f"staging/{run}" if self._local else f"runs/{run}"

    def commit(self, run: str, manifest: Document) -> None:
        counts = {
            "parts": len(self.files(f"{self.pending(run)}/measurements")),
            "records": {folder: self._highest(folder) for folder in RECORDS},
        }
        self.write_json(f"{self.pending(run)}/{_MANIFEST}", manifest | counts)
        if self._local:
            self._make_folder("runs")
            self._rename(self.pending(run), f"runs/{run}")
        with suppress(InputError):  # the next run makes up for it
            self._write(f"{_ROLL}/{run}", b"")

    def abandon(self, run: str) -> None:
        with suppress(InputError):
            if self._local or not self._is_whole(run):
                self.remove(self.pending(run))

    def runs(self, until: datetime | None = None) -> list[str]:
        """The committed ones, oldest first. One that has lost its manifest since still counts."""
        begun = [run for run in self._begun() if not until or run.partition("-")[0] <= _stamp(until)]
        if self._local or not (doubtful := set(filterfalse(self._is_whole, set(begun).difference(self._list(_ROLL))))):
            return begun
        unfinished = doubtful - {record["run"] for record in self.records("baselines", [])}
        return [run for run in begun if run not in unfinished]

    def lost_runs(self) -> set[str]:
        """Those that were committed, and whose folders are gone."""
        return set(filter(_RUN_ID.fullmatch, self._list(_ROLL))).difference(self._begun())

    def manifest(self, run: str) -> Document:
        document = self.read_json(f"runs/{run}/{_MANIFEST}")
        with self.reading(f"runs/{run}/{_MANIFEST}"):
            self._refuse_other(msgspec.convert(document["format"], int), f"runs/{run}")
        return document

    def checked_manifest(self, run: str) -> Manifest:
        with self.reading(f"runs/{run}/{_MANIFEST}"):
            return msgspec.convert(self.manifest(run), Manifest)

    def remove_measurements(self, run: str) -> None:
        """Delete a run's measurements. A local folder is renamed first, so that no query sees a part of it."""
        names, folder = self._list(f"runs/{run}"), f"runs/{run}/measurements"
        if _PRUNED in names:
            self.remove(f"runs/{run}/{_PRUNED}")
        if "measurements" not in names:
            return
        if self._local:
            try:
                self._rename(folder, f"runs/{run}/{_PRUNED}")
            except InputError:
                if self._has(folder):  # else another run was first
                    raise
            folder = f"runs/{run}/{_PRUNED}"
        self.remove(folder)

    def append(self, folder: str, document: Document, same: Callable[[Document], bool] | None = None) -> int:
        """Adds a numbered file, and never replaces one, whoever else is adding at the moment.

        If a record that is the `same` is there already, returns its number instead.
        """
        while True:
            number = self._highest(folder) + 1
            if same and (twins := list(filter(same, self.records(folder, [])))):
                return int(twins[0]["number"])
            with suppress(FileExistsError):
                self._write(_numbered(folder, number), to_json({"number": number, **document}), only_new=True)
                return number

    def record(self, folder: str, number: int) -> Document | None:
        """None for one that was never written, or was given up."""
        return self._record(folder, number) if 0 < number <= self._highest(folder) else None

    def records(self, folder: str, damage: list[Damaged] | None = None, skip: Collection[int] = ()) -> list[Document]:
        """What `append` added, oldest first. Given a list for the `damage`, it goes on past what cannot be read."""
        counted, listed = self._counted.get(folder, 0), self._numbers(folder)
        highest = max([counted, *listed])
        found = []
        # Numbers leave no gaps, so a file is missing where one begins.
        for number in sorted({*listed, *(number + 1 for number in (0, *listed) if number < highest)}.difference(skip)):
            try:
                found.append(self._record(folder, number))
            except Damaged as error:
                if damage is None:
                    raise
                damage.append(error)
        return list(filter(None, found))

    def add_event(self, event: Event) -> None:
        self.append(f"{event.kind}s", msgspec.to_builtins(event, enc_hook=_plain_value))

    def events(self, damage: list[Damaged], skip: Mapping[str, Collection[int]] | None = None) -> list[Event]:
        """Oldest first. `skip` has, by kind, the numbers of those that are known."""
        found = [
            # A reason that was typed in another encoding must not make the state unwritable.
            msgspec.convert(
                record | {"kind": kind, "reason": record["reason"].encode(errors="replace").decode()}, Event
            )
            for kind in EVENTS
            for record in self.records(f"{kind}s", damage, (skip or {}).get(kind, ()))
        ]
        return sorted(found, key=lambda event: event.at)

    def add_actions(self, actions: list[Action]) -> None:
        if actions:
            self.append("actions", msgspec.to_builtins(Actions(actions)))

    def actions(self, damage: list[Damaged]) -> list[Action]:
        """Oldest first, each as it was last recorded."""
        records = (msgspec.convert(record, Actions).actions for record in self.records("actions", damage))
        latest: dict[tuple[datetime, str], Action] = {}
        for action in chain.from_iterable(records):
            # A second `apply` takes what the first is still doing for interrupted.
            if latest.setdefault(key := (action.at, action.node), action).outcome != "done":
                latest[key] = action
        return sorted(latest.values(), key=lambda action: action.at)

    def read_state(self, run: str) -> State:
        with self.reading(name := f"runs/{run}/{_STATE}"):
            return msgspec.json.decode(gzip.decompress(self._fs.cat_file(self._path(name))), type=State)

    def write_state(self, run: str, state: State) -> None:
        text = msgspec.json.encode(state, enc_hook=_plain_value)
        self._write(f"{self.pending(run)}/{_STATE}", gzip.compress(text, compresslevel=1))

    def _record(self, folder: str, number: int) -> Document | None:
        document = self.read_json(_numbered(folder, number))
        if document.get("lost") is True:
            return None
        with self.reading(_numbered(folder, number)):
            msgspec.convert(document, RECORDS[folder])
        return document

    def _create(self, allowed: bool) -> None:
        left = self._list_unmarked("")
        if any(
            _RUN_ID.fullmatch(name) or re.fullmatch(r"[0-9]{6}\.json", name)
            for folder in {"runs", *RECORDS}.intersection(left)
            for name in self._list_unmarked(folder)
        ):
            if not self._has(MARKER):  # else another first run was quicker
                raise InputError(
                    f"{self.url}/{MARKER}: missing beside the store's runs; restore it, or write into it the "
                    f'format that their manifests give, as {{"format": {FORMAT}}}'
                )
        elif not allowed:
            raise NoStore(f"{self.url}: there is no store here; fleetvet run makes one")
        with suppress(FileExistsError):
            self._write(MARKER, to_json({"format": FORMAT}), only_new=True)

    def _refuse_other(self, found: int, name: str) -> None:
        if not 1 <= found <= FORMAT:
            raise InputError(f"{self.url}/{name}: it has format {found}, and this fleetvet knows {FORMAT}; upgrade it")

    @cached_property
    def _counted(self) -> dict[str, int]:
        for run in reversed(self._begun()):
            with suppress(Damaged, msgspec.ValidationError):
                return msgspec.convert(self.manifest(run), Counts).records
        return {}

    def _highest(self, folder: str) -> int:
        return max([self._counted.get(folder, 0), *self._numbers(folder)])

    def _numbers(self, folder: str) -> list[int]:
        return [int(name[:-5]) for name in self._list(folder) if re.fullmatch(r"[0-9]{6,}\.json", name)]

    def _begun(self) -> list[str]:
        return list(filter(_RUN_ID.fullmatch, self._list("runs")))

    def _is_whole(self, run: str) -> bool:
        return self._has(f"runs/{run}/{_MANIFEST}")


def time_of(run: str) -> datetime:
    return datetime.strptime(run.partition("-")[0], _STAMP).replace(tzinfo=UTC)


def _plain_value(number: Any) -> Any:
    """A check may leave one of numpy's scalars in a finding."""
    return number.item()


def _stamp(moment: datetime) -> str:
    return moment.astimezone(UTC).strftime(_STAMP)


def _numbered(folder: str, number: int) -> str:
    return f"{folder}/{number:06d}.json"
