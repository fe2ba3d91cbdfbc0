"""summary.md."""

import json
from collections.abc import Iterator, Sequence

from fleetvet.publish.drain import drain_of
from fleetvet.publish.results import Results
from fleetvet.records import counted
from fleetvet.support.markup import markdown_table, markdown_text
from fleetvet.support.nodesets import fold

MOST_ROWS = 200


def summary_markdown(results: Results, report_link: str = "") -> str:
    if results.answer:
        title, *rest = results.answer.markdown(results.state_before, results.state)
    else:
        title, *rest = *_answer(results), *_details(results)
    return "\n".join([title, *[f"[Open the report]({report_link})\n"] * bool(report_link), *rest])


def _answer(results: Results) -> Iterator[str]:
    yield f"# {results.verdicts.headline}\n"
    yield f"As of {results.as_of:%Y-%m-%d %H:%M} UTC. {' '.join(results.notes)}\n"
    if results.drain_withheld:
        yield f"**{results.drain_withheld}**\n"
    elif (drain := drain_of(results)).nodes:
        names = " and ".join(filter(None, [drain.node_set, ", ".join(map(json.dumps, drain.not_in_node_set))]))
        yield f"**Drain {counted(len(drain.nodes), 'node')}:** {markdown_text(names)}\n"


def _details(results: Results) -> Iterator[str]:
    verdicts, verdict = results.verdicts, results.verdicts.verdict
    about_fleet = [(one.severity, one.message, one.action) for one in verdicts.fleet_findings if not one.waiver]
    yield from _section("The fleet", ["Severity", "Finding", "What to do"], about_fleet)

    not_passing = [
        (node, verdict[node], results.novelty_of(node) or "", results.age_of(node), ". ".join(causes))
        for node, causes in results.causes.items()
    ]
    yield from _section("Nodes that do not pass", ["Node", "Verdict", "Change", "Age", "Why"], not_passing)

    drained = [(node, verdict[node], reason) for node, reason in results.already_drained.items()]
    yield from _section("Already drained", ["Node", "Verdict", "The scheduler's reason"], drained)

    if results.attendance:
        oldest = sorted(results.attendance.carried_over, key=lambda node: results.measured_at.get(node, results.as_of))
        carried = [(node, verdict[node], results.age_of(node)) for node in oldest]
        yield from _section("Carried over", ["Node", "Verdict", "Age"], carried)

    if recovered := [node for node, novelty in results.novelty.items() if novelty == "recovered"]:
        yield f"## Recovered\n\n{markdown_text(fold(recovered))}\n"

    waived = [(one.node or "the fleet", one.message, one.waiver) for one in verdicts.all_findings() if one.waiver]
    yield from _section("Waived", ["Node", "Finding", "Reason"], waived)
    yield from _section("Files that no reader knows", ["File"], [(path,) for path in results.ignored_files])


def _section(title: str, header: list[str], rows: Sequence[Sequence[object]]) -> Iterator[str]:
    if rows:
        yield f"## {title}\n"
        yield markdown_table(header, rows[:MOST_ROWS])
    if len(rows) > MOST_ROWS:
        yield f"And {len(rows) - MOST_ROWS:,} more.\n"
