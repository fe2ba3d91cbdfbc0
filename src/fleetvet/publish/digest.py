"""The little of a run that the terminal and the flow's final state show."""

from dataclasses import dataclass

from fleetvet.publish.results import Results
from fleetvet.records import Verdict

MOST_ROWS = 15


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
