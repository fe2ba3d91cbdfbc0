"""Return to service or keep out, and the page that says why."""

from dataclasses import dataclass

from fleetvet.diagnose.before_after import BEFORE_AFTER, Figure
from fleetvet.model.verdicts import Verdicts
from fleetvet.records import name_device, worst_first
from fleetvet.state.change import Change
from fleetvet.support.markup import markdown_table, markdown_text
from fleetvet.support.nodesets import fold

RETURN, KEEP_OUT = "return to service", "keep out"
MOST_FIGURES = 25  # of a node, the largest losses; the store has all
MOST_NODES = 50


@dataclass(frozen=True)
class Answer:
    change: Change
    verdicts: Verdicts
    figures: list[Figure]

    def of(self, node: str) -> str:
        is_sound = self.verdicts.verdict[node] in ("pass", "warn")
        return RETURN if is_sound and all(it.severity == "info" for it in self.verdicts.fleet_findings) else KEEP_OUT

    def nodes_to(self, answer: str) -> list[str]:
        return [node for node in self.verdicts.verdict if self.of(node) == answer]

    @property
    def sentences(self) -> list[str]:
        return [f"{it.capitalize()}: {fold(nodes)}." for it in (KEEP_OUT, RETURN) if (nodes := self.nodes_to(it))]

    @property
    def new_parts(self) -> list[str]:
        found = self.verdicts.all_findings()
        return [f"{it.node}: {it.message}." for it in found if it.check == BEFORE_AFTER and it.severity == "info"]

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
                rows = [(it.severity, it.message, it.action) for it in findings[:MOST_FIGURES]]
                parts.append(markdown_table(["Severity", "Finding", "What to do"], rows))
            if own := sorted((it for it in self.figures if it.node == node), key=_oddness, reverse=True):
                header = ["Metric", "Device", "Before", "After", "Speed", "Peers"]
                parts.append(markdown_table(header, map(_row, own[:MOST_FIGURES])))
            if len(own) > MOST_FIGURES:
                parts.append(f"And {len(own) - MOST_FIGURES:,} more metrics, in the run's before_after.parquet.\n")
        if len(nodes) > MOST_NODES:
            parts.append(f"And {len(nodes) - MOST_NODES:,} more nodes.\n")
        return "\n".join(parts)


def _oddness(it: Figure) -> tuple[float, float]:
    return it.loss or 0, abs(it.after / it.peers - 1) if it.peers else 0


def _row(it: Figure) -> list[str]:
    before, after, peers = ("" if value is None else f"{value:,.6g}" for value in (it.before, it.after, it.peers))
    speed = "" if it.loss is None else f"{-it.loss:+.1%}"
    return [f"{it.benchmark}/{it.metric}", name_device(it.device_kind, it.device), before, after, speed, peers]
