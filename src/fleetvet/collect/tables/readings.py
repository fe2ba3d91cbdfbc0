"""What a sheet says about each node. It is long (a `metric` and a `value` column) or has a column per metric."""

import math
import re
import time
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from fleetvet.collect.dating import LARGEST_ZONE
from fleetvet.collect.files import File
from fleetvet.collect.nights import number_nights
from fleetvet.collect.outcomes import count_named, is_plain_outcome, outcome_key, outcome_of
from fleetvet.collect.reading import ATTRIBUTE_NAME, Reading
from fleetvet.collect.tables import NODE_COLUMNS, plain
from fleetvet.collect.tables.findings import Figures, Grid, findings_by_row
from fleetvet.collect.tables.outcomes import outcomes_in
from fleetvet.collect.tables.sheets import Column, Sheet, durations_in, numbers_in
from fleetvet.collect.tables.times import RowTimes, take_times
from fleetvet.model.keys import check_keys, parse_key, ranked_device_kind
from fleetvet.records import Attribute
from fleetvet.support.arrays import Flags, Floats, Indices, numbering, numbers_of
from fleetvet.support.dates import DAY
from fleetvet.support.limits import METRICS, NODES

_ROLES = {
    "node": NODE_COLUMNS,
    "device": ("device", "device_id", "gpu", "gpu_id", "gpu_index", "rank"),
    "benchmark": ("benchmark", "test", "test_name", "benchmark_name"),
    "metric": ("metric", "metric_name"),
    "value": ("value",),
}
_BOOKKEEPING = re.compile(
    r"|sample|run|run_id|repeat|rep|trial|iteration|index|unnamed:.*|date|datetime|timestamp|units?"
)
_SAME_ATTRIBUTE = {"driver_version": "driver", "firmware_version": "firmware", "torch_version": "torch"}
_DEVICE = re.compile(r"(?:(gpu|cuda|card)|(nic|ib|mlx5|nvme))?[ _:]?([0-9]{1,4})(?:\.0)?", re.IGNORECASE)
_DURATION = re.compile(r"elapsed|wall|duration|took|real|(run|step|epoch|total|train|test|exec)[a-z]*_?time")
# The slash of a unit, as in tokens/s/GPU and ms/step.
_PER_SECOND = re.compile(r"/(?=s(ec)?[)\]]?\Z)")
_PER = re.compile(
    r"(?<=[a-z]) ?/ ?(?=(s|sec|second)([)\]/ ]|\Z))|(?<=s)/(?=(min|minute|h|hr|hour|day)[)\]]?\Z)"
    r"|(?:(?<=[^a-z]s)|(?<=\As)|(?<=[^a-z][mnuµ]s)|(?<=\A[mnuµ]s)|(?<=sec)|(?<=seconds))"
    r"/(?=(it|iter|iteration|step|batch|token|epoch|op|sample|image|gpu|node)[)\]]?\Z)",
    re.IGNORECASE,
)
_WITH_UNIT = re.compile(r"[0-9.,]+ ?(%|[kmgt]i?b(/s|ps)|[mnu]?s|[gt]flops?(/s)?)", re.IGNORECASE)
_TOTALS = {"total", "totals", "grand total", "sum", "average", "mean"}


@dataclass(frozen=True)
class _Table:
    role: dict[str, Column]
    nodes: list[str]
    node_of: Indices
    figures: list[Figures]
    facts: list[Column]
    times: RowTimes | None


class _Night(NamedTuple):
    """One node's rows of one night, or all its rows in a table without dates."""

    node: str
    rows: Indices
    at: float | None


def read_sheet(file: File, sheet: Sheet, as_of: float) -> Iterator[Reading]:
    table = _classify_columns(file, sheet)
    rows = len(table.node_of)
    if not rows:
        return
    seconds = _seconds(table, file)
    # Rows after `as_of` or in the future are a series of their own, so that they replace no other row.
    series_of = night_of = table.node_of
    if table.times:
        series_of = 2 * table.node_of + (seconds > min(as_of, time.time() + LARGEST_ZONE))
        night_of = number_nights(seconds, series_of)
    named = np.array(list(map(bool, table.nodes)))[table.node_of]
    METRICS.check(np.bincount(night_of if named.all() else night_of[named]).max(initial=0) * len(table.figures))
    devices, device_of = _devices(table.role.get("device"), rows)
    values = np.empty((len(table.figures), rows))
    for figures, own_values in zip(table.figures, values, strict=True):
        own_values[:] = figures.numbers[figures.column.codes]
    grid = Grid(table.figures, np.ascontiguousarray(values.T), *_keys(table, devices, device_of, night_of))
    measured = np.isfinite(grid.values)
    if (nameless := ~named & measured[:, [not figures.outcomes for figures in table.figures]].any(axis=1)).any():
        raise ValueError(f"row {nameless.argmax() + 1} below the header has a figure but no node")
    counted = measured | _gaps(grid, measured, seconds) if table.times else measured
    nights = list(
        _nights(table, night_of, series_of, seconds, np.where(counted, grid.key_of, -1) if table.times else grid.key_of)
    )
    findings_in = findings_by_row(file, grid, table.times)
    facts = [(_SAME_ATTRIBUTE.get(plain(col.name), plain(col.name)), col.texts(), col.codes) for col in table.facts]
    is_outcome = np.array([bool(figures.outcomes) for figures in table.figures], dtype=bool)
    layouts: dict[bytes, tuple[str, ...]] = {}
    for node, own, at in nights:
        cells = counted[own]
        codes, numbers = grid.key_of[own][cells], np.where(measured[own], grid.values[own], np.nan)[cells]
        if is_outcome.any():
            codes, numbers = _with_worst_outcomes(codes, numbers, np.broadcast_to(is_outcome, cells.shape)[cells])
        if (layout := layouts.get(codes.tobytes())) is None:
            layout = layouts[codes.tobytes()] = tuple(map(grid.keys.__getitem__, codes.tolist()))
        attributes = [
            attribute
            for name, texts, fact_of in facts
            for attribute in _attributes(node, name, texts, fact_of[own], devices, device_of[own])
        ]
        yield Reading(file, node, layout, numbers, findings_in(node, own), attributes, measured_at=at)


def _seconds(table: _Table, file: File) -> Floats:
    """Each row's time. A row without a date joins its node's newest night, so that what it shows is not lost."""
    if not table.times:
        return np.broadcast_to(0.0, len(table.node_of))
    seconds, newest = table.times.seconds, np.zeros(len(table.nodes))
    is_past = seconds <= time.time() + LARGEST_ZONE
    np.maximum.at(newest, table.node_of[is_past], seconds[is_past])
    return np.where(np.isfinite(seconds), seconds, np.where(newest, newest, file.modified_at())[table.node_of])


def _gaps(grid: Grid, measured: Flags, seconds: Floats) -> Flags:
    """The blank cells of what other rows measured on that day. No older night may fill them."""
    if measured.all():
        return ~measured
    day_and_key = (seconds // DAY).astype(np.int64)[:, None] * len(grid.keys) + grid.key_of
    return ~measured & np.isin(day_and_key, day_and_key[measured])


def _nights(table: _Table, night_of: Indices, series_of: Indices, seconds: Floats, key_of: Indices) -> Iterator[_Night]:
    """Each node's newest night, and the older ones that have a key which no newer one has. -1 is no key."""
    order = np.argsort(night_of, kind="stable")
    if table.times:
        series_and_key = series_of[order, None] * (key_of.max(initial=0) + 2) + key_of[order] + 1
        firsts = np.unique(series_and_key, return_index=True)[1]
        needed = order[firsts[key_of[order].ravel()[firsts] >= 0] // key_of.shape[1]]
        newest = order[np.unique(series_of[order], return_index=True)[1]]
        order = order[np.isin(night_of[order], night_of[np.concatenate([needed, newest])])]
    sizes = np.bincount(night_of[order] if table.times else night_of)
    for rows in np.split(order, np.cumsum(sizes[sizes > 0])[:-1]):
        node = table.nodes[table.node_of[rows[0]]]
        if node and node.lower() not in _TOTALS and plain(node) not in NODE_COLUMNS:  # or the header, after `cat *.csv`
            yield _Night(node, rows, float(seconds[rows].max()) if table.times else None)


def _with_worst_outcomes(codes: Indices, numbers: Floats, is_outcome: Flags) -> tuple[Indices, Floats]:
    """One value for each key of an outcome, which all the rows of a benchmark repeat."""
    places = np.flatnonzero(is_outcome)[np.argsort(numbers[is_outcome], kind="stable")]
    kept = np.concatenate([np.flatnonzero(~is_outcome), places[np.unique(codes[places], return_index=True)[1]]])
    return codes[kept], numbers[kept]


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
        if name == "gpu" and not any(map(_DEVICE.fullmatch, by_name[name].texts())):  # it holds the model
            continue
        if name and not (name == "test" and any(map(is_plain_outcome, by_name[name].texts()))):
            role[purpose] = by_name.pop(name)
    if "metric" in role and "value" not in role:
        raise ValueError("it has a metric column but none named value")
    nodes, node_of = _labels(role.get("node"), len(sheet.columns[0].codes), file.node)
    NODES.check(len(nodes))
    if (first := sheet.columns[0]) is not role.get("node") and "node" in role:  # a row of totals is named in it
        is_total = np.array([text.lower() in _TOTALS for text in first.texts()], dtype=bool)[first.codes]
        node_of = np.where(is_total & (np.array(nodes, dtype=object) == "")[node_of], len(nodes), node_of)
        nodes.append("total")
    times = take_times(by_name, node_of, file.modified_at())
    figures, facts = [], []
    if "value" in role:
        figures.append(_figures(role["value"], numbers_in(role["value"], sheet.semicolons), role.get("metric")))
    for name, column in by_name.items():
        if _BOOKKEEPING.fullmatch(name):
            continue
        is_fact = "/" not in name and ATTRIBUTE_NAME.fullmatch(name)
        if not is_fact and (outcomes := outcomes_in(column)):
            metric = Column(name, [outcome_key(column.name)], np.zeros_like(column.codes))
            figures.append(Figures(column, outcomes.numbers, metric, outcomes.of_cell))
            continue
        if is_fact or ("metric" in role and not count_named(name)):
            facts.append(column)
            continue
        numbers = numbers_in(column, sheet.semicolons)
        if _DURATION.search(name) and np.isinf(numbers).any():
            numbers = np.where(np.isinf(numbers), durations_in(column), numbers)
        if "/" not in name and _is_text(column, numbers):
            facts.append(column)
        else:
            figures.append(_figures(column, numbers, None))
    # In a list of nodes and their attributes, a date is not that of a test.
    is_dated = times and any(np.isfinite(one.numbers).any() for one in figures)
    return _Table(role, nodes, node_of, figures, facts, times if is_dated else None)


def _is_text(column: Column, numbers: Floats) -> bool:
    """True if mostly text without units. Taking a column of figures for text would hide its errors or units."""
    mostly = np.isinf(numbers)[column.codes].sum() > 4 * np.isfinite(numbers)[column.codes].sum()
    return bool(mostly) and not any(map(_WITH_UNIT.fullmatch, column.texts()))


def _as_key(name: str) -> str:
    """A unit's slash is not the one between benchmark and metric: "Copy (GB/s)" becomes "Copy_GB_s"."""
    return re.sub(r"[\s(\[]+", "_", _PER.sub("_per_", _PER_SECOND.sub("_", name))).rstrip(")]")


def _figures(column: Column, numbers: Floats, metric: Column | None) -> Figures:
    name = column.name.strip()
    # Rules match BENCHMARK/METRIC case-sensitively, so keep its case unless that is only the header's style.
    if "/" not in _as_key(name) or name in (name.upper(), name.title(), name.capitalize()):
        name = name.lower()
    if metric and np.isinf(numbers).any():  # the value of a metric such as `status` is a word
        words = [
            outcome_of(text, "outcome") if np.isinf(one) else ""
            for text, one in zip(column.texts(), numbers, strict=True)
        ]
        numbers = np.where(np.array(words) == "pass", 1.0, numbers)
    return Figures(column, numbers, metric or Column(name, [name], np.zeros_like(column.codes)))


def _labels(column: Column | None, rows: int, otherwise: str = "") -> tuple[list[str], Indices]:
    """The distinct texts, and each row's index into them. Cells that differ only in spacing count as one."""
    if column is None:
        return [otherwise], np.broadcast_to(np.intp(0), rows)
    code_of = numbering()
    codes = numbers_of(column.texts(), code_of)
    return list(code_of), column.codes if len(code_of) == len(codes) else codes[column.codes]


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
    table: _Table, devices: list[tuple[str, int | None]], device_of: Indices, night_of: Indices
) -> tuple[list[str], Indices]:
    """The distinct keys, and each cell's index into them, by [row, figure]."""
    benchmarks, benchmark_of = _labels(table.role.get("benchmark"), len(night_of))
    code_of, nights = numbering(), int(night_of.max(initial=0)) + 1
    key_of = np.empty((len(table.figures), len(night_of)), dtype=np.int32)
    for number, figures in enumerate(table.figures):
        metrics, metric_of = _labels(figures.metric, len(night_of))
        metrics = list(map(_as_key, metrics))
        # Beside a metric column, an outcome or a count belongs to that metric's benchmark.
        if number and "metric" in table.role:
            tested, metric_of = _labels(table.role["metric"], len(night_of))
            owners = (_as_key(name).rpartition("/") for name in tested)
            metrics = [f"{folder}/{metrics[0]}" if folder else f"{name}_{metrics[0]}" for folder, _, name in owners]
        shape = len(metrics), len(benchmarks), len(devices)
        combined = metric_of if shape[1:] == (1, 1) else (metric_of * shape[1] + benchmark_of) * shape[2] + device_of
        present, codes = _distinct(combined, math.prod(shape))
        # Sample numbers follow the benchmark's name, so a repeated metric without one serves as its own benchmark.
        repeated = False
        if not figures.outcomes and not all("/" in metric for metric in metrics if metric):
            cells = (codes * nights + night_of)[np.isfinite(figures.numbers)[figures.column.codes]]
            repeated = len(_distinct(cells, len(present) * nights)[0]) < len(cells)
        keys = []
        for of_metric, of_benchmark, of_device in np.transpose(np.unravel_index(present, shape)).tolist():
            spelt = "/".join(filter(None, [benchmarks[of_benchmark], metrics[of_metric] or "value"]))
            benchmark, _, metric = spelt.rpartition("/")
            benchmark = benchmark or (metric if repeated else "")
            prefix, rank = devices[of_device]
            keys.append(f"{benchmark}{'/' * bool(benchmark)}{prefix}{metric}{'' if rank is None else f':{rank}'}")
        key_of[number] = numbers_of(keys, code_of).astype(np.int32)[codes]
    return list(code_of), np.ascontiguousarray(key_of.T)


def _distinct(numbers: Indices, below: int) -> tuple[Indices, Indices]:
    """The distinct numbers in order, and each number's index into them. Counting is quicker than sorting."""
    if below > 4 * len(numbers):
        return np.unique(numbers, return_inverse=True)
    is_present = np.bincount(numbers, minlength=below) > 0
    return np.flatnonzero(is_present), numbers if is_present.all() else (is_present.cumsum() - 1)[numbers]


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
