"""A synthetic fabric of leaves and rails with planted faults, and a test of it by the real planner and search."""

import random
import time
from dataclasses import dataclass, field

import numpy as np

from fleetvet.fabric.findings import Wording
from fleetvet.fabric.levels import Limits
from fleetvet.fabric.plan import plan_round
from fleetvet.fabric.runs import GroupRun, Rail
from fleetvet.fabric.search import Search

PORT = 48.0  # GB/s


@dataclass
class Fabric:
    """A pair runs at the speed of its slower port, or at its even share of the busier leaf's uplinks if less."""

    leaf_of: dict
    idle: list
    rails: int = 8
    uplinks: float = np.inf  # of each leaf on each rail, in ports
    noise: float = 0.01
    unevenness: float = 0.0  # more noise for pairs that share crowded uplinks
    ports: dict = field(default_factory=dict)  # by node: each rail's share of its speed
    leaves: dict = field(default_factory=dict)  # by leaf: the same, for all that leaves it
    seed: int = 0

    def __post_init__(self):
        self._chance, self._whole = np.random.default_rng(self.seed), np.ones(self.rails)

    def weaken(self, faults, name, loss, rail=None):
        faults.setdefault(name, np.ones(self.rails))[slice(None) if rail is None else rail] = 1 - loss

    def run(self, pairs):
        """All at once."""
        crossed = [{self.leaf_of[node] for node in pair} for pair in pairs]
        load = {leaf: 0 for leaves in crossed for leaf in leaves}
        for leaf in (leaf for leaves in crossed if len(leaves) > 1 for leaf in leaves):
            load[leaf] += 1
        speeds = np.array([np.minimum(*(self.ports.get(node, self._whole) for node in pair)) for pair in pairs])
        for number, leaves in enumerate(crossed):
            if len(leaves) > 1:
                share = min(1, self.uplinks / max(map(load.get, leaves)))
                share *= self._chance.lognormal(0, self.unevenness * (share < 1), self.rails)
                health = np.minimum(*(self.leaves.get(leaf, self._whole) for leaf in leaves))
                speeds[number] = np.minimum(speeds[number], share * health)
        return PORT * speeds * self._chance.normal(1, self.noise, speeds.shape)


def even_fabric(nodes, per_leaf, **more):
    names = [f"n{number:04}" for number in range(nodes)]
    return Fabric({name: f"leaf{number // per_leaf}" for number, name in enumerate(names)}, names, **more)


def random_fabric(nodes, seed, faulty=True, loss=None):
    """Of an odd size, with busy nodes and oversubscription in some. Faults lose 10 to 70%, unless `loss` is given."""
    chance = random.Random(f"{nodes} {seed}")
    per_leaf = chance.choice([size for size in (8, 15, 16, 18, 31, 32) if 3 * size < nodes])
    fabric = even_fabric(nodes - chance.randrange(8), per_leaf, seed=seed)
    busy = chance.choice([0, 0.1, 0.3])
    fabric.idle = [node for node in fabric.idle if chance.random() >= busy]
    fabric.uplinks = per_leaf / chance.choice([1, 1, 2, 3, 4])
    if faulty:
        for node in chance.sample(fabric.idle, max(1, int(chance.uniform(0.01, 0.05) * len(fabric.idle)))):
            rail = chance.choice([None, chance.randrange(fabric.rails)])
            fabric.weaken(fabric.ports, node, loss or chance.uniform(0.1, 0.7), rail)
        leaves = sorted({fabric.leaf_of[node] for node in fabric.idle})
        for leaf in chance.sample(leaves, chance.randint(0, max(1, len(leaves) // 20))):
            rail = chance.choice([None, chance.randrange(fabric.rails)])
            fabric.weaken(fabric.leaves, leaf, loss or chance.uniform(0.1, 0.7), rail)
    return fabric


@dataclass
class Searched:
    rounds: int
    search: Search
    findings: list
    seconds: float  # of CPU time, for planning and judging

    @property
    def failed(self):
        """Each as (node, port or None), or as (leaves, None)."""
        return {(one.node or one.switches, one.device) for one in self.findings if one.severity == "fail"}

    @property
    def stopped(self):
        return {one.node for one in self.findings if one.node and one.severity in ("fail", "unknown")}


def searched(fabric, with_topology=True, limits=None):
    leaf_of, runs, search, done, outside = fabric.leaf_of if with_topology else {}, [], None, 0, 0.0
    started = time.process_time()
    while pairs := plan_round(fabric.idle, leaf_of, search, done, fabric.seed):
        paused = time.process_time()
        speeds = fabric.run([pair.members for pair in pairs]).tolist()
        outside += time.process_time() - paused
        runs += [GroupRun(pair.members, tuple(own), "pair", pair.load) for pair, own in zip(pairs, speeds, strict=True)]
        search, done = Search(runs, leaf_of, limits or Limits()), done + 1
    rails = [Rail(f"nic{number}_bw", f"rail {number}", number) for number in range(fabric.rails)]
    findings = Wording(search, rails, "the test").findings()
    return Searched(done, search, findings, time.process_time() - started - outside)


def planted(fabric):
    """As `Searched.failed`."""
    ports = {(node, None if (own < 1).all() else int(own.argmin())) for node, own in fabric.ports.items()}
    return ports | {((leaf,), None) for leaf in fabric.leaves}
