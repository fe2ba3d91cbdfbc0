"""The lines in which NCCL, torchrun, Slurm, mpirun and DeepSpeed say where a process ran and how it ended."""

import re
import signal
from collections.abc import Callable
from typing import NamedTuple

from fleetvet.model import catalogue
from fleetvet.triage.events import Cursor
from fleetvet.triage.origins import HOST, Origin
from fleetvet.triage.ranks import Place

Found = re.Match[str]

_MOST_TASKS = 1024  # in one range of a line
_ADDRESS = re.compile(r"[\w./-]+:([0-9a-f.:]{7,45})(?:%\w+)?<[0-9]+>")
_SIGNALS = {signal.strsignal(number): number.value for number in signal.Signals}


class Rule(NamedTuple):
    phrase: str  # by which the line is found
    pattern: re.Pattern[str]
    apply: Callable[[Cursor, Found], None]


def _nccl_start(cursor: Cursor, found: Found) -> None:
    """busId is the PCI address as one hexadecimal number. nvmlDev counts GPUs as nvidia-smi does."""
    rank, size, cuda_device, nvml_device, bus = found.groups()
    address = f"{int(bus, 16) >> 20:04x}:{int(bus, 16) >> 12 & 0xFF:02x}:{int(bus, 16) >> 4 & 0xFF:02x}"
    place = Place(cursor.origin.host, int(rank), None, int(nvml_device or cuda_device), address)
    cursor.announce(int(size), place, cursor.origin.pid)


def _nccl_tests_start(cursor: Cursor, found: Found) -> None:
    cursor.announce(0, Place(found[3], int(found[1]), None, int(found[4])), int(found[2]))


def _nccl_addresses(cursor: Cursor, _found: Found) -> None:
    if host := cursor.origin.host:
        cursor.log.seen.host_of_address |= dict.fromkeys(_ADDRESS.findall(cursor.text), host)


def _torchrun_field(cursor: Cursor, found: Found) -> None:
    """torchrun reports each failure in several lines, the last of which has the exit code."""
    seen, writer = cursor.log.seen, (cursor.origin.task, cursor.origin.host)
    seen.has_torchrun = True
    fields = cursor.failures.setdefault(writer, {})
    fields |= found.groupdict()
    if "status" in fields and "rank" in cursor.failures.pop(writer):
        place = Place(fields.get("host"), int(fields["rank"]), int(fields["local_rank"]))
        seen.reported[int(fields["rank"])].append((cursor.at, place))
        # It ends the others with SIGTERM, and with SIGKILL those that hang.
        origin = Origin(place.rank, place.local_rank, cursor.origin.task, place.host)
        cursor.add("exit" if "root" in fields else "aftermath", origin, int(fields["status"]))


def _torchrun_exit(cursor: Cursor, found: Found) -> None:
    cursor.log.seen.has_torchrun = True
    cursor.add("exit", cursor.origin._replace(local_rank=int(found[2])), int(found[1]))


def _srun_exit(cursor: Cursor, found: Found) -> None:
    host, tasks, how = found.groups()
    numbers: list[int] = []
    for first, last in re.findall(r"([0-9]{1,6})(?:-([0-9]{1,6}))?", tasks):
        numbers += range(int(first), int(last or first) + 1)[:_MOST_TASKS]
    cursor.log.seen.host_of_task |= dict.fromkeys(numbers, host)
    if how == "Out Of Memory":
        cursor.add("out of memory", Origin(task=numbers[0], host=host))
        return
    code = re.fullmatch(r"Exited with exit code ([0-9]{1,3})", how)
    status = _from_shell(int(code[1])) if code else -_SIGNALS.get(how.removesuffix(" (core dumped)"), signal.SIGTERM)
    for task in numbers:
        cursor.add("exit", Origin(task=task, host=host), status)


def _from_shell(code: int) -> int:
    """A shell ends with 128 and the signal's number when its command was killed."""
    return 128 - code if 128 < code < 160 else code


def _mpirun_exit(cursor: Cursor, found: Found) -> None:
    cursor.add("exit", Origin(int(found[1]), host=found[2]), -int(found[3]) if found[3] else 1)


def _deepspeed_exit(cursor: Cursor, found: Found) -> None:
    cursor.add("exit", cursor.origin, int(found[1]))  # the command that it prints is not that of the rank that failed


def _node_lost(cursor: Cursor, found: Found) -> None:
    """Slurm's "JOB 7 ON n1 CANCELLED" names the job's first node, not the one that failed."""
    cursor.add("node lost", Origin(host=found[1] if found.re.groups else None))


def _out_of_memory(cursor: Cursor, found: Found) -> None:
    cursor.add("out of memory", cursor.origin._replace(host=found[1] or cursor.origin.host))


def _xid(cursor: Cursor, found: Found) -> None:
    """An epilog may add the kernel's log to the job's. A program tells of the Xids that it causes by itself."""
    fault = catalogue.table("xid").by_code(int(found[1]), cursor.text)
    if fault and fault.cause == "hardware":
        cursor.log.events.append(cursor.event("error")._replace(fault=fault))


def _stopped(cursor: Cursor, _found: Found) -> None:
    cursor.add("stopped", Origin())


def _stuck(cursor: Cursor, _found: Found) -> None:
    cursor.add("stuck", cursor.origin)


def _missed_barrier(cursor: Cursor, found: Found) -> None:
    for rank in re.findall("[0-9]{1,6}", found[1]):
        cursor.add("stuck", Origin(int(rank)))


_NUMBER, _STATUS = "[0-9]{1,7}", "-?[0-9]{1,3}"
RULES = [
    Rule(phrase, re.compile(pattern), apply)
    for phrase, pattern, apply in [
        (
            " cudaDev ",
            rf"rank ({_NUMBER}) nranks ({_NUMBER}) cudaDev ({_NUMBER}) "
            rf"(?:nvmlDev ({_NUMBER}) )?busId ([0-9a-f]{{1,12}})",
            _nccl_start,
        ),
        ("#  Rank ", rf"Rank +({_NUMBER}) .*Pid +({_NUMBER}) on +({HOST}) device +({_NUMBER})", _nccl_tests_start),
        ("INFO Bootstrap", "Using", _nccl_addresses),
        ("NET/IB : Using", "OOB", _nccl_addresses),
        ("first observed failure", r"(?P<root>Root Cause)", _torchrun_field),
        ("  host      : ", rf"host +: (?P<host>{HOST})", _torchrun_field),
        ("  rank      : ", rf"rank +: (?P<rank>{_NUMBER}) \(local_rank: (?P<local_rank>{_NUMBER})", _torchrun_field),
        ("  exitcode  : ", rf"exitcode +: (?P<status>{_STATUS})", _torchrun_field),
        ("failed (exitcode: ", rf"exitcode: ({_STATUS})\) local_rank: ({_NUMBER})", _torchrun_exit),
        ("Node failure on", rf"Node failure on ({HOST})", _node_lost),
        ("DUE TO NODE FAIL", "CANCELLED", _node_lost),
        ("Remote daemon: ", rf"on node ({HOST})", _node_lost),
        ("srun: error: ", rf"srun: error: ({HOST}): tasks? ([0-9][0-9,-]*): (.*\S)", _srun_exit),
        ("oom-kill event", rf"(?:slurmstepd-({HOST}): )?error: Detected", _out_of_memory),
        ("oom_kill event", rf"(?:slurmstepd-({HOST}): )?error: Detected", _out_of_memory),
        (" CANCELLED AT ", r"\*\*\* (?:JOB|STEP) ", _stopped),
        (
            "process rank ",
            rf"rank ({_NUMBER}) with PID [0-9]+ on node ({HOST}) exit(?:ed on signal ({_NUMBER})|ing)",
            _mpirun_exit,
        ),
        ("exits with return code", rf"return code = ({_STATUS})", _deepspeed_exit),
        ("NVRM: Xid ", r"Xid \([^)]*\): ([0-9]{1,4})", _xid),
        ("watchdog got stuck", "stuck for", _stuck),
        ("to pass monitoredBarrier", r"Ranks? ([0-9, ]+) failed to pass", _missed_barrier),
    ]
]
