"""nvbandwidth, as text or JSON. Bandwidths are in GB/s, and latencies become microseconds."""

import re
from typing import Any

from fleetvet.collect.tools.parsed import RUN_AGAIN, Parsed, parse_each
from fleetvet.collect.tools.text import json_objects, line_at, line_with, quote, slug
from fleetvet.model import catalogue
from fleetvet.records import counted

TOOL = "nvbandwidth"

_MATRIX = re.compile(r"\n(?! *\d)([^\n]*\((?:GB/s|ns)\)|Bisect[^\n]*) *\n[ \d]+\n((?: *\d+ [^\n]*\n)+)\s*SUM (\w+) ")
_DEVICE = re.compile(r"(?:\nDevice |\A)\d+: ([^\n(]*[^\n( ])")
_ERROR = re.compile(r"\n *(?:ERROR\b|Error:|Not Found:|NVML_ERROR|ASSERT in|\[(?:CUDA_ERROR|cudaError))")
_WRONG_COPY = "Invalid value when checking the pattern"
_DIRECTION = re.compile(r"\b(?:Read[12]|Write[12]|Total)\b")


def parse(text: str, _name: str) -> list[Parsed]:
    if '"nvbandwidth"' in text:
        runs = [_from_json(document[TOOL]) for document in json_objects(text, r'\{\s*"nvbandwidth"')]
    else:
        runs = parse_each(_from_text, text.split("nvbandwidth Version")[1:] or [text])
    if line := line_with(text, _WRONG_COPY):
        runs[-1].find("correctness", "fail", f"a copy arrived wrong: {line}", "Drain the node and have it diagnosed.")
    return runs


def _from_json(report: dict[str, Any]) -> Parsed:
    run, waived = Parsed(TOOL, TOOL), 0
    run.state_gpu_model(model for device in report.get("GPU Device list", ()) for model in _DEVICE.findall(device))
    if "error" in report:
        _error(run, quote(str(report["error"])))
    for case in report.get("testcases") or ():
        if case["status"] == "Waived":
            waived += 1
        elif case["status"] == "Passed" and case.get("bandwidth_matrix"):
            _measure(run, case["name"], case["bandwidth_description"], case["bandwidth_matrix"])
        else:
            _error(run, quote(" ".join(str(words) for words in case.values() if isinstance(words, str))))
    return _conclude(run, waived)


def _from_text(text: str) -> Parsed:
    run = Parsed(TOOL, TOOL)
    head, *cases = text.split("\nRunning ")
    run.state_gpu_model(_DEVICE.findall(head))
    unfinished = bool(last := text.rpartition("\n")[2]) and "Running".startswith(last)
    for case in cases:
        matrices = _MATRIX.findall(case)
        unfinished |= not matrices and "Waiv" not in case
        for description, rows, test in matrices:
            _measure(run, test, description, [row.split()[1:] for row in rows.splitlines()])
    for error in _ERROR.finditer(text):
        _error(run, line_at(text, error.start() + 1))
    # Early versions print their note first, and nothing at the end.
    closes = "NOTE: This tool" not in head and "NOTE: The reported" not in head and not re.match(r": v0\.[1-4]\b", head)
    if unfinished or (closes and "\nNOTE: The reported" not in text):
        run.lacks("a test's result" if unfinished else "its closing note", text)
    return _conclude(run, text.count("\nWaiv"))


def _measure(run: Parsed, test: str, description: str, matrix: list[list[Any]]) -> None:
    unit, scale = ("lat", 1e-3) if "(ns)" in description else ("bw", 1.0)
    stem = "_".join([slug(test), *(word.lower() for word in _DIRECTION.findall(description))])
    for row, cells in enumerate(matrix):
        for column, cell in enumerate(cells):
            if cell in ("N/A", None):
                continue
            if "multinode" in test:  # its rows are ranks on several nodes, not this node's devices
                where = f"rank{row}_to_rank{column}"
            elif len(matrix) == 1:
                where = f"gpu{column}"
            else:
                where = f"{'cpu' if 'CPU(row)' in description else 'gpu'}{row}_and_gpu{column}"
            run.measure(f"{stem}_{where}_{unit}", float(cell) * scale)


def _error(run: Parsed, line: str) -> None:
    fault, message = catalogue.table("job").match(line), f"nvbandwidth reported an error: {line}"
    if fault and fault.severity == "fail":
        run.find("benchmark", "fail", message, fault.action)
    else:
        run.find("benchmark", "unknown", message, RUN_AGAIN)


def _conclude(run: Parsed, waived: int) -> Parsed:
    if not run.keys and not run.findings:
        run.break_off(f"has no result, and {counted(waived, 'waived case')}", "unreadable")
    elif waived:
        run.find("skipped", "info", f"nvbandwidth waived {counted(waived, 'case')} that this node cannot run")
    return run
