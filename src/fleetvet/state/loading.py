"""The present state: the newest that a run stored, and whatever that one does not take in."""

from datetime import datetime
from typing import NamedTuple

from msgspec.structs import replace

from fleetvet.model.incidents import Event, State
from fleetvet.records import Finding
from fleetvet.store.damage import about_damage, about_records
from fleetvet.store.files import Damaged
from fleetvet.store.store import Store, time_of


class Loaded(NamedTuple):
    state: State
    events: list[Event]  # that it does not take in yet
    damage: list[Finding]


def load_state(store: Store, until: datetime | None = None, earlier: Loaded | None = None) -> Loaded:
    """As of `until`, or with everything. `earlier` saves reading the same state twice."""
    lost, runs = store.lost_runs(), store.runs(until)
    if earlier and {run.id for run in earlier.state.runs}.issuperset(runs):
        state, findings = earlier.state, earlier.damage
    else:
        state, findings = newest_state(store, runs), []
    damaged: list[Damaged] = []
    events = [event for event in store.events(damaged, state.records) if not until or event.at <= until]
    findings = findings + about_records(damaged, "what it recorded is not known")
    # Runs of format 1 have no state, and one that overlapped another, or was loaded later, is not in the other's.
    for run in sorted(set(runs).difference(run.id for run in state.runs)):
        from fleetvet.state.replay import replay

        before = [event for event in events if event.at <= time_of(run)]
        state, damage = replay(store, run, state, before)
        events = [event for event in events if event.number not in state.records.get(event.kind, ())]
        findings += damage
    for run in (newly_lost := sorted(lost.difference(state.lost_runs))):
        error = Damaged(f"{store.url}/runs/{run}: the run's folder is missing")
        findings.append(about_damage(error, "warn", "its failures stay open, and its evidence is lost"))
    return Loaded(replace(state, lost_runs=[*state.lost_runs, *newly_lost]), events, list(dict.fromkeys(findings)))


def newest_state(store: Store, runs: list[str]) -> State:
    """The newest that can be read, and takes in every run before its own."""
    missed = runs[-1] if runs else ""
    for place in reversed(range(len(runs))):
        try:
            state = store.read_state(runs[place]) if runs[place] <= missed else None
        except Damaged:
            continue
        if state and not (missed := min(set(runs[:place]).difference(run.id for run in state.runs), default="")):
            return state
    return State()
