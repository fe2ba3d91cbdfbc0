"""A failed job's logs, with what Slurm, the store and the nodes add, become one answer."""

import codecs
import re
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass, field
from io import BufferedReader
from typing import IO, Any, cast

from fleetvet.collect.compression import MAGIC
from fleetvet.collect.files import File
from fleetvet.collect.sources import files_in, find
from fleetvet.records import Finding
from fleetvet.support.errors import InputError, cause_of
from fleetvet.support.nodesets import fold
from fleetvet.triage import by_error, by_exit, by_waiting
from fleetvet.triage.blame import LEAVE_NODES, USE_LESS_MEMORY, Blame
from fleetvet.triage.ending import Ending, hosts_of
from fleetvet.triage.events import JobLog
from fleetvet.triage.origins import Origin
from fleetvet.triage.ranks import RankMap
from fleetvet.triage.reading import Meanings, new_search, read_lines
from fleetvet.triage.slurm_job import SlurmJob

STANDARD_INPUT = "-"
_RANK_IN_NAME = re.compile(r"(?<![a-z])(?<!local_)(?<!node_)rank[-_.]?([0-9]{1,6})(?![0-9])[^/]*(/std[^/]*)?\Z")
_TORCHRUN_LOG = re.compile(r"/attempt_[0-9]+/([0-9]{1,2})/std(?:err|out)\.log\Z")
# The first step that finds something gives the answer.
_STEPS = (
    by_error.hardware_error,
    by_exit.lost_node,
    by_exit.out_of_memory,
    by_error.fatal_error,
    by_exit.crash,
    by_waiting.named_as_stuck,
    by_waiting.common_peer,
    by_exit.failed_exit,
    by_waiting.silent_ranks,
    by_error.doubtful_error,
    by_waiting.odd_collective,
    by_waiting.all_waited,
    by_exit.stop,
    by_exit.unexplained_end,
)
_NO_FAILURE = Blame("none", "the log shows no failure", "If the job did fail, give all its logs, standard error too.")
_ENDED_BY_SLURM = {
    "NODE_FAIL": Blame("hardware", "Slurm lost one of the job's nodes", "`sinfo -R` shows the nodes that are down."),
    "OUT_OF_MEMORY": Blame("program", "the job used too much of a host's memory", USE_LESS_MEMORY),
    **{
        state: Blame("stopped", f"Slurm ended the job as {state}", LEAVE_NODES)
        for state in ("TIMEOUT", "CANCELLED", "PREEMPTED", "DEADLINE")
    },
    "FAILED": Blame("unclear", "the job failed, and its log does not show why", "Give the logs of all its nodes."),
}


@dataclass
class NodeNotes:
    """What is known of one of the job's nodes, apart from the log."""

    stored: dict[str, Any] | None = None  # its row in `fleetvet status`
    past_incidents: int = 0
    slurm: str = ""  # its state and reason, if it is down or drained
    is_down: bool = False
    look: list[Finding] | None = None  # None if it was not asked


@dataclass
class Answer:
    blame: Blame
    ending: Ending
    files: list[str]
    job: SlurmJob | None = None
    nodes: dict[str, NodeNotes] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)

    @property
    def named_nodes(self) -> list[str]:
        return list(dict.fromkeys(place.host for place in self.blame.places if place.host))

    def about(self, node: str) -> NodeNotes:
        return self.nodes.setdefault(node, NodeNotes())


def read_job(sources: Sequence[str], job: SlurmJob | None, nodes: Sequence[str], per_node: int | None) -> Answer:
    """`nodes` are the job's, in order, where the caller knows them."""
    nodes, log, search = nodes or (job.nodes if job else ()), JobLog(), new_search()
    files, meanings = _files_of(sources), Meanings()
    for number, file in enumerate(files):
        try:
            with _opened(file) as stream:
                read_lines(log, number, search.lines(stream), _origin_in_path(file, nodes, len(files)), meanings)
        except (OSError, ValueError) as error:
            raise InputError(f"{file.url}: {cause_of(error)}") from error
    if not job and not log.lines:
        raise InputError(f"{files[0].url}: it is empty")
    ending = Ending(log, RankMap(log.seen, nodes, per_node, job.per_node if job else None))
    blame = next(filter(None, (step(ending) for step in _STEPS)), _NO_FAILURE)
    answer = Answer(blame, ending, [file.url for file in files], job)
    if others := hosts_of(by_error.hardware_errors(ending)) - set(answer.named_nodes):
        answer.notes.append(f"Errors of the hardware followed on {fold(others)}; test those nodes too.")
    if search.left_out:
        answer.notes.append("Some messages repeat so often that only their first and last ones were read.")
    if job and job.state == "OUT_OF_MEMORY" and blame.cause == "unclear":
        answer.blame = _ENDED_BY_SLURM[job.state]._replace(event=blame.event)
    elif job and blame.cause in ("none", "stopped"):
        ended = _ENDED_BY_SLURM.get(job.state, answer.blame)
        answer.blame = answer.blame if ended.cause == answer.blame.cause else ended
    return answer


@contextmanager
def _opened(file: File) -> Iterator[IO[bytes]]:
    """As UTF-8. In packed or UTF-16 bytes no phrase would be found, and the answer would be "no fault"."""
    is_piped = file.path == STANDARD_INPUT
    if not is_piped and file.read(8).startswith(MAGIC):
        file = file._replace(compressed=True)
    with nullcontext(sys.stdin.buffer) if is_piped else file.open() as stream:
        head = cast(BufferedReader, stream).peek(8)
        if is_piped and head.startswith(MAGIC):
            raise ValueError("standard input is compressed; unpack it, or give the file's name")
        is_utf16 = head.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))  # as PowerShell saves output
        yield codecs.EncodedFile(stream, "utf-8", "utf-16", "replace") if is_utf16 else stream


def _files_of(sources: Sequence[str]) -> list[File]:
    named = [source for source in sources if source != STANDARD_INPUT]
    found = find(named, ())
    files = [*found.files, *(file for folder in found.folders for file in files_in(folder, ()))]
    if named and not files:
        raise InputError(f"{named[0]}: it holds no file")
    return files + [File(STANDARD_INPUT, "", "")] * (STANDARD_INPUT in sources)


def _origin_in_path(file: File, nodes: Sequence[str], files: int) -> Origin:
    """A log for each node or rank is named after it. A job's only log may be named after its first node."""
    words = set(re.findall(r"[^/._]+", file.path)) | set(re.findall(r"[^/._-]+", file.path))
    named = [node for node in nodes if node.partition(".")[0] in words] if files > 1 else []
    rank, local = _RANK_IN_NAME.search(file.path) if files > 1 else None, _TORCHRUN_LOG.search(file.path)
    host = file.owner or (named[0] if len(named) == 1 else None)
    return Origin(int(rank[1]) if rank else None, int(local[1]) if local else None, host=host)
