"""One node's {key: value} object, which both of SuperBench's summaries are made of."""

import math
from collections import defaultdict
from collections.abc import Iterable
from contextlib import suppress
from typing import Any

import msgspec
import numpy as np

from fleetvet.collect.files import File
from fleetvet.collect.reading import ATTRIBUTE_NAME, Reading
from fleetvet.model.keys import MONITOR, RETURN_CODE, parse_key, without_rank
from fleetvet.records import Attribute, Finding, on_device
from fleetvet.support.limits import KEY, METRICS

DECODER = msgspec.json.Decoder(dict[str, Any])
# An object's members up to the first that is "node" or has a slash in its name, none of them nested.
FIRST_MEMBERS = rb'(?:\s*"[^"/]*"\s*:[^,{}\[\]]*,){0,64}?\s*"(?:node|[^"/]*/[^"]*)"\s*:\s*[^\s{\[]'


def is_fact(key: str) -> bool:
    return "/" not in key and len(key) <= KEY.most and bool(ATTRIBUTE_NAME.fullmatch(key.lower()))


def _as_text(fact: Any) -> str:
    """pandas writes rack 12 as 12.0."""
    return str(int(fact) if type(fact) is float and fact.is_integer() else fact)


def read_record(file: File, record: dict[str, Any]) -> Reading:
    node = record.pop("node", file.node)
    if type(node) not in (str, int) or not str(node).strip():
        raise ValueError(f'"node" must be a name, not {node!r:.40}')
    node = str(node).strip()
    METRICS.check(len(record))
    facts = [key for key in record if "/" not in key and is_fact(key)]  # the first test spares most calls
    attributes = [Attribute(node, key, _as_text(value)) for key in facts if (value := record.pop(key)) is not None]
    if set(map(type, record.values())) <= {float, int}:
        with suppress(OverflowError):
            values = np.fromiter(record.values(), float, len(record))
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
