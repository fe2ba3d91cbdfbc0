"""`dcgmi diag`: its table and its JSON form."""

import re
from collections import defaultdict
from collections.abc import Iterator
from typing import Any

from fleetvet.collect.tools.dcgm_errors import Outcome, report
from fleetvet.collect.tools.parsed import RUN_AGAIN, Parsed, parse_each
from fleetvet.collect.tools.text import json_objects, quote, slug
from fleetvet.model.faults import DEVICE_IDS
from fleetvet.records import on_device
from fleetvet.support.limits import DEVICES, FINDINGS

_STATUS = "Pass|Fail|Warn|Skip|Not Run"
_HEADER = re.compile(r"\| Diagnostic +\|(?! *(?:Pass|Fail|Warn|Skip|Not Run))")  # a test has that name too
_SECTION = re.compile(r"[+|]-+ +(\w+) +-")
_ROW = re.compile(r"\| ([^|]*)\| (.*)\| *\Z")
_BORDER = re.compile(r"\+-+\+-+\+ *\Z")
# Before version 4 "Fail - GPUs: 2, 3" or "Pass - All"; from then on "GPU2: Fail" below the test's own line.
_OF_GPUS = re.compile(rf"({_STATUS})\b(.*)", re.IGNORECASE)
_OF_ENTITY = re.compile(rf"([A-Za-z ]+?) ?(\d+): ({_STATUS})\Z")
_NOTE = re.compile(r"(Warning|Error|Info)\b(?:: GPU ?(\d+))?")
_DEVICE_IDS = "GPU Device IDs Detected"
_WRAPPED_AT = 45
TOOL = "dcgm"
_ROOTS = ("DCGM Diagnostic", "DCGM GPU Diagnostic")  # from version 4, and before
_SOFTWARE = "software"  # version 4's one name for all the deployment tests
_SAME_TEST = {"gpu_memory": "memory", "sm_performance": "sm_stress", "targeted_performance": "targeted_stress"}
_CHECKS_RESULTS = ("memory", "memtest", "diagnostic")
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
            elif name == _DEVICE_IDS:
                _state_device_ids(run, row[2])
            elif tests and (not name or _NOTE.match(name)):
                rows = tests[-1][1]
                rows.append((name, [row[2]])) if name else rows[-1][1].append(row[2])
            elif name and category != "Metadata":
                tests.append((category, [(name, [row[2]])]))
    if not closed:
        run.lacks("the end of its table", text)
    return run, [outcome for category, rows in tests for outcome in _outcomes_in_table(category, rows)]


def _state_device_ids(run: Parsed, listed: str) -> None:
    run.state(DEVICE_IDS, ",".join(sorted(set(re.findall(r"\b[0-9a-f]{4}\b", listed.lower())))))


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
    listed, outcomes = {gpu for gpu, _ in statuses}, []
    for gpu, status in statuses:
        # A note goes to the GPU that it names. If that has no result of its own, it goes to those that did badly.
        warnings = [
            {"warning": words} | ({"gpu": named} if gpu is None else {})
            for kind, named, words in notes
            if kind != "Info" and (named == gpu if named is not None and named in listed else (gpu, status) in bad)
        ]
        info = ", ".join(
            words for kind, named, words in notes if kind == "Info" and (None in (gpu, named) or named == gpu)
        )
        outcomes.append(Outcome(category, test, gpu, status, warnings, info))
    return outcomes


def parse(text: str, _name: str) -> list[Parsed]:
    if 'Diagnostic"' not in text:
        tables = _HEADER.split(text)[1:]
        return parse_each(lambda table: _judge(*read_table(Parsed(TOOL, ""), table)), tables)
    documents = json_objects(text, r'\{\s*"')
    if any("$schema" in document for document in documents):
        raise ValueError("it is the schema of a report, and holds no results")
    reports = [one for document in documents for one in document.get("iterations", [document])]
    runs = parse_each(_from_json, (one for one in reports if any(root in one for root in _ROOTS)))
    if not runs:
        raise ValueError("it holds no report at its top level")
    return runs


def _from_json(document: dict[str, Any]) -> Parsed:
    run, body = Parsed(TOOL, ""), next(document[root] for root in _ROOTS if root in document)
    body = {"test_categories": body} if isinstance(body, list) else body
    metadata = document | body | document.get("metadata", {})
    run.state("driver", metadata.get("Driver Version Detected"))
    groups = [group for group in document.get("entity_groups", ()) if group["entity_group"] == "GPU"]
    device_ids = [entity.get("device_id") for group in groups for entity in group["entities"]]
    _state_device_ids(run, str(metadata.get("GPU Device IDs", device_ids)))
    for group in groups:
        for entity in group["entities"]:
            if entity.get("serial_num", "").isalnum():
                run.state("serial", entity["serial_num"], int(entity["entity_id"]))
    if error := metadata.get("runtime_error"):
        run.find("evidence", "unknown", f"dcgmi diag did not run to its end: {quote(str(error))}", RUN_AGAIN)
    tests = ((category, test) for category in body.get("test_categories") or () for test in category["tests"])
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
    by_test: dict[tuple[str, str], list[Outcome]] = defaultdict(list)
    for outcome in outcomes:
        by_test[outcome.category, outcome.test].append(outcome)
    passed: dict[str, bool] = {}
    skipped: dict[str, None] = {}
    for (_, name), own in by_test.items():
        test = _SOFTWARE if own[0].is_of_software else _SAME_TEST.get(slug(name), slug(name))
        run.benchmark = f"{TOOL}:{test}"
        explained = [outcome for outcome in own if outcome.warnings and not outcome.was_skipped]
        ran_on_a_gpu = any(outcome.gpu is not None and not outcome.was_skipped for outcome in own)
        for outcome in own:
            if not outcome.was_skipped:
                passed[test] = passed.get(test, True) and outcome.status.lower() != "fail"
                if outcome.status.lower() != "pass" or outcome.warnings:
                    report(run, outcome, explained)
                if run.status == "complete":
                    _measure(run, outcome)
            elif ran_on_a_gpu and outcome.gpu is not None:
                _report_untested(run, outcome)
            else:
                skipped[f"{name}{on_device('gpu', outcome.gpu)}"] = None
    for test, has_passed in passed.items() if run.status == "complete" else ():
        run.measure("test_pass", float(has_passed), benchmark=f"{TOOL}:{test}")
    run.benchmark = f"{TOOL}:{next(iter(passed))}" if passed else ""
    run.checked_results = any(map(passed.get, _CHECKS_RESULTS))
    if skipped:
        run.find("skipped", "info", f"dcgmi diag skipped {', '.join(skipped)}")
    if not passed and run.status == "complete":
        run.break_off("has no test that ran", "unreadable")
    return run


def _report_untested(run: Parsed, outcome: Outcome) -> None:
    why = next((str(warning.get("warning", "")) for warning in outcome.warnings), outcome.info)
    message = f"DCGM's {outcome.test} test skipped GPU {outcome.gpu}, and ran on the others"
    run.find("skipped", "unknown", message + f": {quote(why)}" * bool(why), RUN_AGAIN, outcome.gpu)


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
