"""A job's log files become events."""

import re
from collections.abc import Iterable

from fleetvet.collect.tools.text import without_colours
from fleetvet.model import catalogue
from fleetvet.model.catalogue import Fault
from fleetvet.triage import end_lines, start_lines
from fleetvet.triage.events import FEWEST_STEPS, MOST_BUFFERED_LINES, Cursor, JobLog, Kind
from fleetvet.triage.origins import HOST, Origin, origin_of
from fleetvet.triage.search import Line, Search
from fleetvet.triage.sightings import Place

Meaning = tuple[Kind, Fault | None, str]  # with the exception's class

_RULES = [*start_lines.RULES, *end_lines.RULES]
_PROGRESS = re.compile(rb"(?:step|Step|iter|iteration|poch|loss|Loss)['\":=\[ ]+[0-9]|it/s\]|s/it\]")
_EXCEPTION = re.compile(
    r"(?:^ {0,2}|[\]:)>] {0,3}|[0-9] )((?:[a-z_][\w.]*\.)?[A-Z]?\w*(?:Error|Exception|Interrupt|StopIteration))(?:: |$)"
)
_HARMLESS = re.compile(
    r"Warning|WARNING|\b(?:INFO|DEBUG)\b|\b[WI][0-9]{3,4} [0-9]{2}:|[Rr]etrying|[Ss]kipping|Exception ignored"
)
_QUOTED = re.compile(r"(?:^|: )(?:    |│|\++ )")  # a traceback's source, or a shell's trace
_AFTERMATH = re.compile(
    r"ChildFailedError|SignalException|Rendezvous\w+Error|TCPStore|DistNetworkError|BrokenPipeError|CalledProcessError"
    r"|Process(?:Raised|Exited)Exception|EOFError|is killed by signal: Terminated"
)
_BETWEEN_RANKS = re.compile(r"RuntimeError|Dist\w+Error|gloo|nccl|c10d|horovod", re.IGNORECASE)
_DUMP_SIGNAL = re.compile(r"Last enqueued NCCL work: (-?[0-9]+), last completed NCCL work: (-?[0-9]+)")
_PEER = re.compile(rf"(?:from|by remote) peer ({HOST}|[0-9a-f:]+)(?:%\w+)?<|by peer \[([0-9a-f.:]+)\]")
_NO_DIGITS = str.maketrans("", "", "0123456789")
_OWN_RANK = re.compile(r"(?<![a-z_-])(?<!local )(?<!node )(?:global[ _])?rank[ =:]+([0-9]{1,6})\b", re.IGNORECASE)
_OWN_HOST = re.compile(
    rf"(?:\b(?:host(?:name)?|node)[=:] ?|\bhostname | on (?:host|node) )(?![0-9]+\b(?!\.))({HOST})", re.IGNORECASE
)
_OWN_SIZE = re.compile(r"world[ _]?size[ =:]+([0-9]{1,6})\b|rank[ =:]+[0-9]+ ?(?:/|of) ?([0-9]{1,6})\b", re.IGNORECASE)


def new_search() -> Search:
    signs = {max(sign, key=len) for fault in catalogue.table("job").faults for sign in fault.signs}
    classes = ("Error", "Exception", "Interrupt", "StopIteration")
    raised = [f"{name}{end}" for name in classes for end in (": ", "\r", "\n", "\x1b")]
    phrases = [*sorted(signs), *raised, "dump signal due to", *(rule.phrase for rule in _RULES)]
    return Search(
        list(dict.fromkeys(phrases)), early=["host=", "host: ", "Host: ", "node=", "hostname", " on host ", " on node "]
    )


class Meanings:
    """Remembers what lines mean, since thousands of ranks print one line with other numbers."""

    def __init__(self) -> None:
        self._table = catalogue.table("job")
        phrases = {phrase for fault in self._table.faults for sign in fault.signs for phrase in sign}
        self._with_digits = [phrase for phrase in phrases if phrase != phrase.translate(_NO_DIGITS)]
        self._known: dict[int, Meaning | None] = {}

    def of(self, text: str) -> Meaning | None:
        # A number matters only where a sign holds it, as in "device error 79".
        shape = hash((text.translate(_NO_DIGITS), *(phrase for phrase in self._with_digits if phrase in text)))
        if shape not in self._known:
            self._known[shape] = _meaning(text, self._table.match(text))
        return self._known[shape]


def read_lines(log: JobLog, file: int, lines: Iterable[Line], from_path: Origin, meanings: Meanings) -> None:
    """Adds a file's events to `log`."""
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
        _read_line(cursor, line.before, meanings)
    log.lines += max(cursor.at[1] - 1, 0)
    if own := log.events[first:]:
        went_on = cursor.steps >= FEWEST_STEPS and cursor.at[1] - own[-1].at[1] > MOST_BUFFERED_LINES
        endings = (event.episode for event in own if event.kind != "error")
        log.last_episodes[file] = max(endings, default=cursor.episode + went_on)
        if not went_on and own[-1].kind == "error":  # it may have been the end, though no launcher said so
            log.trailing.add((file, cursor.episode))


def _read_line(cursor: Cursor, before: bytes, meanings: Meanings) -> None:
    text, seen = cursor.text, cursor.log.seen
    seen.note(cursor.origin, cursor.at[0])
    seen.has_gpus = seen.has_gpus or "NCCL" in text or "CUDA" in text or "HIP " in text
    for rule in _RULES:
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
    if meaning := meanings.of(text):
        kind, fault, exception = meaning
        if not fault and _is_ignored(before):
            return
        peer = _PEER.search(text) if "peer" in text else None
        event = cursor.event(kind)._replace(fault=fault, exception=exception, peer=peer[1] or peer[2] if peer else None)
        if cursor.quoted and exception and event.origin.rank is None and event.origin.task == cursor.quoted.task:
            event, cursor.quoted = event._replace(origin=cursor.quoted), None
        cursor.log.events.append(event)
    elif (host := _OWN_HOST.search(text)) and (rank := _OWN_RANK.search(text)):
        size = _OWN_SIZE.search(text)
        cursor.announce(int(size[1] or size[2]) if size else 0, Place(host[1].rstrip("."), int(rank[1])))


def _is_ignored(before: bytes) -> bool:
    """True at the end of a traceback that Python printed and then went on."""
    return any(
        b"Exception ignored" in line or b"--- Logging error" in line
        for line in before.rpartition(b"Traceback (most")[0].rsplit(b"\n", 2)[-2:]
    )


def _meaning(text: str, fault: Fault | None) -> Meaning | None:
    raised = _EXCEPTION.search(text)
    exception = raised[1].rpartition(".")[2] if raised else ""
    if _QUOTED.search(text, 0, raised.start(1) if raised and not fault else 60) and not (fault and raised):
        return None
    if fault and fault.cause == "hardware":
        is_count = not raised and any(f"{sign[-1]}s" in text for sign in fault.signs)  # "uncorrectable ECC errors: 0"
        return None if is_count or ("NCCL INFO" in text and fault.severity != "fail") else ("error", fault, exception)
    if _AFTERMATH.search(text):
        return "aftermath", None, exception
    if not (fault or raised) or _HARMLESS.search(
        text[: raised.start(1)] if raised else text.replace("_DEBUG=INFO", "")
    ):
        return None
    if exception == "KeyboardInterrupt":
        return "stopped", None, exception
    if not fault or fault.cause != "elsewhere":
        return "error", fault, exception
    # The peer of any other library is a server, such as an object store, and not a rank.
    return ("error", None, exception) if raised and not _BETWEEN_RANKS.search(text) else ("waited", fault, exception)
