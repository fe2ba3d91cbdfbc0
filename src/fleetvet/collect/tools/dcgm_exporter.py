"""dcgm-exporter's metrics, in the text format of Prometheus."""

import re
from collections import defaultdict
from functools import lru_cache

from fleetvet.collect.tools.gpu_fields import MIG, Gpu, gpu_from
from fleetvet.collect.tools.gpu_state import report
from fleetvet.collect.tools.parsed import Parsed
from fleetvet.model import catalogue
from fleetvet.records import name_device
from fleetvet.support.limits import DEVICES, RUNS

TOOL = "dcgm-exporter"

_SAMPLE = re.compile(r"\n[ \t]*DCGM_(?:FI_DEV_|FI_)?(\w+)\{([^\n]*)\} +(\S+)")
_LABEL = re.compile(r'\b(\w++)="((?:[^"\\]|\\.)*)"')
_CUT_LINE = re.compile(r"\n(?:DC?G?M?|DCGM_\w*(?:\{[^\n]*)?)(?<![\dN])\Z|\nDCGM_[^\n}]*\Z")
_BLANK_FROM = 0x7FFFFFF0  # DCGM's codes for "no value", in 32 bits; the next range has them in 64 bits and as floats
_BLANK_WIDE_FROM = 2**47
_MEMORY = ("FB_FREE", "FB_USED", "FB_RESERVED")
_HEALTH = {"10": "a warning", "20": "a failure"}


def parse(text: str, _name: str) -> list[Parsed]:
    """A file that Prometheus has gathered holds several hosts."""
    hosts: dict[str, dict[int, dict[str, str]]] = defaultdict(lambda: defaultdict(dict))
    errors: dict[str, dict[tuple[int, str, str], None]] = defaultdict(dict)
    for name, label_text, printed in _SAMPLE.findall(text):
        labels = _labels(label_text)
        if not labels.get("gpu", "").isdecimal():
            continue
        host, number = labels.get("Hostname") or labels.get("hostname", ""), int(labels["gpu"])
        fields = hosts[host][number]
        fields |= labels
        DEVICES.check(len(hosts[host]))
        RUNS.check(len(hosts))
        if not (value := _spelled(printed)) or (name in (*_MEMORY, "FB_TOTAL") and "GPU_I_ID" in labels):
            continue
        fields[name] = value
        if value != "0" and name in ("XID_ERRORS", "XID_ERROR", "EXP_XID_ERRORS_COUNT"):
            errors[host][number, "xid", labels.get("xid", value)] = None
        elif name == "EXP_GPU_HEALTH_STATUS" and value in _HEALTH:
            errors[host][number, _HEALTH[value], labels.get("health_error_code", "")] = None
    if not hosts:
        raise ValueError("it has no sample of a GPU")
    runs = []
    for host, gpus in hosts.items():
        # A lone host's name is often a container's, so the file's place says whose it is.
        runs.append(run := Parsed(TOOL, TOOL, hosts=(host,) * (len(hosts) > 1 and bool(host))))
        report(run, [_gpu(number, fields) for number, fields in sorted(gpus.items())])
        run.state("driver", next(iter(gpus.values())).get("DRIVER_VERSION"))
        for error in errors[host]:
            _find_error(run, *error)
    if _CUT_LINE.match(text, text.rfind("\n")):
        runs[-1].lacks("the end of its last line", text)
    return runs


@lru_cache(maxsize=256)
def _labels(text: str) -> dict[str, str]:
    return {name.removeprefix("DCGM_FI_").removeprefix("DEV_"): value for name, value in _LABEL.findall(text)}


@lru_cache(maxsize=256)
def _spelled(text: str) -> str | None:
    """79, whether it was printed as 79.000000 or as 7.9e+01. None for no value."""
    try:
        number = float(text)
    except ValueError:
        return None
    return f"{number:.15g}" if 0 <= number < _BLANK_WIDE_FROM and not _BLANK_FROM <= number < 2**31 else None


def _gpu(number: int, fields: dict[str, str]) -> Gpu:
    if all(name in fields for name in _MEMORY):
        fields.setdefault("FB_TOTAL", str(sum(float(fields[name]) for name in _MEMORY)))
    # Labels in lower case are the scraper's or the pod's, but for the address.
    gpu = gpu_from(number, (item for item in fields.items() if not item[0].islower() or item[0] == "pci_bus_id"))
    gpu.readings[MIG] = float("GPU_I_ID" in fields)
    return gpu


def _find_error(run: Parsed, gpu: int, kind: str, code: str) -> None:
    """The last Xid, or what DCGM's health watches found."""
    if kind == "xid":
        fault, what = catalogue.table("xid").by_code(int(float(code))), f"Xid {code}"
    else:
        by_name = (one for one in catalogue.table("dcgm").faults if one.name.lower() == code.lower())
        fault, what = next(by_name, None), f"{kind} of DCGM's health check ({code})"
    message = f"{name_device('gpu', gpu)} has had {what}"
    if fault:
        run.find("health", fault.severity, f"{message}: {fault.means}", fault.action, gpu, part=fault.part)
    else:
        run.find("health", "unknown", message, "Read the kernel log.", gpu)
