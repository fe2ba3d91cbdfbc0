"""nvidia-smi in all its forms, of which one file may hold several. This reads the XML and the CSV."""

import re
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any
from xml.etree import ElementTree

from fleetvet.collect.tools import nvidia_smi_text
from fleetvet.collect.tools.gpu_fields import NAMES, Gpu, gpu_from, known, number_in
from fleetvet.collect.tools.gpu_state import address_in, report
from fleetvet.collect.tools.layouts import csv_cells
from fleetvet.collect.tools.nvidia_smi_text import TOOL, report_attached
from fleetvet.collect.tools.parsed import Parsed, parse_each
from fleetvet.collect.tools.recognition import NVIDIA_SMI_FIELD
from fleetvet.collect.tools.text import last_line, line_at, quote
from fleetvet.model.states import gpu_finding
from fleetvet.records import Finding
from fleetvet.support.limits import DEVICES, FINDINGS

_NO_HANDLE = re.compile(r"Unable to determine the device handle for [^\n]{0,200}")
_BAD_INFOROM = re.compile(r"infoROM is corrupted at gpu[^\n]{0,40}")
_LOST_CAUSES = re.compile(r"Unknown Error|GPU is lost|requires reset")
_HEADER = re.compile(
    r'\n((?:[ "]*+[a-z_][\w.]*+(?: \[[^\n,;\]]*\])?[ "]*+[,;\t])+[ "]*+[a-z_][^\n]*'
    r"|(?:ecc\.|remapped_rows\.|gpu_recovery_action)[^\n]*)",
    re.IGNORECASE,
)
_HAS_FIELD = re.compile(NVIDIA_SMI_FIELD, re.IGNORECASE)
_Tags = dict[str, tuple[str, Any]]  # by tag: its path, and the wanted tags below it


def _wanted_tags() -> _Tags:
    tree: _Tags = {}
    for name in NAMES:
        level, path = tree, ""
        for tag in name.split("/"):
            path, level = level.setdefault(tag, (f"{path}/{tag}".lstrip("/"), {}))
    return tree


_WANTED = _wanted_tags()


def parse(text: str, _name: str) -> list[Parsed]:
    documents, rest = _split_xml(text)
    readers: list[Callable[[], Parsed]] = [partial(_from_xml, document) for document in documents]
    readers += nvidia_smi_text.reports_in(rest)
    readers += [partial(_from_csv, rest, header) for header in _csv_headers(rest)]
    runs = parse_each(_read_or_break, readers)
    complaints = [*dict.fromkeys(_complaints(rest))]
    FINDINGS.check(len(complaints))
    if not runs and not complaints:
        raise ValueError(f"it has no header; it ends with {last_line(text)}")
    runs = runs or [Parsed(TOOL, TOOL)]
    runs[-1].findings += complaints
    return runs


def _split_xml(text: str) -> tuple[list[str], str]:
    """The XML documents, each without its prolog, so that no entity is left to expand; and all other text."""
    first, *parts = text.split("<nvidia_smi_log")
    documents, rest = [], [first]
    for part in parts:
        end = part.rfind("</nvidia_smi_log>")
        documents.append(f"<nvidia_smi_log{part[:end]}</nvidia_smi_log>" if end >= 0 else f"<nvidia_smi_log{part}")
        rest.append(part[max(end, 0) :])
    return documents, "\n".join(rest)


def _read_or_break(read: Callable[[], Parsed]) -> Parsed:
    """One damaged report must not hide the faults in the file's others."""
    try:
        return read()
    except ValueError as error:
        run = Parsed(TOOL, "")
        run.break_off(f"cannot be read: {error}", "unreadable")
        return run


def _complaints(text: str) -> Iterator[Finding]:
    """The lines that nvidia-smi prints before or after any form."""
    for found in _NO_HANDLE.finditer(text):
        name = "gpu_lost" if _LOST_CAUSES.search(found[0]) else "gpu_unreadable"
        yield gpu_finding(name, None, quote(found[0]), benchmark=TOOL, pci_address=address_in(found[0]))
    for found in _BAD_INFOROM.finditer(text):
        line = line_at(text, found.start())
        yield gpu_finding("gpu_inforom_corrupt", None, line, benchmark=TOOL, pci_address=address_in(found[0]))


def _from_xml(document: str) -> Parsed:
    # Most of the document is the list of clock rates.
    first, *rest = document.split("<supported_clocks>")
    kept = (part[part.rfind("</supported_clocks>") :].removeprefix("</supported_clocks>") for part in rest)
    try:
        root = ElementTree.fromstring("".join([first, *kept]))
    except ElementTree.ParseError as error:
        raise ValueError(f"its XML is cut short or damaged; it ends with {last_line(document)}") from error
    gpus = []
    for number, element in enumerate(root.findall("gpu")):
        _add_fields(element, _WANTED, fields := [("pci_bus_id", element.get("id", ""))])
        gpus.append(gpu_from(number, fields))
    return report_attached(gpus, root.findtext("driver_version"), root.findtext("attached_gpus"), is_closed=True)


def _add_fields(element: ElementTree.Element, wanted: _Tags, fields: list[tuple[str, str]]) -> None:
    for child in element:
        if found := wanted.get(child.tag):
            if len(child):
                _add_fields(child, found[1], fields)
            elif child.text:
                fields.append((found[0], child.text))


def _csv_headers(text: str) -> Iterator[re.Match[str]]:
    """With --loop, a header that comes again only continues its table."""
    last = None
    for header in _HEADER.finditer(text):
        if header[1] != last and _HAS_FIELD.search(header[1]):
            last = header[1]
            yield header


def _from_csv(text: str, header: re.Match[str]) -> Parsed:
    delimiter = max(",;\t", key=header[1].count)
    names = [name.partition(" [")[0].lower() for name in csv_cells(header[1], delimiter)]
    run, gpus = Parsed(TOOL, TOOL), dict[str, Gpu]()
    for line in _rows(text, header, delimiter):
        cells = csv_cells(line, delimiter)
        if not any(cells):
            continue
        if len(cells) != len(names) or (names[-1] and not cells[-1]):
            raise ValueError(f"the row {quote(line)} is cut short or damaged")
        row = dict(zip(names, cells, strict=True))
        # With --loop a GPU has many rows, and its last one counts.
        identities = ("index", "uuid", "gpu_uuid", "pci.bus_id", "gpu_bus_id")
        identity = next((row[name] for name in identities if known(row.get(name))), str(len(gpus)))
        number = int(row["index"]) if "index" in row else gpus[identity].number if identity in gpus else len(gpus)
        gpus[identity] = gpu_from(number, row.items())
        DEVICES.check(len(gpus))
        driver, count = known(row.get("driver_version")), number_in(row.get("count"))
    report(run, list(gpus.values()))
    run.state("driver", driver)
    if count and count > len(gpus):
        run.lacks(f"rows for {count - len(gpus):g} of its {count:g} GPUs", text)
    return run


def _rows(text: str, header: re.Match[str], delimiter: str) -> Iterator[str]:
    """Up to the next report. A last line without a delimiter is a row that was cut."""
    start = header.end() + 1
    while start < len(text):
        end = text.find("\n", start) % (len(text) + 1)
        line = text[start:end]
        is_note = line == header[1] or not line.strip() or _NO_HANDLE.search(line) or _BAD_INFOROM.search(line)
        if not is_note:
            is_header = (other := _HEADER.match(text, start - 1)) and _HAS_FIELD.search(other[1])
            if is_header or (delimiter in header[1] and delimiter not in line and end < len(text) - 1):
                return
            yield line
        start = end + 1
