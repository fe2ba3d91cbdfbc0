"""python -m killer FOLDER CALL: does CALL on copies of FOLDER, and kills each one a write later than the last.

The copies are FOLDER-0, FOLDER-1 and so on. The last is the one that ran to its end.
"""

import importlib
import itertools
import os
import shutil
import signal
import sys
from pathlib import Path

import days

WRITES = ("os.rename", "os.link", "os.remove", "os.rmdir")  # a file is first written under a name that nobody reads


def die_at(step, folder):
    left = itertools.count(step, -1)

    def hook(event, arguments):
        if event in WRITES:
            is_relative = not os.path.isabs(arguments[0])  # as in shutil.rmtree
            is_ours = str(arguments[0]).startswith(str(folder)) and os.path.lexists(arguments[0])
            if (is_relative or is_ours) and next(left) == 0:
                os.kill(os.getpid(), signal.SIGKILL)

    sys.addaudithook(hook)


if __name__ == "__main__":
    source, call = sys.argv[1:]
    for module in ("pandas", "dask.threaded", "pyarrow.dataset", "fleetvet.cli.terminal"):  # once, not in each child
        importlib.import_module(module)
    for step in itertools.count():
        folder = Path(shutil.copytree(source, f"{source}-{step}"))
        if not (child := os.fork()):
            die_at(step, folder)
            eval(call, vars(days) | {"folder": folder})
            os._exit(0)
        if (status := os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])) != -signal.SIGKILL:
            sys.exit(status)
