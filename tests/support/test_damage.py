"""Seeded damage to every kind of file ends in a finding or a clear error, in time that grows with its size alone."""

import io
import json
import random
import re
import zipfile
from contextlib import suppress

import engine
import pytest
import tool_output as made
from damage import damaged
from samples import SAMPLES
from support import verdicts_in

from fleetvet.bundle import archive
from fleetvet.diagnose.rules.rule_file import read_rules
from fleetvet.model.baseline import baseline_json, read_baseline
from fleetvet.model.config import load_config
from fleetvet.publish.files import publish
from fleetvet.support import nodesets
from fleetvet.support.errors import InputError

CONFIG = """
nodes: gpu[01-04],r[1-2]n[1-8/2]!gpu03
attributes:
  gpu[01-02]: &usual {sku: A100, rack: 007}
  gpu04: {<<: *usual, rack: 8}
peers: {by: [sku], warn_from: 2.5%}
metrics: [{pattern: 'copy_(a|b){1,2}', better: higher}]
waivers: [{nodes: gpu01, check: peers, reason: fan, expires: 2030-01-31, device: 3, metric: h2d.*}]
verify: {python: python3 -I, tools: [{name: dcgm, command: dcgmi diag -r 2, deadline: 600}]}
"""
RULES = """
superbench:
  rules:
    slow: {function: variance, criteria: 'lambda x: x < -0.05', categories: Mem, store: true, metrics: [a/(b|c)]}
    links: {categories: Mem, store: true, metrics: a/.*}
    both:
      function: multi_rules
      criteria: 'lambda it: it["slow"] >= 1 and min(v ** 2 for v in it["links"].values() if v) < round(24.55, 1)'
      categories: Mem
    table: {statistics: [mean, p90], categories: Mem, aggregate: a/(.*)_bw, metrics: a/.*}
"""
MANIFEST = archive.Manifest("2.13", [archive.StoredCase("f", 0, 0, [], [archive.Leaf("out", "float")])]).to_json()


def as_node(text, node):
    return re.sub(r'(?<=")a(?=")|(?<=\n)a(?=[,;])', node, text)


@pytest.mark.filterwarnings("ignore::RuntimeWarning")  # numpy's, about figures such as 1e308
def test_damaged_evidence_goes_through_every_stage(tmp_path):
    chance = random.Random(1)
    kinds = {f"n{number}": name for number, name in enumerate([*SAMPLES] * 40)}
    files = {node: {name: damaged(as_node(SAMPLES[name], node), chance)} for node, name in kinds.items()}
    made.write_nodes(tmp_path / "data", files)
    publish(engine.stored(tmp_path), tmp_path / "out")
    verdicts = verdicts_in(tmp_path / "out")
    assert verdicts["nodes"].keys() >= files.keys()
    assert not re.findall(r"the reader \S+ failed.{80}", json.dumps(verdicts))


def test_a_json_file_that_is_cut_anywhere_is_never_a_pass(tmp_path):
    whole = {name: text.rstrip() for name, text in SAMPLES.items() if name.endswith(".json")}
    cuts = [(name, text[:end]) for name, text in whole.items() for end in range(0, len(text), 1 + len(text) // 40)]
    files = {f"n{number}": {"nccl.log": made.nccl(), name: text} for number, (name, text) in enumerate(cuts)}
    made.write_nodes(tmp_path / "data", files | {"sound": {"nccl.log": made.nccl()}})
    assert engine.not_passing(engine.checked(tmp_path)).keys() == files.keys()


def read_manifest(path):
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w") as bundle:
        bundle.writestr(archive.MANIFEST, path.read_bytes())
        for name in (archive.TENSORS, archive.program_name(0)):
            bundle.writestr(name, b"")
    return archive.unpack(content.getvalue(), path)[0].to_json()


@pytest.mark.parametrize(
    ("read", "text"),
    [
        (lambda path: load_config(path).model_dump_json(), CONFIG),
        (lambda path: read_rules([path]), RULES),
        (lambda path: baseline_json(read_baseline(path)), '{"a/b": 25.5, "a/c:0": "5.5e-05", "a/d": null}'),
        (read_manifest, MANIFEST),
    ],
    ids=["configuration", "rules", "baseline", "bundle"],
)
@pytest.mark.filterwarnings("ignore::SyntaxWarning", "ignore::FutureWarning", "ignore::DeprecationWarning")
def test_a_damaged_file_of_the_user_is_read_or_named(tmp_path, read, text):
    chance, path, refusals = random.Random(1), tmp_path / "given", []
    path.write_text(text)
    read(path)
    for _ in range(400):
        path.write_text(damaged(text, chance))
        try:
            read(path)
        except InputError as error:
            refusals.append(str(error))
    assert refusals
    assert all(refusal.startswith(str(path)) for refusal in refusals)


def test_a_node_set_is_never_larger_than_was_reckoned(monkeypatch):
    monkeypatch.setattr(nodesets, "NODES", nodesets.NODES._replace(number=30))
    chance, sizes = random.Random(1), []
    for _ in range(3000):
        ranges = "".join(
            chance.choices([*"0129--,/_+ ", "12", "1-25", "2-9", "][", "]b[", "],a[", "]!a["], k=chance.randint(1, 7))
        )
        with suppress(ValueError):
            sizes.append(len(nodesets.expand(f"a[{ranges}]")))
    assert 20 < max(sizes) <= 30


# The sample, the text after which something is repeated, and what. Each once took quadratic time.
REPEATS = [
    ("gpu-burn.log", "Gflop/s)", " errors:"),
    ("gpu-burn.log", "100.0%  proc'd: ", "("),
    ("gpu-burn.log", "- 0   temps: 61 C - 61 C \r100.0%", "1"),
    ("gpu-burn.log", "GPU 0: OK\n", "GPU 1: FAULTY\n"),
    ("ibstat.txt", "0x01", "\n"),
    ("dmesg.log", "amdgpu:", " amdgpu: SXid NVRM: Xid ("),
    ("pair.log", "# Using devices", "a"),
    ("pair.log", "# Using devices", " Rank 1 Pid 1 on a device 1 ["),
    ("perftest.log", "Test\n", " "),
    ("perftest.log", "[Mpps]", "a"),
    ("nvbandwidth.log", "memcpy_ce.\n", "1 (ns)\n1 \n"),
    ("dcgm.txt", "GPUs: ", "2,"),
    ("rank0.pt.trace.json", '"distributedInfo": {', '"traceEvents": [], '),
]


def test_no_repeat_takes_quadratic_time(tmp_path, capped):
    """A million steps squared would be far past the cap."""
    files = {
        f"n{number}": {name: SAMPLES[name].replace(after, after + piece * ((1 << 20) // len(piece)), 1)}
        for number, (name, after, piece) in enumerate(REPEATS)
    }
    assert all(len(text) > 1_000_000 for own in files.values() for text in own.values())
    capped("check", made.write_nodes(tmp_path, files) / "nodes", "--out", tmp_path / "out")
    assert verdicts_in(tmp_path / "out")["nodes"].keys() == {*files, "a", "b"}  # the hosts of the pair


def test_what_people_write_takes_no_quadratic_time(tmp_path, capped):
    nested = "len([" * 30 + "x" + "])" * 30
    rule = {"categories": "c", "function": "value", "criteria": f"lambda x: {nested} > 1", "metrics": "a/b"}
    names = ",".join(f"r{number * 7919 % 2003}n{number % 61}" for number in range(100_000))
    waiver = {"nodes": names, "check": "peers", "reason": "known", "expires": "2999-01-01"}
    engine.configure(tmp_path, [{"node": "a", "a/b": 1}], rules={"nested": rule})
    with (tmp_path / "fleet.yaml").open("a") as file:
        file.write(f"waivers: [{json.dumps(waiver)}]\n")
    assert capped("check", "--config", tmp_path / "fleet.yaml").returncode == 0
