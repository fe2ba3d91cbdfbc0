"""Whole-process times of the commands on a synthetic fleet, as ratios to the cost of parsing their input."""

import argparse
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

FLEETVET = str(Path(sys.executable).with_name("fleetvet"))
PARSE_LINES = "import json, sys\nfor line in open(sys.argv[1]): json.loads(line)"
PARSE_TREE = """
import json, os, sys
for folder, _, names in os.walk(sys.argv[1]):
    for name in names:
        with open(f"{folder}/{name}") as file: json.load(file)
"""
EMPTY_FLOW = """
from fleetvet.flows.launch import prefect_server
with prefect_server():
    from prefect import flow
    flow(lambda: None, name="empty")()
"""


def report(commands, repeats, folder):
    """The first command is the floor. They take turns, so that a slow minute of the machine touches all alike."""
    times = {name: [] for name in commands}
    for _ in range(repeats + 1):
        for name, command in commands.items():
            start = time.perf_counter()
            done = subprocess.run(list(map(str, command)), cwd=folder, capture_output=True, text=True)
            times[name].append(time.perf_counter() - start)
            if done.returncode > 1:
                sys.exit(f"{name}: {done.stderr}")
    medians = {name: statistics.median(own[1:]) for name, own in times.items()}
    floor = next(iter(medians.values()))
    for name, seconds in medians.items():
        print(f"{name:36}{seconds:8.2f} s{seconds / floor:8.2f} x{seconds - floor:+8.2f} s", flush=True)
    print()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("make_fleet", help="a generator with make_fleet.py's options")
    parser.add_argument("--nodes", type=int, default=1000)
    parser.add_argument("--seed", type=int, default=77)
    parser.add_argument("--repeats", type=int, default=5)
    parser.add_argument("--only", nargs="+", choices=["result", "tree", "run"], default=["result", "tree", "run"])
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        os.environ["PREFECT_HOME"] = f"{folder}/prefect"
        make = [sys.executable, options.make_fleet, folder, f"--nodes={options.nodes}", f"--seed={options.seed}"]
        subprocess.run(make + ["--tree"] * ("tree" in options.only), check=True)
        data, rules, summary_rules = "results-summary.jsonl", "diagnosis-rules.yaml", "summary-rules.yaml"

        def result(command, *arguments):
            return [FLEETVET, "result", command, "-d", data, "--output-dir", "out", *arguments]

        generate = result("generate-baseline", "-sr", summary_rules, "-dr", rules)
        subprocess.run(generate, cwd=folder, check=True, stdout=subprocess.DEVNULL)
        baseline = Path(folder, "out", "baseline.json").rename(Path(folder, "baseline.json"))
        with_rules = ["--rules", rules, "--rules", summary_rules, "--baseline", baseline]
        if "result" in options.only:
            commands = {"json.loads of each line": [sys.executable, "-c", PARSE_LINES, data]}
            commands["result generate-baseline"] = generate
            for kind in ("md", "html", "excel"):
                commands[f"result summary, {kind}"] = result(
                    "summary", "-r", summary_rules, "--output-file-format", kind
                )
            diagnosis = result("diagnosis", "-r", rules, "-b", baseline, "--output-file-format")
            for kind in ("excel", "md", "html", "json", "jsonl"):
                commands[f"result diagnosis, {kind}"] = [*diagnosis, kind]
            commands["result diagnosis, json, all nodes"] = [*diagnosis, "json", "--output-all"]
            commands["check"] = [FLEETVET, "check", data]
            commands["check, with rules"] = [FLEETVET, "check", data, *with_rules]
            commands["--help"] = [FLEETVET, "--help"]
            report(commands, options.repeats, folder)
        if "tree" in options.only:
            floor = [sys.executable, "-c", PARSE_TREE, "nodes"]
            report(
                {"json.load of each raw file": floor, "check": [FLEETVET, "check", "nodes"]}, options.repeats, folder
            )
        if "run" in options.only:
            commands = {"an empty flow": [sys.executable, "-c", EMPTY_FLOW], "run": [FLEETVET, "run", data]}
            report(commands | {"run, with rules": [FLEETVET, "run", data, *with_rules]}, options.repeats, folder)


if __name__ == "__main__":
    main()
