"""The table that `dcgmi diag` prints without -j."""

import re
from typing import Any, NamedTuple

from fleetvet.collect.tools.parsed import Parsed
from fleetvet.support.limits import DEVICES, FINDINGS

_STATUS = "Pass|Fail|Warn|Skip|Not Run"
_SECTION = re.compile(r"[+|]-+ +(\w+) +-")
_ROW = re.compile(r"\| ([^|]*)\| (.*)\| *\Z")
_BORDER = re.compile(r"\+-+\+-+\+ *\Z")
# Before version 4 "Fail - GPUs: 2, 3" or "Pass - All"; from then on "GPU2: Fail" below the test's own line.
_OF_GPUS = re.compile(rf"({_STATUS})\b(.*)", re.IGNORECASE)
_OF_ENTITY = re.compile(rf"([A-Za-z ]+?) ?(\d+): ({_STATUS})\Z")
_NOTE = re.compile(r"(Warning|Error|Info)\b(?:: GPU ?(\d+))?")
_WRAPPED_AT = 45


class Outcome(NamedTuple):
    """The result of one test on one GPU, or on the node."""

    category: str
    test: str
    gpu: int | None
    status: str
    warnings: list[dict[str, Any]]
    info: str


def read_table(run: Parsed, text: str) -> tuple[Parsed, list[Outcome]]:
    """`text` begins in the table's header."""
    tests: list[tuple[str, list[tuple[str, list[str]]]]] = []  # the category, and the test's row with its notes
    category, closed = "", False
    for line in map(str.strip, text.splitlines()):
        if section := _SECTION.match(line):
            category, closed = section[1], False
        elif _BORDER.match(line):
            closed = bool(tests)
        elif row := _ROW.match(line):
            name, closed = row[1].strip(), False
            if name == "Driver Version Detected":
                run.state("driver", row[2].strip())
            elif tests and (not name or _NOTE.match(name)):
                rows = tests[-1][1]
                rows.append((name, [row[2]])) if name else rows[-1][1].append(row[2])
            elif name and category != "Metadata":
                tests.append((category, [(name, [row[2]])]))
    if not closed:
        run.lacks("the end of its table", text)
    return run, [outcome for category, rows in tests for outcome in _outcomes(category, rows)]


def _outcomes(category: str, rows: list[tuple[str, list[str]]]) -> list[Outcome]:
    test = rows[0][0]
    statuses: list[tuple[int | None, str]] = []
    notes: list[tuple[str, int | None, str]] = []
    for name, cells in rows:
        words = ""
        for cell in cells:
            if entity := _OF_ENTITY.match(cell.strip()):
                statuses.append((int(entity[2]) if entity[1] == "GPU" else None, entity[3]))
            elif name == test and (found := _OF_GPUS.match(cell.strip())):
                statuses += [(gpu, found[1]) for gpu in map(int, re.findall(r"\d+", found[2]))] or [(None, found[1])]
            else:
                words += cell[:_WRAPPED_AT] if not cell[_WRAPPED_AT:].strip() else cell
        if note := _NOTE.match(name):
            named = note[2] or next(iter(re.findall(r"GPU ?(\d+)", words)), None)
            notes.append((note[1], None if named is None else int(named), words.strip()))
    DEVICES.check(len(statuses))
    FINDINGS.check(len(notes))
    # The test's own line adds nothing where a GPU's says the same.
    of_gpus = {status for gpu, status in statuses if gpu is not None}
    statuses = [(gpu, status) for gpu, status in statuses if gpu is not None or status not in of_gpus]
    statuses = statuses or [(None, rows[0][1][0].strip())]
    bad = {(gpu, status) for gpu, status in statuses if status.lower() in ("fail", "warn")} or {statuses[0]}
    outcomes = []
    for gpu, status in statuses:
        own = [(kind, words) for kind, named, words in notes if None in (gpu, named) or named == gpu]
        warnings = [{"warning": words} for kind, words in own if kind != "Info" and (gpu, status) in bad]
        info = ", ".join(words for kind, words in own if kind == "Info")
        outcomes.append(Outcome(category, test, gpu, status, warnings, info))
    return outcomes
