"""The forms of nvidia-smi that are meant for the eye: its default table, `-q` and `-L`."""

import re
from collections.abc import Callable, Iterator, Sequence
from functools import partial

from fleetvet.collect.tools.gpu_fields import MIG, Gpu, gpu_from, known, number_in
from fleetvet.collect.tools.gpu_state import report
from fleetvet.collect.tools.layouts import indented_fields
from fleetvet.collect.tools.parsed import Parsed
from fleetvet.collect.tools.recognition import NVLINK_LINE
from fleetvet.collect.tools.text import quote
from fleetvet.model.keys import GPU_COUNT, spell_key
from fleetvet.model.states import has_lost_gpus, state_finding
from fleetvet.support.limits import DEVICES

TOOL = "nvidia-smi"
_LISTED_GPU = re.compile(r"\nGPU (\d{1,4}): ([^\n]*) \(UUID: ([^\s)]*)\)")

_QUERY = re.compile(r"\nTimestamp +: [^\n]*(?=(?:\n[^\n]*){0,8}?\nAttached GPUs)|NVSMI LOG=*(?!=|\s+Timestamp)")
_QUERIED_GPU = re.compile(r"\nGPU ([0-9A-Fa-f]{4,8}:\w\w:\w\w\.\w)[^\n]*")
_OF_NODE = re.compile(r"\n(Driver Version|KMD Version|Attached GPUs) +: ([^\s]*)")
_TABLE = re.compile(r"\| NVIDIA-SMI [^\n]*")
_TABLE_DRIVER = re.compile(r"(?:Driver|KMD) Version: *([\d.]+)")
_TABLE_END = re.compile(r"\n[ \t]*\+-[-+]*\+[ \t]*(?=\n[ \t]*[^|\s]|\n[ \t]*\n|\s*\Z)")
_FIRST_ROW = re.compile(r"\| *(\d{1,4}) +([^|]*?) +(?:On|Off|N/A|ERR!|TCC|WDDM|MCDM) *\| *(\S+) [^|]*\| *(\S+) *\|")
_SECOND_ROW = re.compile(r"\| *(\S+) +(\S+) +(\S+) +([^\s/]+|N/A) */ *(\S+) *\|[^|]*/ *(\S+) *\| *(\S+) [^|]*\|")
_SECOND_FIELDS = (
    *("fan.speed", "temperature.gpu", "pstate", "power.draw", "power.limit", "memory.total", "utilization.gpu"),
)
_SHARED_MEMORY = re.compile(r"\| *Not Supported *\|")  # in place of the memory, where the CPU's is used
_LIST = re.compile(r"(?:\nGPU \d{1,4}: [^\n]*|\n +MIG [^\n]*|\nUnable to \w+ the device handle[^\n]*)++")
_OF_LINKS = re.compile(rf"\s*+{NVLINK_LINE}")


def reports_in(text: str) -> Iterator[Callable[[], Parsed]]:
    """A function that reads it, for each report in the text."""
    for body in _QUERY.split(text)[1:] if "Attached GPUs" in text or "NVSMI LOG" in text else ():
        yield partial(_from_query, body)
    for head, body in zip(_TABLE.findall(text), _TABLE.split(text)[1:], strict=True):
        yield partial(_from_table, head, body)
    for found in _LIST.finditer(text) if "(UUID: " in text else ():
        line_before = text.rfind("\n", 0, found.start()) + 1
        if "(UUID: " in found[0] and not _OF_LINKS.match(text, found.end()) and not _OF_LINKS.match(text, line_before):
            yield partial(_from_list, found[0])


def report_attached(gpus: Sequence[Gpu], driver: str | None, attached: str | None, is_closed: bool) -> Parsed:
    """For `-q`, which also says how many GPUs the driver has. Only its XML `is_closed`: that shows a cut."""
    run, count = Parsed(TOOL, TOOL), number_in(attached) or len(gpus)
    run.state("driver", known(driver))
    report(run, gpus, lists_all=count <= len(gpus))
    message = f"nvidia-smi describes only {len(gpus)} of the {count:g} attached GPUs"
    if is_closed and has_lost_gpus(len(gpus), count):
        run.measure(GPU_COUNT, len(gpus))
        key = spell_key(TOOL, GPU_COUNT)
        run.findings.append(
            state_finding("gpu_missing", message, benchmark=TOOL, metric=key, value=len(gpus), reference=count)
        )
    elif count > len(gpus):
        run.measure(GPU_COUNT, count)
        run.find("evidence", "warn" if is_closed else "unknown", message, "Run `nvidia-smi -q -x` without -i.")
    return run


def _from_query(text: str) -> Parsed:
    head, *blocks = _QUERIED_GPU.split(text)
    DEVICES.check(len(blocks) // 2)
    about, fields = dict(_OF_NODE.findall(head)), [dict(indented_fields(block)) for block in blocks[1::2]]
    gpus = [
        gpu_from(number, [("pci_bus_id", address), *own.items()])
        for number, (address, own) in enumerate(zip(blocks[::2], fields, strict=True))
    ]
    driver = about.get("KMD Version") or about.get("Driver Version")
    run = report_attached(gpus, driver, about.get("Attached GPUs"), is_closed=False)
    # There is no closing line, but every GPU has the same sections.
    sections = [{path.partition("/")[0] for path in own} for own in fields]
    if not fields[-1] or set.intersection(*sections[:-1] or sections) - {"processes"} - sections[-1]:
        run.lacks("a part of its last GPU", text)
    return run


def _from_table(head: str, text: str) -> Parsed:
    """A GPU has two or three rows between borders. The tables of MIG devices and of processes follow."""
    run, end, gpus = Parsed(TOOL, TOOL), _TABLE_END.search(text), []
    rows = [line.strip() for line in text[: end.start() if end else None].partition("|==")[2].split("\n")[1:]]
    is_whole = bool(end)
    for place, row in enumerate(rows):
        if first := _FIRST_ROW.match(row):
            second, third = [*rows[place + 1 : place + 3], "", ""][:2]
            figures = _SECOND_ROW.match(_SHARED_MEMORY.sub("| N/A / N/A |", second))
            if end and not figures:
                raise ValueError(f"the row {quote(second)} is damaged")
            gpus.append(_gpu_in_table(first, figures.groups() if figures else (), third))
        elif row.startswith("|") and (place == 0 or rows[place - 1].startswith("+")):
            is_whole = False
    if not gpus:
        run.lacks("its GPUs", text)
        return run
    report(run, gpus, lists_all=is_whole)
    run.state("driver", found[1] if (found := _TABLE_DRIVER.search(head)) else None)
    if not is_whole:
        run.lacks("a part of its table", text)
    return run


def _gpu_in_table(first: re.Match[str], figures: Sequence[str], third_row: str) -> Gpu:
    number, model, address, errors = first.groups()
    fields = [("pci.bus_id", address), *zip(_SECOND_FIELDS, figures, strict=False)]
    fields += [] if model.endswith("...") else [("name", model)]  # a name that was cut would make a kind of its own
    # One cell says whether ECC is on and, if so, its count.
    fields += [("ecc.mode.current", "Enabled")] * errors.isdecimal()
    fields += [("ecc.mode.current" if errors == "Off" else "ecc.errors.uncorrected.volatile.total", errors)]
    if third_row.startswith("|"):
        fields += [("mig.mode.current", third_row.rstrip("| ").rpartition(" ")[2].rstrip("*"))]
    return gpu_from(int(number), fields)


def _from_list(lines: str) -> Parsed:
    gpus = {
        number: gpu_from(int(number), [("name", model), ("uuid", uuid)])
        for number, model, uuid in _LISTED_GPU.findall(lines)
    }
    for gpu in gpus.values():
        gpu.readings[MIG] = float(" MIG " in lines)
    run = report(Parsed(TOOL, TOOL), list(gpus.values()))
    if (last := lines.rpartition("\n")[2]).startswith("GPU") and not last.rstrip().endswith(")"):
        run.lacks("the end of its last line", lines)
    return run
