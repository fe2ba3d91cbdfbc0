"""Which tools wrote a text, of which a health script may put several in one."""

import re
from collections.abc import Callable
from typing import NamedTuple

from fleetvet.collect.tools.text import clean
from fleetvet.model.keys import KERNEL_LOG

NVIDIA_SMI_FIELD = (
    r"(?:driver_version|vbios_version|pci\.bus_id|gpu_recovery_action"
    r"|(?:temperature|ecc|pcie|clocks\w*|power|memory|utilization|remapped_rows|retired_pages|fabric|inforom)\.\w)"
)
# How `nvidia-smi nvlink` begins the lines under a GPU, which it names as `nvidia-smi -L` does.
NVLINK_LINE = r"(?:Link \d+[:,]|NVLE:|NVML: ?Unable to retrieve N|Device does not have or support N)"
# All that nvidia-smi prints when it reaches no GPU.
NVIDIA_SMI_FAILURES = ("NVIDIA-SMI has failed", "Failed to initialize NVML", "\nNo devices were found")
# The CSV header as printed, or as a spreadsheet saves it. Only a sign of errors is recognised as the first column.
_NVIDIA_SMI_HEADER = re.compile(
    rf'(?i)(?:[^\n]*\n){{0,4}}?[ "]*+(?:(?:[\w.]++(?: \[[^\n,;\]]*\])?[ "]*+[,;\t][ "]*+)+{NVIDIA_SMI_FIELD}'
    r"|ecc\.errors\.|remapped_rows\.|gpu_recovery_action)"
)
_KERNEL_LINE = re.compile(
    r"(?:[^\n]*\n){0,3}?(?:kern +:\w+ *: |(?:<\d>)?\[ *\d+\.\d{6}\]|\d{1,3},\d+,\d+,[-c+][,;]"
    r"|\[[A-Z][a-z]{2} [A-Z][a-z]{2} +\d\d? [\d:]{8} \d{4}\] |[\d-]{10}T[\d:]{8},\d{6}[+-]|[^\n]{10,120} kernel: )"
)
_DMESG_LINES = re.compile(r"(?:\n\[ *+\d++\.\d{6}\].*+)++")
CRASHES = ("command not found", "Segmentation fault", "(core dumped)", "CANCELLED AT ")

# Gives those of PHRASES that a text holds.
Search = Callable[[str], set[str]]


class _Sign(NamedTuple):
    phrase: str
    search: Callable[[str, int], object] | None


def _sign(phrase: str, then: str = "") -> _Sign:
    """`then` is a regular expression for what follows the phrase."""
    return _Sign(phrase, re.compile(re.escape(phrase) + then).search if then else None)


def _phrases(*phrases: str) -> list[_Sign]:
    return list(map(_sign, phrases))


# By tool: what recognises its output. Its parser is the module of that name.
_SIGNS = {
    "nccl-tests": [
        _sign("#", r" *(?:nThread|[nr]ccl-tests|Collective test|Out of bounds|Using devices)"),
        *_phrases("Test NCCL failure", "Test CUDA failure", "busbw  "),
    ],
    "nvbandwidth": [_sign("nvbandwidth", r'(?: Version|"\s*:\s*\{)'), _sign(") bandwidth (GB/s)\n")],
    "dcgm": [_sign('"DCGM ', r'(?:GPU )?Diagnostic"\s*:'), _sign("| Diagnostic ", r" *\|")],
    "dcgm-health": [_sign("Health Monitor Report", r'(?: +\||"\s*\])')],
    "gpu-burn": [*_phrases("%  proc'd:", "Burning for ", "Using compare file"), _sign("Tested ", r"\d+ GPUs:")],
    "perftest": _phrases(
        *(" BW Test", " Latency Test\n", "#bytes ", "Waiting for client to connect"),
        *("Unable to init the socket connection", "Couldn't allocate MR"),
    ),
    "fio": [_sign('"fio version"', r"\s*:")],
    "nvidia-smi": _phrases(
        *("<nvidia_smi_log", "==NVSMI LOG==", "\nAttached GPUs  ", "| NVIDIA-SMI "),
        *("Unable to determine the device handle", "Unable to detect the device handle"),
        "WARNING: infoROM is corrupted",
    ),
    "nvlink": [
        *_phrases("|  NvLink Link Status", "| NVLINK Error Counts"),
        _sign(" (UUID: ", rf"[^\s)]*\)\s+{NVLINK_LINE}"),
    ],
    "dcgm-exporter": [_sign("DCGM_FI_", r"\w+\{"), _sign("DCGM_EXP_", r"\w+\{"), _sign("# HELP DCGM_FI_")],
    "amd-smi": [
        _sign("| AMD-SMI "),
        _sign('"gpu":', r' ?\d+,\s*"(?:bdf"|(?:asic|bus|usage|power\w*|ecc\w*|pcie|temperature|mem_usage|vram)": ?\{)'),
        _sign("\nGPU: ", r"\d+ *\n +[A-Z_]+:"),
        _sign("GPU  ", r"[A-Z_% ]{0,200}(?:GPU_T|_ECC|VRAM_USED|PCIE_REPLAY)"),
        _sign("_uncorrectable_count", r'[ "]*[,;\t\n]'),
        _sign("gpu,", r"[\w,]{0,2000}(?:market_name|correctable_count|gpu_bdf|replay_count|_bit_ecc|gfx_activity)"),
    ],
    "rocm-smi": [_sign('"card', r'\d+"\s*:\s*\{')],
    "ibstat": [_sign("CA '", r"[^'\n]+'\s"), _sign("CA: '", r"[^'\n]+'\s"), _sign("Infiniband device '")],
    "sysfs": [_sign("/infiniband/", r"[^/\n]+/ports/\d+/[\w/]+:"), *_phrases("_err_count:ue: ", "/pcie_replay_count:")],
}
_OF_KERNEL = ("NVRM: ", "SXid (PCI", "Linux version ")
_GPU_LIST = [_sign(" (UUID: GPU-", r"[^\s)]*\)")]
TOOLS = (*_SIGNS, KERNEL_LOG)
_TOOL_OF = {sign.phrase: tool for tool, signs in _SIGNS.items() for sign in signs}
PHRASES = (*_TOOL_OF, *(sign.phrase for sign in _GPU_LIST), *_OF_KERNEL, *NVIDIA_SMI_FAILURES, *CRASHES)


def phrases_in(text: str) -> set[str]:
    """The search that needs no library, for the few outputs of one node."""
    return {phrase for phrase in PHRASES if phrase in text}


def tools_in(raw: str, search: Search) -> tuple[list[str], str, set[str]]:
    """Also returns the cleaned text, without dmesg's lines, and its phrases.

    A kernel log may be known only by its time stamps.
    """
    is_stamped = bool(_KERNEL_LINE.match(raw))
    text = clean(_DMESG_LINES.sub("", f"\n{raw}")[1:] if is_stamped else raw)
    found = search(text)
    hinted = set(map(_TOOL_OF.get, found))
    tools = [tool for tool in _SIGNS if tool in hinted and _shows(text, _SIGNS[tool], found)]
    # gpu-burn and nvidia-smi nvlink print the list of nvidia-smi -L too.
    has_list = "gpu-burn" not in tools and "nvlink" not in tools and _shows(text, _GPU_LIST, found)
    # Alone, such a line is reported as any other error, and a job's log must be left to its own reader.
    has_failed = tools and not found.isdisjoint(NVIDIA_SMI_FAILURES)
    if "nvidia-smi" not in tools and (has_list or has_failed or _NVIDIA_SMI_HEADER.match(text)):
        tools.append("nvidia-smi")
    is_as_written = len(text) == len(raw) + 1 and text.endswith(raw)
    has_kernel_lines = (is_stamped and not tools) or not (found if is_as_written else search(raw)).isdisjoint(
        _OF_KERNEL
    )
    return tools + [KERNEL_LOG] * has_kernel_lines, text, found


def _shows(text: str, signs: list[_Sign], found: set[str]) -> bool:
    for phrase, search in signs:  # noqa: SIM110 (a generator would take longer than the search)
        if phrase in found and (not search or search(text, text.find(phrase))):
            return True
    return False
