"""The kernel's log, from dmesg, journalctl or syslog: the GPUs' errors since the last boot or change."""

import re
from collections.abc import Iterator
from datetime import datetime
from typing import NamedTuple

from fleetvet.collect.tools.parsed import Parsed
from fleetvet.collect.tools.text import clean, quote
from fleetvet.model.faults import FROM_BOOT
from fleetvet.model.keys import KERNEL_LOG
from fleetvet.records import Severity, counted


class Meaning(NamedTuple):
    severity: Severity
    what: str
    action: str


RESET = "Drain the node and reset the GPU; replace it if the error returns."
REPLACE = "Drain the node and replace the GPU."
RESEAT = "Drain the node and power-cycle it; reseat or replace the GPU if the error returns."
_WHEN_IDLE = "Reset the GPU when it is idle; have it tested if the error returns."
_APPLICATION = "Debug the application. Test the GPU only if unrelated jobs cause it too."

# What NVIDIA's Xid errors mean for a node.
_XIDS = {
    13: Meaning("info", "an application's fault in the graphics engine", _APPLICATION),
    31: Meaning("info", "an application's page fault", _APPLICATION),
    43: Meaning("info", "an application's fault that stopped its channel", _APPLICATION),
    45: Meaning("info", "the clean-up after an application was ended", _APPLICATION),
    68: Meaning("info", "an application's fault in the video decoder", _APPLICATION),
    48: Meaning("fail", "a double-bit ECC error", RESET),
    62: Meaning("fail", "a halt of the micro-controller", RESET),
    63: Meaning("warn", "a row of memory marked for remapping", _WHEN_IDLE),
    64: Meaning("fail", "a failure to remap a row of memory", REPLACE),
    74: Meaning("fail", "an NVLink error", RESET),
    79: Meaning("fail", "the GPU has fallen off the bus", RESEAT),
    92: Meaning("warn", "a high rate of single-bit ECC errors", _WHEN_IDLE),
    94: Meaning("warn", "a contained memory error", _WHEN_IDLE),
    95: Meaning("fail", "an uncontained memory error", RESET),
    109: Meaning("warn", "a time-out in a context switch", _WHEN_IDLE),
    110: Meaning("fail", "a security fault", RESEAT),
    119: Meaning("fail", "a time-out of the GPU's system processor", RESET),
    120: Meaning("fail", "an error of the GPU's system processor", RESET),
    140: Meaning("fail", "an unrecovered ECC error", RESET),
    143: Meaning("fail", "a failure to initialise the GPU", RESET),
}
# The other codes by the immediate action in NVIDIA's catalogue: reset the GPU, restart the application, or none.
_NEED_RESET = {46, 136, 155, 156, 158}
_OF_APPLICATIONS = {11, 25, 39, 40, 41, 60, 69, 70, 71, 72, 75, 76, 77, 80, 82, 83, 84, 85, 86, 88, 89, *range(96, 106)}
_HARMLESS = {14, 37, 38, 44, 66, 67, 93, 106, 107, 108, 121, 137, 141, 152, 153, 157, 160, 161}
_NVLINK_5 = range(144, 151)
_RECOVERY_ACTION = 154

_PCI_ADDRESS = re.compile(r"[0-9a-f]{4}:[0-9a-f]{2}:[0-9a-f]{2}", re.IGNORECASE)
_BOOTS = ("Linux version ", "-- Boot ", "-- Reboot --")
_EARLY_UPTIME = re.compile(r"\s*\[ *\d{1,2}\.\d+\]")  # under 100 s, before any job has run
_SOURCES = ("NVRM", "SXid", "amdgpu")
_XID = re.compile(r"NVRM: Xid \([^)]{0,80}\): (\d+)(.*)")
_ISO_TIME = re.compile(r"\d{4}-\d\d-\d\dT[\d:.,]+(?:Z|[+-][\d:]+)")
_OTHER_ERRORS = [
    (r"fallen off the bus", "xid_79", _XIDS[79]),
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
        return f"xid_{xid[1]}", _meaning_of(int(xid[1]), xid[2])
    return next(((name, meaning) for pattern, name, meaning in _OTHER_ERRORS if re.search(pattern, line)), None)


def _meaning_of(code: int, details: str) -> Meaning:
    if code in _NVLINK_5:
        return _XIDS[74] if " Fatal" in details else Meaning("warn", "an NVLink error that was not fatal", _WHEN_IDLE)
    if code == _RECOVERY_ACTION:
        if "None" in details.rpartition(" to ")[2]:
            return Meaning("info", "the driver no longer asks for a recovery", "")
        return Meaning("fail", "the driver asks for a reset or a reboot", RESET)
    if code in _NEED_RESET:
        return Meaning("fail", "an error that only a reset clears", RESET)
    if code in _OF_APPLICATIONS:
        return Meaning("info", "an error that ends only the application", _APPLICATION)
    if code in _HARMLESS:
        return Meaning("info", "an event that needs no action", "")
    return _XIDS.get(code, Meaning("warn", "an error of the driver or the device", _WHEN_IDLE))


def _is_before(line: str, since: float | None) -> bool:
    """True if the line is older than `since`. One without a date and zone is not, since it may be new."""
    stamp = _ISO_TIME.match(line)
    return since is not None and stamp is not None and datetime.fromisoformat(stamp[0]).timestamp() < since
