"""A child process: runs the jobs that its parent sends, on its main thread, until one goes wrong."""

import ctypes
import signal
import sys
import traceback
from multiprocessing.connection import Connection
from pkgutil import resolve_name
from typing import NamedTuple

from fleetvet.support.errors import InputError

_PR_SET_PDEATHSIG = 1
_prctl = ctypes.CDLL(None).prctl if sys.platform == "linux" else None  # load now: unsafe after a fork
# torch raises a RuntimeError for a device's faults, and also for these, which a sound device can give.
_ABOUT_SETUP = (
    "no kernel image is available",
    "BLAS_STATUS_NOT_SUPPORTED",
    "out of memory",
    "STATUS_ALLOC_FAILED",
    "can't allocate memory",
    "unhandled system error",  # NCCL's words for too little shared memory, as in a container
)


class Stopped(NamedTuple):
    """Why a job did not reach its end."""

    reason: str
    blames_device: bool = True  # False for too little memory, a missing library or a bad file


def end_with_parent(by: signal.Signals) -> None:
    """Get signal `by` when the parent dies, so that this process does not keep holding its GPU."""
    if _prctl:
        _prctl(_PR_SET_PDEATHSIG, by)


def serve(descriptor: int) -> None:
    end_with_parent(signal.SIGKILL)
    parent = Connection(descriptor)
    while True:
        job, arguments = parent.recv()
        try:
            for event in resolve_name(job)(*arguments):
                parent.send(event)
        except Exception as error:  # whatever a device raises is a result; its context is unusable afterwards
            traceback.print_exc()
            parent.send(explain(error))
            return
        parent.send(None)


def explain(error: Exception) -> Stopped:
    """Blame the device only for torch's runtime errors. Others mean a missing or old library, or a bug."""
    if isinstance(error, InputError):
        return Stopped(str(error), blames_device=False)
    from_torch = isinstance(error, RuntimeError) and not isinstance(error, NotImplementedError)
    about_setup = any(words in str(error) for words in _ABOUT_SETUP)
    return Stopped(f"{type(error).__name__}: {first_line(error)}", blames_device=from_torch and not about_setup)


def first_line(error: BaseException) -> str:
    """The first line only: torch's messages continue with debugging advice or a stack trace."""
    return str(error).strip().partition("\n")[0][:500]
