"""Return to service or keep out, and the page that says why."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass

from fleetvet.diagnose.before_after import BEFORE_AFTER, Figure
from fleetvet.diagnose.folding import causes_of
from fleetvet.model.incidents import Event, Incident, State
from fleetvet.model.verdicts import Verdicts
from fleetvet.records import counted, name_device, verdict_of, worst_first
from fleetvet.support.figures import figure
from fleetvet.support.markup import markdown_table, markdown_text
from fleetvet.support.nodesets import fold

RETURN, KEEP_OUT = "return to service", "keep out"
MOST_FIGURES = 25  # of a node, the largest changes; the store has all
MOST_NODES = 50
MOST_REASONS = 10
_CLEAR_LOSS = 0.025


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

    @property
    def counts(self) -> str:
        """Such as "keep out: 1 node; return to service: 3 nodes"."""
        counts = Counter(map(self.of, self.verdicts.verdict))
        return "; ".join(f"{answer}: {counted(count, 'node')}" for answer, count in counts.items())

    @property
    def reasons(self) -> list[str]:
        """Why nodes are kept out: the first cause of each."""
        firsts = ((node, self._causes(node)[0]) for node in self.nodes_to(KEEP_OUT)[:MOST_REASONS])
        return [f"{node}: {cause}." for node, cause in firsts]

    def _causes(self, node: str) -> list[str]:
        return causes_of([*self.verdicts.findings[node], *self.verdicts.fleet_findings])

    def earlier_failures(self, before: State, after: State) -> Iterator[tuple[Incident, str]]:
        """The incidents that the nodes had when the test began, or that the change ended, and what became of each."""
        now = {incident.id: incident for incident in after.incidents}
        for was in before.incidents:
            if was.node in self.verdicts.verdict and (not was.closed_at or was.closed_at >= self.change.at):
                incident = now.get(was.id, was)
                fate = f"Closed: {incident.closed_by}" if incident.closed_at else "Still open"
                fate = fate if incident.closed_at or incident.node == was.node else "It left with its device"
                yield was, f"had failed on {was.opened_at:%Y-%m-%d}: {was.opened_by.message}. {fate}."

    def markdown(self, before: State, after: State) -> Iterator[str]:
        """Its blocks, the title first."""
        change, nodes = self.change, list(self.verdicts.verdict)
        yield f"# {markdown_text(' '.join(self.sentences))}\n"
        earlier = list(self.earlier_failures(before, after))
        for node in nodes[:MOST_NODES]:
            yield f"## {markdown_text(node)}: {self.of(node)}\n"
            lines = self._causes(node)[:MOST_REASONS] or ["Nothing was found against it."]
            lines += [f"It {told}" for incident, told in earlier if incident.node == node] or [
                "It had no open incident."
            ]
            lines += [
                f"Checked: {', '.join(covered.parts)}, against {', '.join(covered.references) or 'nothing'}."
                for covered in after.node(node).coverage
                if covered.measured_at >= change.at.replace(microsecond=0)
            ]
            yield "".join(f"- {markdown_text(line)}\n" for line in lines)
        if len(nodes) > MOST_NODES:
            yield f"And {len(nodes) - MOST_NODES:,} more nodes.\n"
        yield (
            f"Changed on {change.at:%Y-%m-%d %H:%M %Z}: {change.part} ({markdown_text(change.reason)}). "
            f"Depth of the test: {change.depth}.\n"
        )
        for node in nodes[:MOST_NODES]:
            yield from self._evidence(node)

    def _evidence(self, node: str) -> Iterator[str]:
        findings = worst_first([*self.verdicts.findings[node], *self.verdicts.fleet_findings])
        own = sorted((one for one in self.figures if one.node == node), key=_importance, reverse=True)
        if findings or own:
            yield f"## The evidence on {markdown_text(node)}\n"
        if findings:
            rows = [(finding.severity, finding.message, finding.action) for finding in findings[:MOST_FIGURES]]
            yield markdown_table(["Severity", "Finding", "What to do"], rows)
        if own:
            header = ["Metric", "Device", "Before", "After", "Speed", "Peers"]
            yield markdown_table(header, map(_row, own[:MOST_FIGURES]))
        if len(own) > MOST_FIGURES:
            yield f"And {len(own) - MOST_FIGURES:,} more metrics, in the run's before_after.parquet.\n"


def _importance(one: Figure) -> tuple[bool, bool, float, float]:
    """Speeds come before temperatures and the like; then clear losses, and then what changed most either way."""
    loss = one.loss or 0
    return not one.warn_only, loss >= _CLEAR_LOSS, abs(loss), abs(one.after / one.peers - 1) if one.peers else 0


def _row(one: Figure) -> list[str]:
    metric, device = f"{one.benchmark}/{one.metric}", name_device(one.device_kind, one.device)
    before, after, peers = ("" if value is None else figure(value) for value in (one.before, one.after, one.peers))
    speed = "" if one.loss is None or one.warn_only else f"{-one.loss:+.1%}"
    return [metric, device, before, after, speed, peers]
