"""junit.xml: a test case for each node and for each finding about the fleet."""

from collections import Counter
from collections.abc import Sequence
from xml.etree.ElementTree import Element, SubElement, tostring

from fleetvet.publish.results import Results
from fleetvet.records import Finding, verdict_of
from fleetvet.support.markup import NOT_IN_XML

MOST_FINDINGS = 20  # per case

_NODE_OUTCOMES = {"fail": "failure", "unknown": "error"}
_FLEET_OUTCOMES = _NODE_OUTCOMES | {"warn": "failure"}  # as in the exit status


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
