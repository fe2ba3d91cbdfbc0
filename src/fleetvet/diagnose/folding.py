"""Findings that overlap: which of them are dropped, and how the rest become the lines that a technician acts on."""

from collections import defaultdict
from collections.abc import Sequence
from statistics import median

from fleetvet.model.keys import parse_key
from fleetvet.model.parts import how_slow
from fleetvet.model.states import BAD_COUNTERS
from fleetvet.records import Finding, counted, name_device, worst_first


def fold_overlaps(findings: list[Finding]) -> list[Finding]:
    failed = {_benchmark_of(finding) for finding in findings if finding.check == "benchmark"}
    slow = {_part_of(finding) for finding in findings if finding.check == "peers" and finding.severity != "info"}
    kept: dict[object, Finding] = {}
    for number, finding in enumerate(findings):
        metric = parse_key(finding.metric or "").metric
        if metric in ("gpu_count", *BAD_COUNTERS) and finding.check in ("missing", "health"):  # several tools read them
            kept.setdefault((finding.node, finding.device, metric), finding)
        elif finding.check == "sliding" and finding.part:
            if _part_of(finding) not in slow:
                kept.setdefault(_part_of(finding), finding)
        elif finding.check != "missing" or _benchmark_of(finding) not in failed:  # a failed benchmark has no figures
            kept[number] = finding
    return list(kept.values())


def _benchmark_of(finding: Finding) -> tuple[object, ...]:
    return finding.node, finding.device, (finding.benchmark or "").partition("/")[0]


def _part_of(finding: Finding) -> tuple[object, ...]:
    return finding.node, finding.device, finding.part


def causes_of(findings: Sequence[Finding]) -> list[str]:
    """Of one node, worst first."""
    standing = [finding for finding in worst_first(findings) if finding.severity != "info" and finding.waiver is None]
    # A slow device holds back the figures of the whole node too.
    on_devices = {(one.part, one.severity) for one in standing if _is_slowness(one) and one.device is not None}
    alike: dict[object, list[Finding]] = defaultdict(list)
    for finding in standing:
        part, device = finding.part, name_device(finding.device_kind, finding.device)
        if not _is_slowness(finding):
            alike[finding.check, finding.message.replace(device, "")].append(finding)
        elif device or on_devices.isdisjoint({(part, "fail"), (part, finding.severity)}):
            alike[part, device].append(finding)
    lines: dict[object, list[Finding]] = defaultdict(list)
    for key, own in alike.items():
        lines[(own[0].part, own[0].device_kind, own[0].severity) if _is_slowness(own[0]) else key] += own
    return list(map(_line, lines.values()))


def _is_slowness(finding: Finding) -> bool:
    return bool(finding.loss and finding.part and finding.check in ("peers", "rules"))


def _line(findings: list[Finding]) -> str:
    first = findings[0]
    numbers = ", ".join(map(str, sorted({finding.device for finding in findings if finding.device is not None})))
    device = name_device(first.device_kind, first.device)
    place = f"{device.rpartition(' ')[0]} {numbers}" if device else ""
    sentence = first.action.rstrip(".")
    action = sentence and f"; {sentence if sentence[:2].isupper() else sentence[0].lower() + sentence[1:]}"
    if not _is_slowness(first):
        return first.message.replace(device, place, 1).rstrip(".") + action
    # Rules and peers may both see one loss.
    metrics = max(sum(one.metric_count or 1 for one in findings if one.check == check) for check in ("peers", "rules"))
    loss = median(finding.loss for finding in findings if finding.loss and finding.severity == first.severity)
    what = f"{place}{': ' * bool(place)}{first.part} {how_slow(loss)} in {counted(metrics, 'metric')}"
    return "still open: " * first.still_open + what + action
