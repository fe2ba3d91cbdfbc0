"""`nvidia-smi -q -x`, and the CSV of `nvidia-smi --query-gpu`."""

import csv
import re
from xml.etree import ElementTree

from fleetvet.collect.tools.gpu_state import XML_FACTS, XML_UNCORRECTED, Gpu, known, number_in, report, total
from fleetvet.collect.tools.parsed import Parsed, parse_each
from fleetvet.collect.tools.text import last_line, line_with, quote
from fleetvet.support.limits import DEVICES

TOOL = "nvidia-smi"

_LOST = ("GPU is lost", "GPU requires reset", "Unable to determine the device handle")
_SLOWDOWNS = ("hw_slowdown", "hw_thermal_slowdown", "hw_power_brake_slowdown")
# The counters' names vary by generation of device and driver.
_CORRECTED = ("single_bit/total", "dram_correctable", "sram_correctable")
_CSV_FACTS = {
    "model": "name",
    "pci_address": "pci.bus_id",
    "uuid": "uuid",
    "serial": "serial",
    "firmware": "vbios_version",
}
_HEADER = re.compile(
    r'\n((?:[ "]*+[a-z_][\w.]*+(?: \[[^\n,;\]]*\])?[ "]*+[,;\t])+[ "]*+[a-z_][^\n]*|(?:ecc|remapped_rows)\.[^\n]*)',
    re.IGNORECASE,
)


def parse(text: str, _name: str) -> list[Parsed]:
    documents = text.split("<nvidia_smi_log")[1:]
    runs = parse_each(_from_xml, (f"<nvidia_smi_log{document}" for document in documents)) or [_from_csv(text)]
    if line := line_with(text, *_LOST):
        action = "Drain the node and power-cycle it; replace the GPU if it is lost again."
        runs[-1].find("health", "fail", f"a GPU does not answer: {line}", action)
    return runs


def _from_xml(text: str) -> Parsed:
    body, end, _ = text.partition("</nvidia_smi_log>")
    # Most of the document is the list of clock rates. Leaving the prolog out also leaves no entity to expand.
    first, *rest = body.split("<supported_clocks>")
    kept = (part.partition("</supported_clocks>")[2] for part in rest)
    try:
        root = ElementTree.fromstring("".join([first, *kept, end]))
    except ElementTree.ParseError as error:
        raise ValueError(f"its XML is cut short or damaged; it ends with {last_line(text)}") from error
    run = Parsed(TOOL, TOOL)
    run.state("driver", known(root.findtext("driver_version")))
    gpus = [_gpu_in_xml(number, element) for number, element in enumerate(root.findall("gpu"))]
    if (attached := number_in(root.findtext("attached_gpus")) or 0) > len(gpus):
        message = f"nvidia-smi describes only {len(gpus)} of the {attached:g} attached GPUs"
        run.find("evidence", "warn", message, "Run nvidia-smi -q -x without -i.")
    return report(run, gpus)


def _gpu_in_xml(number: int, element: ElementTree.Element) -> Gpu:
    # ElementTree resolves a whole path in Python, which would cost more than the parsing, so go tag by tag.
    def at(path: str) -> str | None:
        found: ElementTree.Element | None = element
        for tag in path.split("/"):
            found = None if found is None else found.find(tag)
        return None if found is None else found.text

    def errors(period: str, kinds: tuple[str, ...]) -> float | None:
        return total(*(at(f"ecc_errors/{period}/{kind}") for kind in kinds))

    gpu = Gpu(number, {name: known(at(path)) for name, path in XML_FACTS.items()})
    limit = at("gpu_power_readings/current_power_limit") or at("power_readings/enforced_power_limit")
    gpu.readings = {
        "gpu_uncorrected_ecc": errors("volatile", XML_UNCORRECTED),
        "gpu_uncorrected_ecc_lifetime": errors("aggregate", XML_UNCORRECTED),
        "gpu_corrected_ecc": errors("volatile", _CORRECTED),
        "gpu_remap_failure": number_in(at("remapped_rows/remapped_row_failure")),
        "gpu_remap_pending": total(at("remapped_rows/remapped_row_pending"), at("retired_pages/pending_retirement")),
        "gpu_temperature": number_in(at("temperature/gpu_temp")),
        "gpu_memory_temperature": number_in(at("temperature/memory_temp")),
        "gpu_power_limit": number_in(limit),
    }
    gpu.link_width = number_in(at("pci/pci_gpu_link_info/link_widths/current_link_width"))
    gpu.widest_link = number_in(at("pci/pci_gpu_link_info/link_widths/max_link_width"))
    gpu.slowdowns = [
        reason
        for reason in _SLOWDOWNS
        if "Active" in (at(f"clocks_{word}_reasons/clocks_{word}_reason_{reason}") for word in ("event", "throttle"))
    ]
    gpu.mig = at("mig_mode/current_mig") == "Enabled"
    if at("ecc_errors/aggregate/sram_threshold_exceeded") == "Yes":
        gpu.trouble = "has had more uncorrectable SRAM errors than NVIDIA allows"
    elif at("gpu_reset_status/reset_required") == "Yes" or re.search("Reset|Reboot", at("gpu_recovery_action") or ""):
        gpu.trouble = "needs a reset, says its driver"
    return gpu


def _from_csv(text: str) -> Parsed:
    if not (header := _HEADER.search(text)):
        raise ValueError(f"it has no header; it ends with {last_line(text)}")
    delimiter = max(",;\t", key=header[1].count)
    names = [name.partition(" [")[0].lower() for name in _cells(header[1], delimiter)]
    run, gpus = Parsed(TOOL, TOOL), dict[str, Gpu]()
    for line in text[header.end() :].splitlines():
        cells = _cells(line, delimiter)
        if not any(cells) or line == header[1] or line_with(line, *_LOST[2:]):
            continue
        if len(cells) != len(names) or (names[-1] and not cells[-1]):
            raise ValueError(f"the row {quote(line)} is cut short or damaged")
        row = dict(zip(names, cells, strict=True))
        # With --loop a GPU has many rows, and its last one counts.
        identity = next((row[name] for name in ("index", "uuid", "pci.bus_id") if name in row), str(len(gpus)))
        number = int(row["index"]) if "index" in row else gpus[identity].number if identity in gpus else len(gpus)
        gpus[identity] = _gpu_in_csv(number, row)
        DEVICES.check(len(gpus))
        driver, count = known(row.get("driver_version")), number_in(row.get("count"))
    report(run, list(gpus.values()))
    run.state("driver", driver)
    if count and count > len(gpus):
        run.lacks(f"rows for {count - len(gpus):g} of its {count:g} GPUs", text)
    return run


def _cells(line: str, delimiter: str) -> list[str]:
    try:
        return [" ".join(cell.split()) for cell in next(csv.reader([line], delimiter=delimiter, skipinitialspace=True))]
    except csv.Error as error:
        raise ValueError(f"the row {quote(line)} is damaged: {error}") from error


def _gpu_in_csv(number: int, row: dict[str, str]) -> Gpu:
    def errors(kind: str) -> float | None:
        parts = {name: cell for name, cell in row.items() if name.startswith(f"ecc.errors.{kind}.")}
        return number_in(parts.get(f"ecc.errors.{kind}.total")) or total(*parts.values())

    gpu = Gpu(number, {name: known(row.get(column)) for name, column in _CSV_FACTS.items()})
    gpu.readings = {
        "gpu_uncorrected_ecc": errors("uncorrected.volatile"),
        "gpu_uncorrected_ecc_lifetime": errors("uncorrected.aggregate"),
        "gpu_corrected_ecc": errors("corrected.volatile"),
        "gpu_remap_failure": number_in(row.get("remapped_rows.failure")),
        "gpu_remap_pending": total(row.get("remapped_rows.pending"), row.get("retired_pages.pending")),
        "gpu_temperature": number_in(row.get("temperature.gpu")),
        "gpu_memory_temperature": number_in(row.get("temperature.memory")),
        "gpu_power_limit": number_in(row.get("enforced.power.limit") or row.get("power.limit")),
    }
    gpu.link_width = number_in(row.get("pcie.link.width.current"))
    gpu.widest_link = number_in(row.get("pcie.link.width.max"))
    reasons = [name.rpartition(".")[2] for name, cell in row.items() if cell == "Active"]
    gpu.slowdowns = [reason for reason in reasons if reason in _SLOWDOWNS]
    gpu.mig = row.get("mig.mode.current") == "Enabled"
    return gpu
