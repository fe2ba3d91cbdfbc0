"""A child process: runs the jobs that its parent sends, on its main thread, until one goes wrong."""

import ctypes
import signal
import sys
import traceback
from multiprocessing.connection import Connection
from pkgutil import resolve_name
from typing import NamedTuple

from fleetvet.errors import InputError

_PR_SET_PDEATHSIG = 1
_NOT_BUILT_FOR_DEVICE = ("no kernel image is available", "BLAS_STATUS_NOT_SUPPORTED")


class Stopped(NamedTuple):
    """Why a job did not reach its end."""

    reason: str
    blames_device: bool = True  # not so for too little memory, a missing library or a bad file


def serve(descriptor: int) -> None:
    if sys.platform == "linux":  # a hung child must not hold its GPU after the parent is killed
        ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)
    parent = Connection(descriptor)
    while True:
        job, arguments = parent.recv()
        try:
            for event in resolve_name(job)(*arguments):
                parent.send(event)
        except Exception as error:  # whatever a device raises is a result; its context is unusable afterwards
            traceback.print_exc()
            parent.send(_explain(error))
            return
        parent.send(None)


def _explain(error: Exception) -> Stopped:
    if isinstance(error, InputError):
        return Stopped(str(error), blames_device=False)
    name = type(error).__name__
    about_software = (
        isinstance(error, ImportError | MemoryError | NotImplementedError | OSError)
        or name == "OutOfMemoryError"
        or any(words in str(error) for words in _NOT_BUILT_FOR_DEVICE)
    )
    first_line = str(error).strip().partition("\n")[0]
    return Stopped(f"{name}: {first_line[:500]}", blames_device=not about_software)
