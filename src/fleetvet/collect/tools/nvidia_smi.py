"""nvidia-smi in all its forms, of which one file may hold several. This reads the XML and the CSV."""

import re
from collections import Counter
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any
from xml.etree import ElementTree

from fleetvet.collect.tools import nvidia_smi_text
from fleetvet.collect.tools.csv_reports import Table, tables_in
from fleetvet.collect.tools.gpu_fields import NAMES, Gpu, gpu_from, known, number_in
from fleetvet.collect.tools.gpu_state import address_in, faults_of, report
from fleetvet.collect.tools.nvidia_smi_text import TOOL, report_attached
from fleetvet.collect.tools.parsed import Parsed, parse_each
from fleetvet.collect.tools.recognition import NVIDIA_SMI_FAILURES, NVIDIA_SMI_FIELD
from fleetvet.collect.tools.text import last_line, line_at, line_with, quote
from fleetvet.model.keys import INVENTORY
from fleetvet.model.states import counter_findings, gpu_finding, state_finding
from fleetvet.records import Finding, counted
from fleetvet.support.limits import DEVICES, FINDINGS

_NO_HANDLE = re.compile(r"Unable to (?:determine|detect) the device handle for [^\n]{0,200}")
_BAD_INFOROM = re.compile(r"infoROM is corrupted at gpu[^\n]{0,40}")
# By NVML's words for why a GPU cannot be reached, the catalogue's entry.
_CAUSES = {
    "Unknown Error": "gpu_lost",
    "GPU is lost": "gpu_lost",
    "requires reset": "gpu_halted",
    "GPU interrupts": "gpu_interrupts",
}
_HAS_FIELD = re.compile(NVIDIA_SMI_FIELD, re.IGNORECASE)
_OF_PAGES = re.compile(r"retired_pages\.(?:address|cause)")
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
    readers += [partial(_from_csv, table, rest) for table in tables_in(rest, _HAS_FIELD)]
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
    if failure := line_with(text, *NVIDIA_SMI_FAILURES):
        yield state_finding("driver_unreachable", f"nvidia-smi reached no GPU: {failure}", benchmark=TOOL)
    for found in _NO_HANDLE.finditer(text):
        name = next((name for words, name in _CAUSES.items() if words in found[0]), "gpu_unreadable")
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


def _from_csv(table: Table, text: str) -> Parsed:
    if _OF_PAGES.search(table.header):
        return _from_retired_pages(table.rows)
    run, gpus = Parsed(TOOL, TOOL), dict[str, Gpu]()
    try:
        for row in table.rows:
            # With --loop a GPU has many rows, and its last one counts.
            identity = _identity(row) or str(len(gpus))
            place = gpus[identity].number if identity in gpus else len(gpus)
            gpus[identity] = gpu_from(int(float(row.get("index", place))), row.items())
            DEVICES.check(len(gpus))
            driver, count = known(row.get("driver_version")), number_in(row.get("count"))
    except ValueError as error:
        run.add_all(finding for gpu in gpus.values() for finding in faults_of(gpu, TOOL))
        run.break_off(f"cannot be read: {error}", "unreadable")
        return run
    is_whole = not gpus or len(gpus) >= (count or 0)
    report(run, list(gpus.values()), lists_all=is_whole)
    run.state("driver", driver)
    if count and not is_whole:
        run.lacks(f"rows for {count - len(gpus):g} of its {count:g} GPUs", text)
    return run


def _from_retired_pages(rows: Iterator[dict[str, str]]) -> Parsed:
    """`--query-retired-pages` prints a row for each page, and so says nothing of the number of GPUs."""
    pages = Counter(_identity(row) for row in rows if known(row.get("retired_pages.address", "unlisted")))
    run = Parsed(TOOL, TOOL)
    for gpu, count in pages.items():
        run.add_all(counter_findings({"gpu_retired_pages": count}, None, INVENTORY, TOOL, gpu) if gpu else ())
    run.find("skipped", "info", f"nvidia-smi lists {counted(pages.total(), 'retired page')} of memory")
    return run


def _identity(row: dict[str, str]) -> str:
    names = ("index", "uuid", "gpu_uuid", "pci.bus_id", "gpu_bus_id")
    return next((row[name] for name in names if known(row.get(name))), "")
