"""summary.md."""

from collections.abc import Sequence

from fleetvet.markup import markdown_table, markdown_text
from fleetvet.nodesets import fold
from fleetvet.publish.results import Results
from fleetvet.records import counted

MOST_ROWS = 200


def summary_markdown(results: Results) -> str:
    verdicts = results.verdicts
    parts = [f"# {verdicts.headline}\n", f"As of {results.as_of:%Y-%m-%d %H:%M} UTC. {' '.join(results.notes)}\n"]
    if results.drain_withheld:
        parts.append(f"**{results.drain_withheld}**\n")
    elif results.drain:
        parts.append(f"**Drain {counted(len(results.drain), 'node')}:** {markdown_text(fold(results.drain))}\n")
    if results.fleet_findings:
        rows = [(it.severity, it.message, it.action) for it in results.fleet_findings]
        parts += _section("The fleet", ["Severity", "Finding", "What to do"], rows)
    if results.causes:
        nodes = [
            (node, verdicts.verdict[node], results.changes.get(node, ""), results.age_of(node), ". ".join(causes))
            for node, causes in results.causes.items()
        ]
        parts += _section("Nodes that do not pass", ["Node", "Verdict", "Change", "Age", "Why"], nodes)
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
