"""Which tools wrote a text, of which a health script may put several in one; and how a command's output ended."""

import re
from collections.abc import Callable
from pkgutil import resolve_name

from fleetvet.collect.tools.broken import crash_at_end
from fleetvet.collect.tools.parsed import Parsed
from fleetvet.collect.tools.text import clean, last_line, line_with
from fleetvet.model.keys import KERNEL_LOG
from fleetvet.model.verify_result import Output
from fleetvet.records import verdict_of


def _has(*phrases: str) -> Callable[[str], bool]:
    return lambda text: any(phrase in text for phrase in phrases)


def _fits(pattern: str) -> Callable[[str], object]:
    """A pattern that begins with plain text is searched as quickly as a phrase."""
    return re.compile(pattern).search


_KERNEL_LINE = re.compile(
    r"(?:[^\n]*\n){0,3}?(?:kern +:\w+ *: |(?:<\d>)?\[ *\d+\.\d{6}\]|\d{1,3},\d+,\d+,[-c+][,;]"
    r"|\[[A-Z][a-z]{2} [A-Z][a-z]{2} +\d\d? [\d:]{8} \d{4}\] |[\d-]{10}T[\d:]{8},\d{6}[+-]|[^\n]{10,120} kernel: )"
)
_NVIDIA_SMI_FIELD = (
    r"(?:driver_version|vbios_version|pci\.bus_id"
    r"|gpu_recovery_action"
    r"|(?:temperature|ecc|pcie|clocks\w*|power|memory|utilization|remapped_rows|retired_pages|fabric|inforom)\.\w)"
)
# The CSV header as printed, or as a spreadsheet saves it. Only an error count is recognised as the first column.
_NVIDIA_SMI_HEADER = re.compile(
    rf'(?i)(?:[^\n]*\n){{0,4}}?[ "]*+(?:(?:[\w.]++(?: \[[^\n,;\]]*\])?[ "]*+[,;\t][ "]*+)+{_NVIDIA_SMI_FIELD}'
    r"|ecc\.errors\.|remapped_rows\.|gpu_recovery_action)"
)

# By tool: the tests that recognise its output. Its parser is the module of that name, imported only when needed.
_FORMATS: dict[str, list[Callable[[str], object]]] = {
    "nccl-tests": [
        _fits(r"# *(?:nThread|[nr]ccl-tests|Collective test|Out of bounds|Using devices)"),
        _has(": Test NCCL failure", ": Test CUDA failure", "busbw  "),
    ],
    "nvbandwidth": [_fits(r'nvbandwidth(?: Version|"\s*:\s*\{)'), _has(") bandwidth (GB/s)\n")],
    "dcgm": [_fits(r'"DCGM (?:GPU )?Diagnostic"\s*:'), _fits(r"\| Diagnostic +\|")],
    "gpu-burn": [_has("%  proc'd:", "Burning for ", "Using compare file"), _fits(r"Tested \d+ GPUs:")],
    "perftest": [
        _has(" BW Test", " Latency Test\n", "#bytes "),
        _has("Waiting for client to connect", "Unable to init the socket connection", "Couldn't allocate MR"),
    ],
    "fio": [_fits(r'"fio version"\s*:')],
    "nvidia-smi": [
        _has("<nvidia_smi_log", "==NVSMI LOG==", "\nAttached GPUs  ", "| NVIDIA-SMI "),
        _has("Unable to determine the device handle", "infoROM is corrupted at gpu"),
        _NVIDIA_SMI_HEADER.match,
    ],
    "nvlink": [
        _has("|  NvLink Link Status", "| NVLINK Error Counts"),
        _fits(r"\(UUID: [^\s)]*\)\s+(?:Link \d+:|NVML: Unable to retrieve N)"),
    ],
    "dcgm-exporter": [_fits(r"DCGM_(?:FI|EXP)_\w+\{"), _has("# HELP DCGM_FI_")],
    "amd-smi": [
        _has("| AMD-SMI "),
        _fits(
            r'"gpu": ?\d+,\s*"(?:bdf"|(?:asic|bus|usage|power\w*|ecc\w*|pcie|temperature|mem_usage|vram|limit)": ?\{)'
        ),
        _fits(r"GPU(?:: \d+ *\n +[A-Z_]+:|  [A-Z_% ]{0,200}(?:GPU_T|_ECC|VRAM_USED|PCIE_REPLAY))"),
        _fits(r"gpu,[\w,]{0,2000}(?:market_name|correctable_count|gpu_bdf|replay_count|double_bit_ecc|gfx_activity)"),
    ],
    "rocm-smi": [_fits(r'"card\d+"\s*:\s*\{')],
    "ibstat": [_fits(r"CA:? '[^'\n]+'\s"), _has("Infiniband device '")],
    "sysfs": [_fits(r"/infiniband/[^/\n]+/ports/\d+/[\w/]+:"), _has("_err_count:ue: ", "/pcie_replay_count:")],
    KERNEL_LOG: [_has("NVRM: ", "SXid (PCI", "Linux version ")],
}
_GPU_LIST = _fits(r" \(UUID: GPU-[^\s)]*\)")
_CRASHES = ("command not found", "Segmentation fault", "(core dumped)", "CANCELLED AT ")


def tools_in(raw: str, text: str) -> list[str]:
    """`text` is `clean(raw)`. A kernel log may be recognisable only by its time stamps."""
    tools = [tool for tool, signs in _FORMATS.items() if any(sign(text) for sign in signs)]
    # gpu-burn and nvidia-smi nvlink print the list of nvidia-smi -L too.
    if {"gpu-burn", "nvlink", "nvidia-smi"}.isdisjoint(tools) and _GPU_LIST(text):
        tools.append("nvidia-smi")
    return tools or [KERNEL_LOG] * bool(_KERNEL_LINE.match(raw))


def parse(raw: str, name: str = "", since: float | None = None, expected: str | None = None) -> list[Parsed]:
    """Empty if no tool is recognised. `name` is the file's name, which may supply what an old log leaves out."""
    has_gap = "\0" in raw and "\0" in raw.strip("\0\n")
    text = clean(raw := raw.replace("\0", ""))
    runs = []
    for tool in [expected] if expected in _FORMATS else tools_in(raw, text):
        parser = resolve_name(f"fleetvet.collect.tools.{tool.replace('-', '_')}:parse")
        try:
            runs += parser(raw, since) if tool == KERNEL_LOG else parser(text, name)
        except (ValueError, LookupError, TypeError, AttributeError, ArithmeticError, RecursionError) as error:
            cause = str(error) if isinstance(error, ValueError) else f"it is not laid out as expected ({error!r})"
            runs.append(Parsed(tool, ""))
            runs[-1].break_off(f"cannot be read: {cause}", "unreadable")
    # A crash in the kernel log is another program's, and says nothing about the log.
    whole = runs and all(run.status == "complete" and run.tool != KERNEL_LOG for run in runs)
    if whole and (crash := line_with(text, *_CRASHES) or crash_at_end(text)):
        runs[-1].break_off(f"is mixed with the error {crash}")
    elif whole and has_gap:
        runs[-1].break_off("has zero bytes in it: part of it is lost, or it is not UTF-8")
    return runs


def with_ending(output: Output, runs: list[Parsed]) -> list[Parsed]:
    """Add an unreadable run to the parsed `runs` if the command ended badly, so that its result is never clean."""
    findings = [finding for run in runs for finding in run.findings]
    # dcgmi also exits non-zero for a bad setting or a hot GPU, which its report has already explained.
    explained = verdict_of(findings) in ("fail", "unknown") or any(
        item.check in ("configuration", "dcgm") for item in findings
    )
    if output.trouble:
        cause = f"is not whole: {output.command} {output.trouble}"
    elif output.exit_status and not explained:
        cause = f"is not to be trusted: {output.command} ended with status {output.exit_status}"
    elif not runs:
        cause = "is in no format that a reader knows" if output.text.strip() else "is empty"
    else:
        return runs
    ending = Parsed(output.name, "")
    ending.break_off(cause + (f"; it ends with {last_line(output.text)}" if output.text.strip() else ""), "unreadable")
    return [*runs, ending]
