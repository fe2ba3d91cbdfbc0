"""A failed job's logs, with what Slurm, the store and the nodes add, become one answer."""

import re
import sys
from collections.abc import Callable, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import TYPE_CHECKING, Any

from fleetvet.collect.compression import MAGIC
from fleetvet.collect.files import File
from fleetvet.collect.sources import files_in, find
from fleetvet.records import Finding
from fleetvet.support.errors import InputError
from fleetvet.triage.blame import Blame, Ending, blame
from fleetvet.triage.events import JobLog
from fleetvet.triage.origins import Origin
from fleetvet.triage.ranks import Place, RankMap
from fleetvet.triage.reading import Meaning, new_search, read_lines
from fleetvet.triage.slurm_job import SlurmJob

if TYPE_CHECKING:
    from fleetvet.model.config import Config
    from fleetvet.store.store import Store

STANDARD_INPUT = "-"
_RANK_IN_NAME = re.compile(r"(?<![a-z])(?<!local_)(?<!node_)rank[-_.]?([0-9]{1,6})(?![0-9])[^/]*(/std[^/]*)?\Z")
_TORCHRUN_LOG = re.compile(r"/attempt_[0-9]+/([0-9]{1,2})/std(?:err|out)\.log\Z")
_ENDED_BY_SLURM = {
    "NODE_FAIL": Blame("hardware", "Slurm lost one of the job's nodes", "`sinfo -R` shows the nodes that are down."),
    "OUT_OF_MEMORY": Blame("program", "the job used too much of a host's memory", "Ask for more memory, or use less."),
    **{
        state: Blame(
            "stopped", f"Slurm ended the job as {state}", "No node needs to be drained, unless the job had hung."
        )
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
    def suspects(self) -> list[str]:
        return list(dict.fromkeys(place.host for place in self.blame.places if place.host))

    def about(self, node: str) -> NodeNotes:
        return self.nodes.setdefault(node, NodeNotes())


def read_job(sources: Sequence[str], job: SlurmJob | None, nodes: Sequence[str], per_node: int | None) -> Answer:
    """`nodes` are the job's, in order, where the caller knows them."""
    nodes, log, search = nodes or (job.nodes if job else ()), JobLog(), new_search()
    files, meanings = _files_of(sources), dict[str, Meaning | None]()
    for number, file in enumerate(files):
        try:
            if file.path != STANDARD_INPUT and file.read(8).startswith(MAGIC):
                file = file._replace(compressed=True)
            with nullcontext(sys.stdin.buffer) if file.path == STANDARD_INPUT else file.open() as stream:
                read_lines(log, number, search.lines(stream), _origin_in_path(file, nodes, len(files)), meanings)
        except (OSError, ValueError) as error:
            raise InputError(f"{file.url}: {getattr(error, 'strerror', None) or error}") from error
    ending = Ending(log, RankMap(log.seen, nodes, per_node))
    answer = Answer(blame(ending), ending, [file.url for file in files], job)
    if search.left_out:
        answer.notes.append("Some messages repeat so often that only their first and last ones were read.")
    if job and answer.blame.cause in ("none", "stopped"):
        ended = _ENDED_BY_SLURM.get(job.state, answer.blame)
        answer.blame = answer.blame if ended.cause == answer.blame.cause else ended
    return answer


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


def add_slurm_states(answer: Answer) -> None:
    from fleetvet.nodes.slurm import node_states

    try:
        states = node_states()
    except InputError as error:
        answer.notes.append(f"{error}.")
        return
    for node in answer.ending.ranks.hosts:
        if (state := states.get(node)) and (state.down or state.drained):
            answer.about(node).slurm, answer.about(node).is_down = f"{state.state} ({state.reason})", state.down
    down = [Place(node) for node, notes in answer.nodes.items() if notes.is_down]
    is_lost = answer.job and answer.job.state == "NODE_FAIL"
    if down and not answer.suspects and (is_lost or answer.blame.cause in ("hardware", "unclear")):
        action = "Check that the node is up, and read its BMC's log and the kernel log of its last boot."
        answer.blame = Blame("hardware" if is_lost else "unclear", "is down", action, down, answer.blame.event)


def add_stored(answer: Answer, store: "Store") -> None:
    from fleetvet.state.status import present_state, status_of

    state, damage = present_state(store)
    rows = status_of(state, damage, datetime.now(UTC))
    answer.notes += [finding.message for finding in damage]
    stored_name = _matching(list(rows))
    for node in dict.fromkeys([*answer.suspects, *answer.ending.ranks.hosts]):
        name = stored_name(node)
        if name and (node in answer.suspects or rows[name]["verdict"] == "fail"):
            answer.about(node).stored = rows[name]
            answer.about(node).past_incidents = sum(one.node == name and bool(one.closed_at) for one in state.incidents)
    failing = [node for node, notes in answer.nodes.items() if notes.stored and notes.stored["verdict"] == "fail"]
    if answer.blame.cause == "unclear" and failing and not answer.suspects:
        what, action = "has an open incident, and the log names no node", "Keep it out of jobs until it is repaired."
        answer.blame = Blame("unclear", what, action, list(map(Place, failing)), answer.blame.event)


def add_look(answer: Answer, config: "Config") -> None:
    """Only the configured nodes are asked: a name in a log is no reason to log in anywhere."""
    from fleetvet.triage.look import look_at

    configured_name = _matching(config.verified_nodes)
    hosts = dict.fromkeys([*answer.suspects, *answer.ending.ranks.hosts])
    reachable = {name: node for node in hosts if (name := configured_name(node))}
    if not reachable:
        return
    found = look_at(list(reachable), config, answer.job.started if answer.job else None)
    for name, findings in found.items():
        if findings or reachable[name] in answer.suspects:
            answer.about(reachable[name]).look = findings
    answer.notes.append(f"{len(found):,} of the job's {len(hosts):,} nodes were asked for their state.")
    faults = [(reachable[name], one) for name, own in found.items() for one in own if one.severity == "fail"]
    own = [(node, fault) for node, fault in faults if node in answer.suspects]
    # A fault of a node explains an error on that node. It explains one elsewhere only if that names no cause.
    if answer.blame.cause not in ("hardware", "none") and (own or (faults and answer.blame.cause == "unclear")):
        node, fault = (own or faults)[0]
        place = next((place for place in answer.blame.places if place.host == node), Place(node))
        if fault.device_kind == "gpu" and fault.device != place.gpu:
            place = Place(node, gpu=fault.device)
        what = f"{answer.blame.what}, and " if own else ""
        answer.blame = Blame("hardware", f"{what}shows a fault now", fault.action, [place], answer.blame.event)


def _matching(names: Sequence[str]) -> Callable[[str], str | None]:
    """A function from a host to its name among `names`, where one of the two may have the domain."""
    known = {name.partition(".")[0]: name for name in names if not name[0].isdigit()} | {name: name for name in names}
    return lambda host: known.get(host) or known.get(host.partition(".")[0])
