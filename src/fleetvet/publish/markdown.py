"""summary.md."""

import json
from collections.abc import Callable, Collection, Iterator, Sequence
from itertools import islice
from typing import TypeVar

from fleetvet.publish.drain import drain_of
from fleetvet.publish.results import Results
from fleetvet.records import counted
from fleetvet.support.markup import markdown_table, markdown_text
from fleetvet.support.nodesets import fold

MOST_ROWS = 200

Item = TypeVar("Item")


def summary_markdown(results: Results) -> str:
    return results.answer.markdown() if results.answer else "\n".join([*_answer(results), *_details(results)])


def _answer(results: Results) -> Iterator[str]:
    yield f"# {results.verdicts.headline}\n"
    yield f"As of {results.as_of:%Y-%m-%d %H:%M} UTC. {' '.join(results.notes)}\n"
    if results.drain_withheld:
        yield f"**{results.drain_withheld}**\n"
    elif (drain := drain_of(results)).nodes:
        names = " and ".join(filter(None, [drain.node_set, ", ".join(map(json.dumps, drain.not_in_node_set))]))
        yield f"**Drain {counted(len(drain.nodes), 'node')}:** {markdown_text(names)}\n"


def _details(results: Results) -> Iterator[str]:
    verdict, age_of, drained = results.verdicts.verdict, results.age_of, results.already_drained
    carried = results.attendance.carried_over if results.attendance else ()
    yield from _section(
        "The fleet",
        ["Severity", "Finding", "What to do"],
        [finding for finding in results.verdicts.fleet_findings if not finding.waiver],
        lambda finding: (finding.severity, finding.message, finding.action),
    )
    yield from _section(
        "Nodes that do not pass",
        ["Node", "Verdict", "Change", "Age", "Why"],
        results.causes,
        lambda node: (
            node,
            verdict[node],
            results.novelty_of(node) or "",
            age_of(node),
            ". ".join(results.causes[node]),
        ),
    )
    yield from _section(
        "Already drained in Slurm",
        ["Node", "Verdict", "Slurm's reason"],
        drained,
        lambda node: (node, verdict[node], drained[node]),
    )
    yield from _section(
        "Carried over",
        ["Node", "Verdict", "Age"],
        sorted(carried, key=lambda node: results.measured_at.get(node, results.as_of)),
        lambda node: (node, verdict[node], age_of(node)),
    )
    if recovered := [node for node, novelty in results.novelty.items() if novelty == "recovered"]:
        yield f"## Recovered\n\n{markdown_text(fold(recovered))}\n"
    yield from _section(
        "Waived",
        ["Node", "Finding", "Reason"],
        [finding for finding in results.verdicts.all_findings() if finding.waiver],
        lambda finding: (finding.node or "the fleet", finding.message, finding.waiver),
    )
    yield from _section("Files that no reader knows", ["File"], results.ignored_files, lambda path: (path,))


def _section(
    title: str, header: list[str], items: Collection[Item], row_of: Callable[[Item], Sequence[object]]
) -> Iterator[str]:
    if items:
        yield f"## {title}\n"
        yield markdown_table(header, map(row_of, islice(items, MOST_ROWS)))
    if len(items) > MOST_ROWS:
        yield f"And {len(items) - MOST_ROWS:,} more.\n"
