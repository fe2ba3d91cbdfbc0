"""The parent's side of the child processes: a process for each device, and a deadline for each step."""

import os
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Sequence
from contextlib import suppress
from multiprocessing.connection import Pipe, wait
from pathlib import Path
from typing import Any

from fleetvet.model import catalogue
from fleetvet.verify.blame import Stopped, explain, explain_crash
from fleetvet.verify.events import Device, Event, Step

IMPORT_SECONDS = 60  # on top of the deadline, for importing torch from a cold network file system
_LAST_OUTPUT_BYTES = 8192  # an uncaught C++ error is followed by its stack
_LOADER_FAILED = 127  # the exit status when a library lacks a symbol
_LONGEST_WAIT = 3600.0  # poll() takes no more than 2^31 ms
_SENT_FROM_OUTSIDE = (signal.SIGKILL, signal.SIGTERM, signal.SIGHUP, signal.SIGINT)  # as when the host's memory is full
_STARTING = Step("starting", IMPORT_SECONDS)
# cuBLAS obeys these before torch's switches, so the cases would not run in the dtype that they name.
_CHANGE_THE_DTYPE = ("NVIDIA_TF32_OVERRIDE", "CUBLAS_EMULATE_SINGLE_PRECISION", "CUBLAS_EMULATE_DOUBLE_PRECISION")

# -P keeps the working folder off the path; the parent's own fleetvet is appended in case it is not installed.
_START = "import sys; sys.path.append(sys.argv[1]); from fleetvet.verify.child import serve; serve(int(sys.argv[2]))"


class Worker:
    def __init__(self, device: Device, deadline_seconds: float) -> None:
        self.device = device
        self.deadline_seconds = deadline_seconds
        self.alive = True
        self.step = _STARTING
        self.due = 0.0
        self._log = tempfile.TemporaryFile()  # noqa: SIM115  (closed by `stop`)
        self.connection, child_end = Pipe()
        with child_end:
            self._process = subprocess.Popen(
                [sys.executable, "-P", "-c", _START, str(Path(__file__).parents[2]), str(child_end.fileno())],
                env=_environment(),
                pass_fds=[child_end.fileno()],
                stdin=subprocess.DEVNULL,
                stdout=self._log,
                stderr=self._log,
            )

    def __enter__(self) -> "Worker":
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()

    @property
    def is_at_work(self) -> bool:
        """False while it imports a job's libraries, when no trouble can be the device's."""
        return self.step is not _STARTING

    def start(self, job: str, arguments: Sequence[Any]) -> None:
        self.begin(_STARTING)
        with suppress(ConnectionError):  # it has died, which `receive` will report
            self.connection.send((f"fleetvet.verify.{job}", (self.device, *arguments), catalogue.carried(explain)))

    def begin(self, step: Step) -> None:
        self.step, self.due = step, time.monotonic() + self.deadline_seconds + step.extra_seconds

    def receive(self) -> Event | Stopped | None:
        """None ends a job."""
        try:
            message: Event | Stopped | None = self.connection.recv()
        except (EOFError, OSError):
            return self._explain_death()
        return message

    def stop(self) -> None:
        self.alive = False
        self._process.kill()
        self._reap()
        self.connection.close()
        self._log.close()

    def _reap(self) -> None:
        with suppress(subprocess.TimeoutExpired):  # a process stuck in a driver cannot even be killed
            self._process.wait(5)

    def _explain_death(self) -> Stopped:
        self._reap()
        status = self._process.returncode or 0
        ending = (
            f"was ended by a signal ({signal.strsignal(-status)})" if status < 0 else f"exited with status {status}"
        )
        self._log.seek(max(self._log.seek(0, os.SEEK_END) - _LAST_OUTPUT_BYTES, 0))
        output = self._log.read().decode(errors="replace")
        last_line = output.strip().rpartition("\n")[2][-300:]
        reason = f"the process {ending}" + (f"; its last output: {last_line}" if last_line else "")
        if -status in _SENT_FROM_OUTSIDE or status == _LOADER_FAILED or not self.is_at_work:
            return Stopped(reason, blames_device=False)
        return explain_crash(reason, output)


def _environment() -> dict[str, str]:
    inherited = {name: value for name, value in os.environ.items() if name not in _CHANGE_THE_DTYPE}
    # nvidia-smi's order of the devices, and the workspace with which torch takes cuBLAS to be deterministic.
    return {"CUDA_DEVICE_ORDER": "PCI_BUS_ID", **inherited, "CUBLAS_WORKSPACE_CONFIG": ":4096:8"}


def run_job(workers: Sequence[Worker], job: str, *arguments: Any) -> Iterator[tuple[Worker, Event | Stopped]]:
    """Run `job` ("module:function" in this package) in every living worker at once, and give what they report.

    A worker that raises an error, dies or misses its deadline gives a last `Stopped`, and takes no more jobs.
    """
    running = [worker for worker in workers if worker.alive]
    for worker in running:
        worker.start(job, arguments)
    while running := [worker for worker in running if worker.alive]:
        time_left = min(worker.due for worker in running) - time.monotonic()
        ready = wait([worker.connection for worker in running], min(max(time_left, 0), _LONGEST_WAIT))
        now = time.monotonic()
        for worker in list(running):
            if worker.connection in ready:
                message = worker.receive()
            elif now >= worker.due:
                allowed = worker.deadline_seconds + worker.step.extra_seconds
                message = Stopped(f"the process hung: no answer in {allowed:.0f} s", worker.is_at_work)
            else:
                continue
            if message is None:
                running.remove(worker)
            elif isinstance(message, Step):
                worker.begin(message)
            else:
                if isinstance(message, Stopped):
                    worker.stop()
                yield worker, message
