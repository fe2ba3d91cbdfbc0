"""fleetvet.prom, for node_exporter's textfile collector, which refuses samples that carry a timestamp.

Written without prometheus_client, whose import alone costs more than all the exports of 1,000 nodes.
"""

from collections import Counter
from collections.abc import Iterable

from fleetvet.publish.drain import Drain
from fleetvet.publish.results import Results
from fleetvet.records import SEVERITIES, VERDICTS, name_device


def prometheus_text(results: Results, drain: Drain) -> str:
    verdicts = results.verdicts.verdict
    node_label = {node: _label("node", node) for node in verdicts}
    nodes = Counter(verdicts.values())
    about_fleet = Counter(finding.severity for finding in results.verdicts.fleet_findings if not finding.waiver)
    gauges: dict[tuple[str, str], Iterable[tuple[str, float]]] = {
        ("run_timestamp_seconds", "The time as of which the fleet was judged."): [("", results.as_of.timestamp())],
        ("nodes", "Nodes with each verdict."): ((_label("verdict", name), nodes[name]) for name in VERDICTS),
        ("fleet_findings", "Findings about the whole fleet."): (
            (_label("severity", severity), about_fleet[severity]) for severity in SEVERITIES
        ),
        ("drain_nodes", "Nodes that are proposed for draining."): [("", len(drain.nodes))],
        ("drain_withheld", "1 when so many nodes fail anew that no drain is proposed."): [
            ("", int(bool(results.drain_withheld)))
        ],
        ("node_verdict", "1 for the verdict that a node has."): (
            (f'{node_label[node]},verdict="{verdict}"', 1) for node, verdict in verdicts.items()
        ),
        ("node_drain", "1 for a node that is proposed for draining."): ((node_label[node], 1) for node in drain.nodes),
        ("node_measured_timestamp_seconds", "The time of a node's newest evidence."): (
            (node_label[node], time.timestamp()) for node, time in results.measured_at.items() if node in node_label
        ),
        ("node_loss_ratio", "The largest share of its speed that a part with a finding has lost."): (
            (f"{node_label[node]},{_label('device', device)},{_label('part', part)}", round(loss, 4))
            for (node, device, part), loss in _largest_losses(results).items()
        ),
    }
    lines = []
    for (name, meaning), samples in gauges.items():
        lines += [f"# HELP fleetvet_{name} {meaning}\n", f"# TYPE fleetvet_{name} gauge\n"]
        for labels, value in samples:
            lines.append(f"fleetvet_{name}{{{labels}}} {value}\n" if labels else f"fleetvet_{name} {value}\n")
    return "".join(lines)


def _largest_losses(results: Results) -> dict[tuple[str, str, str], float]:
    """One loss for each node, device and part, since the collector rejects a series that appears twice."""
    losses: dict[tuple[str, str, str], float] = {}
    for finding in results.verdicts.all_findings():
        if finding.node and finding.loss and finding.severity != "info":
            place = (finding.node, name_device(finding.device_kind, finding.device), finding.part or "")
            losses[place] = max(finding.loss, losses.get(place, 0))
    return losses


def _label(name: str, value: str) -> str:
    escaped = value.replace("\\", r"\\").replace('"', r"\"").replace("\n", r"\n")
    return f'{name}="{escaped}"'
