"""verdicts.json and the exit status. Standard library only: the bare verifier imports this."""

import json
from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, fields, replace
from pathlib import Path
from typing import Any

from fleetvet.records import VERDICTS, Finding, Verdict, counted, verdict_of, worst_first

FORMAT = 1
_FINDING_FIELDS = [field.name for field in fields(Finding) if field.name != "node"]


@dataclass(frozen=True)
class Verdicts:
    fleet_findings: list[Finding]
    findings: dict[str, list[Finding]]  # every node, worst node and worst finding first
    verdict: dict[str, Verdict]

    @classmethod
    def of(cls, nodes: Iterable[str], findings: Iterable[Finding]) -> "Verdicts":
        by_node: dict[str, list[Finding]] = {node: [] for node in nodes}
        about_fleet: list[Finding] = []
        for finding in worst_first(findings):
            (about_fleet if finding.node is None else by_node.setdefault(finding.node, [])).append(finding)
        verdict = {node: verdict_of(found) for node, found in by_node.items()}
        order = sorted(by_node, key=lambda node: (VERDICTS.index(verdict[node]), node))
        return cls(about_fleet, {node: by_node[node] for node in order}, {node: verdict[node] for node in order})

    def all_findings(self) -> list[Finding]:
        return [*self.fleet_findings, *(finding for found in self.findings.values() for finding in found)]

    def with_actions(self, reworded: Callable[[str], str]) -> "Verdicts":
        def each(findings: list[Finding]) -> list[Finding]:
            return [replace(finding, action=reworded(finding.action)) for finding in findings]

        return Verdicts(
            each(self.fleet_findings), {node: each(own) for node, own in self.findings.items()}, self.verdict
        )

    def nodes_with(self, *verdicts: Verdict) -> list[str]:
        return [node for node, verdict in self.verdict.items() if verdict in verdicts]

    @property
    def exit_status(self) -> int:
        return int(bool(self.nodes_with("fail", "unknown")) or verdict_of(self.fleet_findings) != "pass")

    @property
    def headline(self) -> str:
        """Such as "3 of 128 nodes failed, 1 unknown, 124 pass"."""
        counts, total = Counter(self.verdict.values()), len(self.verdict)
        parts = [f"{counts['fail']:,} of {counted(total, 'node')} failed"]
        parts += [f"{counts[verdict]:,} {verdict}" for verdict in VERDICTS[1:] if counts[verdict]]
        if about_fleet := sum(verdict_of([finding]) != "pass" for finding in self.fleet_findings):
            parts.append(counted(about_fleet, "fleet finding"))
        return ", ".join(parts)

    def to_json(self, per_node: Mapping[str, Mapping[str, Any]] | None = None, **about_run: Any) -> str:
        """`per_node` and `about_run` add fields beside the contract's."""
        nodes = {
            node: {"verdict": self.verdict[node], **(per_node or {}).get(node, {}), "findings": _as_dicts(found)}
            for node, found in self.findings.items()
        }
        document = {"format": FORMAT, **about_run, "findings": _as_dicts(self.fleet_findings), "nodes": nodes}
        return json.dumps(document, allow_nan=False) + "\n"


def _as_dicts(findings: list[Finding]) -> list[dict[str, Any]]:
    return [{name: getattr(finding, name) for name in _FINDING_FIELDS} for finding in findings]


def listed_files(verdicts_file: Path) -> list[str]:
    """Those that an earlier run wrote beside it. A verification lists none."""
    with suppress(OSError, ValueError, KeyError, TypeError):
        return list(map(str, json.loads(verdicts_file.read_bytes())["files"]))
    return []
