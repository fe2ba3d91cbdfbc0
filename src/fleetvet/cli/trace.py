"""`fleetvet trace`: break down the device time in profiler traces, and find the straggler."""

import sys
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from fleetvet.cli.text import printable
from fleetvet.support.errors import cause_of
from fleetvet.trace import NO_DEVICE_EVENTS

if TYPE_CHECKING:
    from fleetvet.trace.parse import Device, Trace


def trace(
    files: Annotated[list[Path], typer.Argument(help="PyTorch profiler traces, plain or gzipped.")],
    as_json: Annotated[bool, typer.Option("--json", help="Print an object per file and device.")] = False,
    top: Annotated[int, typer.Option(min=0, help="How many kernels to list for each device.")] = 5,
) -> None:
    """Where the device time of profiler traces went. It also names the rank that the others wait for.

    Exit status: 0 when every file gave figures, 1 when some did, 2 when none did.
    """
    from fleetvet.cli.trace_output import print_json, print_text  # also loads the parser before the workers fork
    from fleetvet.support.parallel import compute
    from fleetvet.trace.straggler import find_jobs

    files = list(dict.fromkeys(files))
    read = partial(_read, top=top)
    results = compute(read, files, processes=True) if len(files) > 1 else [read(files[0])]
    devices: list[Device] = []
    for file, result in zip(files, results, strict=True):
        for message in [result] if isinstance(result, str) else result.caveats:
            print(printable(f"fleetvet: {file}: {message}"), file=sys.stderr)
        devices += () if isinstance(result, str) else result.devices
    if not devices:
        raise typer.Exit(2)
    show = print_json if as_json else print_text
    show(devices, find_jobs(device.breakdown for device in devices))
    if any(isinstance(result, str) for result in results):
        raise typer.Exit(1)


def _read(file: Path, top: int) -> "Trace | str":
    """The trace, or why it gives no figures."""
    from fleetvet.trace.parse import read_trace

    try:
        with file.open("rb") as stream:
            result = read_trace(stream, str(file), top)
    except (OSError, ValueError) as error:
        return cause_of(error)
    return result if result.devices else NO_DEVICE_EVENTS
