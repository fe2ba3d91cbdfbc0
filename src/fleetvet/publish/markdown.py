"""summary.md."""

from collections.abc import Sequence

from fleetvet.markup import markdown_table, markdown_text
from fleetvet.nodesets import fold
from fleetvet.publish.drain import drain_of
from fleetvet.publish.results import Results
from fleetvet.records import counted

MOST_ROWS = 200


def summary_markdown(results: Results) -> str:
    if results.answer:
        return results.answer.markdown()
    verdicts = results.verdicts
    parts = [f"# {verdicts.headline}\n", f"As of {results.as_of:%Y-%m-%d %H:%M} UTC. {' '.join(results.notes)}\n"]
    if results.drain_withheld:
        parts.append(f"**{results.drain_withheld}**\n")
    elif drain := drain_of(results).nodes:
        parts.append(f"**Drain {counted(len(drain), 'node')}:** {markdown_text(fold(drain))}\n")
    if results.fleet_findings:
        rows = [(it.severity, it.message, it.action) for it in results.fleet_findings]
        parts += _section("The fleet", ["Severity", "Finding", "What to do"], rows)
    if results.causes:
        nodes = [
            (node, verdicts.verdict[node], results.changes.get(node, ""), results.age_of(node), ". ".join(causes))
            for node, causes in results.causes.items()
        ]
        parts += _section("Nodes that do not pass", ["Node", "Verdict", "Change", "Age", "Why"], nodes)
    if results.already_drained:
        drained = [(node, verdicts.verdict[node], reason) for node, reason in results.already_drained.items()]
        parts += _section("Already drained in Slurm", ["Node", "Verdict", "Slurm's reason"], drained)
    if results.attendance and (carried := results.attendance.carried_over):
        oldest_first = sorted(carried, key=lambda node: results.measured_at.get(node, results.as_of))
        ages = [(node, verdicts.verdict[node], results.age_of(node)) for node in oldest_first]
        parts += _section("Carried over", ["Node", "Verdict", "Age"], ages)
    if recovered := [node for node, change in results.changes.items() if change == "recovered"]:
        parts.append(f"## Recovered\n\n{markdown_text(fold(recovered))}\n")
    if waived := [(it.node, it.message, it.waiver) for it in verdicts.all_findings() if it.waiver]:
        parts += _section("Waived", ["Node", "Finding", "Reason"], waived)
    if results.ignored_files:
        parts += _section("Files that no reader knows", ["File"], [(path,) for path in results.ignored_files])
    return "\n".join(parts)


def _section(title: str, header: list[str], rows: Sequence[Sequence[object]]) -> list[str]:
    more = [f"And {len(rows) - MOST_ROWS:,} more.\n"] if len(rows) > MOST_ROWS else []
    return [f"## {title}\n", markdown_table(header, rows[:MOST_ROWS]), *more]
