"""The little of a run that the terminal shows, and that is worth a message."""

from dataclasses import dataclass

from fleetvet.publish.results import Results
from fleetvet.records import Verdict, verdict_of

MOST_ROWS = 15
MOST_LINES = 15


@dataclass(frozen=True)
class Digest:
    headline: str
    exit_status: int
    rows: list[tuple[str, Verdict, list[str]]]  # node, verdict, causes; worst first
    rows_left_out: int
    notes: list[str]
    out: str
    files: list[str]


def digest_of(results: Results, out: str, files: list[str], problems: list[str]) -> Digest:
    verdicts = results.verdicts
    rows = [(node, verdicts.verdict[node], causes) for node, causes in list(results.causes.items())[:MOST_ROWS]]
    notes = [f"Fleet ({finding.severity}): {finding.message}" for finding in verdicts.fleet_findings[:MOST_ROWS]]
    notes += filter(None, [results.drain_withheld, *results.notes])
    if results.answer:
        notes += [*results.answer.new_parts[:MOST_ROWS], f"Stored as run {results.run}. Before and after: summary.md."]
    elif results.proposal_number:
        notes.append(f"Stored as run {results.run}, with baseline proposal {results.proposal_number}.")
    elif results.run:
        notes.append(f"Stored as run {results.run}. No node was left to propose a baseline from.")
    notes += problems
    return Digest(verdicts.headline, verdicts.exit_status, rows, len(results.causes) - len(rows), notes, out, files)


def news_of(results: Results) -> str:
    """Empty on a quiet night. Someone waits for the answer after a change, so that is always news."""
    verdicts = results.verdicts
    bad = verdicts.nodes_with("fail", "unknown")
    told = bad if results.answer else [node for node in bad if results.novelty[node] == "new"]
    about_fleet = [finding for finding in verdicts.fleet_findings if verdict_of([finding]) != "pass"]
    lines = [f"Fleet: {finding.message}" for finding in about_fleet[:MOST_LINES]]
    lines += [f"{node} ({verdicts.verdict[node]}): {'. '.join(results.causes[node][:2])}" for node in told[:MOST_LINES]]
    if len(told) > MOST_LINES:
        lines.append(f"And {len(told) - MOST_LINES:,} more nodes.")
    if not lines and not results.answer:
        return ""
    return "\n".join(filter(None, [*lines, results.drain_withheld, *results.notes]))
