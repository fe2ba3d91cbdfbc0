"""One node's {key: value} object, which both of SuperBench's summaries are made of."""

import math
import struct
from collections import defaultdict
from collections.abc import Iterable
from contextlib import suppress
from typing import Any

import msgspec
import numpy as np

from fleetvet.collect.files import File
from fleetvet.collect.outcomes import (
    Field,
    Outcome,
    count_named,
    field_named,
    outcome_finding,
    outcome_key,
    outcome_of,
    severity_of_count,
)
from fleetvet.collect.reading import ATTRIBUTE_NAME, Reading
from fleetvet.model.keys import MONITOR, RETURN_CODE, parse_key, without_rank
from fleetvet.records import Attribute, Finding, on_device
from fleetvet.support.dates import TIME_FIELD, read_date
from fleetvet.support.limits import KEY, METRICS

DECODER = msgspec.json.Decoder(dict[str, Any])
# An object's members up to the first that is "node" or has a slash in its name, none of them nested.
FIRST_MEMBERS = rb'(?:\s*"[^"/]*"\s*:[^,{}\[\]]*,){0,64}?\s*"(?:node|[^"/]*/[^"]*)"\s*:\s*[^\s{\[]'


def is_fact(key: str) -> bool:
    return "/" not in key and len(key) <= KEY.most and bool(ATTRIBUTE_NAME.fullmatch(key.lower()))


def _as_text(fact: Any) -> str:
    """pandas writes rack 12 as 12.0."""
    return str(int(fact) if type(fact) is float and fact.is_integer() else fact)


def bare_keys(record: dict[str, Any]) -> list[str]:
    """The few that name no benchmark. Only they can be facts, or tell of the test."""
    return [key for key in record if "/" not in key and key != "node"]


def read_record(file: File, record: dict[str, Any], bare: list[str] | None = None) -> Reading:
    bare = bare_keys(record) if bare is None else bare
    node = record.pop("node", file.node)
    if type(node) not in (str, int) or not str(node).strip():
        raise ValueError(f'"node" must be a name, not {node!r:.40}')
    node = str(node).strip()
    METRICS.check(len(record))
    told = {key: record[key] for key in bare if tells_of_test(key)}
    if not told:
        return _figures_of(file, node, record, bare)
    findings, times = [], []
    for key, value in told.items():
        if TIME_FIELD.fullmatch(key.lower()) and (at := _time_in(key, value)):
            times.append(at)
            del record[key]
        elif (kind := count_named(key)) and type(value) in (int, float):
            if severity := severity_of_count(kind, value):
                findings.append(outcome_finding(node, severity, f"{file.name}: its {key} is {value}", key, value, 0))
        elif (field := field_named(key)) and (outcome := _outcome_in(value, field)):
            del record[key]
            if outcome not in ("blank", "in service"):
                record[outcome_key(key)] = float(outcome in ("pass", "warn"))
            if outcome in ("fail", "unknown", "warn"):
                message = f"{file.name}: its {key} is {str(value)[:80]}"
                findings.append(outcome_finding(node, outcome, message, outcome_key(key)))
    reading = _figures_of(file, node, record, bare)
    return reading._replace(findings=[*reading.findings, *findings], measured_at=max(times, default=None))


def tells_of_test(key: str) -> bool:
    """True for a field that may hold a test's time, outcome or errors."""
    return len(key) <= KEY.most and bool(TIME_FIELD.fullmatch(key.lower()) or field_named(key) or count_named(key))


def _time_in(key: str, value: Any) -> float | None:
    if type(value) in (int, float) and value < 1e9 and "date" not in key.lower():  # a duration
        return None
    times = {read_date(value), read_date(value, day_first=True)} - {None}
    if len(times) > 1:
        raise ValueError(f"its {key} {value!r} may have its day or its month first: write dates as 2027-01-31")
    return next(iter(times), None)


def _outcome_in(value: Any, field: Field) -> Outcome | None:
    """None for a figure, and for the state of something else."""
    if field in ("success", "failure") and value in (0, 1):  # pandas writes flags as 1.0 in a column with a blank
        value = int(value)
    if type(value) is float or (type(value) is int and (value not in (0, 1) or field == "exit code")):
        return None
    outcome = outcome_of(str(value), field)
    return None if outcome == "unknown" and field == "maybe outcome" else outcome


def _figures_of(file: File, node: str, record: dict[str, Any], bare: list[str]) -> Reading:
    facts = [key for key in bare if key in record and is_fact(key)]
    attributes = [Attribute(node, key, _as_text(value)) for key in facts if (value := record.pop(key)) is not None]
    with suppress(struct.error, OverflowError):  # not all are numbers
        values = np.frombuffer(struct.pack(f"{len(record)}d", *record.values()))
        return Reading(file, node, tuple(record), values, attributes=attributes)
    numbers = {}
    for key, value in record.items():
        try:
            numbers[key] = float(value) if value is not None and math.isfinite(float(value)) else math.nan
        except (TypeError, ValueError, OverflowError):
            attributes.append(Attribute(node, key, value if isinstance(value, str) else str(value)))
            if parse_key(key).metric == RETURN_CODE:
                numbers[key] = math.nan
    nulls = [key for key, number in numbers.items() if math.isnan(number)]
    return Reading(file, node, tuple(numbers), list(numbers.values()), null_results(node, nulls), attributes)


def null_results(node: str, keys: Iterable[str]) -> list[Finding]:
    """One finding per benchmark and device. A sensor that gave no reading is not a failed benchmark."""
    grouped: dict[tuple[str, str | None, int | None], list[str]] = defaultdict(list)
    for key in keys:
        parsed = parse_key(key)
        if parsed.benchmark not in ("", MONITOR):
            grouped[parsed.benchmark, parsed.device_kind, parsed.device].append(key)
    return [
        null_result(node, benchmark, kind, device, without_rank(nulls[0]))
        for (benchmark, kind, device), nulls in grouped.items()
    ]


def null_result(node: str, benchmark: str, kind: str | None, device: int | None, metric: str | None = None) -> Finding:
    what = f" for {metric}" if metric else ": it did not launch"
    return Finding(
        node=node,
        check="benchmark",
        severity="fail",
        device=device,
        device_kind=None if device is None else kind,
        benchmark=benchmark,
        metric=metric,
        message=f"{benchmark} left a null result{on_device(kind, device)}{what}",
        action="Read the benchmark's log on the node, fix the cause and run it again.",
    )
