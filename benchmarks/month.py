"""A simulated month of nightly runs, in which some nodes lose 0.25% a night and the others are steady."""

import argparse
import json
import subprocess
import sys
import tempfile
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parent.parent / "tests" / "helpers"))
import engine
import synthetic

NIGHTS = 30
LOSS_A_NIGHT = 0.0025
# By node: the night on which it starts to slide, and the ending of the keys that do.
SLIDES = {1: (0, ""), 2: (0, ":1"), 3: (6, ""), 4: (6, ":2"), 5: (14, ""), 6: (14, ":3")}


def night_of(options, night, folder):
    if not options.make_fleet:
        return list(synthetic.records(synthetic.healthy(options.nodes, options.seed, night)))
    flags = [f"--nodes={options.nodes}", f"--seed={options.seed}", f"--night={night}", "--faulty=0"]
    subprocess.run([sys.executable, options.make_fleet, folder, *flags], check=True)
    return [json.loads(line) for line in (folder / "results-summary.jsonl").open()]


def slow_down(record, ending, speed):
    for key, value in record.items():
        if "/" in key and key.endswith(ending) and not key.startswith(("monitor", "launch")):
            record[key] = value / speed if "_time" in key or "_ms" in key or "latency" in key else value * speed


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("make_fleet", nargs="?", help="a generator with make_fleet.py's options; else the tests' own")
    parser.add_argument("--nodes", type=int, default=300)
    parser.add_argument("--seed", type=int, default=1000)
    options = parser.parse_args()
    first_seen = {}
    with tempfile.TemporaryDirectory() as temporary:
        for night in range(NIGHTS):
            records = night_of(options, night, Path(temporary, "generated"))
            for node, (start, ending) in SLIDES.items():
                slow_down(records[node], ending, 1 - LOSS_A_NIGHT * max(0, night - start))
            for finding in engine.stored(Path(temporary), records, night).verdicts.all_findings():
                if finding.severity != "info":
                    first_seen.setdefault((finding.node, finding.check), night)
    print(f"{'slides from night':>18}{'what':>12}{'flagged as sliding':>20}{'peers warn':>12}")
    for node, (start, ending) in SLIDES.items():
        sliding, peers = (first_seen.pop((records[node]["node"], check), "never") for check in ("sliding", "peers"))
        print(f"{start:18}{'one GPU' if ending else 'the node':>12}{sliding:>20}{peers:>12}")
    accused = sum(check == "sliding" for _, check in first_seen)
    print(f"{accused} of {options.nodes - len(SLIDES)} steady nodes were ever flagged as sliding")


if __name__ == "__main__":
    main()
