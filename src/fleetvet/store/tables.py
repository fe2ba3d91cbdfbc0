"""The schemas of the store's tables, and records as rows of them."""

from collections.abc import Iterable, Sequence
from dataclasses import fields
from typing import Any

import numpy as np
import pyarrow as pa

from fleetvet.diagnose.summaries import STATISTICS, Summaries
from fleetvet.records import Finding

_TEXT, _REAL, _WHOLE, _TIME = pa.string(), pa.float64(), pa.int32(), pa.timestamp("us", "UTC")
_DEVICE = [("device_kind", _TEXT), ("device", _WHOLE)]

NODES = pa.schema([("node", _TEXT)])
KEYS = pa.schema(
    [("key", _TEXT), ("benchmark", _TEXT), ("metric", _TEXT), *_DEVICE, ("peer_device", _WHOLE), ("sample", _WHOLE)]
)
EVIDENCE = pa.schema(
    [
        ("evidence_id", _WHOLE),
        *[(name, _TEXT) for name in ("node", "path", "reader")],
        ("measured_at", _TIME),
        ("status", _TEXT),
        ("proves_correct", pa.bool_()),
        ("group", pa.list_(_TEXT)),
        ("passive", pa.bool_()),
        ("command", _TEXT),
    ]
)
_HARDWARE = pa.struct([("gpu_count", _WHOLE), ("gpu_model", _TEXT), ("host", _TEXT)])
ATTRIBUTES = pa.schema(
    [
        *[(name, _TEXT) for name in ("node", "name", "value")],
        *reversed(_DEVICE),
        ("hardware", _HARDWARE),
        ("measured_at", _TIME),
    ]
)
_FINDING_TYPES = {"device": _WHOLE, "metric_count": _WHOLE, "group": pa.list_(_TEXT), "still_open": pa.bool_()}
_FINDING_TYPES["switches"] = pa.list_(_TEXT)
_FINDING_TYPES |= dict.fromkeys(("value", "reference", "deviation", "loss"), _REAL)
FINDINGS = pa.schema([(field.name, _FINDING_TYPES.get(field.name, _TEXT)) for field in fields(Finding)])
VERDICTS = pa.schema(
    [("node", _TEXT), ("verdict", _TEXT), ("peer_group", _TEXT), ("as_of", _TIME), ("measured_at", _TIME)]
)
BEFORE_AFTER = pa.schema(
    [
        *[(name, _TEXT) for name in ("node", "benchmark", "metric")],
        *_DEVICE,
        *[(name, _REAL) for name in ("before", "after", "peers", "loss")],
        ("readings", _WHOLE),
        ("warn_only", pa.bool_()),
    ]
)
SUBJECTS = pa.schema([("peer_group", _TEXT), ("benchmark", _TEXT), ("part", _TEXT), *_DEVICE, ("reference", _TEXT)])
RULE_SUMMARIES = pa.schema([*[(name, _TEXT) for name in ("rule", "category", "metric", "statistic")], ("value", _REAL)])
BASELINE = pa.schema([("peer_group", _TEXT), ("key", _TEXT), ("value", _REAL), ("centre", _REAL), ("spread", _REAL)])


def table_of(schema: pa.Schema, rows: Iterable[Sequence[Any]]) -> pa.Table:
    columns = list(zip(*rows, strict=True)) or [()] * len(schema)
    arrays = [pa.array(column, field.type, from_pandas=True) for column, field in zip(columns, schema, strict=True)]
    return pa.Table.from_arrays(arrays, schema=schema)


def rows_of(schema: pa.Schema, table: pa.Table) -> Iterable[tuple[Any, ...]]:
    """Times are in seconds since the epoch."""
    return zip(*(_as_list(table[name]) for name in schema.names), strict=True)


def _as_list(column: pa.ChunkedArray) -> list[Any]:
    if column.type != _TIME:
        return list(column.to_pylist())
    return [micros and micros / 1e6 for micros in column.cast(pa.int64()).to_pylist()]


def microseconds(seconds: float | None) -> int | None:
    return None if seconds is None else round(seconds * 1e6)


def repeat_rows(table: pa.Table, rows: Any) -> dict[str, pa.Array]:
    """Columns of `table` at `rows`, with text left as indices so that no string is copied."""
    encoded = {name: table[name].combine_chunks() for name in table.column_names}
    return {
        name: (column.dictionary_encode() if column.type == _TEXT else column).take(rows)
        for name, column in encoded.items()
    }


def with_run(run: str, table: pa.Table) -> pa.Table:
    return table.add_column(0, "run", pa.DictionaryArray.from_arrays(np.zeros(len(table), dtype=np.int8), [run]))


def findings_table(findings: Iterable[Finding]) -> pa.Table:
    names = FINDINGS.names
    return table_of(FINDINGS, ([getattr(finding, name) for name in names] for finding in findings))


def summaries_table(summaries: Summaries) -> pa.Table:
    """Made from buffers, since `pa.array` imports pandas, which would be a sixth of a whole `check`."""
    size, texts = len(summaries.keys), [key.encode() for key in summaries.keys]
    offsets = np.cumsum([0, *map(len, texts)], dtype=np.int32)
    columns = {"key": pa.StringArray.from_buffers(size, pa.py_buffer(offsets), pa.py_buffer(b"".join(texts)))}
    for name, values in zip(STATISTICS, np.ascontiguousarray(summaries.statistics.T), strict=True):
        valid = np.packbits(~np.isnan(values), bitorder="little")
        kind, data = (pa.int64(), values.astype(np.int64)) if name == "count" else (_REAL, values)
        columns[name] = pa.Array.from_buffers(kind, size, [pa.py_buffer(valid), pa.py_buffer(data)])
    return pa.Table.from_arrays(list(columns.values()), list(columns))
