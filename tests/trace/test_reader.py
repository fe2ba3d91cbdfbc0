import gzip
import json
import subprocess
import sys
import zipfile

import fsspec
import pytest
from support import SHARED, needs_shared

from fleetvet.collect.collection import collect
from fleetvet.collect.files import HEAD_BYTES, File
from fleetvet.collect.readers.profiler_trace import READER
from fleetvet.records import Attribute
from fleetvet.trace.fleet import breakdown_per_rank, straggler_findings


def readings(node, *paths, in_node_folder=True):
    files = [File(str(path), node, "run", in_node_folder=in_node_folder) for path in paths]
    return list(READER.combine([(file, READER.read(file)) for file in files]))


def collected(all_readings):
    measurements, attributes = {}, [Attribute("a", "sku", "8x H100")]
    for reading in all_readings:
        measurements.setdefault(reading.node, {}).update(zip(reading.keys, reading.values, strict=True))
        attributes += reading.attributes
    return measurements, attributes


@pytest.fixture
def two_nodes(write, synthetic):
    """Every rank sees its GPU as device 0, as under CUDA_VISIBLE_DEVICES."""

    def gather(*computes):
        paths = [write(f"{rank}.json.gz", synthetic.rank_text(rank, us)) for rank, us in enumerate(computes)]
        return collected(readings("a", *paths[:2]) + readings("b", *paths[2:]))

    return gather


def test_traces_are_recognised_by_content(synthetic):
    events = [synthetic.event(n, 1) for n in range(5000)]
    for content in (synthetic.text(events), json.dumps(events).encode()):
        assert READER.recognises(content[:HEAD_BYTES])
        assert READER.recognises(gzip.compress(content)[:HEAD_BYTES])
    for content in (b"", b"\x1f\x8bxxxxxxxxxxxx", b'{"node": "a"}', b'[{"ph": 7}]', b'log: "traceEvents": ['):
        assert not READER.recognises(content)
        assert not READER.recognises(gzip.compress(content))


@needs_shared
def test_of_the_real_files_only_the_traces_are_recognised():
    files = [path for path in (SHARED / "data").rglob("*") if path.is_file()]
    recognised = {path for path in files if READER.recognises(path.read_bytes()[:HEAD_BYTES])}
    assert recognised == set((SHARED / "data/traces").glob("*/*.gz"))


def test_figures_become_measurements_of_the_device(write, synthetic):
    (reading,) = readings("a", write("t.json", synthetic.rank_text(2, 1500, device=3)))
    measurements = dict(zip(reading.keys, reading.values, strict=True))
    assert (measurements["trace/compute_ns:3"], measurements["trace/exposed_comm_ns:3"]) == (1_500_000, 500_000)
    assert Attribute("a", "trace/rank", "2", 3, "gpu") in reading.attributes
    assert (reading.status, reading.findings, reading.measured_at) == ("complete", [], 1_700_000_000.002)


def test_a_trace_is_read_from_another_file_system(synthetic, tmp_path):
    with zipfile.ZipFile(tmp_path / "a.zip", "w") as archive:
        archive.writestr("t.json.gz", gzip.compress(synthetic.rank_text(0, 1500)))
    trace = READER.read(File("t.json.gz", "a", "run", fsspec.filesystem("zip", fo=str(tmp_path / "a.zip"))))
    assert trace.devices[0].breakdown.compute_ns == 1_500_000


def test_the_time_of_recording_needs_a_clock_since_the_epoch(write, synthetic):
    based = write("a.json", synthetic.rank_text(0, 1, start_us=998_000, baseTimeNanoseconds=1_700_000_000 * 10**9))
    unbased = write("b.json", synthetic.rank_text(0, 1, start_us=998_000))
    assert [reading.measured_at for reading in readings("a", based, unbased)] == [1_700_000_001, None]


def test_the_host_name_counts_only_outside_a_node_folder(write, synthetic):
    path = write("t.json", synthetic.rank_text(0, 1000, host_name="gpu-7"))
    assert [readings("a", path, in_node_folder=inside)[0].node for inside in (True, False)] == ["a", "gpu-7"]


def test_a_straggler_is_a_warning_on_its_node(two_nodes):
    (finding,) = straggler_findings(*two_nodes(1000, 1000, 1010, 1500))
    assert (finding.node, finding.check, finding.severity, finding.device) == ("b", "straggler", "warn", 0)
    assert (finding.value, finding.reference, finding.deviation) == (1_500_000, 1_000_000, 0.5)
    assert "rank 3" in finding.message
    assert finding.evidence.endswith("3.json.gz")
    assert straggler_findings(*two_nodes(1000, 1000, 1010, 1020)) == []


@pytest.mark.parametrize("layout", ["nodes/{host}/job/{rank}.json.gz", "job/{rank}.json.gz"])
def test_a_straggler_survives_collection(layout, write, synthetic, tmp_path):
    for rank, (host, us) in enumerate(zip("aabb", [1000, 1010, 1500, 1020], strict=True)):
        write(layout.format(host=host, rank=rank), synthetic.rank_text(rank, us, host_name=host))
    fleet = collect([str(tmp_path)], readers=[READER])
    assert (sorted(fleet.nodes), fleet.findings) == (["a", "b"], [])
    rows = zip(fleet.nodes, fleet.matrix.by_key(range(len(fleet.keys))).T, strict=True)
    measurements = {node: dict(zip(fleet.keys, values, strict=True)) for node, values in rows}
    (finding,) = straggler_findings(measurements, fleet.attributes)
    assert finding.node == "b"
    assert finding.message.startswith("in the traces of 4 ranks, rank 2 ")


def test_ranks_that_cannot_be_compared_are_told(two_nodes):
    (finding,) = straggler_findings(*two_nodes(0, 0, 0, 1500))
    assert (finding.node, finding.severity) == (None, "info")


def test_rows_for_the_report(two_nodes):
    rows = breakdown_per_rank(*two_nodes(1000, 1500, 1010, 1000))
    assert [(row["job"], row["rank"], row["node"], row["straggler"]) for row in rows] == [
        (0, 0, "a", False),
        (0, 1, "a", True),
        (0, 2, "b", False),
        (0, 3, "b", False),
    ]
    for row in rows:
        assert sum(row[f"{part}_ns"] for part in ("compute", "exposed_comm", "exposed_memory", "idle")) == 2_000_000


def test_a_cut_trace_is_unknown_and_gives_no_figures(write, synthetic):
    (reading,) = readings("a", write("t.json", synthetic.rank_text(0, 1000)[:-30]))
    assert (reading.status, reading.keys, reading.findings[0].severity) == ("cut", (), "unknown")


def test_a_trace_without_device_events_is_unknown_unless_another_has_them(write, synthetic):
    host = write("host.json", synthetic.text([synthetic.event(1, 2, cat="cpu_op")]))
    (alone,) = readings("a", host)
    assert (alone.keys, alone.findings[0].severity) == ((), "unknown")
    beside, _ = readings("a", host, write("rank.json", synthetic.rank_text(0, 1000)))
    assert beside.findings[0].severity == "info"


def test_importing_the_reader_leaves_the_parser_out():
    code = "import sys, fleetvet.collect.readers.profiler_trace; print('fleetvet.trace.parse' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "False\n"
