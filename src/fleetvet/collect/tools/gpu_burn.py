"""gpu-burn. Speeds are in GFLOP/s, temperatures in degrees Celsius."""

import re
from collections.abc import Sequence
from itertools import chain, groupby, pairwise
from math import gcd
from statistics import median
from typing import NamedTuple

from fleetvet.collect.tools.parsed import RUN_AGAIN, Parsed, parse_each
from fleetvet.collect.tools.text import line_with, quote
from fleetvet.model import catalogue
from fleetvet.model.keys import GPU_COUNT, INVENTORY
from fleetvet.model.states import state_finding
from fleetvet.support.limits import DEVICES

TOOL = "gpu-burn"
REPEATS = 3  # of each GPU's speed
# A silence, in multiples of the time that the GPU usually takes for a batch of products.
PAUSED_FROM, STALLED_FROM = 1.9, 2.9
# The last speeds, as a share of those in the run's second half, and in its first. A GPU slows a little as it warms.
COLLAPSED_BELOW_WARM, COLLAPSED_BELOW_COLD = 0.9, 0.75

_END = re.compile(r"Tested \d+ GPUs:(?:\s+GPU \d+: \w+)*")
_VERDICT = re.compile(r"GPU (\d+): (OK|FAULTY)")
_LISTED = re.compile(r"\nGPU (\d{1,4}): ([^\n]*) \(UUID: ([^\s)]*)")
_WORK = re.compile(r" (-?\d{1,12}) \(([^\s(]+) Gflop/s\)")
_ERRORS = re.compile(r"errors: ([^t:\n]*+)temps")
_COUNT = re.compile(r"(-?\d+) *(?:\((\w+)!\))?")
_TEMPERATURE = re.compile(r" (\d{1,4}) C|--")
_COMPLAINTS = ("Couldn't init", "Failure during compute", "No CUDA devices", "what():  Error")
_COMPLAINT = re.compile(rf"(?:{'|'.join(map(re.escape, _COMPLAINTS))})[^\n]*")
_PERCENT = re.compile(r"(\d{1,3}\.\d)% *\Z")
_EARLY_LINES, _LATE_LINES = 4, 9  # that are read; an hour's log has many thousands


class _Sample(NamedTuple):
    """One GPU, in each line that was read."""

    products: Sequence[int]  # finished so far; -1 once its worker has died
    speeds: Sequence[float]  # in its last batch


def parse(text: str, _name: str) -> list[Parsed]:
    ends = chain([0], (found.end() for found in _END.finditer(text)), [None])
    parts = (text[start:end] for start, end in pairwise(ends))
    later = (part for part in parts if line_with(part, "proc'd", "Burning", "Tested"))
    return parse_each(_parse_run, chain([next(parts)], later))


def _parse_run(text: str) -> Parsed:
    precision = ("fp64" if "using DOUBLES" in text else "fp32") + ("_tc" if "using Tensor Cores" in text else "")
    run = Parsed(TOOL, f"{TOOL}:{precision}", checked_results=True)
    head = text.partition("proc'd:")[0]
    listed = _LISTED.findall(head)
    run.state_gpu_model(model for _, model, _ in listed)
    # With -i N the only worker is called GPU 0.
    started = set() if "Gflop/s) - " in text else set(re.findall(r"Initialized device (\d+)", text))
    first = int(started.pop()) if len(started) == 1 else 0
    tested = re.search(r"Tested (\d+) GPUs:", text)
    verdicts = _VERDICT.findall(text, tested.end()) if tested else []
    DEVICES.check(len(verdicts))
    for number, _, uuid in listed if len(listed) == len(verdicts) else ():  # else the two lists' numbers differ
        run.state("uuid", uuid, int(number))
    _find_errors(run, text, first, [first + int(number) for number, verdict in verdicts if verdict == "FAULTY"])
    if not tested or not verdicts or len(verdicts) < int(tested[1]):
        run.lacks("a verdict for every GPU", text)
        return run
    length = re.search(r"Burning for ([1-9]\d{0,8}) seconds", text)
    _measure(run, text, first, len(verdicts), length and int(length[1]))
    if length:
        run.measure(f"burn_{precision}_seconds", int(length[1]), benchmark=INVENTORY)
    if listed:  # the output of nvidia-smi -L
        run.measure(GPU_COUNT, len({number for number, _, _ in listed}), benchmark=INVENTORY)
    return run


def _find(run: Parsed, name: str, check: str, message: str, gpu: int, **figures: float) -> None:
    finding = state_finding(name, message, gpu, check=check, benchmark=run.benchmark, part=None, **figures)
    run.findings.append(finding)


def _find_errors(run: Parsed, text: str, first: int, faulty: list[int]) -> None:
    """The counts are reset at each summary. That of a dead worker is garbage, and so is its verdict at the end."""
    wrong, dead = set[int](), set[int]()
    for counts in dict.fromkeys(_ERRORS.findall(text)):
        for gpu, (count, note) in enumerate(_COUNT.findall(counts), first):
            if note == "DIED":
                dead.add(gpu)
            elif count != "0":
                wrong.add(gpu)
    DEVICES.check(len(wrong | dead))
    for gpu in sorted(wrong | (set(faulty) - dead)):
        message = f"found GPU {gpu} faulty" if gpu in faulty else f"counted wrong results on GPU {gpu}"
        _find(run, "burn_wrong_results", "correctness", f"gpu-burn {message}", gpu)
    if dead or line_with(text, *_COMPLAINTS):
        _explain_deaths(run, text, first, sorted(dead))


def _explain_deaths(run: Parsed, text: str, first: int, dead: list[int]) -> None:
    """An error does not name its worker. Without a known one, a death counts only if the GPU had begun to compute."""
    lines = list(dict.fromkeys(_COMPLAINT.findall(text)))
    fault = catalogue.table("job").match("\n".join(lines))
    line = next((line for line in lines if not fault or fault.shows_in(line)), "")
    cause = f": {quote(line)}" * bool(line)
    work = [_WORK.findall(part) for part in dict.fromkeys(re.findall(r"proc'd:([^e\n]*)", text))]
    computed = {gpu for own in work for gpu, (count, _) in enumerate(own, first) if int(count) > 0}
    # Workers that all end without a word were killed.
    were_killed = not lines and len(dead) > 1 and computed <= set(dead)
    is_set_up = bool(fault and (fault.cause == "set-up" or fault.name == "out_of_memory"))
    gpus: list[int | None] = [*dead] or [None]
    for gpu in gpus:
        message = ("gpu-burn reported an error" if gpu is None else f"gpu-burn's worker on GPU {gpu} died") + cause
        if fault and (fault.cause == "hardware" or is_set_up):
            run.find("benchmark", fault.severity, message, fault.action, gpu)
        elif gpu is not None and gpu in computed and not were_killed:
            _find(run, "burn_worker_died", "benchmark", message, gpu)
        else:
            run.find("benchmark", "unknown", message, RUN_AGAIN, gpu)


def _measure(run: Parsed, text: str, first: int, gpus: int, seconds: int | None) -> None:
    """Measure over the run's second half, when the GPUs are warm."""
    pieces = text.split("proc'd:")
    last, half = len(pieces) - 1, (len(pieces) - 1) // 2
    places = {1 + half * step // _EARLY_LINES for step in range(_EARLY_LINES)}
    places |= {last - (last - half) * step // _LATE_LINES for step in range(_LATE_LINES)}
    lines = {place: pieces[place].partition("\n")[0] for place in sorted(places) if 0 < place <= last}
    work = {place: found for place, line in lines.items() if len(found := _WORK.findall(line)) == gpus}
    early = sum(place <= half for place in work)
    temperatures = [_TEMPERATURE.findall(line, line.find("temps:")) for place, line in lines.items() if place > half]
    percents = [_percent_after(pieces[place - 1]) for place in work]
    found_on = {finding.device for finding in run.findings}
    for index, own in enumerate(zip(*work.values(), strict=True) if work else [()] * gpus):
        gpu, sample = first + index, _Sample([int(count) for count, _ in own], [float(speed) for _, speed in own])
        if gpu not in found_on and len(set(sample.products)) < len(work):
            _find_silence(run, gpu, sample.products, percents, seconds)
        cold, warm = _batch_speeds(sample, early)
        if warm:
            _record_speeds(run, gpu, warm)
            _find_collapse(run, gpu, cold, warm)
        elif gpu not in found_on:
            run.find("evidence", "unknown", f"gpu-burn shows no finished product on GPU {gpu}", "Burn for longer.", gpu)
        if known := [int(line[index]) for line in temperatures if len(line) >= gpus and line[index]]:
            run.measure("temperature", max(known), gpu)


def _percent_after(text: str) -> float:
    return float(found[1]) if (found := _PERCENT.search(text[-12:])) else 0.0


def _batch_speeds(sample: _Sample, early: int) -> tuple[list[float], list[float]]:
    """In each half of the run. A line repeats a GPU's last batch until it finishes another."""
    cold = {count: speed for count, speed in zip(sample.products[:early], sample.speeds, strict=False) if speed > 0}
    warm = {
        count: speed for count, speed in zip(sample.products[early:], sample.speeds[early:], strict=True) if speed > 0
    }
    first_batch = gcd(*cold, *warm)  # its time includes the start
    cold.pop(first_batch, None)
    if len(warm) > 1:
        warm.pop(first_batch, None)
    return list(cold.values()), list(warm.values())


def _record_speeds(run: Parsed, gpu: int, speeds: list[float]) -> None:
    if len(speeds) < REPEATS:
        run.measure("flops", median(speeds), gpu)
        return
    bounds = pairwise(len(speeds) * number // REPEATS for number in range(REPEATS + 1))
    lowest, typical, highest = sorted(median(speeds[start:stop]) for start, stop in bounds)
    # Rules and baselines name the key without a number.
    run.measure("flops", typical, gpu)
    run.measure("flops", lowest, gpu, f"{run.benchmark}/1")
    run.measure("flops", highest, gpu, f"{run.benchmark}/2")


def _find_collapse(run: Parsed, gpu: int, cold: list[float], warm: list[float]) -> None:
    """Both of the last two batches that were read must be slow."""
    end = max(warm[-2:])
    for before, share in ((warm[:-2], COLLAPSED_BELOW_WARM), (cold, COLLAPSED_BELOW_COLD)):
        if len(warm) > 1 and before and end < share * max(before) and end < share * (usual := median(before)):
            message = (
                f"GPU {gpu} slowed by {1 - end / usual:.0%} during the burn, from {usual:,.0f} to {end:,.0f} GFLOP/s"
            )
            _find(run, "burn_collapsed", "benchmark", message, gpu, value=end, reference=usual)
            return


def _find_silence(run: Parsed, gpu: int, products: Sequence[int], percents: list[float], seconds: int | None) -> None:
    """gpu-burn goes on printing the last speed of a GPU that hangs, and calls it OK."""
    steps = [later - earlier for earlier, later in pairwise(percents) if later > earlier]
    tick = 100 / seconds if seconds else min(steps, default=0)  # its clock counts whole seconds
    for count, same in groupby(zip(products, percents, strict=True), key=lambda line: line[0]):
        times = [percent for _, percent in same]
        if count <= 0 or not times[0]:
            continue
        batches = (times[-1] - times[0] - tick) / (times[0] * gcd(*products) / count)
        if batches >= STALLED_FROM and count == products[-1]:
            _find(run, "burn_stalled", "benchmark", f"GPU {gpu} finished nothing after {times[0]:g}% of the burn", gpu)
        elif batches >= PAUSED_FROM:
            message = f"GPU {gpu} finished nothing from {times[0]:g}% to {times[-1]:g}% of the burn"
            _find(run, "burn_paused", "benchmark", message, gpu)
