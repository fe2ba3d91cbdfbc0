"""When evidence was measured, and what follows from a time in the future or long before the fleet's."""

import re
import time
from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import replace
from datetime import timedelta
from functools import lru_cache
from math import ceil

from fleetvet.collect.entry import Entry, dated_identities
from fleetvet.collect.files import File
from fleetvet.model.fleet import Fleet
from fleetvet.model.incidents import time_at
from fleetvet.model.selection import with_results
from fleetvet.records import Finding, Severity, counted
from fleetvet.support.dates import DAY, date_in_name, is_whole_day, without_date
from fleetvet.support.times import minute

AGE = "age"  # the check
CLOCK_SKEW = 600  # seconds by which two machines' clocks may differ
LARGEST_ZONE = 14 * 3600
UNDATED = 0.0  # as a time: older than all other evidence, so it replaces none and closes no incident
_DISAGREEMENT = 0.2
_SET_THE_CLOCK = "Correct the clock of the machine that wrote it, or the date, and test again."


def date_in_path(file: File) -> float | None:
    """From the file's name, or from a folder of its run that is named after a date."""
    folder, _, name = file.path.rpartition("/")
    return date_in_name(name) or _date_of_folder(folder[file.run.rfind("/") + 1 :])


@lru_cache(1024)
def _date_of_folder(path: str) -> float | None:
    return next(filter(None, map(date_in_name, filter(_names_a_run, reversed(path.split("/"))))), None)


@lru_cache(1024)
def _names_a_run(folder: str) -> bool:
    # A name such as delivery-2027-01-31 says when the folder was made, and newer logs may have been added since.
    return bool(re.fullmatch("(run|night(ly)?)?", without_date(folder)))


def measured_at(file: File, stated: float | None) -> float:
    """The stated time. The file's own stands in for none, for a day without its hour, and for another zone's hour."""
    if not stated:
        return file.modified_at()
    is_ahead = stated > time.time()
    if is_ahead or is_whole_day(stated):
        written = file.modified_at()
        if stated - LARGEST_ZONE * is_ahead <= written < stated + DAY:
            return written
    return stated


def is_future(entry: Entry, now: float) -> bool:
    return entry.evidence.measured_at > now + CLOCK_SKEW


def undated(entry: Entry) -> Entry:
    evidence, facts = entry.evidence._replace(measured_at=UNDATED), dated_identities(entry.attributes, UNDATED)
    return entry._replace(evidence=evidence, attributes=facts, run=f"{entry.run}#undated")


def future_findings(fleet: Fleet, future: list[Entry]) -> Iterator[Finding]:
    """`future` are the entries as they were dated, before `fleet` took them in as undated."""
    if not (future := [entry for entry in future if len(entry.values) or entry.findings]):
        return
    results, standing = with_results(fleet), set(fleet.findings)
    column_of = {key: column for column, key in enumerate(fleet.keys)}
    # If all is dated ahead, the clock is at fault and no node is more in doubt than another.
    severity: Severity = "unknown" if any(item.measured_at for item in results) else "warn"

    def dated(entry: Entry) -> str:
        return f"{entry.evidence.path} is dated {minute(time_at(entry.evidence.measured_at))} UTC, in the future"

    def disagrees(entry: Entry, row: int) -> bool:
        believed = (fleet.value(row, column_of[key]) if key in column_of else float("nan") for key in entry.own_keys)
        pairs = zip(entry.values.tolist(), believed, strict=True)
        failed = any(finding.severity == "fail" and finding not in standing for finding in entry.findings)
        return failed or any(abs(value - other) > _DISAGREEMENT * abs(other) for value, other in pairs)

    findings = {}
    for entry in future:
        node, path = entry.evidence.node, entry.evidence.path
        about = Finding(node=node, check=AGE, severity=severity, message="", action=_SET_THE_CLOCK, evidence=path)
        if undated(entry).evidence in results:
            findings[node] = replace(about, message=f"{dated(entry)}, so the age of its results is not known")
        elif node and node not in findings and disagrees(entry, fleet.row_of[node]):
            message = f"{dated(entry)}, and does not count; it disagrees with the results that do"
            findings[node] = replace(about, severity="warn", message=message)
    yield from findings.values()
    others = len({entry.evidence.path for entry in future}) - 1
    message = dated(future[0]) + f", like {counted(others, 'other file')}" * bool(others)
    message += "; such results count only where there are no others, and close no incident"
    yield Finding(node=None, check=AGE, severity="warn", message=message, action=_SET_THE_CLOCK)


def stale_findings(fleet: Fleet, max_age: timedelta) -> Iterator[Finding]:
    """Report each node that was measured more than `max_age` before the rest, as a whole or in one benchmark."""
    limit, times = max_age.total_seconds(), [item.measured_at for item in fleet.evidence if item.measured_at]
    if not times or max(times) - min(times) <= limit:
        return
    by_benchmark: dict[str, dict[str, float]] = defaultdict(dict, {"": {}})  # "" has each node's newest
    for node, own in fleet.benchmark_times.items():
        for benchmark, at in (*own.items(), ("", max(own.values()))):
            if at:
                by_benchmark[benchmark][node] = at
    reported = set()
    for benchmark, by_node in by_benchmark.items():
        recent = _recent_time(by_node)
        for node, at in by_node.items():
            if recent - at > limit and node not in reported:
                reported.add(node)
                path = next(item.path for item in fleet.evidence_by_node[node] if item.measured_at == at)
                results = f"{benchmark} results" if benchmark else "results"
                message = (
                    f"its {results} are from {time_at(at):%Y-%m-%d}, {(recent - at) / DAY:.0f} days before the fleet's"
                )
                action = "Test it again, or raise max_age_days."
                yield Finding(node=node, check=AGE, severity="unknown", message=message, action=action, evidence=path)


def _recent_time(by_node: Mapping[str, float]) -> float:
    """Since when a quarter of the nodes were measured. One node's retest does not make all the others stale."""
    times = sorted(by_node.values(), reverse=True)
    return times[max(ceil(len(times) / 4) - 1, len(times) > 2)] if times else UNDATED
