"""Running other programs on the node: the site's tests, and the queries that are safe beside a running job."""

import os
import re
import shlex
import shutil
import signal
import subprocess
import tempfile
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from typing import IO, NamedTuple

from fleetvet.collect.tools.kernel_log import lines_that_matter
from fleetvet.collect.tools.sysfs import PORT_COUNTERS, PORT_STATES
from fleetvet.collect.tools.text import last_line
from fleetvet.model.keys import KERNEL_LOG
from fleetvet.model.verify_result import Output
from fleetvet.records import Finding
from fleetvet.support.limits import TOOL_OUTPUT
from fleetvet.verify import host
from fleetvet.verify.child import end_with_parent
from fleetvet.verify.request import Tool

QUERY_DEADLINE = 60.0
_GRACE_SECONDS = 5.0
_VENDORS = {"nvidia-smi": host.NVIDIA, "rocm-smi": host.AMD, "amd-smi": host.AMD}
# By parser: the commands that may answer, the best first.
_QUERIES = {
    "nvidia-smi": ["nvidia-smi -q -x"],
    "rocm-smi": ["rocm-smi --showallinfo --json"],
    "amd-smi": ["amd-smi static --json"],
    KERNEL_LOG: ["dmesg --time-format iso", "journalctl --dmesg --boot --no-pager --quiet --output short-iso"],
    "ibstat": ["ibstat"],
}


class _FollowUp(NamedTuple):
    """A query that is run once its tool has answered. Not every device has something to say to it."""

    name: str
    command: str
    parser: str
    sign: str  # a regular expression, without which the output is dropped
    only_that_line: bool = False


_FOLLOW_UPS = {
    "nvidia-smi": [
        _FollowUp("nvlink-status", "nvidia-smi nvlink --status", "nvlink", r"Link \d+:|links are in"),
        _FollowUp("nvlink-errors", "nvidia-smi nvlink --errorcounters", "nvlink", r"Link \d+:"),
        # Only the default table warns of a corrupt InfoROM. The rest of it names users' processes.
        _FollowUp("inforom", "nvidia-smi", "nvidia-smi", r"WARNING: infoROM is corrupted.*", only_that_line=True),
    ],
    "amd-smi": [_FollowUp("amd-smi-metrics", "amd-smi metric --json", "amd-smi", '"gpu"')],
}
_PORTS = "sys/class/infiniband/*/ports/*"
_AMD_GPU_FILES = ("vendor", "unique_id", "pcie_replay_count", "ras/*_err_count")


def run_tool(tool: Tool) -> Output:
    # Files and not pipes: a process that the tool leaves behind would hold a pipe open for ever.
    with tempfile.TemporaryFile() as printed, tempfile.TemporaryFile() as errors:
        status, trouble = _run(tool, printed, errors)
        if max(os.fstat(stream.fileno()).st_size for stream in (printed, errors)) > TOOL_OUTPUT.most:
            trouble = trouble or f"printed more than {TOOL_OUTPUT.figure}"
        text = "\n".join(filter(None, map(_text_of, (printed, errors))))
    return Output(tool.name, shlex.join(tool.command), text, status, trouble)


def _text_of(stream: IO[bytes]) -> str:
    stream.seek(0)
    return stream.read(TOOL_OUTPUT.most).decode(errors="replace")


def _run(tool: Tool, printed: IO[bytes], errors: IO[bytes]) -> tuple[int | None, str]:
    try:
        process = subprocess.Popen(
            tool.command,
            stdin=subprocess.DEVNULL,
            stdout=printed,
            stderr=errors,
            start_new_session=True,
            preexec_fn=lambda: end_with_parent(signal.SIGTERM),
        )
    except (OSError, ValueError) as error:
        return None, f"could not be started: {getattr(error, 'strerror', error)}"
    try:
        return process.wait(tool.deadline_seconds), ""
    except subprocess.TimeoutExpired:
        return None, f"timed out after {tool.deadline_seconds:g} s"
    finally:
        # SIGTERM first, so that mpirun and dcgmi stop what they started elsewhere. One stuck in a driver never ends.
        for request in (signal.SIGTERM, signal.SIGKILL):
            with suppress(ProcessLookupError, PermissionError, subprocess.TimeoutExpired):
                os.killpg(process.pid, request)
                process.wait(_GRACE_SECONDS)


def query_state(gpu_vendors: Collection[str], deadline_seconds: float) -> Iterator[Output | Finding]:
    """Query the installed tools. One image serves many nodes, so a tool may have no device to ask about."""
    deadline, answered = min(deadline_seconds, QUERY_DEADLINE), set()
    for name, commands in _QUERIES.items():
        # The two tools of AMD spell a model differently, and a node must keep its kind.
        if (name == "amd-smi" and "rocm-smi" in answered) or not (output := _best_answer(name, commands, deadline)):
            continue
        if _is_answer(output):
            answered.add(name)
            if name == KERNEL_LOG:  # the other lines are many, and reveal users' jobs
                output = output._replace(text="".join(f"{line}\n" for line in lines_that_matter(output.text)))
            yield output
            yield from _follow_up(name, deadline)
        elif _is_symptom(output, gpu_vendors):
            yield output
        elif gpu_vendors:
            cause = last_line(output.text) if output.text.strip() else output.trouble or "no output"
            yield Finding(node=None, check="health", severity="info", message=f"{output.command} told nothing: {cause}")
    yield from _read_sysfs("ibstat" not in answered, deadline)


def _follow_up(tool: str, deadline_seconds: float) -> Iterator[Output]:
    for query in _FOLLOW_UPS.get(tool, ()):
        output = run_tool(Tool(query.name, tuple(query.command.split()), deadline_seconds))
        if output.trouble:
            yield output._replace(text="")
            return  # the next would hang too
        if found := re.search(query.sign, output.text):
            text = f"{found[0]}\n" if query.only_that_line else output.text
            yield output._replace(text=text, exit_status=0, expected=query.parser)


def _read_sysfs(with_port_states: bool, deadline_seconds: float) -> Iterator[Output]:
    """In another process, since the driver asks the device's firmware for a counter, and that can hang."""
    patterns = [f"{_PORTS}/counters/{name}" for name in PORT_COUNTERS]
    patterns += [f"{_PORTS}/{name}" for name in PORT_STATES if with_port_states]
    on_amdgpu = (address for address, driver in host.pci_accelerators(host.ROOT).items() if driver == "amdgpu")
    patterns += [f"sys/bus/pci/devices/{address}/{name}" for address in on_amdgpu for name in _AMD_GPU_FILES]
    if files := sorted(str(path) for pattern in patterns for path in host.ROOT.glob(pattern)):
        grep = shutil.which("grep", path=os.defpath) or "grep"
        output = run_tool(Tool("sysfs", (grep, "-sH", ".", *files), deadline_seconds))
        if output.text or output.trouble:  # grep's status only says that some file could not be read
            status = output.exit_status and 0
            yield output._replace(command="grep -sH . (files in /sys)", exit_status=status, expected="sysfs")


def _best_answer(name: str, commands: Sequence[str], deadline_seconds: float) -> Output | None:
    """The first command's output that is an answer, else the first failure. None if no command is installed."""
    first = None
    for words in map(str.split, commands):
        if shutil.which(words[0]):
            output = run_tool(Tool(name, tuple(words), deadline_seconds))._replace(expected=name)
            if _is_answer(output):
                return output
            first = first or output
    return first


def _is_answer(output: Output) -> bool:
    if output.name == "rocm-smi" and '"card' not in output.text:  # it ends with status 0 where it finds no driver
        return False
    return output.exit_status == 0 and bool(output.text.strip())


def _is_symptom(output: Output, gpu_vendors: Collection[str]) -> bool:
    """True if the failure points to a fault: the query hung, or an smi tool failed on a node with its vendor's GPUs."""
    return output.trouble.startswith("timed out") or _VENDORS.get(output.name) in gpu_vendors
