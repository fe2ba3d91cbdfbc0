"""The other synthetic inputs of speed.py. Most are the fleet in FOLDER in another form.

python benchmarks/inputs.py FUNCTION FOLDER [ARGUMENT...]
"""

import gzip
import json
import os
import random
import shutil
import subprocess
import sys
import tarfile
from datetime import UTC, datetime, timedelta
from pathlib import Path

import openpyxl
import pandas as pd

sys.path.insert(0, str(Path(__file__).resolve().parent.parent / "tests" / "helpers"))
import gpu_forms
import tool_output as made

from fleetvet.diagnose.inputs import Inputs
from fleetvet.model.verify_result import Result
from fleetvet.pipeline import Run, execute
from fleetvet.records import Attribute

DATA = "results-summary.jsonl"
NIGHTS_MADE = 12
GPU_FORMS = (
    gpu_forms.query,
    gpu_forms.csv,
    gpu_forms.table,
    gpu_forms.exporter,
    gpu_forms.amd_json,
    gpu_forms.amd_text,
)


def records_in(folder):
    with (folder / DATA).open() as lines:
        yield from map(json.loads, lines)


def ragged(folder, kind):
    chance = random.Random(1)

    def changed(number, node, record):
        if kind == "gaps":  # each node lacks a tenth of the metrics
            return {key: value for key, value in record.items() if chance.random() > 0.1}
        if kind == "shuffled":
            return dict(chance.sample(list(record.items()), len(record)))
        if kind == "kinds":  # eight kinds of node, with no benchmark in common
            sku = chance.randrange(8)
            return {key.replace("/", f":sku{sku}/", 1): value for key, value in record.items()} | {"sku": f"sku{sku}"}
        if kind == "own":  # 20 metrics that no other node has
            return record | {f"tcp-connectivity/{node}_peer{peer}_time_avg": chance.random() for peer in range(20)}
        pairs = range(100_000 * (number == 0))  # the head node has the results of all pairs
        return record | {f"ib-traffic/ib_write_bw_{pair // 500}_{pair % 500}": chance.gauss(23, 0.1) for pair in pairs}

    with (folder / f"{kind}.jsonl").open("w") as lines:
        for number, record in enumerate(records_in(folder)):
            node = record.pop("node")
            lines.write(json.dumps(changed(number, node, record) | {"node": node}) + "\n")


def packed(folder):
    with (folder / DATA).open("rb") as plain, gzip.open(folder / f"{DATA}.gz", "wb", 6) as file:
        shutil.copyfileobj(plain, file)
    with tarfile.open(folder / "nodes.tar.gz", "w:gz", compresslevel=6) as archive:
        archive.add(folder / "nodes", "nodes")
    for record in records_in(folder):
        made.write_nodes(folder / "summaries", {record.pop("node"): {"results-summary.json": json.dumps(record)}})


def tables(folder):
    wide = pd.DataFrame(records_in(folder)).set_index("node").copy().reset_index()
    long = wide.melt("node", var_name="metric").dropna().sort_values("node", kind="stable")
    for name, frame in (("wide", wide), ("long", long)):
        frame.to_csv(folder / f"{name}.csv", index=False)
        frame.to_parquet(folder / f"{name}.parquet", index=False)
    book = openpyxl.Workbook(write_only=True)
    sheet = book.create_sheet()
    for row in (wide.columns.tolist(), *wide.astype(object).where(wide.notna(), None).to_numpy().tolist()):
        sheet.append(row)
    book.save(folder / "wide.xlsx")


def tool_logs(folder, nodes):
    """A file of each kind a node, of about the size of a real one. `by-tool` has these and more, a folder for each."""
    shutil.rmtree(folder, ignore_errors=True)
    chance = random.Random(0)
    alike = {"nvidia-smi.xml": made.nvidia_smi(clock_rates=300), "dmesg.log": made.dmesg(filler=2500)}
    for node in (f"gpu{number:05}" for number in range(int(nodes))):
        files = made.one_of_each(lambda: chance.gauss(1, 0.004)) | alike
        files["nccl.log"] = made.nccl(speed=chance.gauss(1, 0.004), sizes=31)
        files["gpu-burn.log"] = made.gpu_burn(chance.gauss(1, 0.004), steps=180)
        made.write_nodes(folder / "logs", {node: files})
        result = Result(node, 1.8e9, 0, True)
        for gpu in range(8):
            result.add(Attribute(node, "uuid", f"{node}-{gpu}", gpu, "gpu"))
            keys = (f"verify-matmul/{run}/case{case}_flops:{gpu}" for run in range(5) for case in range(12))
            result.measurements |= {key: chance.gauss(1000, 3) for key in keys}
        monitor = {
            f"gpu_{name}:{gpu}": 60 + gpu for name in ("temperature", "usage", "power_limit") for gpu in range(8)
        }
        files["verify-result.json"] = result.to_json()
        files["monitor.jsonl"] = (json.dumps({"time": "2026-03-01 02:00:00"} | monitor) + "\n") * 100
        for form in GPU_FORMS:
            files[f"{form.__name__}.txt"] = form(8, node)
        files["nvlink.txt"] = gpu_forms.nvlink(gpus=8, links=18)
        files["sysfs.txt"] = gpu_forms.port_counters()
        for name, text in files.items():
            if (written := folder / "logs" / "nodes" / node / name).exists():
                (own := folder / "by-tool" / name / "nodes" / node).mkdir(parents=True, exist_ok=True)
                (own / name).hardlink_to(written)
            else:
                made.write_nodes(folder / "by-tool" / name, {node: {name: text}})


def year(folder, *generator):
    """A store of 365 real runs, on 12 nights' figures in turn. A night has a new slow GPU for each 250 nodes, as
    InfiniteHBD's cluster had faults, and each lasts three nights."""
    os.chdir(folder)
    shutil.rmtree("year", ignore_errors=True)
    nights, today = [], datetime.now(UTC)
    for night in range(NIGHTS_MADE):
        subprocess.run([*generator, f"--night={night}"], check=True)
        nights.append(shutil.copyfile(DATA, f"night{night}.jsonl"))
    Path("year.yaml").write_text("{sources: tonight.jsonl, store: year, keep_measurements_days: 30}")
    for day in range(365):
        lines = Path(nights[day % NIGHTS_MADE]).read_text().splitlines()
        for began in range(day - 2, day + 1):
            for node in random.Random(began).sample(range(len(lines)), len(lines) // 250):
                record = json.loads(lines[node])
                slow = {key: 0.7 * value for key, value in record.items() if "flops" in key and key.endswith(":3")}
                lines[node] = json.dumps(record | {key: value for key, value in slow.items() if value})
        Path("tonight.jsonl").write_text("\n".join(lines) + "\n")
        execute(Run(Inputs.load(Path("year.yaml")), past_time=today - timedelta(365 - day), out=None))


if __name__ == "__main__":
    globals()[sys.argv[1]](Path(sys.argv[2]), *sys.argv[3:])
