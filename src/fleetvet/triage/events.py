"""What a job's log shows: errors, ranks that waited for others, and how processes and the job ended."""

import re
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from fleetvet.model.catalogue import Fault
from fleetvet.triage.origins import Origin, Stamp, stamp_of
from fleetvet.triage.sightings import Announcement, Place, Position, Sightings

Kind = Literal[
    "error",
    "waited",  # for a peer that hung or had gone
    "exit",  # a launcher saw a process end badly
    "aftermath",  # what a launcher or a library says once the job is lost
    "stuck",  # a process that a watchdog or its peers named
    "node lost",
    "out of memory",
    "cancelled",  # the whole job, by the scheduler
    "stopped",  # a step or a process, by a signal; a launcher also does that when a rank has failed
]

FEWEST_STEPS = 3  # lines of progress that show that the job went on
MOST_BUFFERED_LINES = 200  # of progress, which a process may flush after its traceback
MOST_KEPT = 500  # characters of a line
_COLLECTIVE = re.compile(r"SeqNum=([0-9]{1,18}), OpType=(\w+)(?:, NumelIn=([0-9]+))?")


class Event(NamedTuple):
    kind: Kind
    at: Position
    episode: int  # counts up within a file each time the job made progress between two events
    text: str
    origin: Origin
    fault: Fault | None = None
    exception: str = ""  # its class
    status: int = 0  # of an exit; negative for a signal
    peer: str | None = None  # the other end's address or name

    @property
    def is_hardware(self) -> bool:
        return bool(self.fault and self.fault.cause == "hardware")

    @property
    def stamp(self) -> Stamp | None:
        return stamp_of(self.text)

    @property
    def collective(self) -> tuple[int, str, str] | None:
        """The number, operation and size of the one that timed out."""
        found = _COLLECTIVE.search(self.text)
        return (int(found[1]), found[2], found[3] or "") if found else None


@dataclass
class JobLog:
    lines: int = 0
    events: list[Event] = field(default_factory=list)
    seen: Sightings = field(default_factory=Sightings)
    last_episodes: dict[int, int] = field(default_factory=dict)  # by file, the episode in which the job ended
    trailing: set[tuple[int, int]] = field(default_factory=set)  # files and episodes with errors after that


@dataclass
class Cursor:
    """The line that is being read, and what the file's earlier lines left."""

    log: JobLog
    at: Position
    text: str = ""
    origin: Origin = field(default_factory=Origin)
    episode: int = 0
    steps: int = 0  # lines of progress since the last event
    failures: dict[object, dict[str, str]] = field(default_factory=dict)  # by writer, torchrun's report so far
    reported: Origin = field(default_factory=Origin)  # the process that torchrun reported last
    quoted: Origin | None = None  # the process whose traceback a launcher is repeating
    closed: set[str] = field(default_factory=set)  # the ids of the processes that torchrun itself ended

    def event(self, kind: Kind) -> Event:
        self.episode, self.steps = self.episode + (self.steps >= FEWEST_STEPS), 0
        return Event(kind, self.at, self.episode, self.text[:MOST_KEPT], self.origin)

    def add(self, kind: Kind, origin: Origin, status: int = 0) -> None:
        """For a launcher's line, which is about another process than the one that wrote it."""
        self.log.seen.note(origin, self.at[0])
        self.log.events.append(self.event(kind)._replace(origin=origin, status=status))

    def announce(self, size: int, place: Place, pid: int | None = None) -> None:
        self.log.seen.announced.append(Announcement(self.at, size, place, pid))
        self.log.seen.note(self.origin._replace(host=place.host), self.at[0])


Found = re.Match[str]


class Rule(NamedTuple):
    phrase: str  # by which the line is found
    pattern: re.Pattern[str]
    apply: Callable[[Cursor, Found], None]
