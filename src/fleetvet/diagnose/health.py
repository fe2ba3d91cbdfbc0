"""Failures that the evidence shows by itself, with no peers, rules or baseline."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from fleetvet.collect.outcomes import HARDWARE_ERRORS, count_named, outcome_finding
from fleetvet.collect.readers.superbench_summary import NODE_READER, READER
from fleetvet.model import catalogue
from fleetvet.model.faults import DEVICE_IDS, UNLESS_USUAL
from fleetvet.model.fleet import Fleet
from fleetvet.model.states import BAD_COUNTERS, counter_findings
from fleetvet.records import Finding, name_device, on_device
from fleetvet.support.arrays import Floats

TIME_OUT = 124
# 1 where the benchmark's check of its own results passed, and 0 where it did not.
CHECKS_OF_RESULTS = re.compile(r"gpu_[0-9]+_pass|tests_pass|.*_correctness")


def reported_findings(fleet: Fleet) -> list[Finding]:
    read = _beside_peers(fleet, list(_on_their_gpus(fleet)))
    return [*read, *failed_benchmarks(fleet), *wrong_results(fleet), *_bad_counters(fleet), *_counted_errors(fleet)]


def _bad_counters(fleet: Fleet) -> Iterator[Finding]:
    cells = fleet.matrix.cells(fleet.columns_where("|".join(BAD_COUNTERS)))
    for row, column in cells.positions(cells.values > 0):
        key, path = fleet.parsed[column], fleet.evidence_of(row, column).path
        for finding in counter_findings({key.metric: fleet.value(row, column)}, key.device, key.benchmark):
            yield replace(finding, node=fleet.nodes[row], benchmark=key.benchmark, evidence=path)


def _counted_errors(fleet: Fleet) -> Iterator[Finding]:
    """A benchmark's count of hardware errors in JSON. Its reader takes keys with a slash in bulk, and judges none."""
    named = fleet.columns_where(f"(?i).*(?:{HARDWARE_ERRORS.pattern}).*").tolist()
    counts = [
        one for one in named if "/" in fleet.keys[one] and count_named(fleet.parsed[one].metric) == "hardware errors"
    ]
    cells = fleet.matrix.cells(counts)
    for row, column in cells.positions(cells.values >= 1):
        key, count, evidence = fleet.keys[column], fleet.value(row, column), fleet.evidence_of(row, column)
        if evidence.reader in (READER.name, NODE_READER.name):
            finding = outcome_finding(fleet.nodes[row], "fail", f"its {key} is {count:g}", key, count, 0)
            yield replace(finding, evidence=evidence.path)


def _on_their_gpus(fleet: Fleet) -> Iterator[Finding]:
    """The readers' findings. The kernel knows a GPU by its PCI address alone, which other tools give a number."""
    troubled = {finding.node for finding in fleet.findings if finding.pci_address}
    gpus: dict[tuple[str | None, str | None], list[int | None]] = defaultdict(list)
    for item in fleet.attributes if troubled else ():
        if item.name == "pci_address" and item.node in troubled and item.device_kind == "gpu":
            gpus[item.node, item.value.lower()[-12:-2]].append(item.device)  # without the function
    for finding in fleet.findings:
        if len(named := gpus.get((finding.node, finding.pci_address), [])) == 1:
            message, part = f"GPU {named[0]}: {finding.message}", finding.part and "gpu"
            finding = replace(finding, device=named[0], device_kind="gpu", part=part, message=message)
        yield finding


def _beside_peers(fleet: Fleet, findings: list[Finding]) -> Iterator[Finding]:
    """A link that DCGM finds down or slow is a fault, unless half of the nodes with those GPUs have it that way."""
    showing: dict[tuple[str | None, str | None], set[str | None]] = defaultdict(set)
    for finding in findings:
        if finding.check == UNLESS_USUAL:
            showing[finding.benchmark, finding.threshold].add(finding.node)
    kinds = [fleet.attribute(name) for name in ("sku", DEVICE_IDS)] if showing else []
    kind_of = {node: tuple(kind.get(node) for kind in kinds) for node in fleet.nodes if showing}
    tested, shown = Counter[object](), Counter[object]()
    for sign, nodes in showing.items():
        ran = fleet.matrix.has_any(fleet.columns_of_benchmark.get(sign[0] or "", np.empty(0, dtype=np.intp)))
        tested.update((sign, kind_of[node]) for row, node in enumerate(fleet.nodes) if ran[row] or node in nodes)
        shown.update((sign, kind_of[node]) for node in nodes if node)
    for finding in findings:
        if finding.check != UNLESS_USUAL:
            yield finding
            continue
        peers = (finding.benchmark, finding.threshold), kind_of.get(finding.node or "")
        finding = replace(finding, check="dcgm", threshold=None)
        if 2 * shown[peers] < tested[peers]:
            yield replace(finding, severity="fail")
        elif shown[peers] > 1:
            message = f"{finding.message}, as on {shown[peers]} of {tested[peers]} nodes of its kind"
            yield replace(finding, severity="warn", message=message, action="Check that they are built that way.")
        else:
            yield replace(finding, action="Check whether it is built that way: too few peers ran the test to tell.")


def failed_benchmarks(fleet: Fleet) -> Iterator[Finding]:
    columns = np.concatenate([np.flatnonzero(fleet.is_return_code), fleet.columns_where("abort")])
    failures: dict[tuple[int, str, float], dict[int | None, int]] = defaultdict(dict)  # a column per device
    cells = fleet.matrix.cells(columns)
    for row, column in cells.positions(cells.values != 0):
        key = fleet.parsed[column]
        failures[row, key.benchmark, fleet.value(row, column)].setdefault(key.device, column)
    for (row, benchmark, code), by_device in failures.items():
        for column in by_device.values():
            key = fleet.parsed[column]
            what = "was aborted" if key.metric == "abort" else "timed out" if code == TIME_OUT else "failed"
            # An aborted benchmark has failed. One that ended in a way of which nothing is known may not have run.
            fault = (
                catalogue.table("superbench").by_code(int(code)) if key.metric != "abort" and code % 1 == 0 else None
            )
            meaning = f" ({fault.means})" if fault and code != TIME_OUT else ""
            why = "" if key.metric == "abort" else f" with return code {code:g}{meaning}"
            yield fleet.finding_at(
                row,
                column,
                check="benchmark",
                severity=fault.severity if fault else "fail" if key.metric == "abort" else "unknown",
                reference=0.0,
                message=f"{benchmark or 'a benchmark'} {what}{on_device(key.device_kind, key.device)}{why}",
                action=fault.action
                if fault
                else "Read the benchmark's log on the node, fix the cause and run it again.",
            )


def wrong_results(fleet: Fleet) -> Iterator[Finding]:
    cells = fleet.matrix.cells(fleet.columns_where(CHECKS_OF_RESULTS.pattern))
    seen = set()
    for row, column in cells.positions(cells.values <= 0):
        key = fleet.parsed[column]
        if (row, key.benchmark, key.device) not in seen:
            seen.add((row, key.benchmark, key.device))
            yield fleet.finding_at(
                row,
                column,
                check="correctness",
                severity="fail",
                reference=1.0,
                message=f"{key.benchmark} computed a wrong result{on_device(key.device_kind, key.device)}",
                action=f"Drain the node, and have {name_device(key.device_kind, key.device) or 'it'} diagnosed.",
            )


def proved_correct_at(fleet: Fleet) -> Floats:
    """Per node, when a check of computed results last passed; NaN if none did."""
    cells = fleet.matrix.cells(fleet.columns_where(CHECKS_OF_RESULTS.pattern))
    passed, times = cells.values > 0, np.array([item.measured_at for item in fleet.evidence], dtype=float)
    proved = np.full(len(fleet.nodes), np.nan)
    np.fmax.at(proved, cells.rows[passed], times[fleet.evidence_ids(cells)[passed]])
    for item in fleet.evidence:
        if item.proves_correct and item.node:
            proved[fleet.row_of[item.node]] = np.fmax(proved[fleet.row_of[item.node]], item.measured_at)
    return proved
