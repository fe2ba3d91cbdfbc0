"""The Python API, which `fleetvet` itself exports. docs/python.md describes it."""

import os
import warnings
from collections.abc import Sequence
from dataclasses import asdict, dataclass, fields
from datetime import UTC, datetime
from pathlib import Path

import pandas as pd

from fleetvet.diagnose.inputs import Inputs
from fleetvet.model.incidents import State
from fleetvet.pipeline import Run, execute
from fleetvet.publish.drain import drain_of
from fleetvet.records import Finding
from fleetvet.state.status import INCIDENT_FIELDS, incident_rows, present_state, status_of
from fleetvet.store.store import Store
from fleetvet.store.tables import summaries_table
from fleetvet.support.errors import InputError
from fleetvet.support.times import read_time
from fleetvet.support.urls import absolute

Location = str | os.PathLike[str]
When = str | datetime | None


@dataclass(frozen=True)
class Checked:
    verdicts: pd.DataFrame
    findings: pd.DataFrame
    summaries: pd.DataFrame
    drain: list[str]
    exit_status: int


def check(
    sources: Location | Sequence[Location] = (),
    *,
    config: Location | None = None,
    rules: Location | Sequence[Location] = (),
    baseline: Location = "",
    spec: Location = "",
    as_of: When = None,
) -> Checked:
    """`fleetvet check`, without its files."""
    given = {"sources": _texts(sources), "rules": _texts(rules)}
    inputs = Inputs.load(Path(config) if config else None, **given, baseline=os.fspath(baseline), spec=os.fspath(spec))
    if not inputs.config.sources:
        raise InputError("give sources, or a config that has them")
    results = execute(Run(inputs, keep=False, past_time=read_time(as_of), out=None))
    verdicts, group_of = results.verdicts, results.diagnosis.peer_group
    rows = [
        (
            *(node, verdict, group_of.get(node), results.measured_at.get(node)),
            *(". ".join(results.causes.get(node, ())), results.coverage_of(node)),
        )
        for node, verdict in verdicts.verdict.items()
    ]
    return Checked(
        pd.DataFrame(rows, columns=["node", "verdict", "peer_group", "measured_at", "causes", "coverage"]),
        pd.DataFrame(map(asdict, verdicts.all_findings()), columns=[field.name for field in fields(Finding)]),
        summaries_table(results.summaries).to_pandas(),
        drain_of(results).nodes,
        verdicts.exit_status,
    )


@dataclass(frozen=True)
class OpenStore:
    """Each call reads the store anew."""

    url: str

    def status(self, as_of: When = None) -> pd.DataFrame:
        until = read_time(as_of)
        rows = status_of(*self._read(until), until or datetime.now(UTC))
        columns = ["node", "verdict", "since", "why", "incidents", "tests", "waivers", "coverage"]
        return pd.DataFrame([{"node": node} | row for node, row in rows.items()], columns=columns)

    def incidents(self, since: When = None, until: When = None) -> pd.DataFrame:
        rows = incident_rows(self._read()[0], (), read_time(since), read_time(until))
        times = dict.fromkeys(("opened_at", "last_seen", "closed_at"), "datetime64[us, UTC]")
        return pd.DataFrame(rows, columns=INCIDENT_FIELDS).astype(times | {"device": "Int64", "open": "bool"})

    def _read(self, until: datetime | None = None) -> tuple[State, list[Finding]]:
        state, damage = present_state(Store(self.url), until)
        for finding in damage:
            if finding.severity != "info":
                warnings.warn(f"{finding.message}. {finding.action}", stacklevel=3)
        return state, damage


def open_store(url: Location) -> OpenStore:
    Store(location := absolute(os.fspath(url)))  # a store that is not there is refused now
    return OpenStore(location)


def _texts(given: Location | Sequence[Location]) -> list[str]:
    return [os.fspath(given)] if isinstance(given, str | os.PathLike) else [os.fspath(one) for one in given]
