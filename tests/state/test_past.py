import json

import pytest
from engine import not_passing, stored
from support import fleetvet
from synthetic import columns_of, healthy, name, records

BASELINE = {"link/a_bw": 100}


def with_check(results, check):
    return {it.node for it in results.verdicts.all_findings() if it.check == check and it.severity != "info"}


def command(folder, *arguments):
    return fleetvet(*arguments, "--config", folder / "fleet.yaml")


def test_a_slide_is_flagged_before_the_peers_warn_and_steady_nodes_are_not(tmp_path):
    first_seen, ever_sliding = {}, set()
    for night in range(30):
        speeds = healthy(100, 11, night)
        speeds[5] *= 1 - 0.0025 * night
        results = stored(tmp_path, records(speeds), night)
        ever_sliding |= with_check(results, "sliding")
        for check in ("sliding", "peers"):
            if name(5) in with_check(results, check):
                first_seen.setdefault(check, night)
    assert first_seen["sliding"] < first_seen["peers"]
    assert len(ever_sliding - {name(5)}) <= 1
    shown = command(tmp_path, "history", name(5)).stdout
    assert shown.count("\n2026-03-") == 30
    assert all(word in shown for word in ("is sliding", "threshold: ", "results-summary.jsonl"))


def test_a_driver_that_costs_six_percent_is_one_finding_and_no_drain(tmp_path):
    for night, updated in enumerate([0, 4, 40, 76, 80, 80]):
        speeds = healthy(80, 12, night)
        speeds[:updated] *= 0.94
        results = stored(tmp_path, records(speeds, driver=lambda node, n=updated: "v2" if node < n else "v1"), night)
        assert results.verdicts.nodes_with("fail", "unknown") == []
        assert with_check(results, "shared-loss") - {None} == {name(node) for node in range(updated)}
        assert ["driver v2" in it.message for it in results.verdicts.fleet_findings] == [True] * bool(updated)
    assert "driver: from v1 to v2" in command(tmp_path, "baseline", "diff").stdout
    assert command(tmp_path, "baseline", "promote", 6).returncode == 0
    assert stored(tmp_path, night=7).verdicts.fleet_findings == []
    command(tmp_path, "baseline", "promote", 1)
    assert len(stored(tmp_path, night=8).verdicts.fleet_findings) == 1


def test_the_first_baseline_is_provisional_and_small_changes_do_not_add_up(tmp_path):
    for night, speed in enumerate([100, 99, 98.5, 97.5]):
        lines = [{"node": f"n{node}", "link/a_bw": speed} for node in range(6)]
        stored(tmp_path, lines, night, adopt_baseline_within="2%")
        if not night:
            assert "in force (provisional)" in command(tmp_path, "baseline", "list").stdout
    assert json.loads(command(tmp_path, "baseline", "export").stdout) == {"link/a_bw": 98.5}
    assert json.loads(command(tmp_path, "baseline", "export", 4).stdout) == {"link/a_bw": 97.5}
    assert "98.5" in command(tmp_path, "baseline", "show").stdout
    for arguments in (["promote", 9], ["show", "--group", "other"]):
        assert command(tmp_path, "baseline", *arguments).returncode == 2


def test_each_peer_group_has_its_own_baseline_for_rules(tmp_path):
    rules = {
        "slow": {"function": "variance", "criteria": "lambda x: x < -0.05", "categories": "C", "metrics": "link/a"}
    }
    lines = [{"node": "big", "sku": "B", "link/a_bw": 100}, {"node": "small", "sku": "S", "link/a_bw": 50}]
    assert stored(tmp_path, lines, rules=rules).verdicts.exit_status == 1
    assert stored(tmp_path, lines, 1, rules=rules).verdicts.exit_status == 0
    lines[1]["link/a_bw"] = 45
    assert with_check(stored(tmp_path, lines, 2, rules=rules), "rules") == {"small"}
    assert command(tmp_path, "baseline", "export").returncode == 2
    assert json.loads(command(tmp_path, "baseline", "export", "--group", "S").stdout) == {"link/a_bw": 50}


@pytest.mark.parametrize(("nodes", "verdict"), [(1, "unknown"), (6, "pass")])
def test_a_benchmark_that_everyone_stops_running_is_missed(tmp_path, nodes, verdict):
    stored(tmp_path, [{"node": f"n{node}", "link/a_bw": 9, "disk/iops": 5} for node in range(nodes)])
    verdicts = stored(tmp_path, [{"node": f"n{node}", "link/a_bw": 9} for node in range(nodes)], 1).verdicts
    assert (verdicts.verdict["n0"], verdicts.exit_status) == (verdict, 1)


def test_each_run_says_what_changed_and_a_node_that_flaps_is_flagged(tmp_path):
    seen = []
    for night, code in enumerate([0, 32, 32, 0, 32, 0]):
        line = {"node": "a", "link/a_bw": 100 + night / 10, "link/return_code": code}
        results = stored(tmp_path, [line], night, baseline=BASELINE)
        seen.append((results.novelty.get("a"), bool(with_check(results, "flapping"))))
    assert seen == [(None, 0), ("new", 0), ("still bad", 0), ("recovered", 0), ("new", 1), ("recovered", 1)]


def test_a_correctness_failure_stays_open_until_it_is_cleared(tmp_path):
    def night(number, passed):
        return stored(
            tmp_path, [{"node": "a", "gpu-burn/gpu_1_pass": passed}, {"node": "b", "gpu-burn/gpu_1_pass": 1}], number
        )

    assert not_passing(night(0, 0)) == {"a": "fail"}
    assert not_passing(stored(tmp_path, [{"node": "b", "gpu-burn/gpu_1_pass": 1}], 1)) == {"a": "fail"}
    assert night(2, 1).causes["a"][0].startswith("still open: on 2026-03-01")
    assert command(tmp_path, "clear", "b", "--reason", "nothing").returncode == 2
    assert command(tmp_path, "clear", "a", "--reason", "GPU replaced").returncode == 0
    assert not_passing(night(999, 1)) == {}
    assert "GPU replaced" in command(tmp_path, "history", "a").stdout


def write_inventory(folder, node, uuid, lifetime_errors=0):
    gpu = {"product_name": "X", "uuid": uuid, "ecc_errors": {"aggregate": {"dram_uncorrectable": str(lifetime_errors)}}}
    (folder / "data" / "nodes" / node).mkdir(parents=True, exist_ok=True)
    (folder / "data" / "nodes" / node / "sys_info.json").write_text(
        json.dumps({"Accelerator": {"nvidia_info": {"gpu": gpu}}})
    )


def test_a_devices_past_follows_its_uuid(tmp_path):
    def night(number, in_a, in_b, burn_in_b=1):
        write_inventory(tmp_path, "a", *in_a)
        write_inventory(tmp_path, "b", *in_b)
        lines = [{"node": "a", "gpu-burn/gpu_0_pass": 1}, {"node": "b", "gpu-burn/gpu_0_pass": burn_in_b}]
        return stored(tmp_path, lines, number)

    assert not_passing(night(0, ("GPU-1", 5), ("GPU-2", 0))) == {}
    assert not_passing(night(1, ("GPU-2", 0), ("GPU-1", 5))) == {}
    assert (
        night(2, ("GPU-2", 0), ("GPU-1", 6))
        .causes["b"][0]
        .startswith("uncorrectable ECC errors on GPU 0 grew from 5 to 6")
    )
    night(3, ("GPU-2", 0), ("GPU-1", 6), burn_in_b=0)
    assert "when the device was in b" in night(4, ("GPU-1", 6), ("GPU-2", 0)).causes["a"][0]


def test_reading_one_bad_night_again_is_no_slide(tmp_path):
    for night in range(9):
        speeds = healthy(30, 13, min(night, 5))
        speeds[2, columns_of("pcie", 0)] *= 0.978 if night >= 5 else 1
        assert not with_check(stored(tmp_path, records(speeds), night), "sliding")


def test_the_history_of_a_mistyped_node_suggests_the_right_one(tmp_path):
    stored(tmp_path, [{"node": "gpu-017", "link/a_bw": 1}])
    done = command(tmp_path, "history", "gpu017")
    assert (done.returncode, "did you mean gpu-017" in done.stderr) == (2, True)


def test_a_loss_on_half_of_a_group_is_seen_with_no_version_to_explain_it(tmp_path):
    stored(tmp_path, records(healthy(40, 14)))
    speeds = healthy(40, 14, 1)
    speeds[:20] *= 0.92
    assert len(stored(tmp_path, records(speeds), 1).verdicts.fleet_findings) == 1
