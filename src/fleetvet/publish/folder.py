"""Replaces the output folder's files as a set: runs never mix, and verdicts.json is there only when all files are."""

import fcntl
import os
import shutil
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from fleetvet.model.verdicts import listed_files
from fleetvet.publish.files import DRAIN_FILE, VERDICTS_FILE, publish
from fleetvet.publish.results import Results

_STAGING = ".publishing"
_WITHDRAWN = "withdrawn.json"  # the last run's verdicts.json, for its list of files


def publish_whole(results: Results, out: Path, inputs: Collection[str] = ()) -> list[str]:
    """Returns the names of the files. No file in `inputs` is replaced."""
    staging = out / _STAGING
    kept = {path.name for path in map(Path, inputs) if path.parent == out}

    def remove(names: Iterable[str]) -> None:
        for name in sorted({*names, DRAIN_FILE}.intersection(os.listdir(out)) - kept):
            (out / name).unlink()

    with _lock_folder(out):
        if staging.exists():  # a run was killed here
            if not (out / VERDICTS_FILE).exists():
                remove([*listed_files(staging / _WITHDRAWN), *listed_files(staging / VERDICTS_FILE)])
            shutil.rmtree(staging)
        try:
            names = publish(results, staging, {str(staging / name) for name in kept})
        except BaseException:
            shutil.rmtree(staging, ignore_errors=True)
            raise
        with suppress(FileNotFoundError):
            (out / VERDICTS_FILE).replace(staging / _WITHDRAWN)
        remove([*listed_files(staging / _WITHDRAWN), *names])
        for name in sorted(names, key=VERDICTS_FILE.__eq__):
            (staging / name).replace(out / name)
        shutil.rmtree(staging)
    return names


@contextmanager
def _lock_folder(folder: Path) -> Iterator[None]:
    folder.mkdir(parents=True, exist_ok=True)
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        with suppress(OSError):  # Lustre, for one, may be mounted without locks
            fcntl.flock(descriptor, fcntl.LOCK_EX)
        yield
    finally:
        os.close(descriptor)
