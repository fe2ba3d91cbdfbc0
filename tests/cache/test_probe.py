"""What the probe does, never how long it takes."""

import json
import subprocess
import sys
from collections import Counter

import numpy as np
import pytest
from support import fleetvet

from fleetvet.cache import timing
from fleetvet.cache.compiled import chase, sum_matrix
from fleetvet.cache.probe import host_measurements
from fleetvet.cache.sweeps import Point, Sweep
from fleetvet.model.keys import parse_key


@pytest.fixture
def geometry(tmp_path):
    levels = "[{size: 32K, ways: 8, line: 64}, {size: 256K, ways: 8, line: 64}]"
    (tmp_path / "g.yaml").write_text(f"page_size: 4096\ntlb: {{entries: 64, ways: 4}}\nlevels: {levels}\n")
    return tmp_path / "g.yaml"


def test_a_chase_is_one_cycle_through_every_line():
    buffer, offsets = timing.allocate(4096, "small"), timing.every_line(4096, 64)
    assert len(timing.time_chase(buffer, offsets, samples=2)) == 2
    assert sorted(8 * chase(buffer.view(np.uint64), 0, loads) for loads in range(64)) == list(range(0, 4096, 64))


def test_a_chase_over_pages_spreads_over_the_sets_of_a_large_cache():
    offsets = timing.one_line_per_page(4096, 4096, 64)
    assert sorted(offsets // 4096) == list(range(4096))
    assert len(set(offsets // 64 % 1024)) > 900


@pytest.mark.parametrize("dim", [0, 1])
def test_the_timed_kernel_sums(dim):
    matrix = np.arange(35 * 67, dtype=np.float32).reshape(35, 67)
    sums = np.full(matrix.shape[1 - dim], 9, dtype=np.float32)
    sum_matrix(matrix, dim, sums)
    assert sums.tolist() == matrix.sum(dim).tolist()


@pytest.mark.parametrize(
    ("latencies", "step", "agrees"),
    [
        ([1, 1, 1, 4, 4], 3, True),
        ([1, 9, 1, 4, 4], 3, True),
        ([1, 1, 2, 4, 4], 2, True),
        ([1, 4, 4, 4, 4], 1, False),
        ([1, 1, 1, 1, 4], 4, False),
        ([1, 1, 1, 1, 1], None, False),
    ],
)
def test_steps_are_found_in_synthetic_latencies(latencies, step, agrees):
    points = tuple(Point(amount, latency, (float(amount > 3),)) for amount, latency in enumerate(latencies, 1))
    sweep = Sweep("L1 ways", "lines", ("L1",), points)
    assert (sweep.model_step(), sweep.measured_step(), sweep.agrees()) == (3, step, agrees)


def test_host_measurements_are_samples_with_a_direction():
    measurements = host_measurements()
    keys = [parse_key(key) for key in measurements]
    assert {(key.benchmark, key.device) for key in keys} == {("cpu-cache", None)}
    samples = Counter(key.metric for key in keys)
    assert set(samples.values()) == {5}
    assert {"chase_16kib_time", "chase_256mib_time", "huge_pages_time", "reduce_dim1_bw"} < set(samples)
    assert all(metric.endswith(("_time", "_bw")) for metric in samples)
    assert all(0 < value < np.inf for value in measurements.values())


def test_the_package_imports_in_a_bare_container():
    code = "import sys, fleetvet.cache.probe, fleetvet.cache.sweeps; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"numba", "msgspec", "typer", "rich", "pydantic", "torch"} & set(loaded)


def test_probe_command_finds_the_models_steps(geometry):
    report = json.loads(fleetvet("cache", "probe", "--geometry", geometry, "--largest-mib", 1, "--json").stdout)
    assert [sweep["model_step"] for sweep in report["sweeps"]] == [32768, 8, 64]
    assert [run["dim"] for run in report["reductions"]] == [0, 1, 0, 1]


def test_probe_command_prints_and_plots(geometry):
    output = fleetvet("cache", "probe", "--geometry", geometry, "--largest-mib", 1).stdout
    assert "L1 size 32 KiB" in " ".join(output.split())
    assert all(f"# < model {name}" in output for name in ("L1", "L2", "TLB"))


def test_reduce_command(geometry):
    arguments = ("cache", "reduce", 16, 1024, "--dim", 1, "--geometry", geometry)
    expected = {"accesses": 16 + 3 * 16 * 1024, "tlb_misses": 17, "level_misses": [1025, 1025]}
    assert json.loads(fleetvet(*arguments, "--json").stdout) == expected
    assert "L1 32 KiB, 8 ways, 64 B lines 49,168 1,025 2.08%" in " ".join(fleetvet(*arguments).stdout.split())


def test_reduce_command_refuses_what_would_take_hours(geometry):
    done = fleetvet("cache", "reduce", 10**9, 10**9, "--dim", 0, "--geometry", geometry)
    assert done.returncode == 2
    assert "more than the" in done.stderr
