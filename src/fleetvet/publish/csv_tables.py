"""verdicts.csv and findings.csv."""

import csv
import io
from collections.abc import Iterable, Sequence
from dataclasses import fields
from operator import attrgetter

from fleetvet.publish.drain import Drain
from fleetvet.publish.results import Results
from fleetvet.records import Finding

_VERDICT_COLUMNS = (
    "node",
    "verdict",
    "drain",
    "already_drained",
    "change",
    "peer_group",
    "rack",
    "measured_at",
    "causes",
)
_FINDING_COLUMNS = [field.name for field in fields(Finding)]
# A spreadsheet runs a cell that starts with one of these. The apostrophe is among them so that it can be taken off.
_NEEDS_APOSTROPHE = frozenset("=+-@\t\r\n'")


def verdicts_csv(results: Results, drain: Drain) -> str:
    to_drain, rack = set(drain.nodes), results.fleet.attribute("rack")
    drained = {node: reason or "yes" for node, reason in results.already_drained.items()}
    rows = (
        (
            node,
            verdict,
            "yes" if node in to_drain else "no",
            drained.get(node),
            results.novelty_of(node),
            results.diagnosis.peer_group.get(node),
            rack.get(node),
            results.time_of(node),
            ". ".join(results.causes.get(node, ())),
        )
        for node, verdict in results.verdicts.verdict.items()
    )
    return _csv(_VERDICT_COLUMNS, rows)


def findings_csv(results: Results) -> str:
    rows = map(attrgetter(*_FINDING_COLUMNS), results.verdicts.all_findings())
    return _csv(_FINDING_COLUMNS, ((*row, ",".join(group), "yes" if is_old else "no") for *row, group, is_old in rows))


def _csv(header: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    text = io.StringIO()
    csv.writer(text).writerow(header)
    # All text is quoted, or a spreadsheet that splits at semicolons would find a formula inside a cell.
    csv.writer(text, quoting=csv.QUOTE_NONNUMERIC).writerows(
        [f"'{cell}" if type(cell) is str and cell[:1] in _NEEDS_APOSTROPHE else cell for cell in row] for row in rows
    )
    return text.getvalue()
