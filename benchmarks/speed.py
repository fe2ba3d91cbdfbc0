"""Times every command, flow, reader and output format on synthetic inputs, each beside its peer or floor."""

import argparse
import json
import os
import shutil
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

from timing import FLEETVET, measure, python, report

HERE = Path(__file__).resolve().parent
DATA, RULES, SUMMARY_RULES = "results-summary.jsonl", "diagnosis-rules.yaml", "summary-rules.yaml"
PARSE_LINES = "import json, sys\nfor line in open(sys.argv[1]): json.loads(line)"
EACH_FILE = """
import json, os, sys
for folder, _, names in os.walk(sys.argv[1]):
    for name in names:
        with open(f"{folder}/{name}", "rb") as file: %s
"""
SPLITTING = EACH_FILE % "[line.split() for line in file]"
EMPTY_FLOW = "from prefect import flow\nflow(lambda: None, name='empty')()"
UNTARRING = """
import json, sys, tarfile
with tarfile.open(sys.argv[1]) as archive:
    for member in archive: member.isfile() and json.load(archive.extractfile(member))
"""
SUPERBENCH = {
    "summary": ("ResultSummary", (DATA, SUMMARY_RULES, "out", "md", 2)),
    "generate-baseline": ("BaselineGeneration", (DATA, SUMMARY_RULES, RULES, None, "fix_threshold", "out", 6)),
    "diagnosis": ("DataDiagnosis", (DATA, RULES, "baseline.json", "out", "excel", False, 2)),
}


@dataclass
class Bench:
    options: argparse.Namespace
    root: Path

    def generator(self, folder, nodes):
        return [
            sys.executable,
            self.options.generator.resolve(),
            folder,
            f"--nodes={nodes}",
            f"--seed={self.options.seed}",
        ]

    def fleet(self, nodes, tree=False):
        """A folder with the fleet, its rules and its baseline."""
        folder = self.root / str(nodes)
        if not (done := folder / ("made-tree" if tree else "made-fleet")).exists():
            subprocess.run(self.generator(folder, nodes) + ["--tree"] * tree, check=True)
            measure(result("generate-baseline", "-sr", SUMMARY_RULES, "-dr", RULES), folder)
            (folder / "out" / "baseline.json").rename(folder / "baseline.json")
            done.touch()
        return folder

    def discard(self, nodes):
        if not self.options.keep:
            shutil.rmtree(self.root / str(nodes))

    def report(self, title, folder, commands):
        return report(title, commands, self.options.repeats, folder)


def script(name, *arguments, folder=None):
    subprocess.run([sys.executable, HERE / name, *map(str, arguments)], cwd=folder, check=True)


def make(function, folder, *arguments):
    """Runs a function of inputs.py, unless an earlier run with --keep has left its files."""
    if not (done := folder / "-".join(["made", function, *map(str, arguments)])).exists():
        script("inputs.py", function, folder, *arguments)
        done.touch()


def fleetvet(words):
    return [FLEETVET, *words.split()]


def result(command, *arguments):
    return [FLEETVET, "result", command, "-d", DATA, "--output-dir", "out", *arguments]


def parsing(name=DATA):
    return {"json.loads of each line": python(PARSE_LINES, name)}


def node_with(verdict, folder):
    measure(fleetvet(f"check {DATA}"), folder)
    nodes = json.loads((folder / "fleetvet-out" / "verdicts.json").read_text())["nodes"]
    return next(node for node, own in nodes.items() if own["verdict"] == verdict)


def startup(bench):
    quick = ["--help", "--version", "doctor", "cache reduce 1024 1024 --dim 0"]
    commands = {"python -c pass": python("pass")} | {words: fleetvet(words) for words in quick}
    bench.report("Start-up", bench.root, commands)


def results(bench):
    for nodes in bench.options.nodes:
        commands = parsing() | {
            "result generate-baseline": result("generate-baseline", "-sr", SUMMARY_RULES, "-dr", RULES)
        }
        for kind in ("md", "html", "excel"):
            commands[f"result summary, {kind}"] = result("summary", "-r", SUMMARY_RULES, "--output-file-format", kind)
        diagnosis = result("diagnosis", "-r", RULES, "-b", "baseline.json", "--output-file-format")
        for kind in ("excel", "md", "html", "json", "jsonl"):
            commands[f"result diagnosis, {kind}"] = [*diagnosis, kind]
        commands["result diagnosis, json, all nodes"] = [*diagnosis, "json", "--output-all"]
        commands["check"] = fleetvet(f"check {DATA}")
        commands["check, with rules"] = fleetvet(
            f"check {DATA} --rules {RULES} --rules {SUMMARY_RULES} --baseline baseline.json"
        )
        commands["spec"] = fleetvet(f"spec {DATA} --node {node_with('pass', bench.fleet(nodes))}")
        (bench.fleet(nodes) / "spec.yaml").write_text(measure(commands["spec"], bench.fleet(nodes))[2])
        commands["check, with that spec"] = fleetvet(f"check {DATA} --spec spec.yaml")
        for name, (kind, arguments) in SUPERBENCH.items() if bench.options.superbench else ():
            code = f"from superbench.analyzer import {kind}; {kind}().run{arguments}"
            commands[f"SuperBench's {name}"] = [bench.options.superbench, "-c", code]
        bench.report(f"JSON Lines, {nodes:,} nodes", bench.fleet(nodes), commands)


def ragged(bench):
    for nodes in bench.options.nodes:
        for kind in ("gaps", "shuffled", "kinds", "own", "head"):
            make("ragged", folder := bench.fleet(nodes), kind)
            commands = parsing(f"{kind}.jsonl") | {"check": fleetvet(f"check {kind}.jsonl")}
            bench.report(f"Ragged ({kind}), {nodes:,} nodes", folder, commands)


def readers(bench):
    for nodes in bench.options.nodes:
        make("packed", folder := bench.fleet(nodes, tree=True))
        unzipping = PARSE_LINES.replace("open(", "__import__('gzip').open(")
        floors = {
            "nodes": ("json.load of each file", EACH_FILE % "json.load(file)"),
            "summaries": ("json.load of each file", EACH_FILE % "json.load(file)"),
            "nodes.tar.gz": ("tarfile and json.load", UNTARRING),
            f"{DATA}.gz": ("gzip and json.loads", unzipping),
        }
        against_floors(bench, folder, nodes, floors)


def tables(bench):
    for nodes in bench.options.nodes:
        make("tables", folder := bench.fleet(nodes))
        floors = {}
        for name in ("wide.csv", "long.csv", "wide.parquet", "long.parquet", "wide.xlsx"):
            call = {"csv": "read_csv(%s)", "parquet": "read_parquet(%s)", "xlsx": "read_excel(%s, engine='calamine')"}[
                name.partition(".")[2]
            ]
            floors[name] = (f"pandas.{call.partition('(')[0]}", f"import pandas, sys; pandas.{call % 'sys.argv[1]'}")
        against_floors(bench, folder, nodes, floors)


def against_floors(bench, folder, nodes, floors):
    for name, (floor, code) in floors.items():
        bench.report(
            f"{name}, {nodes:,} nodes", folder, {floor: python(code, name), "check": fleetvet(f"check {name}")}
        )


def logs(bench):
    for nodes in bench.options.nodes:
        make("tool_logs", folder := bench.root / f"logs{nodes}", nodes)
        commands = {"splitting every line into words": python(SPLITTING, "logs")}
        commands["check, all ten tools"] = fleetvet("check logs")
        bench.report(f"Tool output, {nodes:,} nodes", folder, commands)


def forms(bench):
    for nodes in bench.options.nodes:
        make("tool_logs", folder := bench.root / f"logs{nodes}", nodes)
        for form in sorted((folder / "by-tool").iterdir()):
            commands = {"splitting every line into words": python(SPLITTING, form), "check": fleetvet(f"check {form}")}
            bench.report(f"{form.name} alone, {nodes:,} nodes", folder, commands)


def outputs(bench):
    for nodes in bench.options.nodes:
        script("outputs.py", DATA, folder=bench.fleet(nodes))


def flows(bench):
    floor = {"an empty flow on Prefect's embedded server": python(EMPTY_FLOW)}
    for nodes in bench.options.nodes:
        bench.report(f"Flows, {nodes:,} nodes", bench.fleet(nodes), floor | {"run": fleetvet(f"run {DATA}")})
    change = fleetvet("after-change --nodes here --reason timing --depth quick")
    bench.report(
        "Flows that verify this machine", bench.root, floor | {"demo": fleetvet("demo"), "after-change": change}
    )


def ticket(bench):
    for nodes in bench.options.nodes:
        with tempfile.TemporaryDirectory() as scratch:
            measure(fleetvet(f"run {DATA} --store {scratch}/store"), folder := bench.fleet(nodes))
            words = f"ticket {node_with('fail', folder)} --store {scratch}/store --out {scratch}/tickets"
            commands = {"status": fleetvet(f"status --store {scratch}/store"), "ticket": fleetvet(words)}
            bench.report(f"A failed node's ticket, {nodes:,} nodes", folder, commands)


def store(bench):
    for nodes in bench.options.nodes:
        script("inputs.py", "year", folder := bench.fleet(nodes), *bench.generator(folder, nodes))
        query = "select * from 'year/runs/*/verdicts.parquet' where node = 'gpu-00007'"
        commands = {"DuckDB: the node's verdicts alone": python(f'import duckdb; duckdb.sql("{query}").fetchall()')}
        for words in (
            "status",
            "status --json",
            "incidents --by node",
            "history gpu-00007",
            "history gpu-00007 --last 365",
            "baseline list",
            "baseline show",
            "baseline diff",
            "baseline export",
            "baseline promote 2",
            f"run {DATA}",
        ):
            commands[words] = fleetvet(f"{words} --store year")
        commands[f"run {DATA}, on an empty store"] = ["sh", "-c", f"{FLEETVET} run {DATA} --store $(mktemp -dp .)"]
        bench.report(f"A store with 365 runs of {nodes:,} nodes", folder, commands)


def large(bench):
    nodes = 10 * max(bench.options.nodes)
    bench.report(f"JSON Lines, {nodes:,} nodes", bench.fleet(nodes), parsing() | {"check": fleetvet(f"check {DATA}")})
    bench.discard(nodes)


def cluster(bench):
    nodes = 30 * max(bench.options.nodes)
    report(f"A Dask cluster, {nodes:,} nodes", parsing(), 0, bench.fleet(nodes))
    script("on_cluster.py", DATA, folder=bench.fleet(nodes))
    bench.discard(nodes)


def devices(bench):
    commands = {"import torch": python("import torch")}
    for words in (
        "verify",
        "bundle make transformer -o it.fvb",
        "bundle show it.fvb",
        "bundle run it.fvb",
        "cache probe",
    ):
        commands[words] = fleetvet(words)
    bench.report("This machine's devices", bench.root, commands)
    script("matmul_check.py")
    script("soak.py")


def launchers(bench):
    script("launchers.py")


def triage(bench):
    script("triage_speed.py", f"--repeats={bench.options.repeats}")


def health(bench):
    script("health_speed.py")


def fabric(bench):
    script("fabric.py")


def analysis(bench):
    script("trace_speed.py", *filter(None, [bench.options.peers]))
    script("cache_speed.py", *filter(None, [bench.options.peers]))


PARTS = {
    it.__name__: it
    for it in (
        startup,
        results,
        ragged,
        readers,
        tables,
        logs,
        forms,
        outputs,
        flows,
        ticket,
        store,
        large,
        cluster,
        devices,
        launchers,
        triage,
        health,
        fabric,
        analysis,
    )
}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=PARTS, default=list(PARTS), metavar="PART", help=", ".join(PARTS))
    parser.add_argument(
        "--nodes", nargs="+", type=int, default=[10, 1000], help="large takes 10 times the last, cluster 30"
    )
    parser.add_argument("--seed", type=int, default=int.from_bytes(os.urandom(2)), help="random by default")
    parser.add_argument("--repeats", type=int, default=3, help="after one run to warm up")
    parser.add_argument("--generator", type=Path, default=HERE / "wide_fleet.py", help="another with its options")
    parser.add_argument("--superbench", help="an interpreter that can import superbench.analyzer")
    parser.add_argument("--peers", help="an interpreter with HolisticTraceAnalysis and pycachesim")
    parser.add_argument(
        "--keep", type=Path, help="a folder for the inputs; those that are there already are used again"
    )
    options = parser.parse_args()
    print(f"Seed {options.seed}, {os.cpu_count()} cores, Python {sys.version.split()[0]}")
    with tempfile.TemporaryDirectory() as scratch:
        os.environ |= {
            "PREFECT_HOME": f"{scratch}/prefect",
            "PREFECT_SERVER_ANALYTICS_ENABLED": "false",
            "DO_NOT_TRACK": "1",
        }
        os.environ |= {"PREFECT_SERVER_EPHEMERAL_STARTUP_TIMEOUT_SECONDS": "120", "FLEETVET_NODE": "here"}
        for name in ("PREFECT_API_URL", "PYTHONDONTWRITEBYTECODE"):
            os.environ.pop(name, None)
        bench = Bench(options, (options.keep or Path(scratch)).resolve())
        bench.root.mkdir(parents=True, exist_ok=True)
        for name in options.only:
            PARTS[name](bench)


if __name__ == "__main__":
    main()
