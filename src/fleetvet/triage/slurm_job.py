"""What Slurm knows of a job: its nodes, its state and where its output went."""

import glob
import re
from contextlib import suppress
from datetime import datetime
from typing import NamedTuple

from fleetvet.support.commands import Deadline, NoAnswer, output_of
from fleetvet.support.errors import InputError

JOB_ID = re.compile(r"[0-9]{1,10}([_+][0-9]{1,7})?")
_ANSWER_SECONDS = 30
# The columns asked of sacct, as scontrol names them.
_ACCOUNTED = ["NodeList", "JobState", "StartTime", "JobId", "UserId", "AllocTRES", "WorkDir"]


class SlurmJob(NamedTuple):
    id: str
    state: str
    nodes: list[str]  # in the order of their tasks
    started: float | None
    logs: list[str]  # those that exist
    expected_log: str
    per_node: int | None  # its GPUs or tasks on each node


def ask_slurm(job_id: str) -> SlurmJob:
    if not JOB_ID.fullmatch(job_id):
        raise InputError(f"{job_id} is not a Slurm job id")
    try:
        fields = _from_controller(job_id)
    except NoAnswer as forgotten:  # it keeps a job for minutes after its end
        try:
            fields = _from_accounting(job_id)
        except NoAnswer as error:
            raise InputError(f"Slurm does not know job {job_id}: {forgotten}; {error}. Give the job's log") from error
    usual = f"slurm-{job_id}.out"
    paths = dict.fromkeys(_as_glob(fields.get(name) or usual, job_id, fields) for name in ("StdOut", "StdErr"))
    logs = [path for pattern in paths for path in sorted(glob.glob(pattern)) if path != "/dev/null"]
    started = None
    with suppress(ValueError):
        started = datetime.fromisoformat(fields.get("StartTime", "")).timestamp()
    state = fields.get("JobState", "").partition(" ")[0]
    nodes = _host_names(fields.get("NodeList", ""))
    return SlurmJob(job_id, state, nodes, started, logs, next(iter(paths)), _per_node(fields, len(nodes)))


def _per_node(fields: dict[str, str], nodes: int) -> int | None:
    """One task on a node is most often a launcher, and so tells nothing."""
    gpus = re.search(r"gres/gpu=([0-9]+)", fields.get("AllocTRES") or fields.get("TRES", ""))
    tasks = fields.get("NumTasks", "")
    if tasks.isdecimal() and int(tasks) > nodes > 0:
        return int(tasks) // nodes
    return int(gpus[1]) // nodes if gpus and nodes else None


def _ask(*command: str) -> str:
    return output_of(command, Deadline.after(_ANSWER_SECONDS))


def _from_controller(job_id: str) -> dict[str, str]:
    """A path has a line of its own, and may hold spaces. Of an array's jobs, the first is taken."""
    text = _ask("scontrol", "show", "job", job_id).partition("\n\n")[0]
    paths = re.findall(r"^ +(WorkDir|StdOut|StdErr)=(.*)$", text, re.MULTILINE)
    return dict(re.findall(r"(?<!\S)(\w+)=(\S*)", text)[::-1]) | dict(paths)


def _from_accounting(job_id: str) -> dict[str, str]:
    def columns(names: list[str], spelt: str) -> dict[str, str]:
        rows = _ask("sacct", f"--jobs={job_id}", "--allocations", "--noheader", "--parsable2", f"--format={spelt}")
        if not rows.strip():
            raise NoAnswer("sacct has no record of it")
        return dict(zip(names, rows.splitlines()[0].split("|", len(names) - 1), strict=False))

    fields = columns(_ACCOUNTED, "NodeList,State,Start,JobIDRaw,User,AllocTRES,WorkDir")
    with suppress(NoAnswer):  # only newer versions keep the paths
        fields |= columns(["StdOut", "StdErr", "JobName"], "StdOut,StdErr,JobName")
    return fields


def _as_glob(path: str, job_id: str, fields: dict[str, str]) -> str:
    """sbatch's placeholders filled in, with * for those that differ between nodes and tasks."""
    array, _, index = job_id.partition("_")
    values = {"j": fields.get("JobId", job_id), "A": array, "a": index or "*", "%": "%"}
    values |= {"u": fields.get("UserId", "*").partition("(")[0], "x": glob.escape(fields.get("JobName", "")) or "*"}
    whole = glob.escape(path if path.startswith("/") else f"{fields.get('WorkDir', '.')}/{path}")

    def filled(found: re.Match[str]) -> str:
        value = values.get(found[2], "*")
        return value.zfill(int(found[1] or 0)) if value.isdigit() else value

    return re.sub(r"%([0-9]?)([%A-Za-z])", filled, whole)


def _host_names(node_list: str) -> list[str]:
    if node_list in ("", "(null)", "None assigned"):
        return []
    try:
        return _ask("scontrol", "show", "hostnames", node_list).split()
    except NoAnswer as error:
        raise InputError(f"Slurm does not list the nodes {node_list}: {error}") from error
