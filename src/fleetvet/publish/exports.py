"""The exports for other programs: CSV, JUnit XML, and gauges for Prometheus."""

import csv
import io
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import fields
from operator import attrgetter
from xml.etree.ElementTree import Element, SubElement, tostring

from fleetvet.publish.drain import Drain
from fleetvet.publish.results import Results
from fleetvet.publish.serials import device_of, identities_of
from fleetvet.records import SEVERITIES, VERDICTS, Finding, name_device, verdict_of
from fleetvet.support.markup import NOT_IN_XML

_FINDING_COLUMNS = [field.name for field in fields(Finding)]
# A spreadsheet runs a cell that starts with one of these. The apostrophe is among them so that it can be taken off.
_NEEDS_APOSTROPHE = frozenset("=+-@\t\r\n'")
MOST_FINDINGS = 20  # per case

_NODE_OUTCOMES = {"fail": "failure", "unknown": "error"}
_FLEET_OUTCOMES = _NODE_OUTCOMES | {"warn": "failure"}  # as in the exit status


def verdicts_csv(results: Results, drain: Drain) -> str:
    nodes, to_drain = results.verdicts.verdict, set(drain.nodes)
    drained = {node: reason or "yes" for node, reason in results.already_drained.items()}
    identities = identities_of(results)

    def serials(node: str) -> str:
        """Of the devices that fail, or else warn."""
        at_fault = (one for one in results.verdicts.findings[node] if one.severity == nodes[node] and not one.waiver)
        return " ".join(
            filter(None, dict.fromkeys(identities.get(device_of(one), {}).get("serial") for one in at_fault))
        )

    columns: dict[str, Iterable[object]] = {
        "node": nodes,
        "verdict": nodes.values(),
        "drain": ("yes" if node in to_drain else "no" for node in nodes),
        "already_drained": map(drained.get, nodes),
        "change": map(results.novelty_of, nodes),
        "peer_group": map(results.diagnosis.peer_group.get, nodes),
        "rack": map(results.fleet.attribute("rack").get, nodes),
        "measured_at": map(results.time_of, nodes),
        "causes": (". ".join(results.causes.get(node, ())) for node in nodes),
        "serials": map(serials, nodes),
    }
    return _csv(list(columns), zip(*columns.values(), strict=True))


def findings_csv(results: Results) -> str:
    fields_of, identities = attrgetter(*_FINDING_COLUMNS), identities_of(results)

    def row_of(finding: Finding) -> Sequence[object]:
        return *map(_as_cell, fields_of(finding)), identities.get(device_of(finding), {}).get("serial")

    return _csv([*_FINDING_COLUMNS, "serial"], map(row_of, results.verdicts.all_findings()))


def _as_cell(value: object) -> object:
    if isinstance(value, bool):
        return "yes" if value else "no"
    return ",".join(value) if isinstance(value, tuple) else value


def _csv(header: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    text = io.StringIO()
    csv.writer(text).writerow(header)
    # All text is quoted, or a spreadsheet that splits at semicolons would find a formula inside a cell.
    csv.writer(text, quoting=csv.QUOTE_NONNUMERIC).writerows(
        [f"'{cell}" if type(cell) is str and cell[:1] in _NEEDS_APOSTROPHE else cell for cell in row] for row in rows
    )
    return text.getvalue()


def junit_xml(results: Results) -> str:
    root = Element("testsuites", name="fleetvet")
    timing = {"timestamp": f"{results.as_of:%Y-%m-%dT%H:%M:%S}", "time": "0"}
    nodes = SubElement(root, "testsuite", timing, name="nodes")
    for node, verdict in results.verdicts.verdict.items():
        case = SubElement(nodes, "testcase", classname="fleetvet.nodes", name=node)
        why = ". ".join(results.causes.get(node, ())[:MOST_FINDINGS])
        _add_findings(case, _NODE_OUTCOMES.get(verdict), verdict, why, results.verdicts.findings[node])
    if results.drain_withheld:
        SubElement(nodes, "system-out").text = results.drain_withheld
    if results.verdicts.fleet_findings:
        fleet, seen = SubElement(root, "testsuite", timing, name="fleet"), Counter[str]()
        for finding in results.verdicts.fleet_findings:
            seen[finding.check] += 1
            name, verdict = f"{finding.check} {seen[finding.check]}", verdict_of([finding])
            case = SubElement(fleet, "testcase", classname="fleetvet.fleet", name=name)
            _add_findings(case, _FLEET_OUTCOMES.get(verdict), verdict, finding.message, [finding])
    for element in (root, *root):
        for count, tag in (("tests", "testcase"), ("failures", "failure"), ("errors", "error")):
            element.set(count, str(len(list(element.iter(tag)))))
    text = NOT_IN_XML.sub(lambda found: ascii(found[0])[1:-1], tostring(root, "unicode"))
    return f'<?xml version="1.0" encoding="UTF-8"?>\n{text}\n'


def _add_findings(case: Element, outcome: str | None, verdict: str, why: str, findings: Sequence[Finding]) -> None:
    if not findings:
        return
    lines = []
    for finding in findings[:MOST_FINDINGS]:
        waived = f" [waived: {finding.waiver}]" if finding.waiver else ""
        lines.append(f"{finding.severity} ({finding.check}): {finding.message}{waived}")
    if len(findings) > MOST_FINDINGS:
        lines.append(f"and {len(findings) - MOST_FINDINGS:,} more in findings.csv")
    element = SubElement(case, outcome, type=verdict, message=why) if outcome else SubElement(case, "system-out")
    element.text = "\n".join(lines)


def prometheus_text(results: Results, drain: Drain) -> str:
    """For node_exporter's textfile collector, which refuses timestamps. prometheus_client is too slow to import."""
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
