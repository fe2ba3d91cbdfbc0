"""One set of siblings in one group, held against every reference that tonight's figures and the baseline give."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from fleetvet.diagnose.peers.agreement import Hit, Losses, find_hits
from fleetvet.diagnose.peers.groups import FEWEST_PEERS, Group
from fleetvet.diagnose.peers.levels import slow_level
from fleetvet.diagnose.peers.normal import STEP_MARGIN, Badness, Normal, as_loss, doubt, learn, lower_median, value_of
from fleetvet.diagnose.peers.scatter import ORDINARY_GAP
from fleetvet.diagnose.peers.shared_loss import SharedLoss, against_baseline, level_cohorts
from fleetvet.diagnose.peers.siblings import Device, Readings, Siblings
from fleetvet.diagnose.peers.yardsticks import Yardstick, believed, of_baseline, of_own_devices, of_peers, only
from fleetvet.model.baseline import GroupBaseline
from fleetvet.model.config import Peers
from fleetvet.model.references import PEERS, Reference
from fleetvet.support.arrays import Flags, Floats, Indices
from fleetvet.support.statistics import count, median

ALIVE_SHARE = 0.1
_ONE_LEVEL: list[tuple[Indices | None, float]] = [(None, 0.0)]


class Shown(NamedTuple):
    """A hit, with the series that shows it best."""

    hit: Hit
    series: int
    expected: float  # what that series should read
    reference: Reference
    peers: int = 0  # how many nodes the reference stands for


@dataclass
class Comparison:
    group: Group
    siblings: Siblings
    scores: Badness  # [device, node]: the typical loss
    centre: Badness  # [series]: what the scores are measured from
    steps: Floats  # [series]: a loss this large may be rounding alone
    against: str = ""  # the name of that reference
    shown: list[Shown] = field(default_factory=list)
    shared: list[SharedLoss] = field(default_factory=list)
    held: dict[Reference, Flags] = field(default_factory=dict)  # the nodes that were held against each
    dead: dict[int, Indices] = field(default_factory=dict)  # by series, the nodes that read no speed

    @property
    def scores_by_device(self) -> Iterator[tuple[Device, Badness]]:
        return zip(self.siblings.devices, self.scores, strict=True)

    def cover(self, reference: Reference, nodes: Indices) -> None:
        self.held.setdefault(reference, np.zeros(len(self.group.rows), dtype=bool))[nodes] = True


@np.errstate(all="ignore")  # readings such as 1e308 become infinite losses
def compare(
    group: Group, siblings: Siblings, baseline: GroupBaseline | None, readings: Readings, limits: Peers
) -> Comparison:
    bad, steps, least = readings.bad, readings.decimal_steps, as_loss(limits.warn_from)
    nodes, is_few = np.arange(bad.shape[1]), count(bad) < FEWEST_PEERS
    unscored = np.full((len(siblings.devices), len(nodes)), np.nan, dtype=np.float32)
    found = Comparison(group, siblings, unscored, np.full(len(bad), np.nan, dtype=np.float32), steps)
    failing = np.zeros(len(nodes), dtype=bool) if group.failing is None else group.failing[group.rows]

    def hold(yardstick: Yardstick, behind: float | None = None) -> None:
        """With `behind`, it also gives the scores that are still lacking; its centre is so far from theirs."""
        scores, some = _hold(found, yardstick, readings, limits), nodes if yardstick.nodes is None else yardstick.nodes
        if behind is not None and not np.isnan(scores).all():
            found.scores[:, some] = np.where(np.isnan(known := found.scores[:, some]), scores + behind, known)
            found.centre = np.where(np.isnan(found.centre), yardstick.centre[:, 0] - behind, found.centre)
            found.against = found.against or yardstick.reference.name

    shift, levelled, levels = np.zeros((1, 1), dtype=np.float32), bad, _ONE_LEVEL
    if not siblings.warn_only and not is_few.all():
        shift, found.shared = level_cohorts(bad, siblings.metrics, group.versions, least)
        levelled = bad - shift if shift.any() else bad
        levels = _levels(found, levelled, failing, limits)
    in_force = of_baseline(baseline, siblings, steps) if baseline else None
    if in_force and is_few.all():  # first, since it gives steadier scores than a few peers do
        hold(in_force, 0)
    usual: Normal | None = None
    for level, behind in levels:
        some = slice(None) if level is None else level
        for yardstick in of_peers(levelled[:, some], siblings, steps, failing[some]):
            centre = yardstick.centre + shift[:, some] if shift.any() else yardstick.centre
            hold(yardstick._replace(centre=centre, nodes=level), behind if yardstick.reference == PEERS else None)
            usual = usual or yardstick.normal
    if in_force and is_few.any() and not is_few.all():
        hold(in_force._replace(centre=only(is_few, in_force.centre)), 0)
    for yardstick in of_own_devices(bad, siblings, steps, found.scores):
        hold(yardstick)
    if baseline and in_force and not siblings.warn_only:
        if len(levels) > 1:  # a baseline is learnt from all nodes but those of a slow level
            sound = levels[0][0] if any(shared.cause == "level" for shared in found.shared) else nodes
            usual = learn(levelled[:, sound], steps, siblings.metrics)
        found.shared += against_baseline(group, baseline, in_force.normal, bad, None if is_few.all() else usual, limits)
        found.cover(in_force.reference, nodes[(~np.isnan(bad[~np.isnan(in_force.normal.centre)])).any(axis=0)])
    found.dead = _wrongly_dead(siblings, readings, in_force)
    return found


def _levels(found: Comparison, bad: Badness, failing: Flags, limits: Peers) -> list[tuple[Indices | None, float]]:
    """The nodes of each level, faster first, and how far it is behind. A large gap is a loss that its nodes share."""
    metrics, least = found.siblings.metrics, as_loss(limits.warn_from)
    if (is_slow := slow_level(bad, metrics, least, failing)) is None:
        return _ONE_LEVEL
    fast, slow = np.flatnonzero(~is_slow), np.flatnonzero(is_slow)
    gaps = median(bad[:, slow]) - median(bad[:, fast])
    if not (
        is_apart := gaps >= np.maximum(least, STEP_MARGIN * believed(found.steps))
    ).any():  # 0.005 and 0.006 are not
        return _ONE_LEVEL
    if (gap := float(np.median(gaps[is_apart]))) >= ORDINARY_GAP * as_loss(limits.fail_from):
        measured = (~np.isnan(bad[:, fast])).any(axis=0)
        found.shared.append(SharedLoss("level", slow, gap, faster=fast[measured]))
    return [(fast, 0.0), (slow, float(lower_median(gaps[:, None])[0]))]


def _hold(found: Comparison, yardstick: Yardstick, readings: Readings, limits: Peers) -> Badness:
    """Adds what one reference shows to `found`. Returns the scores [device, node] of its nodes."""
    siblings, (reference, centre, normal, some, coarse_from) = found.siblings, yardstick
    places = slice(None) if some is None else some
    nodes, loss = np.arange(len(found.group.rows))[places], readings.bad[:, places] - centre
    step, unit = (part[:, None].astype(np.float32) for part in (normal.step, normal.spread * doubt(normal.samples)))
    is_assumed = bool(np.isinf(normal.samples[~np.isnan(centre).all(axis=1)]).all())
    for way in (1,) if siblings.directed else (-1, 1):
        signed = loss if way == 1 else -loss
        scores = np.array([lower_median(signed[series]) for series in siblings.devices.values()])
        agreed = None if readings.doubt_of_repeats is None else signed + way * readings.doubt_of_repeats[:, places]
        clearness = signed - step
        clearness /= unit
        is_held = ~np.isnan(scores).all(axis=0)
        for hit in find_hits(siblings, Losses(signed, clearness, agreed, scores, is_assumed), limits):
            if coarse_from:
                if hit.severity != "fail" or hit.is_isolated or hit.loss < coarse_from:
                    continue
                hit = hit._replace(warns_from=(least := max(hit.fails_from, coarse_from)), fails_from=least)
            series = int(hit.series[np.argmin(np.abs(signed[hit.series, hit.node] - hit.loss))])
            level = np.broadcast_to(centre, loss.shape)[series, hit.node]
            expected = float(f"{value_of(level, siblings.signs[series]):.6g}")
            others = int(count(loss[series])) - 1
            found.shown.append(Shown(hit._replace(node=int(nodes[hit.node])), series, expected, reference, others))
    found.cover(reference, nodes[is_held])
    return scores


def _wrongly_dead(siblings: Siblings, readings: Readings, in_force: Yardstick | None) -> dict[int, Indices]:
    """Tools also write 0 or -1 for what the hardware cannot do, so the baseline or some peers must have a speed."""
    return {
        series: nodes
        for series, nodes in (readings.dead.items() if not siblings.warn_only else ())
        if readings.alive[series] >= ALIVE_SHARE * (readings.alive[series] + len(nodes))
        or (in_force and not np.isnan(in_force.normal.centre[series]))
    }
