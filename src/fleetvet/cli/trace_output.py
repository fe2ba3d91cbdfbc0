"""What `fleetvet trace` prints."""

import json
from collections.abc import Iterator
from os.path import commonpath
from pathlib import Path

from fleetvet.cli.text import print_table, printable
from fleetvet.trace.breakdown import FIGURES
from fleetvet.trace.parse import Device
from fleetvet.trace.straggler import Job

_LONGEST_NAME = 90


def print_json(devices: list[Device], jobs: list[Job]) -> None:
    judged = {member: False for job in jobs if not job.undecided for member in job.ranks}
    judged |= {straggler.breakdown: True for job in jobs for straggler in job.stragglers}
    rows = [
        {
            "file": device.breakdown.file,
            "rank": device.breakdown.rank or 0,  # as torch.distributed counts a process that is on its own
            "world_size": device.breakdown.world_size,
            "device": device.breakdown.device,
            "events": device.events,
            **device.breakdown.figures(),
            "straggler": judged.get(device.breakdown),
            "top_kernels": [kernel._asdict() for kernel in device.top_kernels],
        }
        for device in devices
    ]
    print(json.dumps(rows, indent=1))


def print_text(devices: list[Device], jobs: list[Job]) -> None:
    paths = [Path(device.breakdown.file).absolute() for device in devices]
    folder = commonpath([path.parent for path in paths])
    times, kernels = [], []
    for device, path in zip(devices, paths, strict=True):
        member = device.breakdown
        labels = [str(path.relative_to(folder)), "-" if member.rank is None else str(member.rank), str(member.device)]
        times.append([*labels, *map(_milliseconds, member.figures().values())])
        for kernel in device.top_kernels:
            name = kernel.name if len(kernel.name) <= _LONGEST_NAME else kernel.name[: _LONGEST_NAME - 3] + "..."
            kernels.append([*labels, _milliseconds(kernel.total_ns), f"{kernel.calls:,}", kernel.kind, name])
            labels = ["", "", ""]
    labels, left = ["file", "rank", "device"], ["file", "kind", "kernel"]
    # The kernels come first, so that the breakdown and the straggler of a large job stay on the screen.
    if kernels:
        print_table("Top kernels", [*labels, "ms", "calls", "kind", "kernel"], kernels, left)
    figures = [name.removesuffix("_ns").replace("_", " ") for name in FIGURES]
    print_table("Device time in ms", [*labels, *figures], times, left)
    print(*map(printable, _conclusions(devices, jobs)), sep="\n")


def _conclusions(devices: list[Device], jobs: list[Job]) -> Iterator[str]:
    for job in jobs:
        ranks = job.describe() + (f" (the job of {job.ranks[0].file})" if len(jobs) > 1 else "")
        if job.undecided:
            yield f"Cannot look for a straggler in {ranks}: {job.undecided}."
        elif not job.stragglers:
            yield f"No straggler among {ranks}."
        for straggler in job.stragglers:
            yield f"Straggler among {ranks}: {straggler.describe()}. Its trace is {straggler.breakdown.file}."
    for file in dict.fromkeys(device.breakdown.file for device in devices if device.breakdown.rank is None):
        yield f"{file} tells no rank, so it is compared with no other; a name such as rank3.json would give it one."


def _milliseconds(nanoseconds: int) -> str:
    return "<0.001" if 0 < nanoseconds < 500 else f"{nanoseconds / 1e6:,.3f}"
