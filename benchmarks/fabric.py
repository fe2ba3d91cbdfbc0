"""How many planted faults of a simulated fabric `fleetvet fabric` names, beside two other schedules."""

import argparse
import sys
from collections import Counter, defaultdict
from pathlib import Path

import numpy as np

sys.path.insert(0, str(Path(__file__).resolve().parent.parent / "tests" / "helpers"))
from simulated_fabric import planted, random_fabric, searched

SLOW = 0.95  # of the round's median, for the two other schedules
MOST_FOR_ALL_PAIRS = 256  # nodes; above, this many of its rounds are drawn


def slow_ports(fabric, pairs):
    speeds = fabric.run(pairs)
    return speeds < SLOW * np.median(speeds, axis=0), speeds.min(axis=1)


def all_pairs(fabric):
    """A round robin. A port is blamed if it is slow with most partners."""
    seats = [*fabric.idle, *[None] * (len(fabric.idle) % 2)]
    turns, row_of = len(seats) - 1, {node: row for row, node in enumerate(fabric.idle)}
    drawn = range(turns) if len(seats) <= MOST_FOR_ALL_PAIRS else np.random.default_rng(0).choice(turns, 24)
    slow = np.zeros((len(row_of), fabric.rails))
    for turn in drawn:
        order = [seats[0], *seats[1 + turn :], *seats[1 : 1 + turn]]
        pairs = [pair for pair in zip(order[: len(order) // 2], reversed(order), strict=False) if all(pair)]
        is_slow, _ = slow_ports(fabric, pairs)
        for end in (0, 1):
            slow[[row_of[pair[end]] for pair in pairs]] += is_slow
    return turns, named({node: slow[row] > len(drawn) / 2 for node, row in row_of.items()})


def two_rounds(fabric):
    """Neighbours, then the fastest with the slowest. A port is blamed if it is slow twice."""
    pairs = list(zip(fabric.idle[::2], fabric.idle[1::2], strict=False))
    first, speeds = slow_ports(fabric, pairs)
    was_slow = {node: own for pair, own in zip(pairs, first, strict=True) for node in pair}
    order = [node for place in np.argsort(speeds) for node in pairs[place]]
    pairs = list(zip(order[: len(order) // 2], reversed(order), strict=False))
    second, _ = slow_ports(fabric, pairs)
    return 2, named({node: was_slow[node] & own for pair, own in zip(pairs, second, strict=True) for node in pair})


def named(slow):
    whole = {(node, None) for node, own in slow.items() if own.all()}
    return whole | {(node, int(rail)) for node, own in slow.items() if not own.all() for rail in np.flatnonzero(own)}


def score(counts, fabric, rounds, failed, stopped=()):
    idle_in = Counter(map(fabric.leaf_of.get, fabric.idle))
    for name, rail in planted(fabric):
        kind = "leaves" if isinstance(name, tuple) else "nodes" if rail is None else "ports"
        counts[kind] += 1
        counts[kind, "named"] += (name, rail) in failed
        leaf = name[0] if kind == "leaves" else fabric.leaf_of[name]
        counts["missed alone"] += (name, rail) not in failed and idle_in[leaf] == 1
    blamed = {name for name, _ in failed}
    counts["healthy"] += len(fabric.idle) - len(fabric.ports)
    counts["healthy", "named"] += len(blamed.intersection(fabric.idle) - fabric.ports.keys())
    counts["healthy", "stopped"] += len({*blamed, *stopped}.intersection(fabric.idle) - fabric.ports.keys())
    counts["wrong leaves"] += sum(not fabric.leaves.keys() & set(name) for name in blamed if isinstance(name, tuple))
    kind = "faulty" if fabric.ports else "sound"
    counts[kind] = max(counts[kind], rounds)


def show(name, schedule, counts):
    named = [f"{counts[kind, 'named']}/{counts[kind]}" for kind in ("ports", "nodes", "leaves")]
    blamed = [f"{counts['healthy', what] / counts['healthy']:.3%}" for what in ("named", "stopped")]
    row(name, schedule, *named, *blamed, counts["wrong leaves"], counts["sound"], counts["faulty"])


def row(*cells):
    print(f"{cells[0]:>5} {cells[1]:<11}" + "".join(f"{cell:>12}" for cell in cells[2:]))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--nodes", type=int, nargs="+", default=[64, 256, 1024, 4096])
    parser.add_argument("--total", type=int, default=32768, help="nodes over all the faulty fabrics of one size")
    parser.add_argument("--loss", type=float, default=0.1, help="of every fault; 0 draws it from 10 to 70%%")
    parser.add_argument("--first-seed", type=int, default=0)
    options = parser.parse_args()
    row("", "", "ports", "nodes", "leaves", "healthy", "healthy", "healthy", "most rounds", "most rounds")
    row("nodes", "schedule", "named", "named", "named", "failed", "or unknown", "leaves", "if healthy", "if faulty")
    totals, seconds = defaultdict(Counter), 0.0
    for nodes in options.nodes:
        counts, fabrics, seconds = defaultdict(Counter), max(2, options.total // nodes), 0.0
        for seed in range(fabrics + fabrics // 2):
            fabric = random_fabric(nodes, options.first_seed + seed, faulty=seed < fabrics, loss=options.loss)
            ours = searched(fabric)
            seconds = max(seconds, ours.seconds)
            outcomes = {"fleetvet": (ours.rounds, ours.failed, ours.stopped)}
            outcomes |= {"all pairs": all_pairs(fabric), "two rounds": two_rounds(fabric)}
            for schedule, outcome in outcomes.items():
                score(counts[schedule], fabric, *outcome)
                score(totals[schedule], fabric, *outcome)
        for schedule, own in counts.items():
            show(nodes, schedule, own)
    for schedule, own in totals.items():
        show("all", schedule, own)
    alone = totals["fleetvet"]["missed alone"]
    print(f"Of fleetvet's misses, {alone} are on a leaf with one idle node, which no run can tell from its switch.")
    print(f"Planning and judging all rounds of {options.nodes[-1]:,} nodes took at most {seconds:.2f} s of CPU time.")


if __name__ == "__main__":
    main()
