"""fio --output-format=json. Bandwidths become GB/s, and latencies microseconds."""

import errno
import os
import re
from typing import Any

from fleetvet.collect.tools.parsed import RUN_AGAIN, Parsed
from fleetvet.collect.tools.text import json_objects, line_with, slug

TOOL = "fio"
# An I/O error, a failed verification, a medium error and a lost device. Any other error may be the job's set-up.
_OF_THE_DISK = (errno.EIO, errno.EILSEQ, errno.ENODATA, errno.ENXIO, errno.ENODEV)


def parse(text: str, _name: str) -> list[Parsed]:
    return [_read_report(report, text) for report in json_objects(text, r'\{\s*"fio version"')]


def _read_report(report: dict[str, Any], text: str) -> Parsed:
    run = Parsed(TOOL, "", measured_at=float(report.get("timestamp", 0)) or None)
    for job in report.get("jobs") or report.get("client_stats") or ():
        options = report.get("global options", {}) | job.get("job options", {})
        disks = re.findall(r"/dev/nvme(\d{1,4})", options.get("filename", ""))
        disk = int(disks[0]) if len(disks) == 1 else None
        run.benchmark, measured = f"{TOOL}:{slug(job['jobname'])}", len(run.keys)
        place: dict[str, Any] = {"device": disk, "device_kind": None if disk is None else "disk"}
        if code := int(job.get("error", 0)):
            cause = line_with(text, "err=") or os.strerror(code)
            message = f"fio's job {job['jobname']} ended with error {code}: {cause}"
            if code not in _OF_THE_DISK:
                run.find("benchmark", "unknown", message, RUN_AGAIN, **place)
            else:
                run.find("benchmark", "fail", message, "Check the disk's health, and replace it.", **place)
            continue
        for direction in ("read", "write", "trim", "mixed"):
            if job.get(direction, {}).get("io_bytes"):
                _measure(run, direction if disk is None else f"nvme{disk}_{direction}", job[direction])
        if len(run.keys) == measured:
            run.find("evidence", "unknown", f"fio's job {job['jobname']} moved no data", RUN_AGAIN, **place)
    if not run.keys and not run.findings:
        run.break_off("has no job", "unreadable")
    elif not run.findings and (line := line_with(text, "terminating on signal", ", err=")):
        run.break_off(f"was broken off: {line}")
    return run


def _measure(run: Parsed, stem: str, figures: dict[str, Any]) -> None:
    run.measure(f"{stem}_iops", float(figures["iops"]))
    run.measure(f"{stem}_bw", figures.get("bw_bytes", figures["bw"] * 1024) / 1e9)
    suffix, scale = ("_ns", 1e-3) if "lat_ns" in figures else ("", 1.0)  # microseconds before fio 3
    total, completion = figures.get(f"lat{suffix}", {}), figures.get(f"clat{suffix}", {})
    if mean := total.get("mean"):
        run.measure(f"{stem}_lat", mean * scale)
    if tail := (total.get("percentile") or completion.get("percentile") or {}).get("99.000000"):
        run.measure(f"{stem}_lat_p99", tail * scale)
