"""Many findings become the few lines that a technician acts on."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from statistics import median

from fleetvet.diagnose.peers.groups import Group
from fleetvet.model.fleet import Fleet
from fleetvet.model.parts import how_slow
from fleetvet.records import Finding, counted, name_device, worst_first

FEWEST_IN_COMMON = 3
CHANCE_IN_COMMON = 0.02  # that any value of an attribute would gather so many slow nodes by luck


def causes_of(findings: Sequence[Finding]) -> list[str]:
    """Of one node, worst first."""
    standing = [it for it in worst_first(findings) if it.severity != "info" and it.waiver is None]
    # A slow device holds back the figures of the whole node too.
    on_devices = {(it.part, it.severity) for it in standing if _is_slowness(it) and it.device is not None}
    alike: dict[object, list[Finding]] = defaultdict(list)
    for it in standing:
        if _is_slowness(it):
            if it.device is not None or on_devices.isdisjoint({(it.part, "fail"), (it.part, it.severity)}):
                alike[it.part, it.device_kind, it.device].append(it)
        else:
            device = name_device(it.device_kind, it.device)
            alike[it.check, it.message.replace(device, "") if device else it.message].append(it)
    lines: dict[object, list[list[Finding]]] = defaultdict(list)
    for key, own in alike.items():
        lines[(own[0].part, own[0].device_kind, own[0].severity) if _is_slowness(own[0]) else key].append(own)
    return [_line(devices) for devices in lines.values()]


def _is_slowness(finding: Finding) -> bool:
    return bool(finding.loss and finding.part and finding.check in ("peers", "rules"))


def _line(devices: list[list[Finding]]) -> str:
    findings = [finding for own in devices for finding in own]
    first = findings[0]
    numbers = ", ".join(map(str, sorted({it.device for it in findings if it.device is not None})))
    one = name_device(first.device_kind, first.device)
    place = f"{one.rpartition(' ')[0]} {numbers}" if one else ""
    sentence = first.action.rstrip(".")
    action = sentence and f"; {sentence if sentence[:2].isupper() else sentence[0].lower() + sentence[1:]}"
    if not _is_slowness(first):
        return (first.message.replace(one, place, 1) if one else first.message).rstrip(".") + action
    # Rules and peers may both see one loss.
    metrics = max(sum(it.metric_count or 1 for it in findings if it.check == check) for check in ("peers", "rules"))
    loss = median(it.loss for it in findings if it.loss and it.severity == first.severity)
    return f"{place}{': ' * bool(place)}{first.part} {how_slow(loss)} in {counted(metrics, 'metric')}{action}"


def things_in_common(findings: Sequence[Finding], fleet: Fleet, groups: Sequence[Group]) -> Iterator[Finding]:
    """An attribute, such as the rack, that far more of the slow nodes share than luck would have it."""
    slow = {it.node for it in findings if it.node and it.loss and it.check == "peers" and it.severity != "info"}
    if len(slow) < FEWEST_IN_COMMON:
        return
    judged = {fleet.nodes[row] for group in groups for row in group.rows.tolist()}
    values: dict[str, dict[str, str]] = defaultdict(dict)
    for item in fleet.attributes:
        if item.device is None and item.node in judged:
            values[item.name][item.node] = item.value
    for name, of_node in values.items():
        sizes, hits = Counter(of_node.values()), Counter(of_node[node] for node in slow if node in of_node)
        for value, count in sorted(hits.items()):
            chance = len(sizes) * _chance_of_at_least(count, sizes[value], hits.total(), len(of_node))
            if count >= FEWEST_IN_COMMON and chance < CHANCE_IN_COMMON:
                message = f"{count} of the {len(slow)} slow nodes share {name} {value}, which has {sizes[value]} nodes"
                yield Finding(
                    node=None,
                    check="in-common",
                    severity="info",
                    message=message,
                    action=f"Look at what the nodes of {name} {value} share before repairing them one by one.",
                )


def _chance_of_at_least(count: int, size: int, slow: int, total: int) -> float:
    """The tail of the hypergeometric law."""

    def log_choose(n: int, k: int) -> float:
        return math.lgamma(n + 1) - math.lgamma(k + 1) - math.lgamma(n - k + 1)

    return sum(
        math.exp(log_choose(size, k) + log_choose(total - size, slow - k) - log_choose(total, slow))
        for k in range(count, min(size, slow) + 1)
    )
