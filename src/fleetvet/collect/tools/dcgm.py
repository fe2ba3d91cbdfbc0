"""`dcgmi diag`: its table, its JSON form, and what its results mean."""

import re
from collections.abc import Iterator
from typing import Any, NamedTuple

from fleetvet.collect.tools.parsed import RUN_AGAIN, Parsed, parse_each
from fleetvet.collect.tools.text import json_objects, quote, slug
from fleetvet.records import on_device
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
TOOL = "dcgm"
_ROOTS = ("DCGM Diagnostic", "DCGM GPU Diagnostic")  # from version 4, and before
_SOFTWARE = "software"  # version 4's one name for all the deployment tests
_SAME_TEST = {"gpu_memory": "memory", "sm_performance": "sm_stress", "targeted_performance": "targeted_stress"}
_CHECKS_RESULTS = ("memory", "memtest", "diagnostic")
# From dcgm_errors.h: the categories of software configuration and libraries; the severities isolate and reset.
_SET_UP_CATEGORIES, _GRAVE_SEVERITIES = {3, 4}, {2, 6}
_HARDWARE = re.compile(
    r"retire|remap|inforom|\bECC\b|\bSRAM\b|\bXID\b|\bDBE|fallen off|number of devices", re.IGNORECASE
)
_HARMLESS = re.compile(r"persistence|environment|graphics process", re.IGNORECASE)
_FIGURES = {
    "d2h_bw": r"GPU to Host bandwidth:\s*([\d.]+) GB/s",
    "h2d_bw": r"Host to GPU bandwidth:\s*([\d.]+) GB/s",
    "bidirectional_bw": r"bidirectional bandwidth:\s*([\d.]+) GB/s",
    "d2h_lat": r"GPU to Host latency:\s*([\d.]+) us",
    "h2d_lat": r"Host to GPU latency:\s*([\d.]+) us",
    "bidirectional_lat": r"bidirectional latency:\s*([\d.]+) us",
    "flops": r"approximately ([\d.]+) gigaflops",
    "relative_speed": r"relative stress level:?\s*([\d.]+)",
    "max_power": r"max power:\s*([\d.]+)",
    "average_power": r"average power usage:\s*([\d.]+)",
}
_FIGURE = re.compile("|".join([r"GPU ?(\d+)", *_FIGURES.values()]))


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
    return run, [outcome for category, rows in tests for outcome in _outcomes_in_table(category, rows)]


def _outcomes_in_table(category: str, rows: list[tuple[str, list[str]]]) -> list[Outcome]:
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


def parse(text: str, _name: str) -> list[Parsed]:
    if 'Diagnostic"' not in text:
        tables = re.split(r"\| Diagnostic +\|", text)[1:]
        return parse_each(lambda table: _judge(*read_table(Parsed(TOOL, ""), table)), tables)
    documents = json_objects(text, r'\{\s*"')
    if any("$schema" in document for document in documents):
        raise ValueError("it is the schema of a report, and holds no results")
    reports = [report for document in documents for report in document.get("iterations", [document])]
    runs = parse_each(_from_json, (report for report in reports if any(root in report for root in _ROOTS)))
    if not runs:
        raise ValueError("it holds no report at its top level")
    return runs


def _from_json(document: dict[str, Any]) -> Parsed:
    run, report = Parsed(TOOL, ""), next(document[root] for root in _ROOTS if root in document)
    report = {"test_categories": report} if isinstance(report, list) else report
    metadata = document | report | document.get("metadata", {})
    run.state("driver", metadata.get("Driver Version Detected"))
    for group in document.get("entity_groups", ()):
        for entity in group["entities"] if group["entity_group"] == "GPU" else ():
            if entity.get("serial_num", "").isalnum():
                run.state("serial", entity["serial_num"], int(entity["entity_id"]))
    if error := metadata.get("runtime_error"):
        run.find("evidence", "unknown", f"dcgmi diag did not run to its end: {quote(str(error))}", RUN_AGAIN)
    tests = ((category, test) for category in report.get("test_categories") or () for test in category["tests"])
    return _judge(run, [outcome for category, test in tests for outcome in _outcomes(category["category"], test)])


def _outcomes(category: str, test: dict[str, Any]) -> Iterator[Outcome]:
    results, summary = list(test.get("results") or ()), test.get("test_summary") or {}
    # The summary repeats the devices' warnings, and may add some about the node.
    of_devices = [warning for result in results for warning in _as_list(result.get("warnings"))]
    of_summary = _as_list(summary.get("warnings"))
    FINDINGS.check(len(of_devices) + len(of_summary))
    summary = summary and summary | {"warnings": [warning for warning in of_summary if warning not in of_devices]}
    is_redundant = summary.get("status") in [result["status"] for result in results] and not summary.get("warnings")
    for result in results if is_redundant or not summary else [*results, summary]:
        warnings = [item if isinstance(item, dict) else {"warning": item} for item in _as_list(result.get("warnings"))]
        is_gpu = result.get("entity_group", "GPU") == "GPU"
        numbers = re.findall(r"(?<![\d.])\d+", str([result.get(name) for name in ("entity_id", "gpu_id", "gpu_ids")]))
        gpus: list[int | None] = [int(number) for number in numbers if is_gpu]
        DEVICES.check(len(gpus))
        info = ", ".join(map(str, _as_list(result.get("info"))))
        for gpu in gpus or [None]:
            yield Outcome(category, test["name"], gpu, result["status"], warnings, info)


def _as_list(one_or_more: Any) -> list[Any]:
    return one_or_more if isinstance(one_or_more, list) else [one_or_more] if one_or_more else []


def _judge(run: Parsed, outcomes: list[Outcome]) -> Parsed:
    passed: dict[str, bool] = {}
    skipped: dict[str, None] = {}
    for outcome in outcomes:
        test = _SOFTWARE if outcome.category == "Deployment" else _SAME_TEST.get(slug(outcome.test), slug(outcome.test))
        run.benchmark, status = f"{TOOL}:{test}", outcome.status.lower()
        if status in ("skip", "not run"):
            skipped[f"{outcome.test}{on_device('gpu', outcome.gpu)}"] = None
            continue
        passed[test] = passed.get(test, True) and status != "fail"
        if status != "pass" or outcome.warnings:
            _report(run, outcome, test == _SOFTWARE)
        if run.status == "complete":
            _measure(run, outcome)
    for test, has_passed in passed.items() if run.status == "complete" else ():
        run.measure("test_pass", float(has_passed), benchmark=f"{TOOL}:{test}")
    run.benchmark = f"{TOOL}:{next(iter(passed))}" if passed else ""
    run.checked_results = any(map(passed.get, _CHECKS_RESULTS))
    if skipped:
        run.find("skipped", "info", f"dcgmi diag skipped {', '.join(skipped)}")
    if not passed and run.status == "complete":
        run.break_off("has no test that ran", "unreadable")
    return run


def _report(run: Parsed, outcome: Outcome, is_deployment: bool) -> None:
    status, where = outcome.status.lower(), on_device("gpu", outcome.gpu)
    for warning in outcome.warnings or [{}]:
        words = str(warning.get("warning", ""))
        ended = "failed" if status == "fail" else "warned" if status in ("warn", "pass") else f"ended as {status!r}"
        message = f"DCGM's {outcome.test} test {ended}{where}" + (f": {quote(words)}" if words else "")
        is_hardware = warning.get("error_severity") in _GRAVE_SEVERITIES or _HARDWARE.search(f"{outcome.test} {words}")
        if status not in ("pass", "warn", "fail"):
            run.find("evidence", "unknown", message, RUN_AGAIN, outcome.gpu)
        elif not is_hardware and (is_deployment or warning.get("error_category") in _SET_UP_CATEGORIES):
            # Without its libraries or permissions a node can be neither tested nor used.
            usable = status != "fail" or (is_deployment and _HARMLESS.search(f"{outcome.test} {words}"))
            action = "Correct the node's set-up; this is no fault of the hardware."
            run.find("configuration", "warn" if usable else "unknown", message, action, outcome.gpu)
        elif status == "fail":
            run.find("dcgm", "fail", message, "Drain the node and have the device tested.", outcome.gpu)
        else:
            run.find("dcgm", "warn", message, "Watch the device, and run a longer diagnostic.", outcome.gpu)


def _measure(run: Parsed, outcome: Outcome) -> None:
    """One text may cover several GPUs, each named before its figures."""
    gpu, metrics, seen = outcome.gpu, list(_FIGURES), set()
    for found in _FIGURE.finditer(outcome.info):
        group = found.lastindex or 1
        if group == 1:
            gpu = int(found[1])
        elif (gpu, group) not in seen and outcome.gpu in (None, gpu):
            seen.add((gpu, group))
            run.measure(metrics[group - 2], float(found[group].rstrip(".")), gpu)
