"""The start of a stored run: it prunes, finds the store that earlier runs used, and finishes what they left."""

import hashlib
import json
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import UTC, datetime, timedelta
from pathlib import Path

from fleetvet.model.config import Config
from fleetvet.store.baselines import finish_numbering
from fleetvet.store.run import RunFolder
from fleetvet.store.store import NoStore, Store
from fleetvet.support.atomic import write_text
from fleetvet.support.errors import InputError
from fleetvet.support.urls import is_url, redact


def prune_measurements(config: Config, as_of: datetime) -> None:
    """Delete the measurements of old runs, but none that may still be carried over."""
    with suppress(NoStore):
        store, kept = Store(config.store), max(timedelta(days=config.keep_measurements_days or 0), config.max_age)
        for run in store.runs(until=min(as_of, datetime.now(UTC)) - kept) if config.keep_measurements_days else ():
            store.remove_measurements(run)


@contextmanager
def running(config: Config, as_of: datetime, home: Path | None) -> Iterator[RunFolder]:
    """`home` is a folder of this machine's own that lasts from run to run."""
    if used := _used_store(config):
        _leave_notes(config, home)
        finish_numbering(used)
    else:
        _refuse_to_forget(config, home)
    store = used or Store(config.store, create=True)
    run = store.begin_run(as_of)
    try:
        yield RunFolder(store, run, store.pending(run))
    except BaseException:
        store.abandon(run)
        raise
    finally:
        with suppress(InputError):
            if not used and _used_store(config):
                _leave_notes(config, home)


def _used_store(config: Config) -> Store | None:
    with suppress(NoStore):
        store = Store(config.store)
        if any(map(store.files, ("runs", "baselines", "failures"))):
            return store
    return None


def _refuse_to_forget(config: Config, home: Path | None) -> None:
    """Deleting both the store and the output folder is a fresh start, unless their file system went with them."""
    in_out, at_home = _notes(config, home)
    signs, cause = [in_out] if in_out.exists() else [], "is its file system mounted?"
    with suppress(OSError, ValueError, KeyError, TypeError):
        if not os.path.ismount(mount := json.loads(at_home.read_bytes())["mount"]):
            signs, cause = [*signs, at_home], f"{mount} is not mounted."
    if signs and not _used_store(config):  # another first run may have ended meanwhile
        raise InputError(
            f"{redact(config.store)}: the store of earlier runs has vanished; {cause} A new one would forget open "
            f"incidents and the baseline. To start one all the same, delete {' and '.join(map(str, signs))}"
        )


def _leave_notes(config: Config, home: Path | None) -> None:
    """Note outside the store that it exists, so that a later run can tell if it has vanished."""
    path = Path(config.store.removeprefix("file://"))
    mount = "/" if is_url(config.store.removeprefix("file://")) else _mount_of(path.resolve())
    text = json.dumps({"store": redact(config.store), "mount": mount}) + "\n"
    in_out, at_home = _notes(config, home)
    for note in [in_out] if mount == "/" else [in_out, at_home]:
        with suppress(OSError):  # the run's files will meet the same error, once the run is safe in the store
            write_text(note, text)


def _notes(config: Config, home: Path | None) -> tuple[Path, Path]:
    name = f".fleetvet-store-{hashlib.sha256(os.fsencode(redact(config.store).rstrip('/'))).hexdigest()[:12]}"
    return Path(config.out, name), Path(home or config.out, name)


def _mount_of(path: Path) -> str:
    return str(next(filter(os.path.ismount, [path, *path.parents])))
