"""gpu-burn. Speeds are in GFLOP/s, temperatures in degrees Celsius."""

import re
from itertools import chain, pairwise
from statistics import median

from fleetvet.collect.tools.parsed import RUN_AGAIN, Parsed, parse_each
from fleetvet.collect.tools.text import line_with
from fleetvet.support.limits import DEVICES

TOOL = "gpu-burn"

_END = re.compile(r"Tested \d+ GPUs:(?:\s+GPU \d+: \w+)*")
_VERDICT = re.compile(r"GPU (\d+): (OK|FAULTY)")
_LISTED = re.compile(r"\nGPU (\d{1,4}): ([^\n]*) \(UUID: ([^\s)]*)")
_SPEED = re.compile(r"\(([^\s(]+) Gflop/s\)")
_ERRORS = re.compile(r"errors: ([^t:\n]*+)temps")
_LINES_SAMPLED = 9
_DRAIN = "Drain the node and have the GPU tested."


def parse(text: str, _name: str) -> list[Parsed]:
    ends = chain([0], (found.end() for found in _END.finditer(text)), [None])
    parts = (text[start:end] for start, end in pairwise(ends))
    later = (part for part in parts if line_with(part, "proc'd", "Burning", "Tested"))
    return parse_each(_parse_run, chain([next(parts)], later))


def _parse_run(text: str) -> Parsed:
    precision = ("fp64" if "using DOUBLES" in text else "fp32") + ("_tc" if "using Tensor Cores" in text else "")
    run = Parsed(TOOL, f"{TOOL}:{precision}", checked_results=True)
    listed = _LISTED.findall(text)
    run.state_gpu_model(model for _, model, _ in listed)
    # With -i N the only worker is called GPU 0.
    started = set(re.findall(r"Initialized device (\d+)", text))
    first = int(started.pop()) if len(started) == 1 and "Gflop/s) - " not in text else 0
    _find_errors(run, text, first)
    tested = re.search(r"Tested (\d+) GPUs:", text)
    verdicts = _VERDICT.findall(text, tested.end()) if tested else []
    DEVICES.check(len(verdicts))
    for number, _, uuid in listed if len(listed) == len(verdicts) else ():  # else the two lists' numbers differ
        run.state("uuid", uuid, int(number))
    faulty = dict.fromkeys(first + int(number) for number, verdict in verdicts if verdict == "FAULTY")
    run.findings = [item for item in run.findings if item.check != "correctness" or item.device not in faulty]
    for gpu in faulty:
        run.find("correctness", "fail", f"gpu-burn found GPU {gpu} faulty", _DRAIN, gpu)
    if line := line_with(text, "Failure during compute", "No clients are alive"):
        run.find("benchmark", "fail", f"gpu-burn reported {line}", _DRAIN)
    if line := line_with(text, "Couldn't init", "No CUDA devices"):
        run.find("benchmark", "unknown", f"gpu-burn reported {line}", RUN_AGAIN)
    if not tested or not verdicts or len(verdicts) < int(tested[1]):
        run.lacks("a verdict for every GPU", text)
    else:
        _measure(run, text, first, len(verdicts))
    return run


def _find_errors(run: Parsed, text: str, first: int) -> None:
    """The counts are reset at each summary, and a worker that died is still called OK at the end."""
    for counts in dict.fromkeys(_ERRORS.findall(text)):
        for gpu, count in enumerate(counts.split(" - "), first):
            if "DIED" in count:
                run.find("benchmark", "fail", f"gpu-burn's worker on GPU {gpu} died", _DRAIN, gpu)
            elif count.strip() != "0":
                run.find("correctness", "fail", f"gpu-burn counted wrong results on GPU {gpu}", _DRAIN, gpu)


def _measure(run: Parsed, text: str, first: int, gpus: int) -> None:
    """Measure over the run's second half, when the GPUs are warm."""
    progress = text.split("proc'd:")[1:]
    late = progress[len(progress) // 2 :]
    lines = [line.partition("\n")[0] for line in late[:: -max(1, len(late) // _LINES_SAMPLED)]]
    speeds = [found for line in lines if len(found := _SPEED.findall(line)) == gpus]
    temperatures = [re.findall(r"(?<!\d)(\d+) C|--", line.partition("temps:")[2]) for line in lines]
    found_on = {finding.device for finding in run.findings}
    for index in range(gpus):
        gpu = first + index
        if working := [speed for line in speeds if (speed := float(line[index])) > 0]:
            run.measure("flops", median(working), gpu)
        elif gpu not in found_on:
            run.find("evidence", "unknown", f"gpu-burn shows no finished product on GPU {gpu}", "Burn for longer.", gpu)
        if known := [float(line[index]) for line in temperatures if len(line) >= gpus and line[index]]:
            run.measure("temperature", max(known), gpu)
