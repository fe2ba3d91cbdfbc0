"""Shared by `fleetvet verify` and `python -m fleetvet.verify`: run, write the verdicts, and print the findings."""

import os
import signal
import statistics
import sys
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from fleetvet.collect.tools.formats import parse, with_ending
from fleetvet.model.keys import CACHE_PROBE, parse_key
from fleetvet.model.verdicts import Verdicts, listed_files
from fleetvet.model.verify_result import Result
from fleetvet.records import Finding, name_device, verdict_of, worst_first
from fleetvet.support.atomic import write_text
from fleetvet.verify.request import Request
from fleetvet.verify.run import verify_machine

MOST_FINDINGS_SHOWN = 8  # of one check on one device

Amend = Callable[[Path, list[Finding]], list[Finding]]  # from the result file and its findings


def verify_and_report(request: Request, out: Path, amendments: Sequence[Amend] = ()) -> int:
    """Returns the exit status. `amendments` change the verdict, but not the result file, which is judged anew."""
    # An ordinary exit stops the site's tools, which would otherwise go on loading the node.
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    verdicts_path = out / "verdicts.json"
    _remove_earlier_run(verdicts_path)
    result_path = verify_machine(request, out)
    result = Result.from_json(result_path.read_bytes())
    result.findings += _findings_of_tools(result)
    for amend in amendments:
        result.findings = amend(result_path, result.findings)
    verdicts = Verdicts.of([result.node], result.findings)
    write_text(verdicts_path, verdicts.to_json(seed=result.seed))
    print(*describe(result), f"Wrote {verdicts_path} and {result_path}", sep="\n")
    return verdicts.exit_status


def _remove_earlier_run(verdicts_path: Path) -> None:
    """Remove the old verdicts and the files that they list: a fleet's drain list must not stay beside this result."""
    for name in listed_files(verdicts_path):
        if name in os.listdir(verdicts_path.parent):
            verdicts_path.with_name(name).unlink()
    verdicts_path.unlink(missing_ok=True)


def _findings_of_tools(result: Result) -> Iterator[Finding]:
    """Parse the tools' output. The result file stores only their raw text, so every reader judges it anew."""
    for output in result.outputs:
        for run in with_ending(output, parse(output.text, output.command, result.since, output.expected)):
            yield from (replace(finding, node=result.node) for finding in run.findings)
    if result.passive:
        names = ", ".join(output.name for output in result.outputs) or "nothing"
        message, action = f"no test ran; only its state was read: {names}", "Verify it when it is idle."
        yield Finding(node=result.node, check="passive", severity="warn", message=message, action=action)


def describe(result: Result) -> Iterator[str]:
    facts = [attribute.value for attribute in result.attributes if attribute.name == "sku"]
    yield ", ".join([result.node, *facts, f"seed {result.seed}"])
    for section in (_outcomes(result), _speeds(result), describe_findings(result)):
        if lines := list(section):
            yield from ("", *lines)
    yield from ("", f"{result.node}: {verdict_of(result.findings)}")


def _outcomes(result: Result) -> Iterator[str]:
    counts: dict[tuple[str, str], Counter[str]] = defaultdict(Counter)
    for outcome in result.outcomes:
        counts[outcome.device, outcome.check][outcome.status] += 1
    for (device, check), statuses in sorted(counts.items()):
        yield f"  {device:8}{check:12}" + ", ".join(f"{count} {status}" for status, count in statuses.items())


def _speeds(result: Result) -> Iterator[str]:
    """A line for each metric: the median of its samples, on the worst device where there are several."""
    samples: dict[tuple[str, str], dict[str, list[float]]] = defaultdict(lambda: defaultdict(list))
    for spelt, value in result.measurements.items():
        key = parse_key(spelt)
        if key.peer_device is not None:
            samples[key.benchmark, "pair_bw"][key.metric.removesuffix("_bw")].append(value)
        elif _unit(key.benchmark, key.metric):
            samples[key.benchmark, key.metric][name_device(key.device_kind, key.device)].append(value)
    for (benchmark, metric), by_device in samples.items():
        medians = [(statistics.median(values), where) for where, values in by_device.items()]
        worst, where = max(medians) if metric.endswith("_time") else min(medians)
        figure = f"{worst:,.0f}" if worst >= 100 else f"{worst:.3g}"
        which = f"  (worst: {where})" if len(medians) > 1 else ""
        yield f"  {f'{benchmark}/{metric}':40}{figure:>10} {_unit(benchmark, metric)}{which}"


def _unit(benchmark: str, metric: str) -> str | None:
    units = {"flops": "GFLOP/s", "bw": "GB/s", "time": "ns" if benchmark == CACHE_PROBE else "ms"}
    return units.get(metric.rpartition("_")[2])


def describe_findings(result: Result) -> Iterator[str]:
    seen: Counter[tuple[object, ...]] = Counter()
    for finding in worst_first(result.findings):
        group = (finding.check, finding.severity, finding.device_kind, finding.device)
        seen[group] += 1
        if seen[group] <= MOST_FINDINGS_SHOWN:
            yield f"{finding.severity.upper()} {finding.check}: {finding.message}"
            if finding.action:
                yield f"    {finding.action}"
    if left_out := sum(max(count - MOST_FINDINGS_SHOWN, 0) for count in seen.values()):
        yield f"and {left_out} more findings like these"
