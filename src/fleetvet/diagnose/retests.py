"""Which nodes are worth testing again in the same run, and what that came to."""

from collections.abc import Collection, Iterable, Iterator
from pathlib import Path

from fleetvet.diagnose.diagnosis import Diagnosis
from fleetvet.model.incidents import Doubt
from fleetvet.model.verify_result import FILE_NAME, Result
from fleetvet.records import Finding, on_device


def worth_retesting(diagnosis: Diagnosis, tested: Collection[str], since: float) -> dict[str, list[Doubt]]:
    """The `tested` nodes whose verdict hangs on a doubt that their test raised. A sure failure is never tried again."""
    found = {}
    for node in diagnosis.doubts.keys() & tested:
        own = [one for one in diagnosis.doubts[node] if one.tests < one.tests_needed and one.measured_at >= since]
        places = {("peers", doubt.benchmark, doubt.part, doubt.device) for doubt in own}
        failures = (one for one in diagnosis.verdicts.findings.get(node, ()) if one.severity == "fail")
        if own and places.issuperset((one.check, one.benchmark, one.part, one.device) for one in failures):
            found[node] = own
    return found


def dispelled(before: dict[str, list[Doubt]], diagnosis: Diagnosis) -> Iterator[Finding]:
    for node, doubts in before.items():
        left = {(doubt.benchmark, doubt.device) for doubt in diagnosis.doubts.get(node, ())}
        left |= {(finding.benchmark or "", finding.device) for finding in diagnosis.verdicts.findings[node]}
        for doubt in (doubt for doubt in doubts if (doubt.benchmark, doubt.device) not in left):
            where = f"{doubt.benchmark}{on_device(doubt.device_kind, doubt.device)}"
            yield Finding(
                node=node,
                check="peers",
                severity="info",
                device=doubt.device,
                device_kind=doubt.device_kind,
                benchmark=doubt.benchmark,
                message=f"{where} was slow in its first test, and sound when it was tested again",
            )


def with_speeds(paths: Iterable[str], nodes: Collection[str] | None = None) -> dict[str, str]:
    """By node, those of the verifier's result files that hold a whole test."""
    verified = (path for path in paths if Path(path).name == FILE_NAME)  # a test of the fabric leaves another file
    results = {path: Result.from_json(Path(path).read_bytes()) for path in verified}
    whole = {result.node: path for path, result in results.items() if result.measurements and not result.passive}
    return {node: path for node, path in whole.items() if nodes is None or node in nodes}
