"""nccl-tests and rccl-tests. Times are in microseconds and bandwidths in GB/s, as the tools print them."""

import math
import re
from collections.abc import Iterator

from fleetvet.collect.tools.parsed import RUN_AGAIN, Parsed, parse_each
from fleetvet.collect.tools.text import line_at, quote
from fleetvet.model import catalogue
from fleetvet.model.keys import NCCL_GROUP
from fleetvet.support.limits import METRICS

TOOL = "nccl-tests"

_START = re.compile(r"\n# *(?:Collective test starting|nThread)")
_RANK = re.compile(r"Rank +(\d+) (?:Group +(\d+) )?Pid +\d+ on +(\S+) device +\d+ \[[^\]\n]{0,40}\] *([^\n]*)")
_HEADER = re.compile(r"\n# +(size +count +type [^\n]{0,1000})")
_ROW = re.compile(r"\n *(\d+ +\d+ +[a-z][^\n]*)")
# A debug line can land in the middle of a row, since a row is printed in pieces.
_DEBUG = re.compile(
    r"(?:\[[-\d :.]+\] )?(?:(?<=\n)\d|(?<!N/)[A-Za-z])[\w.-]{0,80}+:\d+:\d+ \[\d+\] [NR]CCL INFO[^\n]*\n?"
)
_VERDICT = re.compile(r"Out of bounds values *: *(\d+) (OK|FAILED)")
_AVERAGE = re.compile(r"Avg bus bandwidth *: *\S+ *(FAILED)?")
_FAILURE = re.compile(r"Test (?:NCCL |CUDA |HIP )?failure|Test timeout|# error: |Invalid number of GPUs")
_WARNING = re.compile("[NR]CCL WARN")
_OPERATION = re.compile(
    r"(all_?reduce|all_?gather|all_?to_?allv?|reduce_?scatter|broadcast|send_?recv|hypercube|reduce|gather|scatter)"
)
_COMMAND = re.compile(rf"{_OPERATION.pattern}_perf")
_ELEMENT_BYTES = {"double": 8, "int64": 8, "uint64": 8, "float": 4, "int32": 4, "uint32": 4, "half": 2, "bfloat16": 2}

Row = tuple[dict[str, str], list[list[str]]]  # the leading columns by name; time, algbw, busbw and errors per place


def parse(text: str, name: str) -> list[Parsed]:
    if "CCL INFO" in text:
        text = _DEBUG.sub("", text)
    return parse_each(lambda run: _parse_run(run, name), _runs(text))


def _runs(text: str) -> Iterator[str]:
    """Split the log into runs. A script's echo of the command goes with the run that follows it."""
    start, named = 0, False
    for number, found in enumerate(_START.finditer(text)):
        if number and not (named and "nThread" in found[0]):
            closing = max(text.rfind(words, start, found.start()) for words in ("Avg bus band", "test concluded"))
            end = text.find("\n", closing) if closing >= 0 else found.start()
            yield text[start:end]
            start = end
        named = "starting" in found[0]
    yield text[start:]


def _parse_run(text: str, name: str) -> Parsed:
    ranks = _RANK.findall(text)
    hosts = tuple(dict.fromkeys(host for _, _, host, _ in ranks))
    rows, damaged = _rows(text)
    operation = _name_operation(text, name, rows, len(ranks))
    # With NCCL_TESTS_SPLIT the ranks form several communicators, and the figures are of another kind.
    splits = len({group for _, group, _, _ in ranks})
    tag = f"{operation}_x{len(ranks)}" + (f"_split{splits}" if splits > 1 else "")
    run = Parsed(TOOL, f"{NCCL_GROUP}:{tag}_on{len(hosts)}" if len(hosts) > 1 else f"{TOOL}:{tag}", hosts=hosts)
    run.state_gpu_model(model.strip() for *_, model in ranks)
    METRICS.check(len(rows))
    for row in rows:
        _measure(run, *row)
    if not math.isfinite(sum(run.values)):
        damaged = damaged or "with a figure that is not finite"
    verdict, average = _VERDICT.search(text), _AVERAGE.search(text)
    _find_wrong_values(run, operation, rows, verdict, text)
    if (failure := _FAILURE.search(text)) or not average:
        _find_error(run, operation, failure, text)
    if average and average[1]:
        message = f"{operation} was slower than the bound that it was given: {line_at(text, average.start())}"
        run.find("benchmark", "fail", message, "Check the links between the devices.")
    if not (verdict and average) or ("test starting" in text and "test concluded" not in text):
        run.lacks("its closing lines", text)
    elif damaged or not run.keys:
        run.break_off(f"has the damaged row {damaged}" if damaged else "has no result")
    return run


def _find_error(run: Parsed, operation: str, failure: re.Match[str] | None, text: str) -> None:
    """The closing error is a general one. NCCL's warnings before it name the cause."""
    starts = [found.start() for pattern in (_WARNING, _FAILURE) for found in pattern.finditer(text)]
    lines = "\n".join(dict.fromkeys(text[start : start + 1000].partition("\n")[0] for start in starts))
    fault = catalogue.table("job").match(lines) or catalogue.unlisted("gpu")
    if not failure and fault.severity != "fail":
        return
    cause = next((quote(line) for line in lines.split("\n") if fault.shows_in(line)), "")
    ending = line_at(text, failure.start()) if failure else cause
    message = f"{operation} ended in {fault.means}: {ending}" + f", after {cause}" * (cause[1:-4] not in ending)
    run.find("benchmark", "fail" if fault.severity == "fail" else "unknown", message, fault.action or RUN_AGAIN)


def _rows(text: str) -> tuple[list[Row], str | None]:
    """The complete rows, and the first incomplete one, quoted."""
    if not (header := _HEADER.search(text)):
        return [], None
    names = header[1].split()
    # Out of place, then in place, which rccl-tests can leave out.
    starts = [index for index, name in enumerate(names) if name in ("time", "cputime")]
    first, width, rows, damaged = starts[0], starts[-1] - starts[0] or 4, [], None
    for found in _ROW.finditer(text, header.end()):
        cells, leading = found[1].split(), names[:first]
        if len(cells) > first and "redop" in leading and not cells[3].isalpha():  # old all-to-all leaves it blank
            leading.remove("redop")
        figures = cells[len(leading) :]
        if len(figures) >= len(starts) * width:
            places = [figures[start - first : start - first + 4] for start in starts]
            rows.append((dict(zip(leading, cells, strict=False)), places))
        else:
            damaged = damaged or line_at(text, found.start(1))
    return rows, damaged


def _measure(run: Parsed, columns: dict[str, str], places: list[list[str]]) -> None:
    if columns["size"] == "0":
        return
    unusual = [word for word in (columns["type"], columns.get("redop", "sum")) if word not in ("float", "sum", "none")]
    prefix = "_".join([*unusual, columns["size"]])
    for place, (time, algbw, busbw, _) in zip((prefix, f"inplace_{prefix}"), places, strict=False):
        stem = f"{run.benchmark}/{place}"
        run.keys += (f"{stem}_time", f"{stem}_algbw", f"{stem}_busbw")
        run.values += (float(time), float(algbw), float(busbw))


def _find_wrong_values(run: Parsed, operation: str, rows: list[Row], verdict: re.Match[str] | None, text: str) -> None:
    checked = [(columns["size"], place[3]) for columns, places in rows for place in places if place[3] != "N/A"]
    run.checked_results = bool(checked)
    # Before 2.13 the column holds the largest rounding error, and only the closing line judges it.
    counts = checked if "#wrong" in text else []
    if wrong := [(size, count) for size, count in counts if count != "0" and float(count.rstrip("*"))]:
        sign = f"{wrong[0][1]} of them at {wrong[0][0]} bytes"
    elif verdict and (verdict[1] != "0" or verdict[2] != "OK"):
        sign = line_at(text, verdict.start())
    else:
        return
    run.find("correctness", "fail", f"{operation} gave wrong values: {sign}", "Drain the node and have it diagnosed.")


def _name_operation(text: str, name: str, rows: list[Row], ranks: int) -> str:
    """Name the collective. Only recent versions print it; in older logs the columns tell most operations apart."""
    if "_perf" in text and (command := _COMMAND.search(text)):
        return command[1].replace("_", "")
    hint = named[1].replace("_", "") if (named := _OPERATION.search(name.lower().replace("-", "_"))) else ""
    if not rows:
        return hint or "collective"
    columns, places = rows[-1]
    out_of_place, in_place = places[0], places[-1]
    reduces, rooted = columns.get("redop", "none") != "none", columns.get("root", "-1") != "-1"
    divided = int(columns["size"]) > int(columns["count"]) * _ELEMENT_BYTES.get(columns["type"], 1)
    unchecked_in_place = in_place[3] == "N/A" != out_of_place[3]
    if rooted:
        fitting = ["reduce"] if reduces else ["gather", "scatter"] if divided else ["broadcast"]
    elif reduces and divided:
        fitting = ["reducescatter"]
    elif reduces:
        sends = unchecked_in_place or (ranks > 2 and out_of_place[1] == out_of_place[2] and float(out_of_place[1]) > 1)
        fitting = ["sendrecv"] if sends else ["allreduce", "sendrecv"]
    elif unchecked_in_place or ("redop" not in columns and " redop " in text):
        fitting = ["alltoall", "alltoallv", "sendrecv"]
    else:
        fitting = ["allgather", "alltoall", "hypercube"]
    return hint if hint in fitting else fitting[0]
