"""How many planted faults `fleetvet check` finds on synthetic fleets, and how many healthy nodes it accuses."""

import argparse
import json
import subprocess
import sys
import tempfile
from collections import Counter
from pathlib import Path

from fleetvet.model.config import load_config
from fleetvet.publish.superbench import commands

sys.path.insert(0, str(Path(__file__).resolve().parent.parent / "tests" / "helpers"))
import synthetic
from engine import check

COLUMNS = ("faulty not pass", "lost 8%: stopped", "right GPU", "healthy stopped", "healthy pass")
OF_RULES = ("rules: faulty", "rules: healthy")


def score(folder, labels, hits, totals):
    verdicts = check(load_config(None, sources=[str(folder / "results-summary.jsonl")])).verdicts
    for node, verdict in verdicts.verdict.items():
        label, stopped = labels.get(node), verdict in ("fail", "unknown")
        outcomes = {"healthy stopped": stopped, "healthy pass": verdict == "pass"}
        if label:
            outcomes = {"faulty not pass": verdict != "pass"}
            if label["loss"] >= 0.08:
                outcomes["lost 8%: stopped"] = stopped
            if label["gpu"] is not None:
                named = {it.device for it in verdicts.findings[node] if it.severity != "info"} - {None}
                outcomes["right GPU"] = named == {label["gpu"]}
        totals.update(outcomes.keys())
        hits.update(name for name, outcome in outcomes.items() if outcome)


def score_rules(folder, labels, nodes, hits, totals):
    """The generator's tuned thresholds, against a baseline learnt with them."""
    data, rules = str(folder / "results-summary.jsonl"), folder / "diagnosis-rules.yaml"
    baseline, _ = commands.baseline(data, folder / "summary-rules.yaml", rules, None, folder, None)
    listed, _ = commands.diagnosis(data, rules, baseline, folder, "jsonl", False, 2)
    rejected = {json.loads(line)["index"] for line in listed.read_text().splitlines()}
    totals.update({"rules: faulty": len(labels), "rules: healthy": nodes - len(labels)})
    hits.update({"rules: faulty": len(rejected & labels.keys()), "rules: healthy": len(rejected - labels.keys())})


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("make_fleet", nargs="?", help="a generator with make_fleet.py's options; else the tests' own")
    parser.add_argument("--first-seed", type=int, default=1000)
    parser.add_argument("--nodes", type=int, default=3000, help="in all, over the fleets of each size")
    parser.add_argument("--sizes", type=int, nargs="+", default=[8, 30, 100, 1000])
    options = parser.parse_args()
    columns = COLUMNS + (OF_RULES if options.make_fleet else ())
    print(f"{'nodes':>6}{'fleets':>7}", *(f"{name:>17}" for name in columns))
    for size in options.sizes:
        hits, totals = Counter(), Counter()
        seeds = range(options.first_seed, options.first_seed + min(100, max(1, options.nodes // size)))
        for seed in seeds:
            with tempfile.TemporaryDirectory() as temporary:
                folder = Path(temporary)
                if options.make_fleet:
                    command = [sys.executable, options.make_fleet, folder, f"--nodes={size}", f"--seed={seed}"]
                    subprocess.run(command, check=True)
                    labels = json.loads((folder / "labels.json").read_text())
                    score_rules(folder, labels, size, hits, totals)
                else:
                    speeds = synthetic.healthy(size, seed)
                    labels = synthetic.plant(speeds, 0.15, seed)
                    synthetic.write_lines(folder / "results-summary.jsonl", synthetic.records(speeds, mixed=size >= 30))
                score(folder, labels, hits, totals)
        print(
            f"{size:6}{len(seeds):7}", *(f"{hits[name] / max(totals[name], 1):17.2%}" for name in columns), flush=True
        )


if __name__ == "__main__":
    main()
