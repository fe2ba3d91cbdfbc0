"""amd-smi: its default table, `monitor`, and `static`, `metric` and `list` as text, JSON or CSV.

Each call tells a part, and several may have written into one file.
"""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator

from fleetvet.collect.tools.csv_reports import tables_in
from fleetvet.collect.tools.gpu_fields import Gpu, gpu_from, known
from fleetvet.collect.tools.gpu_state import address_in, faults_of, report
from fleetvet.collect.tools.layouts import indented_fields, tree_fields
from fleetvet.collect.tools.parsed import Parsed
from fleetvet.collect.tools.text import json_objects, last_line, quote
from fleetvet.support.limits import DEVICES

TOOL = "amd-smi"

_Described = Iterator[tuple[int, Iterable[tuple[str, str]]]]  # a GPU's number, and some of its fields

_JSON = r'\[\s*\{\s*"(?:gpu|cpu)"\s*:|\{\s*"(?:gpu_data|cpu_data|gpu)"\s*:'
_REPORT = re.compile(r"\nGPU: (\d{1,4}) *(?=\n|\Z)")
_GPU_COLUMN = re.compile(r'(?:^|[,;\t])[ "]*gpu[ "]*(?:[,;\t]|$)')
_MONITOR = re.compile(r"\n( *(?:TIMESTAMP +)?GPU  [A-Z_% ]+)((?:\n *\d[^\n]*)+)")
_TABLE_DRIVER = re.compile(r"amdgpu [vV]ersion: +(\d[^\s|]*)")
_TABLE_ROW = re.compile(r"\n\| \w{4}:\w\w:\w\w\.\w ")
_TABLE_GPU = re.compile(
    r"\n\| (\w{4}:\w\w:\w\w\.\w) ++([^|\n]*+)\| *"
    r"(?:\d+ %|N/A) +(\d+|N/A)[^\s|]*(?: [^\s\d|]{1,3})? +(\d+|N/A) +(?:N/A|\d+)(?:/(\d+) W)? *\| *"
    r"\n\| *(\d{1,4}) [^|\n]*+\|[^|\n]{0,80}?(?:/(\d+ [MG]B))? *+\| *\n[|+]-"
)
_TABLE_FIELDS = ("bdf", "market_name", "hotspot", "total_uncorrectable_count", "pwr_cap", "", "vram_total")


def parse(text: str, _name: str) -> list[Parsed]:
    cards: dict[int, dict[str, str]] = defaultdict(dict)
    for form in (_in_json, _in_reports, _in_csv, _in_monitor, _in_table):
        for number, fields in form(text):
            cards[number] |= {name: value for name, value in fields if known(value)}
            DEVICES.check(len(cards))
    run = Parsed(TOOL, TOOL)
    for card in cards.values():
        # Its UUID is no other tool's. The chip's serial number is what rocm-smi and the driver call the unique id.
        card |= {name: card[name].lower() for name in ("asic/asic_serial", "asic_serial") if name in card}
        for name in ("uuid", "gpu_uuid", "name"):
            card.pop(name, None)
    # A partition is listed as a GPU with a share of the memory, after its GPU and at the same address.
    whole: dict[object, Gpu] = {}
    for number, card in sorted(cards.items()):
        gpu = gpu_from(number, card.items())
        if whole.setdefault(address_in(gpu.facts.get("pci_address", "")) or number, gpu) is not gpu:
            run.findings += faults_of(gpu, TOOL)
    report(run, list(whole.values()))
    in_table = _TABLE_DRIVER.search(text)
    run.state("driver", cards[min(cards)].get("driver/version") or (in_table and in_table[1]))
    return [run]


def _in_json(text: str) -> _Described:
    for document in json_objects(text, _JSON) if re.search(_JSON, text) else ():
        for entry in document.get("gpu_data", [document]) if isinstance(document, dict) else document:
            if "gpu" in entry:
                yield int(entry["gpu"]), tree_fields(entry)


def _in_reports(text: str) -> _Described:
    pieces = _REPORT.split(text)
    reports = [dict(indented_fields(block)) for block in pieces[2::2]]
    # There is no closing line, but a report that was cut is the beginning of the one before it.
    if reports and (names := list(reports[-1])) != (before := list(reports[-2:][0])) and names == before[: len(names)]:
        raise ValueError(f"its last GPU is cut short; it ends with {last_line(text)}")
    return zip(map(int, pieces[1::2]), (own.items() for own in reports), strict=True)


def _in_csv(text: str) -> _Described:
    for table in tables_in(text, _GPU_COLUMN):
        yield from ((int(float(row["gpu"])), row.items()) for row in table.rows)


def _in_monitor(text: str) -> _Described:
    """A value ends where its column's name ends."""
    for header, rows in _MONITOR.findall(text):
        columns = [(found[1].lower(), slice(*found.span())) for found in re.finditer(r" *(\S+)", header)]
        for line in rows.split("\n")[1:]:
            if len(line.rstrip()) < len(header.rstrip()):
                raise ValueError(f"the row {quote(line)} is cut short or damaged")
            cells = {name: line[span].strip() for name, span in columns}
            yield int(cells["gpu"]), cells.items()


def _in_table(text: str) -> _Described:
    gpus = _TABLE_GPU.findall(text)
    if len(gpus) < len(_TABLE_ROW.findall(text)) or (gpus and not re.search(r"\n\+-+\+-+\+", text)):
        raise ValueError(f"its table is cut short or damaged; it ends with {last_line(text)}")
    for cells in gpus:
        fields = zip(_TABLE_FIELDS, cells, strict=True)
        yield int(cells[5]), (field for field in fields if not field[1].startswith("..."))  # a name that was cut
