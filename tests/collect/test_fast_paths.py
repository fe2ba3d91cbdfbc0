"""Each shortcut of the readers gives what the plain way gives."""

import io
import json
import random
import re
import tarfile
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from samples import SAMPLES
from saved_tables import as_csv, as_parquet

from fleetvet.collect import spool
from fleetvet.collect.collection import collect
from fleetvet.collect.phrases import Phrases
from fleetvet.collect.readers import line_layouts
from fleetvet.collect.tables import sheets
from fleetvet.collect.tools.recognition import PHRASES, phrases_in
from fleetvet.model import meanings

KEYS = [f"bench{number % 3}/metric{number // 4}_bw:{number % 4}" for number in range(40)]


def contents(*sources):
    """The fleet in a form that can be compared, with its order."""
    fleet = collect(list(map(str, sources)))
    values = np.nan_to_num(fleet.matrix.by_key(range(len(fleet.keys))), nan=-7).tolist()
    return fleet.nodes, fleet.keys, values, fleet.evidence, fleet.attributes, fleet.findings


def ragged_line(chance, node, kind):
    keys = [key for key in KEYS if kind != "gaps" or chance.random() > 0.2]
    keys = chance.sample(keys, len(keys)) if kind == "shuffled" else keys
    keys = [f"sku{node % 3}{key}" for key in keys] if kind == "kinds" else keys
    record = {key: chance.random() for key in keys} | {f"tcp/n{node}_time": 1 for _ in range(kind == "own")}
    odd = [
        *({KEYS[3]: cell} for cell in (None, True, "fast", "1.5", 10**400, [1])),
        *({name: 1} for name in ("new/late_bw", "rack", "errors", "load", 'a/"quoted"', "a/\0", "a/" + "x" * 600)),
        {"status": "FAIL"},
        {"timestamp": "2026-01-02"},
    ]
    return json.dumps(record | (chance.choice(odd) if chance.random() < 0.3 else {}) | {"node": f"n{node}"})


@pytest.mark.parametrize("kind", ["tidy", "gaps", "shuffled", "kinds", "own"])
@pytest.mark.parametrize("seed", range(4))
def test_lines_that_share_their_keys_are_read_as_each_by_itself(kind, seed, tmp_path, monkeypatch):
    chance, path = random.Random(seed), tmp_path / "results-summary.jsonl"
    path.write_text("".join(ragged_line(chance, node, kind) + "\n" for node in range(80)))
    read_quickly, read = [], line_layouts.Layouts.read
    monkeypatch.setattr(
        line_layouts.Layouts, "read", lambda *given: read_quickly.append(read(*given)) or read_quickly[-1]
    )
    fast = contents(path)
    assert kind in ("shuffled", "own") or sum(map(bool, read_quickly)) > 30
    monkeypatch.setattr(line_layouts.Layouts, "learn", lambda _, reading, is_plain: reading)
    assert fast == contents(path)


@pytest.mark.parametrize("odd", [None, "", " 5", "1,5", "FAIL", "nan", "inf", "1e-05", "-3"])
@pytest.mark.parametrize("is_long", [False, True])
def test_figures_that_are_not_deduplicated_are_read_alike(odd, is_long, tmp_path, monkeypatch):
    chance, names = random.Random(0), ["a/x_bw", "a/errors"]
    rows = [[f"n{node}", chance.random(), float(node)] for node in range(70)]
    rows[65][1] = rows[3][2] = odd
    table = [["node", *names], *rows]
    if is_long:
        table = [["node", "metric", "value"], *([row[0], names[at], row[1 + at]] for row in rows for at in (0, 1))]
    path = tmp_path / ("table.parquet" if odd is None else "table.csv")
    content = as_parquet(table) if odd is None else as_csv(table)
    path.write_bytes(content if isinstance(content, bytes) else content.encode())

    def outcome():
        try:
            return contents(path)
        except Exception as error:
            return str(error)

    fast = outcome()
    assert odd == "1,5" or len(fast[0]) == 70
    monkeypatch.setattr(sheets, "_arrow_numbers", lambda _: None)
    assert fast == outcome()


def pack(path, members):
    with tarfile.open(path, "w") as archive:
        for number, (name, content) in enumerate(members):
            member = tarfile.TarInfo(name)
            member.mtime = 1.7e9 + number
            if isinstance(content, bytes):
                member.size = len(content)
            else:
                member.type, member.linkname = (tarfile.SYMTYPE, content) if content else (tarfile.DIRTYPE, "")
            archive.addfile(member, io.BytesIO(content) if member.size else None)


@pytest.mark.parametrize("place", ["run.tar", "nodes.tar", "nodes/a.tar", "nodes/a/logs.tar"])
@pytest.mark.parametrize("seed", range(4))
def test_spooled_members_are_read_as_if_they_were_on_the_disk(place, seed, tmp_path, monkeypatch):
    chance = random.Random(seed)
    files = {name: text if isinstance(text, bytes) else text.encode() for name, text in SAMPLES.items()}
    large = files["nccl.log"] + b"#\n" * 600_000
    members = [(f"{top}/{name}", text) for top in ("./nodes/a", "nodes/b") for name, text in files.items()]
    members += [
        ("nodes/a/benchmarks/gemm/rank0", None),
        ("nodes/a/.hidden/nccl.log", b"cut"),
        ("nodes/a/.nccl.log", b"cut"),
        ("nodes/a/a-b/c/empty.log", b""),
        ("nodes/a/a/nodes/d/nccl.log", files["nccl.log"]),
        ("nodes/a/nccl.log", large),
        ("nodes/b/nccl.log", files["pair.log"]),
        ("nodes/c", None),
        ("loose/gpu07.log", files["nccl.log"]),
        *[("nodes/b/linked.log", "nvbandwidth.log")] * (seed == 3),
    ]
    chance.shuffle(members)
    (path := tmp_path / place).parent.mkdir(parents=True, exist_ok=True)
    pack(path, members)
    monkeypatch.setattr(spool, "_MOST_BYTES", 4000 if seed == 2 else spool._MOST_BYTES)
    fast = contents(path)
    monkeypatch.setattr(spool.Spool, "takes", lambda *_: False)
    assert fast == contents(path)
    assert all(item.path.startswith(str(path)) for item in fast[3])


def test_hyperscan_finds_the_phrases_that_python_finds_in_any_thread():
    chance, phrases = random.Random(0), Phrases(PHRASES)
    pieces = [*PHRASES, *(phrase[:-1] for phrase in PHRASES), "é", "\ud800", "\0", "\n"]
    texts = ["".join(chance.choices(pieces, k=size)) for size in range(200)]
    with ThreadPoolExecutor(4) as threads:
        assert list(threads.map(phrases.found_in, texts)) == list(map(phrases_in, texts))


def test_the_numbers_that_are_not_told_apart_change_no_meaning():
    """The names are made of the shipped patterns' own words and numbers, so a new pattern is tried too."""
    chance, entries = random.Random(0), meanings._shipped()
    words = sorted({word for pattern, _ in entries for word in re.findall(r"[a-z0-9]+", pattern.pattern)})
    numbers = ["0", "00", "1", "2", "02", "20", "5", "9", "19", "90", "95", "99", "999", "199", "1024"]
    names = [
        "".join(chance.choice(chance.choice([words, numbers, ["_", "_", "/", ".", "p"]])) for _ in range(6))
        for _ in range(3000)
    ]
    names += [f"a/{word}" for word in words] + [f"a/{word}".replace("2", "12") for word in words]
    names += [f"a/time_{first}{rest}" for first in numbers for rest in ("", ".0", ".00", ".9", "_99", "_19")]
    for name in names:
        assert meanings.Meanings().of(name) == meanings._meaning(*meanings._fields_of(name, entries)), name
