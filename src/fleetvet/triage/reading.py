"""A job's log files become events."""

import re
from collections.abc import Iterable

from fleetvet.model import catalogue
from fleetvet.model.catalogue import Fault
from fleetvet.triage.events import FEWEST_STEPS, Cursor, JobLog, Kind
from fleetvet.triage.launchers import RULES
from fleetvet.triage.origins import HOST, Origin, origin_of, without_colours
from fleetvet.triage.ranks import Place
from fleetvet.triage.search import Line, Search

Meaning = tuple[Kind, Fault | None, str]  # with the exception's class

_MOST_BUFFERED_LINES = 200  # of progress, which a process may flush after its traceback
_PROGRESS = re.compile(rb"(?:step|Step|iter|iteration|poch|loss|Loss)['\":=\[ ]+[0-9]|it/s\]|s/it\]")
_EXCEPTION = re.compile(
    r"(?:^|[\]:)>] ?|[0-9] )((?:[a-z_][\w.]*\.)?[A-Z]?\w*(?:Error|Exception|Interrupt|StopIteration))(?:: |$)"
)
_HARMLESS = re.compile(
    r"Warning|WARNING|NCCL INFO|[Rr]etrying|Exception ignored|(?:^|: )    "
)  # or a traceback's source
_AFTERMATH = re.compile(
    r"ChildFailedError|SignalException|Rendezvous\w+Error|TCPStore|DistNetworkError|BrokenPipeError|CalledProcessError"
    r"|Process(?:Raised|Exited)Exception|EOFError|is killed by signal: Terminated"
)
_DUMP_SIGNAL = re.compile(r"Last enqueued NCCL work: (-?[0-9]+), last completed NCCL work: (-?[0-9]+)")
_PEER = re.compile(rf"(?:from|by remote) peer ({HOST}|[0-9a-f:]+)(?:%\w+)?<|by peer \[([0-9a-f.:]+)\]")
_NO_DIGITS = str.maketrans("", "", "0123456789")
_OWN_RANK = re.compile(r"(?<![a-z_-])(?<!local )(?<!node )(?:global[ _])?rank[ =:]+([0-9]{1,6})\b", re.IGNORECASE)
_OWN_HOST = re.compile(rf"(?:\bhost(?:name)?[=:] ?|\bhostname | on (?:host|node) )({HOST})", re.IGNORECASE)
_OWN_SIZE = re.compile(r"world[ _]?size[ =:]+([0-9]{1,6})\b|rank[ =:]+[0-9]+ ?(?:/|of) ?([0-9]{1,6})\b", re.IGNORECASE)


def new_search() -> Search:
    signs = {max(sign, key=len) for fault in catalogue.table("job").faults for sign in fault.signs}
    classes = ("Error", "Exception", "Interrupt", "StopIteration")
    # A phrase of under 7 bytes costs a pass over the log, so a bare AssertionError is found by its "nError".
    raised = [f"{name}: " for name in classes] + [
        f"{name}{end}" for name in ("nError", "dError", "yError", *classes[1:]) for end in "\r\n"
    ]
    phrases = [*sorted(signs), *raised, "dump signal due to", *(rule.phrase for rule in RULES)]
    return Search(list(dict.fromkeys(phrases)), early=["host=", "hostname", " on host ", " on node "])


def read_lines(
    log: JobLog, file: int, lines: Iterable[Line], from_path: Origin, meanings: dict[str, Meaning | None]
) -> None:
    """Adds a file's events to `log`. `meanings` is a cache: thousands of ranks print one line with other numbers."""
    cursor, first = Cursor(log, (file, 0)), len(log.events)
    defaults = {name: value for name, value in from_path._asdict().items() if value is not None}
    log.seen.note(from_path, file)
    for line in lines:
        if cursor.steps < FEWEST_STEPS and len(line.before) > 2 * FEWEST_STEPS and len(log.events) > first:
            cursor.steps += len(_PROGRESS.findall(line.before))
        cursor.text, cursor.at = without_colours(line.text), (file, line.number)
        cursor.origin = origin = origin_of(cursor.text)
        if defaults:
            cursor.origin = origin._replace(
                **{name: own for name, own in defaults.items() if getattr(origin, name) is None}
            )
        _read_line(cursor, meanings)
    if own := log.events[first:]:
        went_on = cursor.steps >= FEWEST_STEPS and cursor.at[1] - own[-1].at[1] > _MOST_BUFFERED_LINES
        endings = (event.episode for event in own if event.kind != "error")
        log.last_episodes[file] = max(endings, default=cursor.episode + went_on)


def _read_line(cursor: Cursor, meanings: dict[str, Meaning | None]) -> None:
    text, seen = cursor.text, cursor.log.seen
    seen.note(cursor.origin, cursor.at[0])
    seen.has_gpus = seen.has_gpus or "NCCL" in text or "CUDA" in text or "HIP " in text
    for rule in RULES:
        if rule.phrase in text and (found := rule.pattern.search(text)):
            rule.apply(cursor, found)
            return
    if "dump signal" in text:  # every rank gets it, and one with no work under way was not waiting
        work = _DUMP_SIGNAL.search(text)
        if work and work[1] != work[2]:
            cursor.log.events.append(
                cursor.event("waited")._replace(fault=catalogue.table("job")["collective_timeout"])
            )
        return
    if (shape := text.translate(_NO_DIGITS)) not in meanings:
        meanings[shape] = _meaning(text, catalogue.table("job").match(text))
    if meaning := meanings[shape]:
        kind, fault, exception = meaning
        peer = _PEER.search(text) if "peer" in text else None
        event = cursor.event(kind)._replace(fault=fault, exception=exception, peer=peer[1] or peer[2] if peer else None)
        cursor.log.events.append(event)
    elif (host := _OWN_HOST.search(text)) and (rank := _OWN_RANK.search(text)):
        size = _OWN_SIZE.search(text)
        cursor.announce(int(size[1] or size[2]) if size else 0, Place(host[1].rstrip("."), int(rank[1])))


def _meaning(text: str, fault: Fault | None) -> Meaning | None:
    raised = _EXCEPTION.search(text)
    exception = raised[1].rpartition(".")[2] if raised else ""
    if fault and fault.cause == "hardware":
        return None if "NCCL INFO" in text and fault.severity != "fail" else ("error", fault, exception)
    if _AFTERMATH.search(text):
        return "aftermath", None, exception
    if not (fault or raised) or _HARMLESS.search(text[: raised.start(1)] if raised else text):
        return None
    if exception == "KeyboardInterrupt":
        return "stopped", None, exception
    return "waited" if fault and fault.cause == "elsewhere" else "error", fault, exception
