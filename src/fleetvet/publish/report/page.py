"""The page: the answer, with the style, the scripts and their data inside it."""

import json
import zlib
from base64 import b64encode
from collections import Counter, defaultdict
from functools import partial
from pathlib import Path
from typing import Any, get_args
from urllib.parse import quote

from jinja2 import Environment, FileSystemLoader, StrictUndefined

from fleetvet.publish.drain import Drain
from fleetvet.publish.report.data import MOST_ABOUT_FLEET, clipped, incidents_by_node, report_data
from fleetvet.publish.report.fabric import picture_of
from fleetvet.publish.report.kept import INDEX
from fleetvet.publish.results import Novelty, Results
from fleetvet.records import VERDICTS, counted, verdict_of
from fleetvet.support.figures import figure
from fleetvet.support.nodesets import fold
from fleetvet.support.times import minute
from fleetvet.support.version import __version__

MOST_DATA_BYTES = 4_000_000  # the rest of the page is well under 1 MB
MOST_FINDINGS = 20_000
LONGEST_NODE_SET = 100_000

_SCRIPTS = ("elements.js", "address.js", "search.js", "plots.js", "node.js", "fleet.js")
_HERE = Path(__file__).parent


def render(template: str, **values: Any) -> str:
    templates = Environment(
        loader=FileSystemLoader(_HERE), autoescape=True, undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    templates.filters |= {"counted": counted, "clipped": clipped, "link": _link, "thousands": "{:,}".format}
    templates.filters |= {"minute": minute, "figure": figure, "fold": fold}
    return templates.get_template(template).render(style=_asset("style.css"), **values)


def report_html(results: Results, drain: Drain, is_kept: bool = False) -> str:
    """A report that `is_kept` lies beside the page with the fleet's present state."""
    verdicts, counts = results.verdicts, Counter(results.verdicts.verdict.values())
    return render(
        "page.html.j2",
        present=INDEX if is_kept else "",
        incidents=incidents_by_node(results),
        coverage=_coverage(results),
        about_fleet=verdicts.fleet_findings[:MOST_ABOUT_FLEET],
        results=results,
        drain=drain,
        answer=_answer(results, drain),
        node_set=drain.node_set if len(drain.node_set) <= LONGEST_NODE_SET else "",
        counts={verdict: counts[verdict] for verdict in VERDICTS},
        reasons=_reasons(results, verdicts.nodes_with("fail") if results.drain_withheld else drain.nodes),
        alike=partial(_alike, results),
        unknown=verdicts.nodes_with("unknown"),
        changes={kind: [node for node, own in results.novelty.items() if own == kind] for kind in get_args(Novelty)},
        waived=[finding for finding in verdicts.all_findings() if finding.waiver],
        fabric=picture_of(results),
        version=__version__,
        script="".join(map(_asset, _SCRIPTS)),
        data=_fitting_data(results),
    )


def _answer(results: Results, drain: Drain) -> str:
    verdicts = results.verdicts
    if results.answer:
        return results.answer.counts.capitalize()
    if results.drain_withheld:
        return "The drain list is withheld"
    if drain.nodes:
        return f"Drain {len(drain.nodes):,} of {counted(len(verdicts.verdict), 'node')}"
    nothing = "Nothing more to drain" if drain.already_drained else "Nothing to drain"
    if unknown := verdicts.nodes_with("unknown"):
        return f"{nothing}, but {counted(len(unknown), 'node')} could not be judged"
    if verdict_of(verdicts.fleet_findings) != "pass":
        return f"{nothing}, but the fleet needs a look"
    if warned := verdicts.nodes_with("warn"):
        return f"{nothing}; {counted(len(warned), 'node')} to watch"
    return nothing


def _alike(results: Results, nodes: list[str]) -> list[list[str]]:
    """Nodes with the same story share a line, and the largest groups come first."""
    groups = defaultdict(list)
    for node in nodes:
        groups[results.already_drained.get(node), *results.causes[node]].append(node)
    return sorted(groups.values(), key=len, reverse=True)


def _reasons(results: Results, failing: list[str]) -> list[tuple[str, int]]:
    """The parts or checks that fail most nodes."""
    worst = (results.verdicts.findings[node][0] for node in failing)
    return Counter(finding.part or finding.check for finding in worst).most_common(8)


def _coverage(results: Results) -> list[tuple[list[tuple[str, str]], list[str]]]:
    """Which parts were held against which references, and on which nodes; the commonest first."""
    groups = defaultdict(list)
    for node in results.verdicts.verdict:
        parts = defaultdict[tuple[str, ...], list[str]](list)
        for covered in results.diagnosis.coverage.get(node, ()):
            parts[covered.references] += covered.parts
        groups[tuple((", ".join(sorted(own)), ", ".join(names)) for names, own in sorted(parts.items()))].append(node)
    return sorted(((list(checks), nodes) for checks, nodes in groups.items()), key=lambda group: -len(group[1]))


def _fitting_data(results: Results) -> str:
    """Every node is always there. Its findings give way, since findings.csv has them all."""
    for most_findings in (MOST_FINDINGS, MOST_FINDINGS // 2, MOST_FINDINGS // 4, MOST_FINDINGS // 8, 0):
        if len(packed := _packed(report_data(results, most_findings))) <= MOST_DATA_BYTES:
            break
    return packed


def _packed(data: dict[str, Any]) -> str:
    text = json.dumps(data, separators=(",", ":"), allow_nan=False, check_circular=False)
    return b64encode(zlib.compress(text.encode(), level=3)).decode()


def _link(node: str) -> str:
    return f"#node={quote(node, safe='', errors='replace')}"


def _asset(name: str) -> str:
    return (_HERE / name).read_text(encoding="utf-8")
