"""What `fleetvet cache` prints."""

import json
import sys
from dataclasses import asdict
from math import log2

from fleetvet.cache import Counters, Geometry
from fleetvet.cache.geometry import ASSUMED_TLB, format_bytes
from fleetvet.cache.sweeps import Reduction, Sweep
from fleetvet.cli.text import print_table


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
    shown = len(sweep.structures)
    table = [
        [_amount(sweep, point.amount), f"{point.latency_ns:.2f}", *(f"{rate:.0%}" for rate in point.misses[:shown])]
        for point in sweep.points
    ]
    print_table(sweep.name, [sweep.unit, "ns per load", *(f"model: {name} misses" for name in sweep.structures)], table)
    # A terminal that is not UTF-8 has no braille dots.
    plot = _plot(sweep).replace("\u2800", " ").encode(sys.stdout.encoding, errors="replace")
    print(plot.decode(sys.stdout.encoding), end="\n\n")


def _plot(sweep: Sweep) -> str:
    """Both axes are logarithmic. An upright line marks each step of the model."""
    import plotille  # type: ignore[import-untyped]

    amounts = [log2(point.amount) for point in sweep.points]
    latencies = [log2(point.latency_ns) for point in sweep.points]
    lowest, highest = min(latencies) - 0.2, max(latencies) + 0.2
    figure = plotille.Figure()
    figure.width, figure.height, figure.with_colors, figure.origin = 60, 12, False, False
    figure.x_label, figure.y_label = sweep.unit, "ns"
    figure.set_x_limits(amounts[0], amounts[-1] + 0.1)
    figure.set_y_limits(lowest, highest)
    figure.x_ticks_fkt = lambda tick, _: _amount(sweep, round(2**tick))
    figure.y_ticks_fkt = lambda tick, _: f"{2**tick:.1f}"
    figure.plot(amounts, latencies)
    for index, name in enumerate(sweep.structures):
        if step := sweep.model_step(index):
            figure.plot([log2(step)] * 2, [lowest, highest])
            figure.text([log2(step)], [highest - (highest - lowest) / 24], [f"model {name}"])
    return str(figure.show())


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
