import numpy as np
import pandas as pd
import pytest
import synthetic
from engine import checked, not_passing
from simple_fleets import GEMM, fleet_of, on_gpu
from support import SHARED, needs_shared
from synthetic import columns_of, healthy, name, records

from fleetvet.model.meanings import Meanings


@pytest.mark.parametrize("seed", range(3))
def test_planted_faults_are_found_in_a_mixed_fleet_of_which_a_fifth_is_bad(tmp_path, seed):
    speeds = healthy(150, seed)
    labels = synthetic.plant(speeds, 0.2, seed)
    results = checked(tmp_path, records(speeds, mixed=True))
    bad = not_passing(results)
    assert labels.keys() <= bad.keys()
    assert {bad[node] for node, label in labels.items() if label["loss"] >= 0.08} <= {"fail", "unknown"}
    assert [bad[node] for node in bad.keys() - labels.keys()] in ([], ["warn"])
    for node, label in labels.items():
        assert results.verdicts.findings[node][0].device == label["gpu"]


@pytest.mark.parametrize(
    ("factor", "verdict"), [(1.3, None), (0.985, None), (0.965, "warn"), (0.94, "fail"), (0, "fail")]
)
def test_a_backed_loss_warns_and_fails_by_its_size(tmp_path, factor, verdict):
    assert not_passing(checked(tmp_path, fleet_of(30, GEMM, odd=on_gpu(2, factor)))).get("n0") == verdict


def test_the_limits_can_be_set(tmp_path):
    lines = fleet_of(30, GEMM, odd=on_gpu(2, 0.93))
    assert not_passing(checked(tmp_path, lines, peers={"fail_from": "10%"})) == {"n0": "warn"}


def test_a_loss_within_the_fleets_own_spread_is_none(tmp_path):
    speeds = np.random.default_rng(0).normal(1, 0.03, (40, 4))
    speeds[0, 0] = 0.94
    lines = [{"node": f"n{n}"} | {key: 100 * row[int(key[-1])] for key in GEMM} for n, row in enumerate(speeds)]
    assert not_passing(checked(tmp_path, lines)) == {}


@pytest.mark.parametrize(
    "figures", [GEMM, {"mem-bw/h2d_bw:0": 25, "mem-bw/d2h_bw:0": 25}, {"gemm/a_flops:0": 9, "matmul/b_flops:0": 9}]
)
def test_one_odd_reading_among_healthy_siblings_counts_only_in_a_fleet_without_spikes(tmp_path, figures):
    first, *_, last = figures
    lines = fleet_of(30, figures, odd={first: 0.5})
    assert not_passing(checked(tmp_path, lines)) == {"n0": "warn"}
    for node, key in enumerate([first, last, first, last], start=1):
        lines[node][key] *= 0.7
    results = checked(tmp_path, lines)
    assert not_passing(results) == {}
    assert [it.severity for it in results.verdicts.findings["n0"]] == ["info"]


def test_a_few_slow_siblings_among_many_count(tmp_path):
    figures = {f"cublas/shape{n}_time:0": 50.0 for n in range(60)}
    lines = fleet_of(30, figures, odd=dict.fromkeys(list(figures)[:8], 1.3))
    assert not_passing(checked(tmp_path, lines)) == {"n0": "fail"}


def test_noisy_siblings_together_show_what_none_shows_alone(tmp_path):
    figures = {f"layers/op{n}_time:{gpu}": 50.0 for n in range(40) for gpu in range(4)}
    lines = fleet_of(60, figures, noise=0.035, odd={key: 1.1 for key in figures if key.endswith(":1")})
    assert not_passing(checked(tmp_path, lines)) == {"n0": "fail"}


@pytest.mark.parametrize(("factor", "verdict"), [(0.99, None), (0.94, "warn"), (0.85, "fail")])
def test_a_lone_reading_must_be_too_large_to_doubt(tmp_path, factor, verdict):
    assert (
        not_passing(checked(tmp_path, fleet_of(30, {"disk/iops": 9e4}, odd={"disk/iops": factor}))).get("n0") == verdict
    )


@pytest.mark.parametrize(("slow_runs", "verdict"), [(1, None), (2, None), (4, "fail")])
def test_repeats_back_a_loss_and_outvote_a_spike(tmp_path, slow_runs, verdict):
    figures = {f"net/{run}/step_time": 9.0 for run in range(5)}
    lines = fleet_of(30, figures, odd=dict.fromkeys(list(figures)[:slow_runs], 1.07 if verdict else 3))
    assert not_passing(checked(tmp_path, lines)).get("n0") == verdict


@pytest.mark.parametrize(
    ("usual", "odd", "verdict"), [(0.005, 0.006, None), (0.005, 0.009, "fail"), (100, 101, None), (100, 200, "fail")]
)
def test_coarse_readings_with_no_spread(tmp_path, usual, odd, verdict):
    lines = [{"node": f"n{n}", "k/a_time": usual if n else odd, "k/b_time": usual if n else odd} for n in range(20)]
    assert not_passing(checked(tmp_path, lines)).get("n0") == verdict


@pytest.mark.parametrize(
    ("key", "factor"),
    [("monitor/gpu_temperature:0", 1.5), ("site/score", 0.5), ("site/score", 2), ("disk/read_lat_ns_99.9", 9)],
)
def test_what_is_no_speed_warns_at_most(tmp_path, key, factor):
    assert not_passing(checked(tmp_path, fleet_of(30, GEMM | {key: 60.0}, odd={key: factor}))) == {"n0": "warn"}


def test_users_can_give_a_direction(tmp_path):
    metrics = [{"pattern": "score", "better": "higher"}]
    for factor, expected in ((0.5, {"n0": "fail"}), (2, {})):
        lines = fleet_of(30, {"site/score": 60.0}, odd={"site/score": factor})
        assert not_passing(checked(tmp_path, lines, metrics=metrics)) == expected


def test_a_bad_gpus_partners_are_not_blamed(tmp_path):
    speeds = healthy(30, 5)
    speeds[4, columns_of("link", 2)] *= 0.7
    results = checked(tmp_path, records(speeds))
    assert results.causes[name(4)] == [
        "GPU 2: interconnect 30% slow in 6 metrics; check the links between the devices and the fabric manager"
    ]


def test_causes_fold_benchmarks_and_devices(tmp_path):
    figures = (
        GEMM | {f"cudnn/op{n}_time:{gpu}": 5.0 for n in range(3) for gpu in range(4)} | {"bert_models/m/throughput": 9}
    )
    odd = {key: 1 / 0.78 if "time" in key else 0.78 for key in figures if key.endswith((":1", ":3", "put"))}
    assert checked(tmp_path, fleet_of(30, figures, 0.001, odd)).causes == {
        "n0": ["GPU 1, 3: compute 22% slow in 18 metrics; check cooling and power"]
    }


def test_slow_nodes_that_share_a_rack_are_pointed_out(tmp_path):
    speeds = healthy(60, 3)
    speeds[np.ix_([20, 22, 23, 27], columns_of("net"))] *= 0.7
    [finding] = checked(tmp_path, records(speeds, rack=lambda node: f"r{node // 10}")).verdicts.fleet_findings
    assert finding.message == "4 of the 4 slow nodes share rack r2, which has 10 nodes"


@pytest.mark.parametrize("lacks", ["a_flops:2", ":2", "gemm"])
def test_what_peers_have_and_a_node_lacks_makes_it_unknown(tmp_path, lacks):
    lines = fleet_of(10, GEMM | {"disk/iops": 5.0})
    lines[0] = {key: value for key, value in lines[0].items() if lacks not in key}
    assert not_passing(checked(tmp_path, lines)) == {"n0": "unknown"}


def test_a_node_that_lost_a_gpu_is_no_new_sku(tmp_path):
    lines = [line | {"sku": "4x X1, C9"} for line in fleet_of(10, GEMM)]
    lines[0] = {key: value for key, value in lines[0].items() if ":3" not in key} | {"sku": "3x X1, C9"}
    assert not_passing(checked(tmp_path, lines)) == {"n0": "unknown"}


@pytest.mark.parametrize("known", [range(1, 10), range(1)])
def test_a_slow_node_is_found_whoever_has_an_inventory(tmp_path, known):
    lines = fleet_of(10, GEMM, odd=dict.fromkeys(GEMM, 0.8))
    assert not_passing(
        checked(tmp_path, [it | ({"sku": "X"} if n in known else {}) for n, it in enumerate(lines)])
    ) == {"n0": "fail"}


def test_peers_can_be_chosen_by_other_attributes(tmp_path):
    lines = fleet_of(20, GEMM)
    lines[:6] = [line | {key: 0.9 * line[key] for key in GEMM} for line in lines[:6]]
    attributes = {"n[0-5]": {"cooling": "air"}, "n[6-19]": {"cooling": "water"}}
    assert len(not_passing(checked(tmp_path, lines, attributes=attributes))) == 6
    assert not_passing(checked(tmp_path, lines, attributes=attributes, peers={"by": "cooling"})) == {}


@pytest.mark.parametrize(
    ("key", "usual", "odd"),
    [("driver", "v570", "v535"), ("firmware", "a", "b"), ("monitor/gpu_power_limit:1", 700, 500)],
)
def test_an_odd_setting_warns(tmp_path, key, usual, odd):
    results = checked(tmp_path, [line | {key: usual if n else odd} for n, line in enumerate(fleet_of(10, GEMM))])
    assert not_passing(results) == {"n0": "warn"}
    assert str(odd) in results.causes["n0"][0]


def test_a_lone_node_is_held_against_the_baseline_and_its_other_devices(tmp_path):
    lines = fleet_of(1, GEMM, odd=on_gpu(1, 0.8))
    assert "the node's other devices" in checked(tmp_path, lines).verdicts.findings["n0"][0].message
    assert not_passing(checked(tmp_path, fleet_of(1, GEMM))) == {"n0": "warn"}
    baseline = {key[:-2]: 100 for key in GEMM}
    assert "the given baseline" in checked(tmp_path, lines, baseline=baseline).verdicts.findings["n0"][0].message
    assert not_passing(checked(tmp_path, fleet_of(1, GEMM), baseline=baseline)) == {}


def test_bad_nodes_among_those_with_a_new_driver_still_fail(tmp_path):
    speeds = healthy(60, 4)
    speeds[:20] *= 0.94
    speeds[3, columns_of("sm", 1)] *= 0.85
    results = checked(tmp_path, records(speeds, driver=lambda node: "new" if node < 20 else "old"))
    assert not_passing(results) == {name(node): "fail" if node == 3 else "warn" for node in range(20)}
    [finding] = results.verdicts.fleet_findings
    assert finding.message.startswith("20 nodes with driver new are")
    assert finding.loss == pytest.approx(0.06, abs=0.01)


def test_one_slow_node_with_an_odd_driver_is_no_cohort(tmp_path):
    speeds = healthy(30, 4)
    speeds[0] *= 0.9
    results = checked(tmp_path, records(speeds, driver=lambda node: "new" if node < 3 else "old"))
    assert results.verdicts.nodes_with("fail") == [name(0)]
    assert results.verdicts.fleet_findings == []


@pytest.mark.parametrize(
    ("key", "better", "part"),
    [
        ("kernel-launch/event_overhead", "lower", "host"),
        ("mem-bw/H2D_Mem_BW", "higher", "host transfers"),
        ("gemm-flops/FP16_TC", "higher", "compute"),
        ("bert_models/pytorch-bert-base/steptime_train_float32", "lower", "compute"),
        ("bert_models/pytorch-bert-base/throughput_train_float32", "higher", "compute"),
        ("nccl-bw/allreduce_8_time", "lower", "interconnect"),
        ("nccl-bw:nvlink/allreduce_8_busbw", "higher", "interconnect"),
        ("ib-loopback/ib_write_bw_8388608", "higher", "network"),
        ("cpu-stream/copy_time_avg", "lower", "host"),
        ("gpu-copy-bw/cpu_to_gpu3_by_sm_under_numa0_bw", "higher", "host transfers"),
        ("cpu-memory-bw-latency/mem_bandwidth_matrix_numa_0_1_lat", "lower", "host"),
        ("disk-benchmark/nvme0n1_rand_read_read_iops", "higher", "disk"),
        ("cublas-function/name_cublassgemm_m_8_correctness", "ignore", "compute"),
    ],
)
def test_known_names(key, better, part):
    assert Meanings().of(key)[:2] == (better, part)


@needs_shared
@pytest.mark.parametrize("benchmark", ["resnet", "sgemm"])
def test_a_real_cluster(tmp_path, benchmark):
    path = SHARED / "data" / "tacc" / f"longhorn-{benchmark}.csv"
    medians = pd.read_csv(path).groupby(["node", "device"]).value.median()
    slowest = (medians / medians.median() - 1).groupby("node").max()
    verdicts = pd.Series(checked(tmp_path, sources=str(path)).verdicts.verdict)[slowest.index]
    assert (verdicts[slowest > 0.1] == "fail").all()
    assert not (verdicts[slowest <= 0.04] == "fail").any()
    assert (verdicts[slowest <= 0.02] == "pass").mean() >= 0.9


def test_a_lone_node_is_not_drained_for_unlike_disks_or_launch_times(tmp_path):
    disks = {f"disk/nvme{n}n1_{mode}_iops": 4e5 if n else 1e5 for n in range(4) for mode in ("read", "write")}
    launches = {f"kernel-launch/{clock}_time:{n}": 0.0111 if n else 0.0123 for n in range(4) for clock in "ab"}
    assert not_passing(checked(tmp_path, fleet_of(1, disks | launches))) == {"n0": "warn"}


@pytest.mark.parametrize(("dead", "expected"), [(1, 1), (10, 10), (17, 17), (20, 0)])
@pytest.mark.parametrize("reading", [0, -1])
def test_a_reading_of_no_speed_never_passes_where_peers_have_one(tmp_path, dead, expected, reading):
    lines = fleet_of(20, GEMM)
    for line in lines[:dead]:
        line["gemm/a_flops:1"] = reading
    assert not_passing(checked(tmp_path, lines)) == {f"n{node}": "unknown" for node in range(expected)}


@pytest.mark.parametrize("nodes", [1, 20])
def test_nor_where_the_baseline_has_one(tmp_path, nodes):
    lines = [line | {"gemm/a_flops:1": 0} for line in fleet_of(nodes, GEMM)]
    assert list(not_passing(checked(tmp_path, lines, baseline=GEMM)).values()) == ["unknown"] * nodes


def test_many_nodes_that_lost_a_device_are_no_model_of_their_own(tmp_path):
    lines = [line | {"sku": f"{7 if node < 9 else 8}x A100"} for node, line in enumerate(fleet_of(30, GEMM))]
    assert not_passing(checked(tmp_path, lines)) == {f"n{node}": "unknown" for node in range(9)}


@pytest.mark.parametrize(("factor", "verdict"), [(0.8, "warn"), (0.1, "unknown")])
def test_a_driver_excuses_only_so_much(tmp_path, factor, verdict):
    lines = [line | {"driver": "550.1"} for line in fleet_of(30, GEMM)]
    for line in lines[:3]:
        line |= {key: line[key] * factor for key in GEMM} | {"driver": "570.1"}
    assert not_passing(checked(tmp_path, lines)) == dict.fromkeys(["n0", "n1", "n2"], verdict)


def test_other_nodes_benchmarks_do_not_excuse_a_lone_slow_reading(tmp_path):
    lines = fleet_of(30, {"gemm/a_flops:0": 9}, odd={"gemm/a_flops:0": 0.7})
    for line, more in zip(lines[20:], fleet_of(10, {"matmul/b_flops:0": 9}), strict=True):
        line["matmul/b_flops:0"] = more["matmul/b_flops:0"]
    assert not_passing(checked(tmp_path, lines)) == {"n0": "fail"}


def test_metrics_that_few_nodes_of_a_large_group_have_are_still_judged(tmp_path):
    lines = fleet_of(400, {"mem-bw/h2d_bw:0": 25, "mem-bw/d2h_bw:0": 25})
    few = fleet_of(6, GEMM, odd=on_gpu(2, 0.9))
    for line, more in zip(lines[100::50], few, strict=True):
        line |= more | {"node": line["node"]}
    for node, line in enumerate(lines):
        line |= {f"own{node}/a_flops:{gpu}": 60 if (node, gpu) == (333, 1) else 100.1 for gpu in range(4)}
    results = checked(tmp_path, lines)
    assert not_passing(results) == {"n100": "fail", "n333": "fail"}
    assert [results.verdicts.findings[node][0].device for node in ("n100", "n333")] == [2, 1]


@pytest.mark.parametrize(("usual", "expected"), [(12.345, {"n0": "unknown"}), (0.001, {})])
def test_a_time_of_zero_is_no_result_unless_the_timer_is_coarse(tmp_path, usual, expected):
    lines = fleet_of(20, {"launch/a_time:0": usual, "launch/b_time:0": usual}, noise=0, odd={"launch/a_time:0": 0})
    assert not_passing(checked(tmp_path, lines)) == expected
