"""Return to service or keep out, and the page that says why."""

from dataclasses import dataclass

from fleetvet.diagnose.before_after import BEFORE_AFTER, Figure
from fleetvet.model.incidents import Event
from fleetvet.model.verdicts import Verdicts
from fleetvet.records import name_device, verdict_of, worst_first
from fleetvet.support.markup import markdown_table, markdown_text
from fleetvet.support.nodesets import fold

RETURN, KEEP_OUT = "return to service", "keep out"
MOST_FIGURES = 25  # of a node, the largest losses; the store has all
MOST_NODES = 50


@dataclass(frozen=True)
class Answer:
    change: Event
    verdicts: Verdicts
    figures: list[Figure]

    def of(self, node: str) -> str:
        is_sound = self.verdicts.verdict[node] in ("pass", "warn")
        return RETURN if is_sound and verdict_of(self.verdicts.fleet_findings) == "pass" else KEEP_OUT

    def nodes_to(self, answer: str) -> list[str]:
        return [node for node in self.verdicts.verdict if self.of(node) == answer]

    @property
    def sentences(self) -> list[str]:
        answers = {answer: self.nodes_to(answer) for answer in (KEEP_OUT, RETURN)}
        return [f"{answer.capitalize()}: {fold(nodes)}." for answer, nodes in answers.items() if nodes]

    @property
    def new_parts(self) -> list[str]:
        found = (finding for finding in self.verdicts.all_findings() if finding.check == BEFORE_AFTER)
        return [f"{finding.node}: {finding.message}." for finding in found if finding.severity == "info"]

    def markdown(self) -> str:
        change, nodes = self.change, list(self.verdicts.verdict)
        parts = [
            f"# {markdown_text(' '.join(self.sentences))}\n",
            f"Changed on {change.at:%Y-%m-%d %H:%M %Z}: {change.part} ({markdown_text(change.reason)}). "
            f"Depth of the test: {change.depth}.\n",
        ]
        for node in nodes[:MOST_NODES]:
            parts.append(f"## {markdown_text(node)}: {self.of(node)}\n")
            if findings := worst_first([*self.verdicts.findings[node], *self.verdicts.fleet_findings]):
                rows = [(finding.severity, finding.message, finding.action) for finding in findings[:MOST_FIGURES]]
                parts.append(markdown_table(["Severity", "Finding", "What to do"], rows))
            if own := sorted((figure for figure in self.figures if figure.node == node), key=_oddness, reverse=True):
                header = ["Metric", "Device", "Before", "After", "Speed", "Peers"]
                parts.append(markdown_table(header, map(_row, own[:MOST_FIGURES])))
            if len(own) > MOST_FIGURES:
                parts.append(f"And {len(own) - MOST_FIGURES:,} more metrics, in the run's before_after.parquet.\n")
        if len(nodes) > MOST_NODES:
            parts.append(f"And {len(nodes) - MOST_NODES:,} more nodes.\n")
        return "\n".join(parts)


def _oddness(figure: Figure) -> tuple[float, float]:
    return figure.loss or 0, abs(figure.after / figure.peers - 1) if figure.peers else 0


def _row(figure: Figure) -> list[str]:
    metric, device = f"{figure.benchmark}/{figure.metric}", name_device(figure.device_kind, figure.device)
    values = (figure.before, figure.after, figure.peers)
    before, after, peers = ("" if value is None else f"{value:,.6g}" for value in values)
    speed = "" if figure.loss is None else f"{-figure.loss:+.1%}"
    return [metric, device, before, after, speed, peers]
