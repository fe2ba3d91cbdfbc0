"""What a second night and a device's own past find, and how many healthy nodes they accuse."""

import argparse
import sys
import tempfile
from collections import Counter
from pathlib import Path

import numpy as np
import pandas as pd

sys.path.insert(0, str(Path(__file__).resolve().parent.parent / "tests" / "helpers"))
import hard_fleets
from hard_fleets import HARD, Kind
from plain_nights import night

STEPS = {"three metrics": Kind(3, 0.01), "a lone metric": Kind(1, 0.01)}


def last_verdicts(nights):
    with tempfile.TemporaryDirectory() as folder:
        return [night(Path(folder), day, lines) for day, lines in enumerate(nights)][-1].verdicts.verdict


def synthetic(kind, options, loss, healthy_nights, bad_nights):
    """Counts by (is faulty, verdict)."""
    counts = Counter()
    for size in options.sizes:
        for seed in range(options.first_seed, options.first_seed + max(1, options.nodes // size)):
            bad = hard_fleets.faulty(size, seed)
            nights = (
                hard_fleets.records(hard_fleets.speeds(kind, size, seed, day), bad, loss * (day >= healthy_nights))
                for day in range(healthy_nights + bad_nights)
            )
            counts.update((int(node[1:]) in bad, verdict) for node, verdict in last_verdicts(nights).items())
    return counts


def real(path, loss, nights=4):
    """Each GPU's readings are dealt into nights in their order. On the last, a tenth of the nodes have a slow GPU."""
    table = pd.read_csv(path)
    by_gpu = table.groupby(["node", "device"]).value
    table["night"] = by_gpu.cumcount() * nights // by_gpu.transform("size")
    medians, counts = table.groupby(["night", "node", "device"]).value.median(), Counter()
    for turn in range(10):
        bad = {node: number % 4 for number, node in enumerate(sorted(set(table.node))) if number % 10 == turn}
        lines = [{} for _ in range(nights)]
        for (day, node, gpu), time in medians.items():
            slower = 1 / (1 - loss) if day == nights - 1 and bad.get(node) == gpu else 1
            lines[day].setdefault(node, {"node": node})[f"real/kernel_time:{gpu}"] = time * slower
        verdicts = last_verdicts(own.values() for own in lines)
        planted = {node for node, gpu in bad.items() if (nights - 1, node, gpu) in medians.index}
        counts.update((node in planted, verdict) for node, verdict in verdicts.items())
    return counts


def show(name, counts):
    def share(is_faulty, *verdicts):
        total = sum(count for (kind, _), count in counts.items() if kind == is_faulty)
        return f"{np.divide(sum(counts[is_faulty, verdict] for verdict in verdicts), total):17.2%}"

    stopped = ("fail", "unknown")
    shares = share(True, *stopped, "warn"), share(True, *stopped), share(False, *stopped), share(False, "pass")
    print(f"{name:32}", *shares, flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("timings", nargs="*", help="tables of real timings, with node, device and value")
    parser.add_argument("--first-seed", type=int, default=1000)
    parser.add_argument("--nodes", type=int, default=3000, help="in all, over the fleets of each size")
    parser.add_argument("--sizes", type=int, nargs="+", default=[100, 1000])
    options = parser.parse_args()
    print(
        f"{'':32}",
        *(f"{name:>17}" for name in ("faulty not pass", "faulty stopped", "healthy stopped", "healthy pass")),
    )
    print("One GPU is 8% slow from the first night on; the verdicts of the second night")
    for name, kind in HARD.items():
        show(name, synthetic(kind, options, 0.08, 0, 2))
    print("One GPU loses 3.5% after three healthy nights; the verdicts of that night")
    for name, kind in STEPS.items():
        show(name, synthetic(kind, options, 0.035, 3, 1))
    for path in options.timings:
        show(Path(path).name, real(path, 0.035))


if __name__ == "__main__":
    main()
