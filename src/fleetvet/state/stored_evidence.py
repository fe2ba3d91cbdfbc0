"""The evidence that the store has of each node: its latest, and its last sound figures before a change."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from datetime import datetime

from fleetvet.model.faults import COVERAGE, LAUNCH
from fleetvet.model.fleet import Fleet
from fleetvet.model.incidents import Event
from fleetvet.model.layers import overlay, stacked
from fleetvet.model.selection import no_fleet, only_evidence, only_keys, only_nodes
from fleetvet.records import Evidence, Finding
from fleetvet.state.carry import Cutoff
from fleetvet.store.damage import MOVE_OUT, about_damage
from fleetvet.store.files import Damaged
from fleetvet.store.run import RunFolder
from fleetvet.store.store import Store, time_of
from fleetvet.support.dates import DAY

RUNS_SEARCHED = 200  # for the figures of a node that has long been out of service


@dataclass
class StoredEvidence:
    store: Store
    cutoff: Cutoff  # no run since its oldest time can have been pruned
    damage: list[Finding] = field(default_factory=list)
    _fleets: dict[str, Fleet] = field(default_factory=dict)

    def latest(self) -> Fleet:
        """Each node's latest evidence. The search ends at a damaged night, so older evidence never stands in for it."""
        layers: list[tuple[Fleet, bool]] = []
        for run in reversed(self.cutoff.state.runs):
            if run.carried_on or time_of(run.id) < self.cutoff.oldest:
                continue
            try:
                layer = self._fleet(run.id)
            except Damaged as error:
                if run.id not in self.cutoff.state.lost_runs:
                    self.damage.append(about_damage(error, "warn", "its evidence is not carried over", "test again"))
                if run.after_change:  # the change itself put an end to its nodes' older evidence
                    continue
                break
            # That a node gave no answer after its change is no evidence: the state remembers that it is untested.
            silent = {one.evidence for one in layer.findings if one.check == LAUNCH and run.after_change}
            kept = {item for item in layer.evidence if self.cutoff.counts(item) and item.path not in silent}
            ended = time_of(run.id).timestamp() + DAY  # earlier versions stored times from the future as they were
            layer = only_evidence(layer, {item for item in kept if item.measured_at < ended}.__contains__)
            findings = [one for one in layer.findings if one.check not in (COVERAGE, "rerun")]  # as format 1 kept them
            layers.append((replace(layer, findings=findings), run.after_change))
        nightly_keys = {key for layer, after_change in layers if not after_change for key in layer.keys}
        fleet = None
        for layer, after_change in reversed(layers):
            # What only the deeper test measures would be missed on every other node.
            if after_change and not nightly_keys.isdisjoint(layer.keys):
                layer = only_keys(layer, nightly_keys)
            fleet = overlay(layer, fleet) if fleet else layer
        return fleet or no_fleet()

    def peers_of(self, nodes: list[str]) -> Fleet:
        """The latest evidence of the other nodes."""
        latest = self.latest()
        return only_nodes(latest, list(set(latest.nodes).difference(nodes)))

    def before_change(self, change: Event) -> Fleet:
        """Each node's figures from before its open incidents and untested changes, so a repeat cannot lower the bar."""
        state = self.cutoff.state
        moments = {node: min([change.at, *(at for _, at in state.node(node).untested)]) for node in change.nodes}
        for incident in state.open_incidents:
            if incident.node in moments:
                moments[incident.node] = min(moments[incident.node], incident.moved_at or incident.opened_at)
        sound = self._before(moments)
        # A node that has never been sound is shown beside its last figures.
        never_sound = {node for node, moment in moments.items() if moment < change.at}.difference(sound.nodes)
        last = self._before(dict.fromkeys(never_sound - {finding.node for finding in sound.findings}, change.at))
        return replace(stacked(sound, last), findings=sound.findings + last.findings)

    def _before(self, moments: Mapping[str, datetime]) -> Fleet:
        """Each node's last figures before its moment, however old. Damage is in the findings, by node."""
        found, wanted, damage = no_fleet(), {node: moment.timestamp() for node, moment in moments.items()}, []

        def is_earlier(item: Evidence) -> bool:
            return item.is_test and item.measured_at < wanted.get(item.node or "", 0)

        state, oldest = self.cutoff.state, self.cutoff.oldest
        for run in [run.id for run in reversed(state.runs) if run.id not in state.lost_runs][:RUNS_SEARCHED]:
            folder, here = RunFolder.committed(self.store, run), list(wanted)
            if not wanted or (time_of(run) < oldest and not self.store.files(f"{folder.folder}/measurements")):
                continue
            try:
                with self.store.reading(folder.folder):
                    here = list({item.node or "" for item in folder.read_evidence() if is_earlier(item)})
                fleet = only_evidence(only_nodes(self._fleet(run), here), is_earlier) if here else no_fleet()
                here = [node for node, has in zip(fleet.nodes, fleet.has_results, strict=True) if has]
                found = overlay(found, only_nodes(fleet, here))
            except Damaged as error:
                finding = about_damage(error, "unknown", "the node's speed before the change is not known", MOVE_OUT)
                damage += [replace(finding, node=node) for node in sorted(here)]
            wanted = {node: moment for node, moment in wanted.items() if node not in here}
        return replace(found, findings=damage)

    def _fleet(self, run: str) -> Fleet:
        folder, written = RunFolder.committed(self.store, run), None
        if run not in self._fleets:
            with suppress(Damaged):
                written = self.store.checked_manifest(run).parts
            if len(self.store.files(f"{folder.folder}/measurements")) < (1 if written is None else written):
                raise Damaged(f"{self.store.url}/{folder.folder}/measurements: a file is missing")
            with self.store.reading(folder.folder):
                self._fleets[run] = folder.read_fleet()
        return self._fleets[run]
