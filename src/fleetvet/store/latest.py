"""The newest evidence that the store has of each node, and the repairs that put an end to older evidence."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from datetime import datetime

from fleetvet.errors import InputError
from fleetvet.fleet import Fleet
from fleetvet.gather.layers import VERIFIED, is_test, no_fleet, only_evidence, only_keys, only_nodes, overlay
from fleetvet.records import Finding
from fleetvet.store.run import RunFolder
from fleetvet.store.store import AFTER_CHANGE, Document, Store
from fleetvet.store.tables import findings_in

RUNS_SEARCHED = 200  # for the figures of a node that has long been out of service


def last_repairs(store: Store) -> dict[str, float]:
    """By node, in seconds since the epoch. Clearing a node says that it was repaired."""
    records = [*store.records("changes"), *store.records("clearances")]
    times = sorted((datetime.fromisoformat(it["at"]).timestamp(), node) for it in records for node in it["nodes"])
    return {node: time for time, node in times}


def latest_evidence(store: Store, oldest: datetime) -> Fleet:
    """A damaged run is passed over, which leaves its nodes overdue; `recall` reports it."""
    layers: list[tuple[Fleet, bool]] = []
    for folder, manifest in _back_to(store, oldest):
        with suppress(InputError):
            layers.append((folder.read_fleet(), manifest["kind"] == AFTER_CHANGE))
    nightly_keys = {key for layer, is_deeper in layers if not is_deeper for key in layer.keys}
    fleet = None
    for layer, is_deeper in reversed(layers):
        # What only the deeper test measures would be missed on every other node.
        if is_deeper and not nightly_keys.isdisjoint(layer.keys):
            layer = only_keys(layer, nightly_keys)
        fleet = overlay(layer, fleet) if fleet else layer
    return fleet or no_fleet()


def last_tested(store: Store, oldest: datetime) -> dict[str, float]:
    """By node, when the verifier was last sent to it; from the small tables alone."""
    times: list[tuple[float, str]] = []
    for folder, _ in _back_to(store, oldest):
        with suppress(InputError):
            times += [(it.measured_at, it.node) for it in folder.read_evidence() if it.node and it.reader == VERIFIED]
    return {node: time for time, node in sorted(times)}


def last_findings(store: Store, nodes: Sequence[str], oldest: datetime) -> list[Finding]:
    """Of each node, from the last run that judged it."""
    found, wanted = [], set(nodes)
    for folder, _ in _back_to(store, oldest):
        with suppress(InputError):
            found += [it for it in findings_in(folder.read("findings")) if it.node in wanted]
            wanted -= set(folder.read("nodes")["node"].to_pylist())
    return found


def evidence_before(store: Store, nodes: Sequence[str], moment: datetime) -> Fleet:
    """Each node's last figures before `moment`, however old."""
    found, wanted = no_fleet(), set(nodes)
    for run in store.runs()[: -RUNS_SEARCHED - 1 : -1]:
        with suppress(InputError):
            folder = RunFolder.committed(store, run)
            earlier = {it for it in folder.read_evidence() if is_test(it) and it.measured_at < moment.timestamp()}
            if here := [node for node in wanted & {it.node for it in earlier} if node]:
                fleet = only_evidence(only_nodes(folder.read_fleet(), here), earlier.__contains__)
                here = [node for node, has in zip(fleet.nodes, fleet.has_results, strict=True) if has]
                found, wanted = overlay(found, only_nodes(fleet, here)), wanted - set(here)
        if not wanted:
            break
    return found


def _back_to(store: Store, oldest: datetime) -> Iterator[tuple[RunFolder, Document]]:
    """Newest first, as far as the last nightly run that holds all that it carried over."""
    enough: datetime | None = None
    for run in reversed(store.runs()):
        try:
            manifest = store.manifest(run)
        except InputError:
            continue
        if enough:  # a test after a change may have begun before that run, and ended after it had looked
            if manifest["kind"] != AFTER_CHANGE:
                return
            if datetime.fromisoformat(manifest["ended"]) < enough:
                continue
        elif datetime.fromisoformat(manifest["as_of"]) < oldest:
            return
        yield RunFolder.committed(store, run), manifest
        if manifest["attendance"]:
            enough = datetime.fromisoformat(manifest["as_of"])
