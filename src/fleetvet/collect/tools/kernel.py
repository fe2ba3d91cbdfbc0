"""The kernel's log, from dmesg, journalctl or syslog: the GPUs' errors since the last boot or repair."""

import re
from collections.abc import Iterator
from datetime import datetime

from fleetvet.collect.tools.parsed import Parsed
from fleetvet.collect.tools.text import clean, quote
from fleetvet.collect.tools.xids import RESEAT, RESET, Meaning, meaning_of
from fleetvet.model.faults import FROM_BOOT
from fleetvet.model.keys import KERNEL_LOG
from fleetvet.records import counted

_PCI_ADDRESS = re.compile(r"[0-9a-f]{4}:[0-9a-f]{2}:[0-9a-f]{2}", re.IGNORECASE)
_BOOTS = ("Linux version ", "-- Boot ", "-- Reboot --")
_EARLY_UPTIME = re.compile(r"\s*\[ *\d{1,2}\.\d+\]")  # under 100 s, before any job has run
_SOURCES = ("NVRM", "SXid", "amdgpu")
_XID = re.compile(r"NVRM: Xid \([^)]{0,80}\): (\d+)(.*)")
_ISO_TIME = re.compile(r"\d{4}-\d\d-\d\dT[\d:.,]+(?:Z|[+-][\d:]+)")
_OTHER_ERRORS = [
    (r"fallen off the bus", "xid_79", meaning_of(79, "")),
    (r"RmInitAdapter failed", "init", Meaning("fail", "the driver could not start the GPU", RESEAT)),
    (
        r"SXid .{0,300}, Fatal",
        "sxid_fatal",
        Meaning("fail", "a fatal NVSwitch error", "Drain the node and power-cycle it."),
    ),
    (r"SXid .{0,300}, Non-fatal", "sxid", Meaning("warn", "an NVSwitch error", "Have it tested if the error returns.")),
    (
        r"amdgpu.{0,300} [1-9]\d* (new )?uncorrectable hardware error",
        "ras",
        Meaning("fail", "uncorrectable errors", RESET),
    ),
    (r"amdgpu.{0,300}GPU reset begin", "reset", Meaning("warn", "the driver reset the GPU", "Have the GPU tested.")),
]


def lines_that_matter(text: str) -> Iterator[str]:
    """The line that starts the last boot, and the GPU drivers' lines since."""
    if (boot := max(map(text.rfind, _BOOTS))) >= 0:
        text = text[boot:]
        yield text[:200].partition("\n")[0]
    if any(source in text for source in _SOURCES):
        yield from (line for line in text.splitlines() if "NVRM" in line or "SXid" in line or "amdgpu" in line)


def parse(text: str, since: float | None) -> list[Parsed]:
    run = Parsed(KERNEL_LOG, KERNEL_LOG)
    errors: dict[tuple[str, str, Meaning], list[str]] = {}
    from_boot = any(mark in text for mark in _BOOTS) or bool(_EARLY_UPTIME.match(text))
    for line in lines_that_matter(text):
        if (error := _error_in(line)) and _is_before(line, since):
            from_boot = False  # leaving the error out must not look like a reboot
        elif error:
            address = found[0].lower() if (found := _PCI_ADDRESS.search(line)) else ""
            errors.setdefault((address, *error), []).append(line)
    for (address, name, meaning), lines in errors.items():
        label = f"Xid {name[4:]}" if name.startswith("xid_") else "an error"
        line = quote(clean(lines[0][min(lines[0].find(word) for word in _SOURCES if word in lines[0]) :]))
        where = f" at PCI {address}" if address else ""
        message = f"{label}{where}, {meaning.what} ({counted(len(lines), 'time')}): {line}"
        about = {"metric": f"{KERNEL_LOG}/{name}", "value": len(lines), "pci_address": address or None}
        run.find("health", meaning.severity, message, meaning.action, None, **about)
    run.measure("error_count", sum(map(len, errors.values())))
    if from_boot:
        run.measure(FROM_BOOT, 1)
    if re.search(r"NVRM: X(i(d( (\([^)\n]*(\):? ?\d*)?)?)?)?)?\Z", text[-100:]):
        run.lacks("the end of an Xid error", text)
    return [run]


def _error_in(line: str) -> tuple[str, Meaning] | None:
    if xid := _XID.search(line):
        return f"xid_{xid[1]}", meaning_of(int(xid[1]), xid[2])
    return next(((name, meaning) for pattern, name, meaning in _OTHER_ERRORS if re.search(pattern, line)), None)


def _is_before(line: str, since: float | None) -> bool:
    """True if the line is older than `since`. One without a date and zone is not, since it may be new."""
    stamp = _ISO_TIME.match(line)
    return since is not None and stamp is not None and datetime.fromisoformat(stamp[0]).timestamp() < since
