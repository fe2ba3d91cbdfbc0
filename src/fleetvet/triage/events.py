"""What a job's log shows: errors, ranks that waited for others, and how processes and the job ended."""

import re
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from fleetvet.model.catalogue import Fault
from fleetvet.triage.origins import Origin, Stamp, stamp_of
from fleetvet.triage.ranks import Announcement, Place, Position, Sightings

Kind = Literal[
    "error",
    "waited",  # for a peer that hung or had gone
    "exit",  # a launcher saw a process end badly
    "aftermath",  # what a launcher or a library says once the job is lost
    "stuck",  # a process that a watchdog or its peers named
    "node lost",
    "out of memory",
    "stopped",  # by the scheduler or a person
]

FEWEST_STEPS = 3  # lines of progress that show that the job went on
_COLLECTIVE = re.compile(r"SeqNum=([0-9]+), OpType=(\w+)(?:, NumelIn=([0-9]+))?")


class Event(NamedTuple):
    kind: Kind
    at: Position
    episode: int  # it goes up where the job made progress
    text: str
    origin: Origin
    fault: Fault | None = None
    exception: str = ""  # its class
    status: int = 0  # of an exit; negative for a signal
    peer: str | None = None  # the other end's address or name

    @property
    def stamp(self) -> Stamp | None:
        return stamp_of(self.text)

    @property
    def collective(self) -> tuple[str, str, str] | None:
        """The number, operation and size of the one that timed out."""
        found = _COLLECTIVE.search(self.text)
        return (found[1], found[2], found[3] or "") if found else None


@dataclass
class JobLog:
    events: list[Event] = field(default_factory=list)
    seen: Sightings = field(default_factory=Sightings)
    last_episodes: dict[int, int] = field(default_factory=dict)  # by file: that in which it ended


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

    def event(self, kind: Kind) -> Event:
        self.episode, self.steps = self.episode + (self.steps >= FEWEST_STEPS), 0
        return Event(kind, self.at, self.episode, self.text, self.origin)

    def add(self, kind: Kind, origin: Origin, status: int = 0) -> None:
        """For a launcher's line, which is about another process than the one that wrote it."""
        self.log.seen.note(origin, self.at[0])
        self.log.events.append(self.event(kind)._replace(origin=origin, status=status))

    def announce(self, size: int, place: Place, pid: int | None = None) -> None:
        self.log.seen.announced.append(Announcement(self.at, size, place, pid))
        self.log.seen.note(self.origin._replace(host=place.host), self.at[0])
