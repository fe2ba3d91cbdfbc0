"""A child process: runs the jobs that its parent sends, on its main thread, until one goes wrong."""

import ctypes
import signal
import sys
import traceback
from multiprocessing.connection import Connection
from pkgutil import resolve_name

_PR_SET_PDEATHSIG = 1
_prctl = ctypes.CDLL(None).prctl if sys.platform == "linux" else None  # load now: unsafe after a fork


def end_with_parent(by: signal.Signals) -> None:
    """Get signal `by` when the parent dies, so that this process does not keep holding its GPU."""
    if _prctl:
        _prctl(_PR_SET_PDEATHSIG, by)


def serve(descriptor: int) -> None:
    end_with_parent(signal.SIGKILL)
    parent = Connection(descriptor)
    while True:
        job, arguments, explain = parent.recv()  # `explain` brings the site's entries of the catalogue along
        try:
            for event in resolve_name(job)(*arguments):
                parent.send(event)
        except Exception as error:  # whatever a device raises is a result; its context is unusable afterwards
            traceback.print_exc()
            parent.send(explain(error))
            return
        parent.send(None)
