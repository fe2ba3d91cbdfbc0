"""`dcgmi diag`: what its results mean, and its JSON form."""

import re
from collections.abc import Iterator
from typing import Any

from fleetvet.collect.tools.dcgm_table import Outcome, read_table
from fleetvet.collect.tools.parsed import RUN_AGAIN, Parsed, parse_each
from fleetvet.collect.tools.text import json_objects, quote, slug
from fleetvet.records import on_device
from fleetvet.support.limits import DEVICES, FINDINGS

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
