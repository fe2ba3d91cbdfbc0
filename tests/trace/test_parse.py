import gzip
import io
import json
import random
import tracemalloc

import numpy as np
import pytest
from support import SHARED, needs_shared

from fleetvet.trace import CutTrace
from fleetvet.trace.parse import read_trace
from fleetvet.trace.timeline import MOST_NAMES, DeviceEvents, Timeline

EPOCH_US = 1_700_000_000_000_000
AWKWARD = ['a}, {"b', "]}", "\\", '\\"', '"traceEvents": [', "é→", "{[", '"cat": "kernel"']


def read(content, name="t.json", **options):
    return read_trace(io.BytesIO(content), name, **options)


def only(content, **options):
    (device,) = read(content, **options).devices
    return device.breakdown


def figures_by_sets(spans):
    """`spans` is (start, end, kind), with the kinds 0 compute, 1 communication and 2 memory."""
    compute, comm, memory = ({t for a, b, k in spans if k == kind for t in range(a, b)} for kind in range(3))
    span, busy = max(b for _, b, _ in spans) - min(a for a, _, _ in spans), len(compute | comm | memory)
    sizes = map(len, (compute, comm, memory, comm & compute, comm - compute))
    return [span, busy, span - busy, *sizes]


def random_spans(rng):
    starts = [rng.randrange(1, 400) for _ in range(rng.randrange(1, 40))]
    return [(start, start + rng.randrange(30), rng.randrange(3)) for start in starts]


@needs_shared
def test_real_traces_give_the_expected_nanoseconds():
    expected = json.loads((SHARED / "data/traces/expected.json").read_text())
    assert len(expected) == 5
    for name, figures in expected.items():
        (device,) = read((SHARED / "data/traces" / name).read_bytes()).devices
        assert {"rank": device.breakdown.rank or 0, "events": device.events, **device.breakdown.figures()} == figures


@pytest.mark.parametrize("seed", range(40))
def test_any_layout_in_any_chunks_agrees_with_sets(seed, synthetic):
    rng = random.Random(seed)
    spans = random_spans(rng)
    kinds = [("gemm", "kernel"), ("ncclKernel_x", "kernel"), ("Memcpy HtoD", "gpu_memcpy")]
    events = [synthetic.event(a / 1000, (b - a) / 1000, *kinds[k], note=rng.choice(AWKWARD)) for a, b, k in spans]
    events += [synthetic.event(1, 900, name, "cpu_op", nested=[{"a": 1}, {"cat": "kernel"}]) for name in AWKWARD]
    rng.shuffle(events)
    fields = [("traceEvents", events), ("distributedInfo", {"rank": 5, "groups": [{}, {"traceEvents": [{}, {}]}]})]
    fields += [("note", AWKWARD), ("deviceProperties", [{"id": 0}, {"id": 1}])]
    rng.shuffle(fields)
    content = json.dumps(dict(fields), indent=rng.choice([None, 2]), ensure_ascii=seed % 2).encode()
    breakdown = only(gzip.compress(content) if seed % 3 else content, chunk_bytes=rng.choice([1, 17, 300, 5000]))
    assert list(breakdown.figures().values()) == figures_by_sets(spans)
    assert breakdown.rank == 5


@pytest.mark.parametrize("seed", range(20))
def test_windows_of_any_size_add_up(seed):
    rng = random.Random(seed)
    batches = [random_spans(rng) for _ in range(3)]
    timeline = Timeline()
    for rows in map(np.array, batches):
        every = np.ones(len(rows), dtype=bool)
        timeline.add(DeviceEvents(None, rows[:, 2], [b'"k"'] * len(rows), rows[:, :2], every), every)
    expected = figures_by_sets([span for batch in batches for span in batch])
    assert list(timeline.figures(rng.choice([1, 2, 7, 128])).values()) == expected


def test_nanoseconds_of_long_timestamps_are_kept():
    kernel = b'{"ph": "X", "cat": "kernel", "name": "k", "pid": 0, "ts": 1712195495505583.%b, "dur": 0.4%b}'
    breakdown = only(b"[%b, %b]" % (kernel % (b"001", b"01"), kernel % (b"403", b"02")))
    assert (breakdown.span_ns, breakdown.compute_ns, breakdown.idle_ns) == (804, 803, 1)


def test_the_last_step_and_kernels_without_a_launch_count(synthetic):
    steps = [synthetic.event(100 * n, 100, f"ProfilerStep#{n}", "user_annotation") for n in (1, 2)]
    launch = synthetic.event(101, 1, "cudaLaunchKernel", "cuda_runtime", correlation=1)
    kernels = [synthetic.event(110, 10, correlation=1), synthetic.event(130, 20), synthetic.event(250, 40)]
    assert only(synthetic.text([*steps, launch, *kernels])).compute_ns == 70_000


def test_the_gpus_of_one_file_stay_apart(synthetic):
    trace = read(synthetic.text([synthetic.event(10, 5, device=3), synthetic.event(12, 9, device=1)]))
    assert [(d.breakdown.device, d.breakdown.busy_ns) for d in trace.devices] == [(1, 9000), (3, 5000)]


def test_a_device_argument_that_is_no_number_leaves_the_pid(synthetic):
    assert only(synthetic.text([synthetic.event(1, 1, device="cuda:2") | {"pid": 2}])).device == 2


def test_the_device_argument_overrules_a_renumbered_pid(synthetic):
    assert only(synthetic.text([synthetic.event(1, 1, device=2) | {"pid": 90210}])).device == 2


@pytest.mark.parametrize(
    ("name", "is_collective"),
    [
        ("ncclDevKernel_AllGather_RING_LL(ncclDevKernelArgsStorage<4096ul>)", True),
        ("void ncclKernel_AllReduce<float>(ncclWork)", True),
        ("rccl_main_kernel(ncclDevComm*)", True),
        ("mscclKernel_Sum_float_LL(ncclDevComm*)", True),
        ("void mscclpp::allreduce7<float>(float*)", True),
        ("_Z28ncclKernel_SendRecv_RING_SIMPLE", True),
        ("void vllm::cross_device_reduce_1stage<__nv_bfloat16, 8>(vllm::RankData*)", True),
        ("void (anonymous namespace)::multimem_all_reduce_kernel<c10::BFloat16, 16>()", True),
        ("void scale<float>(float*, ncclComm*)", False),
        ("void at::native::reduce_kernel<512, 1>()", False),
        ("triton_poi_fused_all_reduce_0", False),
    ],
)
def test_collectives_are_told_from_compute(name, is_collective, synthetic):
    breakdown = only(synthetic.text([synthetic.event(1, 2, name)]))
    assert (breakdown.comm_ns, breakdown.compute_ns) == ((2000, 0) if is_collective else (0, 2000))


@pytest.mark.parametrize(("ts", "dur"), [(0, 0), (0, 7), (0, EPOCH_US), (EPOCH_US, -3), (None, 1), (1e30, 1)])
def test_an_event_whose_time_was_lost_is_left_out_and_told(ts, dur, synthetic):
    trace = read(synthetic.text([synthetic.event(ts, dur), synthetic.event(EPOCH_US + 50, 10)]))
    assert trace.devices[0].breakdown.span_ns == 10_000
    assert trace.caveats == ("device 0: 1 of its events had no usable time and are left out",)


def test_a_clock_that_starts_at_zero_is_believed(synthetic):
    trace = read(synthetic.text([synthetic.event(0, 7), synthetic.event(50, 10)]))
    assert (trace.devices[0].breakdown.span_ns, trace.devices[0].events, trace.caveats) == (60_000, 2, ())


def test_copies_without_kernels_are_a_result(synthetic):
    events = [synthetic.event(1, 2, "Memcpy", "gpu_memcpy"), synthetic.event(5, 1, "Memset", "gpu_memset")]
    breakdown = only(synthetic.text(events))
    assert (breakdown.memory_ns, breakdown.busy_ns, breakdown.compute_ns) == (3000, 3000, 0)


def test_annotations_and_flow_events_are_no_device_time(synthetic):
    flow = {"ph": "f", "cat": "kernel", "pid": 0, "ts": 4}
    assert read(synthetic.text([synthetic.event(1, 2, "nccl:all_reduce", "gpu_user_annotation"), flow])).devices == ()


def test_kernels_that_overlap_on_one_stream_count_once(synthetic):
    (device,) = read(synthetic.text([synthetic.event(10, 10), synthetic.event(15, 10), synthetic.event(16, 1)])).devices
    assert (device.breakdown.compute_ns, device.breakdown.idle_ns) == (15_000, 0)
    assert device.top_kernels == (("gemm", "compute", 3, 21_000),)


def test_whole_numbers_may_have_a_point(synthetic):
    breakdown = only(synthetic.text([synthetic.event(1, 2, device=3.0)], distributedInfo={"rank": 5.0}))
    assert (breakdown.device, breakdown.rank) == (3, 5)


def test_a_bare_array_with_old_categories(synthetic):
    assert only(json.dumps([synthetic.event(1, 2, cat="Kernel")]).encode()).compute_ns == 2000


@pytest.mark.parametrize(("name", "rank"), [("t.json", None), ("a/job_rank-12.json", 12), ("frank3.json", None)])
def test_without_a_rank_field_the_name_may_tell(name, rank, synthetic):
    assert only(synthetic.text([synthetic.event(1, 2)], distributedInfo={"backend": "nccl"}), name=name).rank == rank


@pytest.mark.parametrize("chunk_bytes", [50, 1 << 20])
@pytest.mark.parametrize(
    ("raw", "shown"),
    [
        (b"\xff\xfe", "\ufffd\ufffd"),
        (b"a\tb", "a b"),
        (rb"\ud800", r"\ud800"),
        (rb"C:\users\\\ud83d\ude00", "C:\\users\\\U0001f600"),
    ],
)
def test_names_that_are_not_json_text_are_read(raw, shown, chunk_bytes, synthetic):
    events = [synthetic.event(1, 2, "@", "cpu_op"), synthetic.event(1, 2, "@", note="@"), synthetic.event(5, 1)]
    content = b"\xef\xbb\xbf" + synthetic.text(events, traceName="@").replace(b"@", raw)
    (device,) = read(content, chunk_bytes=chunk_bytes).devices
    assert (device.breakdown.compute_ns, device.top_kernels[0].name) == (3000, shown)


def test_numbers_that_are_not_finite_in_the_arguments_are_read(synthetic):
    content = synthetic.text([synthetic.event(1, 2, bandwidth=float("inf"), rate=float("nan"))] * 3)
    assert only(content).compute_ns == only(content.replace(b"Infinity", b"inf")).compute_ns == 2000


def test_a_profiler_that_stopped_early_is_told(synthetic):
    warning = ["Exceeded max GPU buffer count (33 >= 33) - terminating tracing"]
    assert "stopped early" in read(synthetic.text([synthetic.event(1, 2)], WARNING=warning)).caveats[0]
    assert not read(synthetic.text([synthetic.event(1, 2)], INFO=["CUPTI stopped early? = 0"])).caveats


@pytest.mark.parametrize("pack", [bytes, gzip.compress])
def test_a_cut_at_any_byte_is_noticed(pack, synthetic):
    events = [synthetic.event(1, 2, "a}]}"), synthetic.event(5, 1)]
    whole = pack(json.dumps({"a": {}, "traceEvents": events, "b": [{}, {}], "traceName": "}"}).encode())
    for length in range(2, len(whole)):
        with pytest.raises(CutTrace):
            read(whole[:length], chunk_bytes=64)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"node,value\n", "neither UTF-8 JSON"),
        (b'{"nodes": []}', "no list of traceEvents"),
        (b"[1, 2]", "not a profiler trace"),
        (b'{"traceEvents": [{"a" 1}, {}]}', "damaged"),
        (b'{"traceEvents": [{} {}]}', "damaged"),
        (b'{"traceEvents": [{}}', "damaged"),
        (b'{"traceEvents": []}{"traceEvents": []}', "damaged"),
        (b'[{"cat": "kernel", "pid": 0, "ts": "soon", "dur": 1}]', "not a number"),
        (b'[{"cat": "kernel", "ts": 1, "dur": 1}]', "no device number"),
        (b'[{"args": ' + b"[" * 100_000 + b"]" * 100_000 + b"}]", "nesting"),
        (gzip.compress(b"[]")[:-8] + b"\0" * 8, "gzip data is damaged"),
        (gzip.compress(b'[{"name": "' + b"a" * (20 << 20), 1), "limit of 16 MiB"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_damage_is_named(content, cause):
    with pytest.raises(ValueError, match=cause):
        read(content)


def test_memory_follows_the_chunk_and_not_the_file(synthetic):
    content = synthetic.text([synthetic.event(3 * n + 1, 2, "k" * 900) for n in range(20_000)])
    tracemalloc.start()
    breakdown = only(content, chunk_bytes=1 << 17)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert breakdown.compute_ns == 40_000_000
    assert peak < len(content) / 5


def test_names_past_the_limit_are_pooled(synthetic):
    (device,) = read(synthetic.text([synthetic.event(n + 1, 1, f"k{n}") for n in range(MOST_NAMES + 9)])).devices
    assert device.top_kernels[0] == ("(kernels past the first 10000 names)", "compute", 9, 9000)
