"""Taking a stored run into a state that lacks it, from the run's own tables."""

from contextlib import suppress
from dataclasses import replace

from pydantic import ValidationError

from fleetvet.model.config import Config, load_config
from fleetvet.model.faults import COVERAGE
from fleetvet.model.fleet import Fleet
from fleetvet.model.incidents import Event, PastRun, State, time_at
from fleetvet.model.meanings import Meanings
from fleetvet.model.selection import no_fleet
from fleetvet.records import Attribute, Evidence, Finding
from fleetvet.state.judging import FLAPPING, judge
from fleetvet.state.observation import Observation
from fleetvet.store.damage import MOVE_OUT, about_damage
from fleetvet.store.documents import Failure
from fleetvet.store.files import Damaged
from fleetvet.store.run import RunFolder
from fleetvet.store.store import AFTER_CHANGE, Store, time_of


def replay(store: Store, run: str, state: State, events: list[Event]) -> tuple[State, list[Finding]]:
    """Also returns a finding for any damage. A run that might hide a failure is left out, to be tried again."""
    folder, as_of, files = RunFolder.committed(store, run), time_of(run), store.files(f"runs/{run}")
    manifest, config, scores, damage = None, load_config(None), None, []
    try:
        manifest = store.checked_manifest(run)
        with suppress(ValidationError):  # an earlier release took what this one refuses
            config = Config.model_validate(manifest.config)
    except Damaged as error:
        damage.append(about_damage(error, "info", "the run's tables stand in for it"))
    try:
        with store.reading(folder.folder):
            findings = [
                one for one in folder.read_findings() if not one.still_open and one.check not in (COVERAGE, FLAPPING)
            ]
        try:
            with store.reading(folder.folder):
                scores = folder.read_scores(fleet := folder.read_fleet())
        except Damaged as error:
            damage.append(about_damage(error, "info", "the run's tests close no incident"))
            fleet = _without_figures([Failure(one, None, as_of) for one in findings if one.node])
    except Damaged as error:
        # Format 2 records each failure outside its run. Format 1 has the wrong results in its manifest.
        if not manifest:
            return state, [about_damage(error, "unknown", "a failure in this run would be missed", MOVE_OUT)]
        damage.append(about_damage(error, "warn", "the run's verdicts are not known"))
        findings = [failure.finding for failure in manifest.correctness_failures]
        fleet = _without_figures(manifest.correctness_failures)
    after_change = manifest.kind == AFTER_CHANGE if manifest else f"{folder.folder}/before_after.parquet" in files
    carried = manifest.carried_from if manifest else []
    if carried is None:
        carried = [earlier.id for earlier in state.runs if manifest and manifest.attendance]
    now = min(manifest.ended, max(as_of, time_at(max(fleet.tested_at.values(), default=0)))) if manifest else as_of
    meanings, note = Meanings(config.metrics), PastRun(run, after_change)
    ruled, lenient = (
        fleet.columns_of_benchmark if config.rules or config.spec else (),
        bool(manifest and manifest.format == 1),
    )
    seen = Observation(fleet, findings, config, meanings, as_of, max(now, as_of), scores, note, carried, ruled)
    with suppress(Damaged), store.reading(folder.folder):  # older runs lack them, and they close nothing
        coverage, doubts = folder.read_checks()
        seen = replace(seen, coverage=coverage, doubts=doubts)
    return judge(state, events, replace(seen, lenient=lenient)).state, damage


def _without_figures(failures: list[Failure]) -> Fleet:
    """Stands in for a damaged fleet: it says only when each finding was made, and on which device."""
    failures = sorted(failures, key=lambda failure: failure.finding.node or "")
    places = [(failure.finding.node or "", failure.finding, failure) for failure in failures]
    return replace(
        no_fleet(list(dict.fromkeys(node for node, _, _ in places))),
        evidence=[
            Evidence(node, finding.evidence or "", "", one.at.timestamp(), "cut") for node, finding, one in places
        ],
        attributes=[
            Attribute(node, "uuid", one.uuid, finding.device, finding.device_kind)
            for node, finding, one in places
            if one.uuid
        ],
    )
