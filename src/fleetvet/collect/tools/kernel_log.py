"""The kernel's log, from dmesg, journalctl or syslog: the hardware's errors since the last boot or change."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from functools import cache
from typing import NamedTuple

from fleetvet.collect.tools.boots import is_before, split_at_last_boot
from fleetvet.collect.tools.parsed import Parsed
from fleetvet.collect.tools.syslog import program_of
from fleetvet.collect.tools.text import clean, quote
from fleetvet.model import catalogue
from fleetvet.model.catalogue import Fault, Sign
from fleetvet.model.faults import FROM_BOOT
from fleetvet.model.keys import KERNEL_LOG, spell_key
from fleetvet.records import Finding, counted

_SHOWS_BOOT = "shows_boot"  # a boot begins in this log, so an older one is of an earlier boot
BOOT_KEY = spell_key(KERNEL_LOG, _SHOWS_BOOT)

_EARLY_UPTIME = re.compile(r"\s*\[ *\d{1,2}\.\d+\]")  # under 100 s, before any job has run
_UPTIME = r"\[ *+\d++\.\d{6}\]"
_OPENING = rf"(?:{_UPTIME}|kern +:|[\w:.+ -]{{15,120}}? kernel: )"
_UPTIME_LINE = re.compile(rf"\n{_UPTIME}")
_STAMPED_LINE, _OTHER_LINE = re.compile(rf"\n{_OPENING}"), re.compile(rf"\n(?!{_OPENING}|\Z).*")
_XID = re.compile(r"Xid \(([^)\n]{0,80})\): (\d{1,9})([^\n]*)")
_CUT_XID = re.compile(r"NVRM: X(i(d( (\([^)\n]*(\):? ?\d*)?)?)?)?)?\Z")
_EARLIER_XID = re.compile(r"caused by previous Xid (\d{1,9})")
_SXID_DETAILS = (", Data {", ", Severity ")  # the lines that follow each SXid error
# The firmware reports an error's severity and its part on lines of their own.
_FIRMWARE_RECORD = re.compile(r"(, type: \w+)[ \r]*\n(?:[^\n]*fru_[^\n]*\n){0,2}[^\n]{0,200}?(section_type:)")
# At the driver's start, a lost GPU's address stands two lines before the fault.
_LOST_GPU = re.compile(r"(NVRM: The NVIDIA GPU [\w:.]+)[ \r]*\n[^\n]{0,300}\n[^\n]{0,200}?NVRM: (?=fallen off)")
_PCI_ADDRESS = re.compile(r"[0-9a-fA-F]{4}:[0-9a-fA-F]{2}:[0-9a-fA-F]{2}")
_DEVICE = re.compile(r"[ (](nvme\d+|mlx5_\d+|(?:ib|en[opsPx]|eth)[a-z]?\d\w*|sd[a-z]{1,2}(?![a-z])|dm-\d+|md\d+|MC\d+)")
_REPEATS = re.compile(r"message repeated (\d{1,9}) times|: (\d{1,9}) CE ")
_STAMP = re.compile(r".{0,120}? kernel: (?:\[ *[\d.]+\] )?|kern +:\w+ *: \S+ |\[[^\]]{0,40}\] |\d{4}-\S+ |[\d,]+[-c+];")


class Error(NamedTuple):
    start: int
    line: str
    fault: Fault
    address: str
    name: str  # of its metric
    label: str = ""  # "Xid 79"
    sign: Sign = ()  # one event may be logged in several wordings, which are counted apart
    is_echo: bool = False  # the line is a later error's, and only names this one


@dataclass
class _Tally:
    first: Error
    by_sign: Counter[Sign] = field(default_factory=Counter)


def has_stamps(text: str) -> bool:
    if "k" in text and "kern" in text:  # one letter is found far faster than a word, and that than any opening
        return bool(_STAMPED_LINE.search(text))
    return "]" in text and bool(_UPTIME_LINE.search(text))


def set_apart(text: str) -> tuple[bool, str]:
    """Whether the text begins with a line of the kernel, and if so, its lines that are not the kernel's."""
    if not _STAMPED_LINE.match(f"\n{text[:200]}"):
        return False, text
    return True, "".join(_OTHER_LINE.findall(text))


def lines_that_matter(text: str) -> Iterator[str]:
    """The line that starts the last boot, and the errors since."""
    _, current, boot_line = split_at_last_boot(text)
    if boot_line:
        yield boot_line
    yield from {error.start: error.line for error in _errors_in(current)}.values()


def parse(text: str, since: float | None) -> list[Parsed]:
    earlier, current, boot_line = split_at_last_boot(text)
    run = Parsed(KERNEL_LOG, KERNEL_LOG)
    errors = _errors_in(current)
    recent = errors if since is None else [error for error in errors if not is_before(error.line, since)]
    run.add_all(_findings(recent))
    run.measure("error_count", sum(not error.is_echo for error in recent))
    # Leaving an error out must not look like a reboot.
    if (boot_line or _EARLY_UPTIME.match(text)) and len(recent) == len(errors):
        run.measure(FROM_BOOT, 1)
    if boot_line:
        run.measure(_SHOWS_BOOT, 1)
    run.add_all(of_earlier_boot(_findings(_errors_in(earlier))))
    if _CUT_XID.search(text[-100:]):
        run.lacks("the end of an Xid error", text)
    return [run]


def of_earlier_boot(findings: Iterable[Finding]) -> Iterator[Finding]:
    """A reboot ends an error. The grave ones are still noted."""
    for finding in findings:
        if finding.severity == "fail":
            yield replace(finding, severity="info", message=f"before the last boot: {finding.message}", action="")


def _errors_in(text: str) -> list[Error]:
    if not text:
        return []
    if "section_type:" in text:
        text = _FIRMWARE_RECORD.sub(r"\1, \2", text)
    if "NVRM: The NVIDIA GPU" in text:
        text = _LOST_GPU.sub(r"\1 ", text)
    errors = list(_coded_errors(text)) if "X" in text else []
    coded = {error.start for error in errors}
    for start, line, fault, sign in catalogue.table("kernel").scan(text):
        if start not in coded and (fault.severity, fault.remedy) != ("info", "none"):
            errors.append(Error(start, line, fault, _address_in(line), fault.name, sign=sign))
    if errors and (" kernel: " in text or " kernel - " in text):
        errors = [error for error in errors if not _is_quoted(error)]
    return sorted(_with_their_causes(errors), key=lambda error: error.start)


def _is_quoted(error: Error) -> bool:
    """Whether another program only repeats the kernel's words, as sudo does when someone searches for them."""
    if not (program := program_of(error.line)) or error.fault.source == catalogue.SITE:
        return False
    return not (error.sign and error.sign[0] in program)


def _with_their_causes(errors: list[Error]) -> Iterator[Error]:
    causes = {(error.address, name): error.fault for error in errors for name in error.fault.explains}
    for error in errors:
        if causes and (cause := causes.get((error.address, error.name))):
            means = f"{error.fault.means}, after {cause.means}"
            error = error._replace(fault=cause._replace(severity="unknown", means=means))
        yield error


def _coded_errors(text: str) -> Iterator[Error]:
    by_code, address_in = catalogue.table("xid").by_code, cache(_address_in)
    for found in _XID.finditer(text):
        position, (device, code, details) = found.start(), found.groups()
        start = text.rfind("\n", 0, position) + 1
        line, address = text[start : found.end()], address_in(device)
        if text[position - 1 : position] != "S":
            fault = by_code(int(code), details) or catalogue.unlisted("gpu")
            yield Error(start, line, fault, address, f"xid_{code}", f"Xid {code}")
            if "previous" in details and (cause := _EARLIER_XID.search(details)):
                fault = xid_fault(int(cause[1]))
                yield Error(start, line, fault, address, f"xid_{cause[1]}", f"Xid {cause[1]}", is_echo=True)
        elif not details.startswith(_SXID_DETAILS):
            yield Error(start, line, _sxid_fault(int(code), details), address, f"sxid_{code}", f"SXid {code}")


def xid_fault(code: int) -> Fault:
    return catalogue.table("xid").by_code(code) or catalogue.unlisted("gpu")


def _sxid_fault(code: int, details: str) -> Fault:
    table = catalogue.table("sxid")
    listed, worded = table.by_code(code, details), table.match(details)
    if listed and worded and listed.source != catalogue.SITE:
        return listed if (listed.severity == "fail") == (worded.severity == "fail") else worded
    return listed or worded or catalogue.unlisted("gpu")


def _findings(errors: list[Error]) -> Iterator[Finding]:
    """One for each device and fault."""
    tallies: dict[tuple[str, str, str, str], _Tally] = {}
    logged = {(error.address, error.name) for error in errors if not error.is_echo}
    for error in errors:
        if error.is_echo and (error.address, error.name) in logged:
            continue
        device = found[1] if error.fault.part != "gpu" and (found := _DEVICE.search(_message_in(error.line))) else ""
        key = error.address, device, error.name, error.fault.severity
        tally = tallies.get(key) or tallies.setdefault(key, _Tally(error))
        if error.label and not tally.first.label:
            tally.first = error
        repeats = _REPEATS.search(error.line) if error.fault.times > 1 else None
        tally.by_sign[error.sign] += int(repeats[1] or repeats[2]) if repeats else 1
    for (_, device, *_), tally in tallies.items():
        yield _finding(tally.first, max(tally.by_sign.values()), device)


def _finding(error: Error, count: int, device: str) -> Finding:
    fault, address, counts = error.fault, error.address, count >= error.fault.times
    where = f" on {device}" * bool(device) + f" at PCI {address}" * bool(address)
    what = f"{error.label or 'an error'}{where}, {fault.means}"
    how_often = "named by a later error" if error.is_echo else counted(count, "time")
    return Finding(
        node=None,
        check="health",
        severity=fault.severity if counts else "info",
        message=f"{what} ({how_often}): {quote(clean(_message_in(error.line)))}",
        action=fault.action if counts else "",
        benchmark=KERNEL_LOG,
        metric=spell_key(KERNEL_LOG, error.name),
        value=count,
        part=fault.part,
        pci_address=address or None,
    )


def _address_in(line: str) -> str:
    """A PCIe port names itself first, and then the device whose error it received."""
    found = _PCI_ADDRESS.search(line, max(line.find(" received"), 0)) or _PCI_ADDRESS.search(line)
    return found[0].lower() if found else ""


def _message_in(line: str) -> str:
    return line[stamp.end() :] if (stamp := _STAMP.match(line)) else line
