"""A file that is cut anywhere either lost nothing or does not pass, even beside healthy evidence."""

import random

import pytest
import tool_output as made
from support import SHARED, needs_shared

from fleetvet.collect.files import File
from fleetvet.collect.partitions import read_partition
from fleetvet.collect.readers import READERS
from fleetvet.records import verdict_of

# Neither a kernel log nor ibstat has a closing line, so a cut between two entries leaves a valid file.
OWN = {name: text for name, text in made.one_of_each().items() if name != "dmesg.log"}
OWN |= {"dcgm.txt": made.dcgm_table(), "query.csv": made.nvidia_smi_csv()}


def read(path, content):
    entries = read_partition(READERS, [[File(str(path), "n1", "run", in_node_folder=True, content=content)]])
    figures = {key: value for entry in entries for key, value in zip(entry.keys, entry.values, strict=True)}
    return verdict_of(finding for entry in entries for finding in entry.findings), figures, entries[0].evidence.status


def false_passes(path, data, closing=b""):
    whole = read(path, data)[1]
    line_ends = [end + 1 for end, byte in enumerate(data) if byte == 10]
    anywhere = random.Random(len(data)).sample(range(len(data)), min(len(data), 120))
    for cut in {*range(min(60, len(data))), *line_ends[:40], *line_ends[-40:], *anywhere, *range(len(data))[-90:]}:
        verdict, figures, status = read(path, data[:cut])
        if set(figures) == {"nvidia-smi/gpu_count"}:  # gpu-burn begins with nvidia-smi -L, which proves nothing
            continue
        # A file that no reader knows is no evidence, and its node is unknown unless it has other evidence.
        if verdict in ("pass", "warn") and status != "ignored" and (figures != whole or closing not in data[:cut]):
            yield data[:cut]


@pytest.mark.parametrize("name", OWN)
def test_cuts_of_our_own_samples(tmp_path, name):
    closing = {"nccl.log": b"Avg bus", "gpu-burn.log": b"GPU 7: OK", "nvbandwidth.log": b"NOTE"}.get(name, b"")
    passes = false_passes(tmp_path / name, OWN[name].encode(), closing)
    assert [cut[-50:] for cut in passes if not (name == "ibstat.txt" and cut.rstrip().endswith(b"InfiniBand"))] == []


@pytest.mark.parametrize("name", OWN)
def test_a_cut_file_is_not_taken_for_a_foreign_one(tmp_path, name):
    data = OWN[name].encode()
    foreign = [data[:cut] for cut in range(0, len(data), 7) if read(tmp_path / name, data[:cut])[2] == "ignored"]
    # gpu-burn begins with the whole output of nvidia-smi -L, and a CSV header may be anyone's.
    assert [
        cut[-50:] for cut in foreign if not cut.rstrip().endswith(b")") and (b"\n" in cut or b"," not in data)
    ] == []


@needs_shared
@pytest.mark.parametrize("path", sorted(SHARED.glob("data/tools/*/*")), ids=lambda path: path.name)
def test_cuts_of_the_real_samples(path):
    data = path.read_bytes()
    passes = list(false_passes(path, data))
    if path.suffix == ".csv":  # without a count column, nothing shows that whole rows are lost
        commas = data.partition(b"\n")[0].count(b",")
        passes = [cut for cut in passes if cut.rstrip().rpartition(b"\n")[2].count(b",") != commas]
    assert [cut[-50:] for cut in passes] == []
