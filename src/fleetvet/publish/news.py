"""What is worth a message."""

from fleetvet.publish.results import Results
from fleetvet.records import verdict_of

MOST_LINES = 15


def news_of(results: Results) -> str:
    """Empty on a quiet night. Someone waits for the answer after a change, so that is always news."""
    verdicts = results.verdicts
    bad = verdicts.nodes_with("fail", "unknown")
    told = bad if results.answer else [node for node in bad if results.novelty[node] == "new"]
    lines = [f"Fleet: {finding.message}" for finding in verdicts.fleet_findings if verdict_of([finding]) != "pass"][
        :MOST_LINES
    ]
    lines += [f"{node} ({verdicts.verdict[node]}): {'. '.join(results.causes[node][:2])}" for node in told[:MOST_LINES]]
    if len(told) > MOST_LINES:
        lines.append(f"And {len(told) - MOST_LINES:,} more nodes.")
    if not lines and not results.answer:
        return ""
    return "\n".join(filter(None, [*lines, results.drain_withheld, *results.notes]))
