"""What `fleetvet cache` prints."""

import json
from dataclasses import asdict
from math import log2

from fleetvet.cache import Counters, Geometry
from fleetvet.cache.geometry import ASSUMED_TLB, format_bytes
from fleetvet.cache.sweeps import Reduction, Sweep
from fleetvet.cli.text import print_table

_LONGEST_BAR = 24


def print_counters(title: str, geometry: Geometry, counters: Counters) -> None:
    misses = (counters.tlb_misses, *counters.level_misses)
    accesses = (counters.accesses, counters.accesses, *counters.level_misses[:-1])
    table = [
        [name, shape, f"{lookups:,}", f"{missed:,}", f"{missed / lookups:.2%}" if lookups else "-"]
        for (name, shape), lookups, missed in zip(_describe(geometry), accesses, misses, strict=True)
    ]
    print_table(title, ["", "geometry", "accesses", "misses", "miss rate"], table, left=["", "geometry"])


def print_probe(geometry: Geometry, sweeps: list[Sweep], reductions: list[Reduction]) -> None:
    for sweep in sweeps:
        _print_sweep(sweep)
    _print_reductions(reductions, sweeps[0].structures)
    print_table("The model's geometry", ["", "geometry"], _describe(geometry), left=["", "geometry"])
    steps = [
        [
            "L1 size" if sweep.unit == "bytes" else sweep.name,
            _amount(sweep, sweep.model_step()),
            _amount(sweep, sweep.measured_step()),
            "agrees" if sweep.agrees() else "differs",
        ]
        for sweep in sweeps
    ]
    print_table("Steps: the most that fits", ["", "model", "measured", ""], steps, left=[""])
    if geometry.tlb is ASSUMED_TLB and not sweeps[-1].agrees():
        print("The model's TLB is only assumed, as Linux does not tell it. A --geometry file can give the real one.")
    print("Timings are noisy. Past L1 the steps are ramps: hold those against nodes of the same kind, not the model.")


def _describe(geometry: Geometry) -> list[tuple[str, str]]:
    tlb = f"{geometry.tlb.entries} entries, {geometry.tlb.ways} ways, {format_bytes(geometry.page_size)} pages"
    return [
        ("TLB", f"{tlb} (entries and ways assumed)" if geometry.tlb is ASSUMED_TLB else tlb),
        *(
            (f"L{number}", f"{format_bytes(level.size)}, {level.ways} ways, {format_bytes(level.line)} lines")
            for number, level in enumerate(geometry.levels, 1)
        ),
    ]


def _amount(sweep: Sweep, amount: int | None) -> str:
    if amount is None:
        return "no step"
    return format_bytes(amount) if sweep.unit == "bytes" else str(amount)


def _print_sweep(sweep: Sweep) -> None:
    """The last column plots the latency, on a logarithmic scale."""
    shown, latencies = len(sweep.structures), [point.latency_ns for point in sweep.points]
    lowest, doublings = min(latencies), max(log2(max(latencies) / min(latencies)), 1)
    steps = {name: sweep.model_step(index) for index, name in enumerate(sweep.structures)}
    table = []
    for amount, latency, misses in sweep.points:
        bar = "#" * (1 + round(_LONGEST_BAR * log2(latency / lowest) / doublings))
        marks = "".join(f" < model {name}" for name, step in steps.items() if step == amount)
        rates = (f"{rate:.0%}" for rate in misses[:shown])
        table.append([_amount(sweep, amount), f"{latency:.2f}", *rates, bar + marks])
    columns = [sweep.unit, "ns per load", *(f"model: {name} misses" for name in sweep.structures), "latency"]
    print_table(sweep.name, columns, table, left=["latency"])


def _print_reductions(reductions: list[Reduction], levels: tuple[str, ...]) -> None:
    table = [
        [
            f"{run.rows:,} x {run.columns:,}",
            str(run.dim),
            f"{run.gb_per_s:.1f}",
            *(f"{count:,}" for count in (run.model.tlb_misses, *run.model.level_misses)),
        ]
        for run in reductions
    ]
    print_table("Reductions", ["matrix", "dim", "GB/s", *(f"model: {name} misses" for name in ("TLB", *levels))], table)


def print_probe_json(geometry: Geometry, sweeps: list[Sweep], reductions: list[Reduction]) -> None:
    document = {
        "geometry": asdict(geometry),
        "sweeps": [
            {
                "name": sweep.name,
                "unit": sweep.unit,
                "model_step": sweep.model_step(),
                "measured_step": sweep.measured_step(),
                "agrees": sweep.agrees(),
                "points": [point._asdict() for point in sweep.points],
            }
            for sweep in sweeps
        ],
        "reductions": [run._asdict() | {"model": asdict(run.model)} for run in reductions],
    }
    print(json.dumps(document, indent=1))
