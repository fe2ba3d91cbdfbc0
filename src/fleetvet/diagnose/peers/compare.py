"""One set of siblings in one group, held against the best reference that there is."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from fleetvet.diagnose.peers.agreement import Hit, Losses, doubt, find_hits, lower_median
from fleetvet.diagnose.peers.groups import FEWEST_PEERS, Group
from fleetvet.diagnose.peers.normal import Badness, Normal, as_loss, badness, learn, value_of
from fleetvet.diagnose.peers.shared_loss import SharedLoss, level_cohorts, loss_to_baseline
from fleetvet.diagnose.peers.siblings import Device, Readings, Siblings
from fleetvet.model.baseline import GroupBaseline
from fleetvet.model.config import Peers
from fleetvet.model.keys import Key
from fleetvet.support.arrays import Flags, Indices
from fleetvet.support.statistics import count, median

PEERS = "its peers"
OWN_DEVICES = "the node's other devices"
# Where no spread was measured. Between a node's devices it must also cover the far socket, 3 to 6% for transfers.
ASSUMED_SPREAD = {"baseline": 0.01, "devices": 0.02}
# These parts vary several times as much. Healthy GPUs of one MI100 node differ by 10% in launch time.
UNSTEADY_PARTS, UNSTEADY_FACTOR = ("host", "disk"), 4
FEWEST_DEVICES = 3
ALIVE_SHARE = 0.1


class Shown(NamedTuple):
    """A hit, with the series that shows it best."""

    hit: Hit
    series: int
    reference: float
    spread: float
    against: str


@dataclass(frozen=True)
class Comparison:
    group: Group
    siblings: Siblings
    shown: list[Shown]
    shared: list[SharedLoss]
    held: Flags  # [node]: its figures had peers or a baseline to be held against
    against: str  # the reference of the scores
    scores: dict[Device, Badness]  # [node]: the typical loss
    dead: dict[int, Indices]  # by series, the nodes that read no speed where there should be one


@np.errstate(all="ignore")  # readings such as 1e308 become infinite losses
def compare(
    group: Group, siblings: Siblings, baseline: GroupBaseline | None, readings: Readings, limits: Peers
) -> Comparison:
    bad, doubt_of_repeats, decimal_steps, *_ = readings
    nodes = count(bad)
    shown: list[Shown] = []
    shared: list[SharedLoss] = []

    def hold(centre: Badness, normal: Normal, against: str) -> Badness:
        loss = bad - centre
        step, unit = (part[:, None].astype(np.float32) for part in (normal.step, normal.spread * doubt(normal.samples)))
        for way in (1,) if siblings.directed else (1, -1):
            signed = loss if way == 1 else -loss
            agreed = None if doubt_of_repeats is None else signed + way * doubt_of_repeats
            clearness = signed - step
            clearness /= unit
            losses = Losses(signed, clearness, agreed, bool(np.isinf(normal.samples).all()))
            for hit in find_hits(siblings, losses, limits, against == PEERS):
                series = int(hit.series[np.argmin(np.abs(signed[hit.series, hit.node] - hit.loss))])
                level = np.broadcast_to(centre, bad.shape)[series, hit.node]
                reference = float(f"{value_of(level, siblings.signs[series]):.6g}")
                shown.append(Shown(hit, series, reference, float(normal.spread[series]), against))
        return loss

    in_force = None if baseline is None else _normal_in(baseline, siblings)
    few = nodes < FEWEST_PEERS
    loss, against = np.broadcast_to(np.float32(np.nan), bad.shape), PEERS
    if not few.all():
        shift = np.zeros((1, 1), dtype=np.float32)
        if not siblings.warn_only:
            shift, shared = level_cohorts(bad, siblings.metrics, group.versions, as_loss(limits.warn_from))
        normal = learn(_without_failing(bad - shift if shift.any() else bad, group), decimal_steps, siblings.metrics)
        loss = hold(_only(~few, normal.centre[:, None] + shift), normal, PEERS)
        if baseline and in_force and not siblings.warn_only:
            of_peers = replace(in_force, centre=_only(~few, in_force.centre))
            shared += _behind_baseline(group, baseline, normal, nodes, of_peers, limits)
    if (few & (nodes > 0)).any():
        if baseline and in_force:
            loss = np.fmax(loss, hold(_only(few, in_force.centre[:, None]), in_force, baseline.name))
            against = baseline.name if few.all() else PEERS
        if (across := _across_devices(bad, siblings, few & np.isnan(loss).all(axis=1))) is not None:
            hold(across, _assumed(np.zeros(len(bad)), "devices", siblings), OWN_DEVICES)
    scores = {device: lower_median(loss[series]) for device, series in siblings.devices.items()}
    held = np.any([~np.isnan(score) for score in scores.values()], axis=0)
    dead = _wrongly_dead(siblings, readings, in_force)
    return Comparison(group, siblings, shown, shared, held, against, scores, dead)


def _without_failing(bad: Badness, group: Group) -> Badness:
    """Nodes with an open incident are no reference, wherever enough others are left to be one."""
    if group.failing is None or not (failing := group.failing[group.rows]).any():
        return bad
    enough = count(bad[:, ~failing]) >= FEWEST_PEERS
    return np.where(enough[:, None] & failing, np.float32(np.nan), bad)


def _wrongly_dead(siblings: Siblings, readings: Readings, in_force: Normal | None) -> dict[int, Indices]:
    """Tools also write 0 or -1 for what the hardware cannot do, so the baseline or some peers must have a speed."""
    return {
        series: nodes
        for series, nodes in (readings.dead.items() if not siblings.warn_only else ())
        if readings.alive[series] >= ALIVE_SHARE * (readings.alive[series] + len(nodes))
        or (in_force and not np.isnan(in_force.centre[series]))
    }


def _only(series: Flags, centre: Badness) -> Badness:
    return np.where(series.reshape(-1, *[1] * (centre.ndim - 1)), centre, np.float32(np.nan)).astype(np.float32)


def _assumed(centre: Badness, kind: str, siblings: Siblings) -> Normal:
    spread = ASSUMED_SPREAD[kind] * (UNSTEADY_FACTOR if siblings.part in UNSTEADY_PARTS else 1)
    return Normal(centre, np.full(len(centre), spread), np.zeros(len(centre)), np.full(len(centre), np.inf))


def _normal_in(baseline: GroupBaseline, siblings: Siblings) -> Normal:
    centres, spreads = np.array([baseline.normal_of(series.name) for series in siblings.series]).T
    assumed = _assumed(badness(centres[:, None], siblings.signs)[:, 0], "baseline", siblings)
    known = ~np.isnan(spreads)
    samples = np.where(known, baseline.nodes, np.inf)
    return Normal(assumed.centre, np.where(known, spreads, assumed.spread), assumed.step, samples)


def is_alike_on_all_devices(key: Key) -> bool:
    """A node's disks and NICs need not be of one model, and paths between two places differ by the topology."""
    return key.device_kind == "gpu" and key.peer_device is None and "numa" not in key.metric


def _across_devices(bad: Badness, siblings: Siblings, wanted: Flags) -> Badness | None:
    """[series, node]: the median of the node's devices."""
    centre = np.full_like(bad, np.nan)
    for slots in siblings.metrics:
        is_alike = is_alike_on_all_devices(siblings.series[slots[0]].key)
        if is_alike and len(slots) >= FEWEST_DEVICES and wanted[slots].any():
            own = bad[slots].T
            centre[slots] = np.where(count(own) >= FEWEST_DEVICES, median(own), np.nan)
    return None if np.isnan(centre).all() else centre


def _behind_baseline(
    group: Group, baseline: GroupBaseline, now: Normal, nodes: Indices, before: Normal, limits: Peers
) -> list[SharedLoss]:
    if not (loss := loss_to_baseline(now, nodes, before, as_loss(limits.warn_from))):
        return []
    for name, value in group.usual_versions().items():
        if (earlier := baseline.versions.get(name, value)) != value:
            changed = np.flatnonzero(np.array(group.versions[name]) == value)
            return [SharedLoss(name, value, earlier, changed, loss, baseline.name)]
    return [SharedLoss(None, None, None, np.arange(len(group.rows)), loss, baseline.name)]
