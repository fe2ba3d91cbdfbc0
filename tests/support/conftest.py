import os
import resource

import pytest
from support import fleetvet


def _cap():
    resource.setrlimit(resource.RLIMIT_DATA, (2 << 30,) * 2)
    resource.setrlimit(resource.RLIMIT_CPU, (60,) * 2)


@pytest.fixture(scope="session")
def capped():
    """Runs the command with 2 GiB of memory and a minute of CPU time in each process."""
    # A thread's stack and buffers count as memory, and a large machine would start many.
    env = os.environ | {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}
    return lambda *args, **options: fleetvet(*args, preexec_fn=_cap, env=env, timeout=600, **options)
