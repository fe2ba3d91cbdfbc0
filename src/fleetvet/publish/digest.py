"""The little of a run that the terminal shows."""

from collections import defaultdict
from dataclasses import dataclass
from itertools import islice

from fleetvet.publish.results import Results
from fleetvet.records import Finding, Verdict, name_device, verdict_of
from fleetvet.support.nodesets import fold

MOST_ROWS = 15
FOLDED_FROM = 6  # nodes with like findings; from two on where the rows would not fit
LONGEST_NODE_SET = 60


@dataclass(frozen=True)
class Digest:
    headline: str
    exit_status: int
    rows: list[tuple[str, Verdict, list[str]]]  # nodes, verdict, causes; worst first
    rows_left_out: int
    notes: list[str]
    out: str
    files: list[str]
    answer: list[str]  # after a change; it comes first


def digest_of(results: Results, out: str, files: list[str], problems: list[str]) -> Digest:
    verdicts = results.verdicts
    groups = _rows(results)
    rows = [(_named(nodes), verdicts.verdict[nodes[0]], causes) for nodes, causes in groups[:MOST_ROWS]]
    left_out = sum(len(nodes) for nodes, _ in groups[MOST_ROWS:])
    notes = [f"Fleet ({finding.severity}): {finding.message}" for finding in verdicts.fleet_findings[:MOST_ROWS]]
    notes += filter(None, [results.drain_withheld, *results.notes * (not results.answer)])
    if results.answer:
        earlier = (
            f"{one.node} {told}" for one, told in results.answer.earlier_failures(results.state_before, results.state)
        )
        notes += [
            *islice(earlier, MOST_ROWS),
            *results.answer.new_parts[:MOST_ROWS],
            f"Stored as run {results.run}. Before and after: summary.md.",
        ]
    elif results.proposal_number:
        notes.append(f"Stored as run {results.run}, with baseline proposal {results.proposal_number}.")
    elif results.run:
        none_left = not verdicts.nodes_with("pass", "warn")  # a test of the fabric proposes none either
        notes.append(f"Stored as run {results.run}." + " No node was left to propose a baseline from." * none_left)
    notes += problems
    answer = results.answer.sentences if results.answer else []
    return Digest(verdicts.headline, verdicts.exit_status, rows, left_out, notes, out, files, answer)


def _rows(results: Results) -> list[tuple[list[str], list[str]]]:
    """The nodes of each row, and its causes. Findings are alike if they differ only in their figures and devices."""
    verdicts, alike = results.verdicts, defaultdict(list)
    for node in results.causes:
        standing = (one for one in verdicts.findings[node] if verdict_of([one]) != "pass")
        alike[frozenset((one.severity, one.check, one.part or one.benchmark, _gist(one)) for one in standing)].append(
            node
        )
    fewest = 2 if len(results.causes) > MOST_ROWS else FOLDED_FROM
    groups = [
        group for nodes in alike.values() for group in ([nodes] if len(nodes) >= fewest else [[n] for n in nodes])
    ]
    places = {node: place for place, node in enumerate(results.causes)}
    rows = []
    for nodes in sorted(groups, key=lambda nodes: places[nodes[0]]):
        causes = results.causes[nodes[0]]
        if any(results.causes[node] != causes for node in nodes):
            causes = [f"{len(nodes):,} nodes like {nodes[0]}: {causes[0]}", *causes[1:]]
        rows.append((nodes, causes))
    return rows


def _named(nodes: list[str]) -> str:
    node_set = fold(nodes)
    return (
        node_set if len(nodes) == 1 or len(node_set) <= LONGEST_NODE_SET else f"{nodes[0]} and {len(nodes) - 1:,} more"
    )


def _gist(finding: Finding) -> str:
    """What sets a finding apart from others of its check and part. Two Xids differ only in a number."""
    if finding.loss is not None:
        return ""
    return finding.message.replace(name_device(finding.device_kind, finding.device), "")
