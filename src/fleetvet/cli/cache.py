"""`fleetvet cache`: simulate cache and TLB misses, and compare this machine with the model."""

from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import typer

from fleetvet.cli.options import AsJson
from fleetvet.cli.text import print_json
from fleetvet.support.errors import as_input_error

app = typer.Typer(no_args_is_help=True, help="The cache and TLB model, and this machine held against it.")

GeometryFile = Annotated[
    Path | None, typer.Option("--geometry", help="A YAML file of the caches and the TLB. Default: this machine's.")
]


@app.command()
def reduce(
    rows: Annotated[int, typer.Argument(min=1, help="Of the matrix.")],
    columns: Annotated[int, typer.Argument(min=1, help="Of the matrix, which is stored row after row.")],
    dim: Annotated[int, typer.Option(min=0, max=1, help="The dimension that is summed away: 0 adds up the rows.")],
    geometry_file: GeometryFile = None,
    as_json: AsJson = False,
) -> None:
    """Count the misses in the sum of a ROWS x COLUMNS float32 matrix."""
    from fleetvet.cache import host_geometry, read_geometry, reduction, simulate
    from fleetvet.cli.cache_output import print_counters

    geometry = read_geometry(geometry_file) if geometry_file else host_geometry()
    with as_input_error(f"a matrix of {rows} x {columns}"):
        counters = simulate(geometry, reduction(rows, columns, dim, geometry.page_size))
    if as_json:
        print_json(asdict(counters))
    else:
        print_counters(f"Sum of {rows:,} x {columns:,} float32 over dim {dim}", geometry, counters)


@app.command()
def probe(
    geometry_file: GeometryFile = None,
    largest_mib: Annotated[int, typer.Option(min=1, max=512, help="The largest chase and matrix, in MiB.")] = 256,
    as_json: AsJson = False,
) -> None:
    """Hold this host against the model. It times pointer chases and the two reductions."""
    from fleetvet.cache import host_geometry, read_geometry
    from fleetvet.cache.sweeps import run_reductions, run_sweeps
    from fleetvet.cli.cache_output import print_probe, print_probe_json

    geometry = read_geometry(geometry_file) if geometry_file else host_geometry()
    with as_input_error(geometry_file or "this machine"):
        sweeps = run_sweeps(geometry, largest_mib << 20)
    show = print_probe_json if as_json else print_probe
    show(geometry, sweeps, run_reductions(geometry, largest_mib << 20))
