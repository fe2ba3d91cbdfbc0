"""What a sheet says about each node. It is long (a `metric` and a `value` column) or has a column per metric."""

import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from fleetvet.collect.files import File
from fleetvet.collect.reading import ATTRIBUTE_NAME, Reading
from fleetvet.collect.tables import NODE_COLUMNS, plain
from fleetvet.collect.tables.sheets import Column, Sheet, numbers_in
from fleetvet.model.keys import check_keys, parse_key, ranked_device_kind
from fleetvet.records import Attribute, Finding, Severity
from fleetvet.support.arrays import Floats, Indices, numbering, numbers_of
from fleetvet.support.limits import METRICS, NODES

_ROLES = {
    "node": NODE_COLUMNS,
    "device": ("device", "device_id", "gpu", "gpu_id", "gpu_index", "rank"),
    "benchmark": ("benchmark", "test"),
    "metric": ("metric", "metric_name"),
    "value": ("value",),
    "status": ("status",),
}
_BOOKKEEPING = re.compile(
    r"|sample|run|run_id|repeat|rep|trial|iteration|index|unnamed:.*|date|datetime|timestamp|units?"
)
_SAME_ATTRIBUTE = {"driver_version": "driver", "firmware_version": "firmware", "torch_version": "torch"}
_DEVICE = re.compile(r"(?:(gpu|cuda|card)|(nic|ib|mlx5|nvme))?[ _:]?([0-9]{1,4})(?:\.0)?", re.IGNORECASE)
_FAILED = re.compile(r"fail(ed|ure)?|error|faulty|timeout", re.IGNORECASE)
_WITH_UNIT = re.compile(r"[0-9.,]+ ?(%|[kmgt]i?b(/s|ps)|[mnu]?s|[gt]flops?(/s)?)", re.IGNORECASE)
_TOTALS = {"total", "totals", "grand total", "sum", "average", "mean"}


class _Figures(NamedTuple):
    """One column of numbers, with each row's metric."""

    column: Column
    numbers: Floats  # per distinct cell
    metric: Column


@dataclass(frozen=True)
class _Table:
    file: File
    role: dict[str, Column]
    figures: list[_Figures]
    facts: list[Column]


def read_sheet(file: File, sheet: Sheet) -> Iterator[Reading]:
    table = _classify_columns(file, sheet)
    rows = len(sheet.columns[0].codes)
    names, node_of = _labels(table.role.get("node"), rows, file.node)
    NODES.check(len(names))
    rows_of = np.bincount(node_of, minlength=len(names))
    most_rows = max((count for name, count in zip(names, rows_of.tolist(), strict=True) if name), default=0)
    METRICS.check(most_rows * len(table.figures))
    devices, device_of = _devices(table.role.get("device"), rows)
    keys, key_of = _keys(table, devices, device_of, node_of)
    values = np.array([numbers[column.codes] for column, numbers, _ in table.figures])
    values = values.reshape(len(table.figures), rows).T
    facts = [(_SAME_ATTRIBUTE.get(plain(col.name), plain(col.name)), col.texts(), col.codes) for col in table.facts]
    order = np.argsort(node_of, kind="stable")
    layouts: dict[bytes, tuple[str, ...]] = {}
    for node, node_rows in zip(names, np.split(order, np.cumsum(rows_of)[:-1]), strict=False):
        measured = np.isfinite(values[node_rows])
        if not node and measured.any():
            raise ValueError(f"row {node_rows[measured.any(axis=1)][0] + 1} below the header has a figure but no node")
        if not node or node.lower() in _TOTALS or plain(node) in NODE_COLUMNS:  # the header again, after `cat *.csv`
            continue
        codes = key_of[node_rows][measured]
        if (layout := layouts.get(codes.tobytes())) is None:
            layout = layouts[codes.tobytes()] = tuple(keys[code] for code in codes.tolist())
        attributes = [
            attribute
            for name, texts, fact_of in facts
            for attribute in _attributes(node, name, texts, fact_of[node_rows], devices, device_of[node_rows])
        ]
        findings = list(_row_findings(table, node, node_rows, values[node_rows], keys, key_of))
        yield Reading(file, node, layout, values[node_rows][measured], findings, attributes)


def _classify_columns(file: File, sheet: Sheet) -> _Table:
    by_name = {plain(column.name): column for column in sheet.columns}
    names = Counter(plain(column.name) for column in sheet.columns if column.name.strip())
    check_keys(names)
    if twice := [name for name, times in names.items() if times > 1]:
        raise ValueError(f"the column {twice[0]} is there twice")
    if any(name.startswith("ecc.errors.") for name in names):  # as plain metrics, they would fail no node
        raise ValueError("it mixes nvidia-smi's columns with a node column; put each node's output in nodes/NAME/")
    role = {}
    for purpose, spellings in _ROLES.items():
        name = next((name for name in spellings if name in by_name), None)
        if name and (name != "gpu" or any(map(_DEVICE.fullmatch, by_name[name].texts()))):  # else it holds the model
            role[purpose] = by_name.pop(name)
    if "metric" in role and "value" not in role:
        raise ValueError("it has a metric column but none named value")
    figures, facts = [], []
    if "value" in role:
        figures.append(_figures(role["value"], numbers_in(role["value"], sheet.semicolons), role.get("metric")))
    for name, column in by_name.items():
        if _BOOKKEEPING.fullmatch(name):
            continue
        if "metric" in role or ("/" not in name and ATTRIBUTE_NAME.fullmatch(name)):
            facts.append(column)
            continue
        numbers = numbers_in(column, sheet.semicolons)
        if "/" not in name and _is_text(column, numbers):
            facts.append(column)
        else:
            figures.append(_figures(column, numbers, None))
    return _Table(file, role, figures, facts)


def _is_text(column: Column, numbers: Floats) -> bool:
    """True if mostly text without units. Taking a column of figures for text would hide its errors or units."""
    mostly = np.isinf(numbers)[column.codes].sum() > 4 * np.isfinite(numbers)[column.codes].sum()
    return bool(mostly) and not any(map(_WITH_UNIT.fullmatch, column.texts()))


def _as_key(name: str) -> str:
    """A unit's slash is not the one between benchmark and metric: "Copy (GB/s)" becomes "Copy_GB_s"."""
    return re.sub(r"[\s(\[]+", "_", re.sub(r"/(?=s(ec)?[)\]]?\Z)", "_", name)).rstrip(")]")


def _figures(column: Column, numbers: Floats, metric: Column | None) -> _Figures:
    name = column.name.strip()
    # Rules match BENCHMARK/METRIC case-sensitively, so keep its case unless that is only the header's style.
    if "/" not in _as_key(name) or name in (name.upper(), name.title(), name.capitalize()):
        name = name.lower()
    return _Figures(column, numbers, metric or Column(name, [name], np.zeros_like(column.codes)))


def _labels(column: Column | None, rows: int, otherwise: str = "") -> tuple[list[str], Indices]:
    """The distinct texts, and each row's index into them. Cells that differ only in spacing count as one."""
    if column is None:
        return [otherwise], np.zeros(rows, dtype=np.intp)
    code_of = numbering()
    codes = numbers_of(column.texts(), code_of)
    return list(code_of), codes[column.codes]


def _devices(column: Column | None, rows: int) -> tuple[list[tuple[str, int | None]], Indices]:
    """Each distinct device as a prefix for its metrics, such as "nvme0_", or as a rank."""
    labels, codes = _labels(column, rows)
    devices: list[tuple[str, int | None]] = []
    for label in labels:
        if found := _DEVICE.fullmatch(label):
            devices.append((f"{label.lower().replace(' ', '')}_", None) if found[2] else ("", int(found[3])))
        elif label.lower() in ("", "-", "n/a", "na", "nan", "all") or plain(label) in _ROLES["device"]:
            devices.append(("", None))
        else:
            raise ValueError(f"the device {label!r} is not a number, or a name such as gpu3, mlx5_0 or nvme1")
    return devices, codes


def _keys(
    table: _Table, devices: list[tuple[str, int | None]], device_of: Indices, node_of: Indices
) -> tuple[list[str], Indices]:
    """The distinct keys, and each cell's index into them, by [row, figure]."""
    benchmarks, benchmark_of = _labels(table.role.get("benchmark"), len(node_of))
    keys: list[str] = []
    key_of = np.empty((len(node_of), len(table.figures)), dtype=np.intp)
    for number, figures in enumerate(table.figures):
        metrics, metric_of = _labels(figures.metric, len(node_of))
        combined = (metric_of * len(benchmarks) + benchmark_of) * len(devices) + device_of
        _, first_rows, codes = np.unique(combined, return_index=True, return_inverse=True)
        key_of[:, number] = codes + len(keys)
        # Sample numbers follow the benchmark's name, so a repeated metric without one serves as its own benchmark.
        metrics = list(map(_as_key, metrics))
        nameless = not all("/" in metric for metric in metrics if metric)
        cells = (codes * (node_of.max(initial=0) + 1) + node_of)[np.isfinite(figures.numbers)[figures.column.codes]]
        repeated = nameless and len(np.unique(cells)) < len(cells)
        for row in first_rows.tolist():
            spelt = "/".join(filter(None, [benchmarks[benchmark_of[row]], metrics[metric_of[row]] or "value"]))
            benchmark, _, metric = spelt.rpartition("/")
            benchmark = benchmark or (metric if repeated else "")
            prefix, rank = devices[device_of[row]]
            keys.append(f"{benchmark}{'/' * bool(benchmark)}{prefix}{metric}{'' if rank is None else f':{rank}'}")
    return keys, key_of


def _attributes(
    node: str, name: str, texts: list[str], codes: Indices, devices: list[tuple[str, int | None]], device_of: Indices
) -> Iterator[Attribute]:
    """One attribute for the node if all its rows agree, else one for each device whose rows agree."""
    stated = {texts[code] for code in np.unique(codes).tolist()} - {""}
    if len(stated) == 1 and name not in ("uuid", "serial", "pci_address"):
        yield Attribute(node, name, stated.pop())
        return
    for device in np.unique(device_of).tolist():
        prefix, rank = devices[device]
        stated = {texts[code] for code in np.unique(codes[device_of == device]).tolist()} - {""}
        if len(stated) == 1:
            key = parse_key(prefix)
            place = (key.device, key.device_kind) if rank is None else (rank, ranked_device_kind(""))
            yield Attribute(node, name, stated.pop(), *place)


def _row_findings(
    table: _Table, node: str, rows: Indices, values: Floats, keys: list[str], key_of: Indices
) -> Iterator[Finding]:
    def finding(check: str, severity: Severity, row: int, what: str) -> Finding:
        message = f"{table.file.name}, row {row + 1} below the header: {what}"
        action = "Correct the table, or repeat the benchmark."
        return Finding(node=node, check=check, severity=severity, message=message, action=action)

    for index, number in np.argwhere(np.isinf(values))[:1].tolist():
        column, row = table.figures[number].column, int(rows[index])
        cell = str(column.cells[column.codes[row]])[:80]
        yield finding("evidence", "unknown", row, f"{cell!r} in column {column.name.strip()} is not a number")
    if status := table.role.get("status"):
        failed = [code for code in np.unique(status.codes[rows]) if _FAILED.fullmatch(str(status.cells[code]).strip())]
        is_long = table.figures and table.role.keys() & {"benchmark", "metric"}
        first_rows: dict[tuple[str | None, str | None, int | None], int] = {}
        for row in rows[np.isin(status.codes[rows], failed)].tolist():
            # A row that names its benchmark fails only that one, so that a run of another cannot clear the failure.
            key = parse_key(keys[key_of[row, 0]] if is_long else "")
            first_rows.setdefault((key.benchmark or None, key.device_kind, key.device), row)
        for (benchmark, kind, device), row in first_rows.items():
            failure = finding("benchmark", "fail", row, f"its status is {str(status.cells[status.codes[row]]).strip()}")
            yield replace(failure, benchmark=benchmark, device_kind=kind, device=device)
