"""`fleetvet check` in this process, for tests that need many of them."""

from typing import NamedTuple

from engine import check
from tool_output import write_nodes

from fleetvet.model.config import Config
from fleetvet.model.fleet import Fleet
from fleetvet.model.verdicts import Verdicts


class Checked(NamedTuple):
    fleet: Fleet
    verdicts: Verdicts

    @property
    def not_passing(self):
        return {node: verdict for node, verdict in self.verdicts.verdict.items() if verdict != "pass"}

    def figures(self, node):
        row = self.fleet.row_of[node]
        values = {key: self.fleet.value(row, column) for column, key in enumerate(self.fleet.keys)}
        return {key: value for key, value in values.items() if value == value}

    def said_of(self, node):
        findings = self.verdicts.findings[node] if node else self.verdicts.fleet_findings
        return "\n".join(f"{it.severity}: {it.message} {it.action}" for it in findings)


def checked(*sources, **config):
    results = check(Config.model_validate({"sources": list(map(str, sources)), **config}))
    return Checked(results.fleet, results.diagnosis.verdicts)


def checked_nodes(folder, files_by_node, **config):
    return checked(write_nodes(folder, files_by_node), **config)
