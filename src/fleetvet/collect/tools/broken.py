"""Decide whether output that no parser knows is unrelated, or was left by a tool that did not finish."""

import json
import re

from fleetvet.collect.tools.text import last_line, line_at, quote

_MOST_ERROR_LINES = 40
_ERROR = re.compile(
    r"command not found|: not found|No such file or directory|Permission denied|Operation not permitted"
    r"|error while loading shared libraries|Segmentation fault|core dumped|Illegal instruction|Bus error"
    r"|^(Killed|Terminated|Aborted)\b|\d Killed\b|^Traceback \(most|terminate called|ibpanic|ibwarn|\berr=\d+"
    r"|(^|: |\] )(\w*[Ee]rror|ERROR|[Ff]atal|FATAL)( \(.{0,200}\))?:|^ERROR\b"
    r"|NVIDIA-SMI has failed|No devices were found"
    r"|(^|: )(Failed|Unable|Couldn't|Could not|Cannot) (to )?(init|open|connect|find|load|determine|allocate|get)"
    r"|^No (CUDA|IB|clients)|Connection (refused|timed out|closed|reset)|No route to host|was unable to"
    r"|CANCELLED AT|is not a valid field|Driver not (loaded|initialized)|^sudo: |^cuInit returned"
)
_ENDING_CHARACTERS = 1500  # mpirun explains a crash in a dozen lines
_CRASH = re.compile(
    r"\n(?:[^\n]*: line \d+: +\d+ |\[\d+\]\+? +)?(?:Killed|Terminated|Aborted|Bus error|Illegal instruction"
    r"|Floating point exception)(?: {2}|\n|\Z| \()"
    r"|\n(?:Traceback \(most|terminate called|ibpanic|double free|free\(\): |malloc\(\): |corrupted "
    r"|\*\*\* (?:stack smashing|buffer overflow|Process received)|srun: error: |slurmstepd: error: "
    r"|(?:mpirun|mpiexec|prterun) (?:noticed|detected)|=+ +BAD TERMINATION|command terminated with exit code"
    r"|Connection to \S+ closed by|client_loop: )"
)
_LAST_WORDS = re.compile(r"(?:\w*Error|ERROR|[Ff]atal(?: error)?|FATAL|panic): ")
# How the tools' output begins, for a file that ends before a parser would know it.
_OPENINGS = (
    "# nThread ",
    "# nccl-tests version",
    "# rccl-tests version",
    "nvbandwidth Version",
    "Successfully ran diagnostic for group. Diagnostic Result",
    "Diagnostic Result",
    "Using compare file:",
    "Burning for ",
    "Run length not specified in the command line.",
    "RDMA_Write BW Test",
    "RDMA_Read BW Test",
    "Waiting for client to connect",
    "CA 'mlx",
    "timestamp, index, name, pci.bus_id",
    '<?xml version="1.0" ?> <nvidia_smi_log',
    '<?xml version="1.0" ?> <!DOCTYPE nvidia_smi_log SYSTEM "nvsmi_device_v.dtd"> <nvidia_smi_log',
    '<?xml version="1.0" encoding="UTF-8"?> <!DOCTYPE nvidia_smi_log SYSTEM "nvsmi_device_v.dtd"> <nvidia_smi_log',
)
_CUT_GPU_LIST = re.compile(
    r"(GPU \d+: .*\)\n)*(G|GP|GPU|GPU \d+|GPU \d+:[^)\n]*|(?<=\n)[\s.]*+\d(\s*+[\d.])*+%?[ a-z']*)"
)


def crash_at_end(text: str) -> str | None:
    """The line, quoted, that shows that a tool or its launcher died after the output that looks whole."""
    ending = text[-_ENDING_CHARACTERS:].rstrip()
    found = _CRASH.search(ending) or _LAST_WORDS.match(ending, ending.rfind("\n") + 1)
    return line_at(ending, found.end() - 1) if found else None


def _letters(text: str) -> str:
    return re.sub(r"[\W\d]+", "", text)


def what_is_wrong(text: str) -> str | None:
    """Say what is wrong with the whole, cleaned text of a small file. None if it is merely unrelated."""
    start = text.strip(" \t\n\0")
    if not start:
        return "it is empty"
    if start.startswith("#!"):
        return None
    if re.match(r'\{\s*("|\Z)|\[\s*(\{|\Z)', start):
        try:
            json.JSONDecoder().raw_decode(start)
        except (ValueError, RecursionError):
            return f"it is cut short or damaged; it ends with {last_line(text)}"
        return None
    lines = [line.strip() for line in start.splitlines() if line.strip(" \t-*=")]
    if len(lines) <= _MOST_ERROR_LINES and (errors := list(filter(_ERROR.search, lines[:3] + lines[-2:]))):
        return f"it holds only an error: {quote(errors[-1])}"
    letters = _letters(start)
    openings = map(_letters, _OPENINGS)
    is_opening = any(opening.startswith(letters) for opening in openings) if letters else not re.search(r"\w", start)
    if is_opening or _CUT_GPU_LIST.fullmatch(start):
        return f"it is cut short; it ends with {last_line(text)}"
    return None
