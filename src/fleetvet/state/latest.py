"""The newest evidence that the store has of each node, and the repairs that put an end to older evidence."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from datetime import datetime
from itertools import islice

from fleetvet.model.fleet import Fleet
from fleetvet.model.selection import no_fleet, only_evidence, only_keys, only_nodes
from fleetvet.records import Finding
from fleetvet.state.damage import STORE, about_damage, among, as_unreadable, hiding, lost_evidence, lost_findings
from fleetvet.state.layers import VERIFIED, is_test, overlay
from fleetvet.state.manifests import OldRun, newest_first
from fleetvet.store.files import Damaged
from fleetvet.store.store import AFTER_CHANGE, Store, time_of
from fleetvet.store.tables import findings_in

RUNS_SEARCHED = 200  # for the figures of a node that has long been out of service


def last_repairs(store: Store) -> dict[str, float]:
    """By node, in seconds since the epoch. Clearing a node says that it was repaired. `recall` tells of damage."""
    records = [*store.records("changes", []), *store.records("clearances", [])]
    times = sorted((datetime.fromisoformat(it["at"]).timestamp(), node) for it in records for node in it["nodes"])
    return {node: time for time, node in times}


def latest_evidence(store: Store, oldest: datetime) -> Fleet:
    """What a damaged run held may have been a failure, so older evidence never stands in for it."""
    layers: list[tuple[Fleet, bool]] = []
    damage: list[Finding] = []
    hidden: set[str | None] = set()
    for old in _back_to(store, oldest):
        try:
            layer = _fleet_of(old)
            layer = only_nodes(layer, [node for node in layer.nodes if node not in hidden])
        except Damaged as error:
            mend = "test its nodes again, those that had failed with fleetvet after-change"
            damage.append(about_damage(error, "warn", "its evidence is not carried over", mend))
            if (lost := lost_evidence(old.folder, oldest)) is None:
                break
            layer = as_unreadable([it for it in lost if it.node not in hidden], damage[-1])
            hidden.update(it.node for it in lost if it.reader == STORE)
        layers.append((layer, bool(old.manifest and old.manifest.kind == AFTER_CHANGE)))
    fleet = _laid_over(layers)
    return replace(fleet, findings=[*fleet.findings, *damage])


def last_tested(store: Store, oldest: datetime) -> dict[str, float]:
    """By node, when the verifier was last sent to it; from the small tables alone."""
    times: list[tuple[float, str]] = []
    for folder, *_ in _back_to(store, oldest):
        with suppress(Damaged), store.reading(folder.folder):
            times += [(it.measured_at, it.node) for it in folder.read_evidence() if it.node and it.reader == VERIFIED]
    return {node: time for time, node in sorted(times)}


def last_findings(store: Store, nodes: Sequence[str], oldest: datetime) -> list[Finding]:
    """Of each node, from the last run that judged it. Where damage hides them, a finding of the store says so."""
    found, wanted = [], set(nodes)
    for folder, *_ in _back_to(store, oldest):
        if not (here := among(folder, wanted)):
            continue
        try:
            with store.reading(folder.folder):
                own = [it for it in findings_in(folder.read("findings")) if it.node in here]
        except Damaged as error:
            found += lost_findings(folder, here, error)
            own = []
        found += [it for it in own if it.check != STORE]
        wanted -= here - {it.node for it in own if it.check == STORE}  # a run that met damage has not judged it
    return found


def evidence_before(store: Store, nodes: Sequence[str], moment: datetime, kept_since: datetime) -> Fleet:
    """Each node's last figures before `moment`, however old. No run since `kept_since` can have been pruned."""
    found, wanted, damage = no_fleet(), set(nodes), []
    for old in islice(newest_first(store), RUNS_SEARCHED):
        folder = old.folder
        if time_of(folder.run) < kept_since and not store.files(f"{folder.folder}/measurements"):
            continue
        try:
            with store.reading(folder.folder):
                earlier = {it for it in folder.read_evidence() if is_test(it) and it.measured_at < moment.timestamp()}
            if here := [node for node in wanted & {it.node for it in earlier} if node]:
                fleet = only_evidence(only_nodes(_fleet_of(old), here), earlier.__contains__)
                here = [node for node, has in zip(fleet.nodes, fleet.has_results, strict=True) if has]
                found, wanted = overlay(found, only_nodes(fleet, here)), wanted - set(here)
        except Damaged as error:
            lost = among(folder, wanted)
            damage += hiding(error, lost, "the node's speed before the change is not known")
            wanted -= lost
        if not wanted:
            break
    return replace(found, findings=damage)


def _back_to(store: Store, oldest: datetime) -> Iterator[OldRun]:
    """Newest first, as far as the last nightly run that holds all that it carried over."""
    enough: datetime | None = None
    for old in newest_first(store):
        manifest, as_of = old.manifest, time_of(old.folder.run)
        if enough:  # a test after a change may have begun before that run, and ended after it had looked
            if not manifest or manifest.kind != AFTER_CHANGE:
                return
            if manifest.ended < enough and not old.damage:
                continue
        elif as_of < oldest:
            return
        yield old
        if manifest and manifest.attendance:
            enough = as_of


def _laid_over(layers: Sequence[tuple[Fleet, bool]]) -> Fleet:
    """Newest first, each with whether it is the deeper test after a change."""
    nightly_keys = {key for layer, is_deeper in layers if not is_deeper for key in layer.keys}
    fleet = None
    for layer, is_deeper in reversed(layers):
        # What only the deeper test measures would be missed on every other node.
        if is_deeper and not nightly_keys.isdisjoint(layer.keys):
            layer = only_keys(layer, nightly_keys)
        fleet = overlay(layer, fleet) if fleet else layer
    return fleet or no_fleet()


def _fleet_of(old: OldRun) -> Fleet:
    store, folder = old.folder.store, old.folder.folder
    written = old.manifest.parts if old.manifest else None
    if len(store.files(f"{folder}/measurements")) < (1 if written is None else written):
        raise Damaged(f"{store.url}/{folder}/measurements: a file is missing")
    with store.reading(folder):
        return old.folder.read_fleet()
