"""The lines in which torchrun, Slurm, mpirun and other launchers say how a process or the job ended."""

import re
import signal

from fleetvet.model import catalogue
from fleetvet.triage.events import Cursor, Found, Rule
from fleetvet.triage.origins import HOST, NUMBER, Origin
from fleetvet.triage.sightings import Place

_MOST_TASKS = 1024  # in one line
_SIGNALS = {signal.strsignal(number): number.value for number in signal.Signals}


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
        status, is_closed = int(fields["status"]), fields["pid"] in cursor.closed
        is_terminated = status == -signal.SIGTERM
        is_own = not (is_closed and is_terminated) if "root" in fields else not (is_closed or is_terminated)
        origin = Origin(place.rank, place.local_rank, cursor.origin.task, place.host)
        cursor.reported, cursor.quoted = origin, None
        cursor.add("exit" if is_own else "aftermath", origin, status)


def _torchrun_quotes(cursor: Cursor, _found: Found) -> None:
    cursor.quoted = cursor.reported


def _raises(cursor: Cursor, found: Found) -> None:
    """A traceback's source shows a class whose name does not mark it as an error."""
    if not cursor.quoted:
        cursor.log.events.append(cursor.event("error")._replace(exception=found[1]))


def _torchrun_closes(cursor: Cursor, found: Found) -> None:
    cursor.closed.add(found[1])


def _torchrun_exit(cursor: Cursor, found: Found) -> None:
    cursor.log.seen.has_torchrun = True
    cursor.add("exit", cursor.origin._replace(local_rank=int(found[2])), int(found[1]))


def _srun_exit(cursor: Cursor, found: Found) -> None:
    host, tasks, how = found.groups()
    numbers: list[int] = []
    for first, last in re.findall(r"([0-9]{1,6})(?:-([0-9]{1,6}))?", tasks):
        numbers += range(int(first), int(last or first) + 1)[: _MOST_TASKS - len(numbers)]
    if not numbers:
        return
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


def _mpirun_first(cursor: Cursor, found: Found) -> None:
    cursor.add("exit", Origin(int(found[1] or found[2])), 1)


def _shell_exit(cursor: Cursor, found: Found) -> None:
    cursor.add("exit", cursor.origin, -_SIGNALS[found[1]])


def _ucx_signal(cursor: Cursor, found: Found) -> None:
    cursor.add("exit", cursor.origin._replace(host=found[1]), -int(found[2]))


def _spawn_quotes(cursor: Cursor, found: Found) -> None:
    cursor.quoted = cursor.origin._replace(local_rank=int(found[1]))


def _spawn_exit(cursor: Cursor, found: Found) -> None:
    cursor.add("exit", cursor.origin._replace(local_rank=int(found[1])), -getattr(signal, found[2], signal.SIGKILL))


def _ray_task(cursor: Cursor, found: Found) -> None:
    cursor.quoted = Origin(task=cursor.origin.task, host=found[1])


def _ray_worker_died(cursor: Cursor, found: Found) -> None:
    """Ray does not learn the signal, and names SIGKILL as the likeliest."""
    cursor.add("exit", Origin(host=found[1]), -signal.SIGKILL)


def _own_exit(cursor: Cursor, found: Found) -> None:
    cursor.add("exit", cursor.origin, int(found[1]))  # DeepSpeed prints a command too, but not the failed rank's


def _node_lost(cursor: Cursor, found: Found) -> None:
    """Slurm's "JOB 7 ON n1 CANCELLED" names the job's first node, not the one that failed."""
    cursor.add("node lost", Origin(host=found[1] if found.re.groups else None))


def _out_of_memory(cursor: Cursor, found: Found) -> None:
    cursor.add("out of memory", cursor.origin._replace(host=found[1] or cursor.origin.host))


def _xid(cursor: Cursor, found: Found) -> None:
    """An epilog may add the kernel's log to the job's. A program tells of the Xids that it causes by itself."""
    fault = catalogue.table("xid").by_code(int(found[1]), cursor.text)
    if fault and fault.cause == "hardware":
        announced = (one.place for one in reversed(cursor.log.seen.announced) if one.place.host == cursor.origin.host)
        gpu = next((place.gpu for place in announced if place.pci_address and place.pci_address in cursor.text), None)
        cursor.log.events.append(cursor.event("error")._replace(fault=fault, origin=cursor.origin._replace(gpu=gpu)))


def _cancelled(cursor: Cursor, _found: Found) -> None:
    cursor.add("cancelled", Origin())


def _stopped(cursor: Cursor, _found: Found) -> None:
    cursor.add("stopped", Origin())


def _stuck(cursor: Cursor, _found: Found) -> None:
    cursor.add("stuck", cursor.origin)


def _missed_barrier(cursor: Cursor, found: Found) -> None:
    for rank in re.findall("[0-9]{1,6}", found[1]):
        cursor.add("stuck", Origin(int(rank)))


_STATUS = "-?[0-9]{1,3}"
RULES = [
    Rule(phrase, re.compile(pattern), apply)
    for phrase, pattern, apply in [
        ("first observed failure", r"(?P<root>Root Cause)", _torchrun_field),
        ("  host      : ", rf"host +: (?P<host>{HOST})", _torchrun_field),
        ("  rank      : ", rf"rank +: (?P<rank>{NUMBER}) \(local_rank: (?P<local_rank>{NUMBER})", _torchrun_field),
        ("  exitcode  : ", rf"exitcode +: (?P<status>{_STATUS})(?: \(pid: )?(?P<pid>[0-9]*)", _torchrun_field),
        ("failed (exitcode: ", rf"exitcode: ({_STATUS})\) local_rank: ({NUMBER})", _torchrun_exit),
        ("  traceback : Traceback", "", _torchrun_quotes),
        (" raise ", r"    .*\braise (?:\w+\.)*(?!\w*(?:Error|Exception|Interrupt))([A-Z]\w*)", _raises),
        (" closing signal SIG", "Sending process ([0-9]+)", _torchrun_closes),
        ("SignalException: ", "got signal", _stopped),
        ("Node failure on", rf"Node failure on ({HOST})", _node_lost),
        ("DUE TO NODE FAIL", "CANCELLED", _node_lost),
        ("Remote daemon: ", rf"on node ({HOST})", _node_lost),
        ("srun: error: ", rf"srun: error: ({HOST}): tasks? ([0-9][0-9,-]*): (.*\S)", _srun_exit),
        ("oom-kill event", rf"(?:slurmstepd-({HOST}): )?error: Detected", _out_of_memory),
        ("oom_kill event", rf"(?:slurmstepd-({HOST}): )?error: Detected", _out_of_memory),
        (" CANCELLED AT ", r"\*\*\* JOB |DUE TO (?:TIME LIMIT|PREEMPTION)", _cancelled),
        (" CANCELLED AT ", r"\*\*\* STEP ", _stopped),
        ("  Process name: ", rf"\[\[[0-9]+,[0-9]+\],({NUMBER})\]|\[prterun\S*,({NUMBER})\]", _mpirun_first),
        *(
            (f" {name}  ", rf": line [0-9]+: +[0-9]+ ({name})", _shell_exit)
            for name in ("Killed", "Segmentation fault", "Bus error", "Aborted")
        ),
        ("Caught signal ", rf"\[({HOST}):[0-9: ]+\] Caught signal ([0-9]{{1,2}})", _ucx_signal),
        ("terminated with the following", "Process ([0-9]{1,3})", _spawn_quotes),
        (" terminated with signal ", r"process ([0-9]{1,3}) terminated with signal (SIG\w+)", _spawn_exit),
        ("Child process with PID", rf"with code ({_STATUS})", _own_exit),
        ("ray::", rf"ray::\S+ \(pid=[0-9]+, ip=({HOST})", _ray_task),
        ("SYSTEM_ERROR", rf"Worker IP address: ({HOST})", _ray_worker_died),
        (
            "process rank ",
            rf"rank ({NUMBER}) with PID [0-9]+ on node ({HOST}) exit(?:ed on signal ({NUMBER})|ing)",
            _mpirun_exit,
        ),
        ("exits with return code", rf"return code = ({_STATUS})", _own_exit),
        ("NVRM: Xid ", r"Xid \([^)]*\): ([0-9]{1,4})", _xid),
        ("watchdog got stuck", "stuck for", _stuck),
        ("[missing ranks: ", r"missing ranks: ([0-9, ]+)", _missed_barrier),
        ("to pass monitoredBarrier", r"Ranks? ([0-9, ]+) failed to pass", _missed_barrier),
    ]
]
