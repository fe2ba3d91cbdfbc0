"""Breakdowns as a node's measurements and attributes, and back again once the whole fleet is collected."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import asdict, fields
from math import isfinite
from typing import Any

from fleetvet.model.keys import TRACE, parse_key, spell_key
from fleetvet.records import Attribute, Finding
from fleetvet.trace.breakdown import FIGURES, Breakdown
from fleetvet.trace.straggler import Straggler, find_jobs

Measurements = Mapping[str, Mapping[str, float]]  # by node, then key

# Stored as attributes, not measurements: they do not measure performance, and a float64 cannot hold start_ns.
_IDENTITY = ("file", "rank", "world_size", "start_ns")


class Recorder:
    """Numbers the traces of each device of each node as samples."""

    def __init__(self) -> None:
        self._samples: Counter[tuple[str, int]] = Counter()

    def record(
        self, node: str, breakdowns: Iterable[Breakdown], first_sample: int = 0
    ) -> tuple[dict[str, float], list[Attribute]]:
        measurements: dict[str, float] = {}
        attributes = []
        for breakdown in breakdowns:
            device = breakdown.device
            sample = first_sample + self._samples[node, device] or None
            self._samples[node, device] += 1
            for metric, value in breakdown.figures().items():
                measurements[spell_key(TRACE, metric, device, sample)] = float(value)
            for name in _IDENTITY:
                # Empty rather than absent, or an older trace's rank would show through.
                text = "" if (known := getattr(breakdown, name)) is None else str(known)
                attributes.append(Attribute(node, spell_key(TRACE, name, sample=sample), text, device, "gpu"))
        return measurements, attributes


def straggler_findings(measurements: Measurements, attributes: Iterable[Attribute]) -> list[Finding]:
    """A warning for each straggler, and an `info` about the fleet for each job whose ranks cannot be compared."""
    findings = []
    for job in find_jobs(_breakdowns(measurements, attributes)):
        findings += [_warning(straggler, job.describe()) for straggler in job.stragglers]
        if job.undecided and len(job.ranks) > 1:
            message = f"no straggler can be looked for among the traces of {job.describe()}: {job.undecided}"
            findings.append(
                Finding(node=None, check="straggler", severity="info", message=message, evidence=job.ranks[0].file)
            )
    return findings


def breakdown_per_rank(measurements: Measurements, attributes: Iterable[Attribute]) -> list[dict[str, Any]]:
    """A row per trace and device, by job and rank: the fields of `Breakdown`, `job` and `straggler`.

    `job` counts from 0, and is None for a trace without a rank. The `_ns` figures compute, exposed_comm,
    exposed_memory and idle add up to the span, for a stacked bar.
    """
    breakdowns = list(_breakdowns(measurements, attributes))
    jobs = find_jobs(breakdowns)
    job_of = {(member.node, member.file): number for number, job in enumerate(jobs) for member in job.ranks}
    stragglers = {straggler.breakdown for job in jobs for straggler in job.stragglers}
    rows = [
        asdict(member)
        | {
            "exposed_memory_ns": member.busy_ns - member.compute_ns - member.exposed_comm_ns,
            "job": job_of.get((member.node, member.file)),
            "straggler": member in stragglers,
        }
        for member in breakdowns
    ]
    return sorted(rows, key=lambda row: (row["job"] is None, row["job"], row["rank"] or 0, row["node"], row["device"]))


def _breakdowns(measurements: Measurements, attributes: Iterable[Attribute]) -> Iterator[Breakdown]:
    found: defaultdict[tuple[str, int | None, int], dict[str, Any]] = defaultdict(dict)
    for node, values in measurements.items():
        for spelt, value in values.items():
            key = parse_key(spelt)
            if key.benchmark == TRACE and key.metric in FIGURES and isfinite(value):
                found[node, key.device, key.sample][key.metric] = round(value)
    for attribute in attributes:
        key = parse_key(attribute.name)
        if key.benchmark == TRACE and key.metric in _IDENTITY and attribute.value:
            given = attribute.value if key.metric == "file" else int(attribute.value)
            found[attribute.node, attribute.device, key.sample][key.metric] = given
    for (node, device, _), known in found.items():
        known = {"node": node, "device": device, "rank": None, "world_size": None} | known
        if len(known) == len(fields(Breakdown)):
            yield Breakdown(**known)


def _warning(straggler: Straggler, ranks: str) -> Finding:
    member = straggler.breakdown
    return Finding(
        node=member.node,
        check="straggler",
        severity="warn",
        message=f"in the traces of {ranks}, {straggler.describe()}",
        action="The workload may be uneven. Run `fleetvet verify` on this node before draining it.",
        device=member.device,
        device_kind="gpu",
        benchmark=TRACE,
        metric=spell_key(TRACE, "compute_ns"),
        value=float(member.compute_ns),
        reference=float(straggler.typical_compute_ns),
        deviation=straggler.excess,
        evidence=member.file,
    )
