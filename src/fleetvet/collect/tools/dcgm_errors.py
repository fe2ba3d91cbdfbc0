"""What the results of `dcgmi diag` say about a node, by the catalogue of faults."""

import re
from collections.abc import Sequence
from typing import Any, NamedTuple

from fleetvet.collect.tools.kernel_log import xid_fault
from fleetvet.collect.tools.parsed import RUN_AGAIN, Parsed
from fleetvet.collect.tools.text import quote
from fleetvet.model import catalogue
from fleetvet.model.catalogue import Fault
from fleetvet.model.faults import UNLESS_USUAL
from fleetvet.records import Severity, on_device

_XID = re.compile(r"Detected (?:XID (\d{1,9})|(\d{1,9}) xid_errors)")  # the field holds the last code, and no count
# From dcgm_errors.h, for a code that is newer than the catalogue: the severities isolate and reset, and the categories.
_GRAVE_SEVERITIES, _HARDWARE_CATEGORIES = (2, 6), range(9, 16)
_FAILED = Fault("failed", "a failed test", "gpu", "fail", "inspect", "")


class Outcome(NamedTuple):
    """The result of one test on one GPU, or on the node."""

    category: str
    test: str
    gpu: int | None
    status: str
    warnings: list[dict[str, Any]]
    info: str

    @property
    def is_of_software(self) -> bool:
        return self.category == "Deployment"

    @property
    def was_skipped(self) -> bool:
        return self.status.lower() in ("skip", "not run")


def report(run: Parsed, outcome: Outcome, of_test: Sequence[Outcome]) -> None:
    """`of_test` has the test's outcomes that carry warnings."""
    status = outcome.status.lower()
    ended = {"fail": "failed", "warn": "warned", "pass": "warned"}.get(status)
    start = f"DCGM's {outcome.test} test {ended or f'ended as {status!r}'}"
    if not ended:
        run.find("evidence", "unknown", start + on_device("gpu", outcome.gpu), RUN_AGAIN, outcome.gpu)
    elif outcome.warnings or all(other.gpu is not None for other in of_test):  # an error of the node fails every GPU
        for warning in outcome.warnings or [{}]:
            words, gpu = " ".join(str(warning.get("warning", "")).split()), warning.get("gpu", outcome.gpu)
            fault = fault_in(warning, words) or _fault_of_test(outcome, is_unexplained=not of_test)
            message = start + on_device("gpu", gpu) + (f": {quote(words)}" if words else "")
            severity = _severity_of(fault, status)
            if severity == "fail" and fault.unless_usual:
                run.find(UNLESS_USUAL, "unknown", message, fault.action, gpu, threshold=fault.name)
            else:
                action = fault.action if fault.severity != "info" else RUN_AGAIN
                run.find("configuration" if fault.cause == "set-up" else "dcgm", severity, message, action, gpu)


def _severity_of(fault: Fault, status: str) -> Severity:
    if status == "warn" and fault.severity == "unknown":
        return "warn"
    # A test that a harmless error ended has not passed either.
    is_overruled = fault.source == catalogue.SITE
    return "unknown" if status == "fail" and fault.severity == "info" and not is_overruled else fault.severity


def fault_in(warning: dict[str, Any], words: str) -> Fault | None:
    if xid := _XID.search(words):
        return xid_fault(int(xid[1] or xid[2]))
    table, code = catalogue.table("dcgm"), warning.get("error_id")
    by_code = table.by_code(code, words) if isinstance(code, int) else None
    by_words = table.match(words)
    if by_code and by_words and by_words.code is None:  # a check's name, which begins each of its messages
        by_words = None
    quoted = catalogue.table("job").match(words)
    if fault := catalogue.gravest(by_code, by_words, quoted if quoted and quoted.severity == "fail" else None):
        return fault
    is_grave = warning.get("error_severity") in _GRAVE_SEVERITIES
    return _FAILED if is_grave and warning.get("error_category") in _HARDWARE_CATEGORIES else quoted


def _fault_of_test(outcome: Outcome, is_unexplained: bool) -> Fault:
    """For an error that the catalogue does not know, or a result with no message."""
    if outcome.status.lower() != "fail":
        return _FAILED._replace(severity="warn", advice="Watch the device, and run a longer diagnostic.")
    if outcome.is_of_software:
        return catalogue.table("dcgm").match(outcome.test) or catalogue.unlisted("gpu")._replace(remedy="set-up")
    return _FAILED if is_unexplained else catalogue.unlisted("gpu")
