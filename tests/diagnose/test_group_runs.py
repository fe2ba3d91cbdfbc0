import itertools
import os
import random
import re
import shutil
import time

import pytest
from checked import checked, checked_nodes
from engine import configure, state_of, stored
from support import fleetvet
from tool_output import nccl, perftest, write_nodes

from fleetvet.fabric.blame import assign_blame

NODES = [f"gpu{number:02}" for number in range(32)]
RING = list(zip(NODES, NODES[1:] + NODES[:1], strict=True))


def rounds(count, size=2):
    chance = random.Random(count)
    orders = [chance.sample(NODES, len(NODES)) for _ in range(count)]
    return [tuple(order[start : start + size]) for order in orders for start in range(0, len(NODES), size)]


def logs(groups, slow=(), wrong=(), everywhere=False, loss=0.2):
    chance, files = random.Random(0), {node: {} for group in groups for node in group}
    for number, group in enumerate(groups):
        speed = chance.gauss(1, 0.006) * (1 - loss * any(node in slow for node in group))
        speed *= len(group) / (2 * len(group) - 2)  # the same bus bandwidth at every size
        text = nccl(group, speed, wrong=int(any(node in wrong for node in group)), gpus=1, sizes=4)
        for node in group if everywhere else group[:1]:
            files[node][f"run{number}.log"] = text
    return files


@pytest.mark.parametrize(
    ("groups", "everywhere"),
    [(list(itertools.combinations(NODES, 2)), False), (rounds(4), True), (rounds(6, size=4), False), (RING, False)],
    ids=["all pairs", "rounds of pairs", "rounds of four", "a ring"],
)
def test_exactly_the_two_bad_nodes_fail(tmp_path, groups, everywhere):
    result = checked_nodes(tmp_path, logs(groups, slow={"gpu05", "gpu31"}, everywhere=everywhere))
    assert result.not_passing == {"gpu05": "fail", "gpu31": "fail"}
    assert result.verdicts.findings["gpu05"][0].loss == pytest.approx(0.2, abs=0.02)


def test_a_healthy_fleet_passes_and_a_small_loss_warns(tmp_path):
    assert checked_nodes(tmp_path / "a", logs(rounds(4))).not_passing == {}
    assert checked_nodes(tmp_path / "b", logs(rounds(4), slow={"gpu09"}, loss=0.04)).not_passing == {"gpu09": "warn"}


def test_one_slow_pair_drains_neither_and_passes_neither(tmp_path):
    result = checked_nodes(tmp_path, logs(RING[::2], slow={"gpu05"}))
    assert result.not_passing == {"gpu04": "unknown", "gpu05": "unknown"}


def test_a_node_that_is_slow_with_most_partners_is_blamed():
    pairs = [frozenset(pair) for pair in itertools.combinations("abcdefgh", 2)]
    is_bad = {pair: "a" in pair and pair.isdisjoint("bc") for pair in pairs} | {frozenset("gh"): True}
    blame = assign_blame(is_bad)
    assert (list(blame.culprits), blame.undecided) == (["a"], [(frozenset("gh"), frozenset())])


def test_a_node_between_two_bad_ones_is_not_drained(tmp_path):
    result = checked_nodes(tmp_path, logs(RING, slow={"gpu05", "gpu07"}))
    assert result.not_passing == {"gpu05": "fail", "gpu06": "warn", "gpu07": "fail"}


def test_wrong_values_go_to_the_node_that_the_groups_share(tmp_path):
    result = checked_nodes(tmp_path, logs(rounds(3), wrong={"gpu11"}))
    assert result.not_passing == {"gpu11": "fail"}
    assert result.verdicts.findings["gpu11"][0].check == "correctness"


def test_runs_in_one_file_are_told_apart(tmp_path):
    files = {
        node: {"all.log": "".join(own.values())}
        for node, own in logs(rounds(3), wrong={"gpu11"}, everywhere=True).items()
    }
    assert checked_nodes(tmp_path, files).not_passing == {"gpu11": "fail"}


def test_a_lone_log_with_wrong_values_fails_its_node_and_passes_neither_host(tmp_path):
    result = checked_nodes(tmp_path, {"head": {"log": nccl(("a", "b"), wrong=1)}})
    assert result.verdicts.verdict == {"head": "fail", "a": "unknown", "b": "unknown"}


def test_a_culprit_without_a_folder_gets_its_verdict(tmp_path):
    files = logs(list(itertools.combinations(NODES[:8], 2)), slow={"gpu07"})
    result = checked_nodes(tmp_path, {node: own for node, own in files.items() if own})
    assert (sorted(result.fleet.nodes), result.not_passing) == (NODES[:8], {"gpu07": "fail"})


def test_loose_logs_belong_to_the_hosts_that_they_name(tmp_path):
    for own in logs(list(dict.fromkeys(tuple(sorted(pair)) for pair in rounds(3))), slow={"gpu20"}).values():
        for name, text in own.items():
            (folder := tmp_path / f"round{int(name[3:-4]) // 16}").mkdir(exist_ok=True)
            (folder / name).write_text(text)
    result = checked(tmp_path)
    assert (sorted(result.fleet.nodes), result.not_passing) == (NODES, {"gpu20": "fail"})


def test_a_later_run_with_the_same_partners_replaces_the_earlier(tmp_path):
    before = write_nodes(tmp_path / "before", logs(RING, slow={"gpu05"}, wrong={"gpu05"}))
    for path in before.glob("nodes/*/*"):
        os.utime(path, (time.time() - 7200,) * 2)
    assert checked(before).not_passing == {"gpu05": "fail"}
    assert checked(before, write_nodes(tmp_path / "after", logs(RING[4:6]))).not_passing == {}


def test_a_node_that_ran_with_nobody_is_unknown(tmp_path):
    files = {node: own | {"alone.log": nccl()} for node, own in (logs(RING) | {"late": {}}).items()}
    assert checked_nodes(tmp_path, files).not_passing == {"late": "unknown"}


def test_a_partner_without_results_of_its_own_is_unknown_among_tested_nodes(tmp_path):
    files = {node: own | {"alone.log": nccl()} for node, own in logs(RING[:6]).items() if own}
    assert checked_nodes(tmp_path, files).not_passing == {"gpu06": "unknown"}


def halves(nodes, bad):
    """Both halves of each slow group, down to pairs."""
    yield tuple(nodes)
    if bad in nodes and len(nodes) > 2:
        yield from halves(nodes[: len(nodes) // 2], bad)
        yield from halves(nodes[len(nodes) // 2 :], bad)


@pytest.mark.parametrize("bad", ["gpu00", "gpu13", "gpu31"])
def test_a_bisection_leaves_two_suspects_and_gives_the_runs_that_would_tell(tmp_path, bad):
    groups, other = list(halves(NODES, bad)), NODES[NODES.index(bad) ^ 1]
    result = checked_nodes(tmp_path / "a", logs(groups, slow={bad}, loss=0.4))
    assert result.not_passing == {bad: "unknown", other: "unknown"}
    telling = re.findall(r"(gpu\d+) with (gpu\d+)", result.verdicts.findings[bad][0].action)
    assert checked_nodes(tmp_path / "b", logs(groups + telling, slow={bad}, loss=0.4)).not_passing == {bad: "fail"}


def test_larger_groups_may_be_slower(tmp_path):
    files = {
        "gpu00": {f"on{size}.log": nccl(NODES[:size], size**0.8 / (size - 1), gpus=1) for size in (2, 4, 8, 16, 32)}
    }
    assert set(checked_nodes(tmp_path, files).not_passing.values()) <= {"warn"}


LEAVES = {f"gpu[{8 * leaf:02}-{8 * leaf + 7:02}]": {"leaf": f"leaf{leaf}"} for leaf in range(4)}
WITHIN, ACROSS = RING[::2], [(NODES[n], NODES[(n + step) % 32]) for step in (8, 15) for n in range(32)]


def by_leaves(groups, speed_of):
    chance, files = random.Random(0), {}
    for number, group in enumerate(groups):
        speed = speed_of({NODES.index(node) // 8 for node in group}, group) * chance.gauss(1, 0.006)
        files.setdefault(group[0], {})[f"run{number}.log"] = nccl(group, speed, gpus=1, sizes=4)
    return files


def weak_leaf(leaves, _):
    return 0.6 if 2 in leaves and len(leaves) > 1 else 1


@pytest.mark.parametrize("groups", [WITHIN + ACROSS, ACROSS, rounds(6)], ids=["both", "only across", "random"])
def test_a_weak_leaf_is_named_and_drains_nobody(tmp_path, groups):
    result = checked_nodes(tmp_path, by_leaves(groups, weak_leaf), attributes=LEAVES)
    assert [(one.severity, one.switches) for one in result.verdicts.fleet_findings] == [("fail", ("leaf2",))]
    assert set(result.not_passing.values()) <= {"warn"}


def test_many_spoilt_crossing_runs_are_not_taken_for_crowding(tmp_path):
    bad = {"gpu02", "gpu11", "gpu20", "gpu29"}
    result = checked_nodes(tmp_path, logs(rounds(10, size=4), slow=bad, loss=0.4), attributes=LEAVES)
    assert result.not_passing == dict.fromkeys(bad, "fail")


def test_an_oversubscribed_fabric_is_no_fault_and_hides_no_slow_node(tmp_path):
    def speed_of(leaves, group):
        return min(0.5 if len(leaves) > 1 else 1, 0.8 if "gpu09" in group else 1)

    groups = [*WITHIN, *ACROSS, ("gpu08", "gpu10"), ("gpu09", "gpu11")]
    result = checked_nodes(tmp_path, by_leaves(groups, speed_of), attributes=LEAVES)
    assert result.not_passing == {"gpu09": "fail"}
    assert result.said_of(None).startswith("info: allreduce reaches 50% of its speed across leaves")


def test_a_switch_s_incident_stays_until_runs_across_it_are_well_or_it_is_cleared(tmp_path):
    def night(number, groups, speed_of):
        shutil.rmtree(tmp_path / "data", ignore_errors=True)
        write_nodes(tmp_path / "data", by_leaves(groups, speed_of))
        verdicts = stored(tmp_path, night=number, attributes=LEAVES).verdicts
        return verdicts.exit_status, [one.switch for one in state_of(tmp_path).open_incidents]

    assert night(0, WITHIN + ACROSS, weak_leaf) == (1, ["leaf2"])
    assert night(1, WITHIN, weak_leaf) == (1, ["leaf2"])
    assert night(2, [*WITHIN, ("gpu16", "gpu00")], lambda *_: 1) == (1, ["leaf2"])
    assert night(3, WITHIN + ACROSS, lambda *_: 1) == (0, [])
    assert night(4, WITHIN + ACROSS, weak_leaf) == (1, ["leaf2"])
    store = configure(tmp_path).store
    assert "Repair leaf2" in fleetvet("incidents", "leaf2", "--open", "--store", store).stdout
    assert fleetvet("clear", "leaf2", "--reason", "new optics", "--store", store).returncode == 0
    assert state_of(tmp_path).open_incidents == []


@pytest.mark.parametrize(
    ("name", "echo"),
    [("ib_write_bw_to_{1}.log", ""), ("{0}-{1}.txt", ""), ("write.log", "+ ib_write_bw -d mlx5_3 {1}.cluster\n")],
)
def test_perftest_s_partner_is_not_blamed_for_a_slow_port(tmp_path, name, echo):
    files = {
        pair[0]: {name.format(*pair): echo.format(*pair) + perftest(0.5 if "gpu04" in pair else 1)} for pair in RING
    }
    result = checked_nodes(tmp_path, files)
    assert (result.not_passing, result.verdicts.findings["gpu04"][0].device) == ({"gpu04": "fail"}, 3)


def test_perftest_s_latency_follows_the_same_search(tmp_path):
    def latency(pair):
        return perftest(kind="Latency").replace("1.79", "4.50" if "gpu04" in pair else "1.79")

    result = checked_nodes(tmp_path, {pair[0]: {f"lat_to_{pair[1]}.log": latency(pair)} for pair in RING})
    [finding] = result.verdicts.findings["gpu04"]
    assert (result.not_passing, finding.value) == ({"gpu04": "fail"}, pytest.approx(4.5))


@pytest.mark.parametrize("name", ["ib_write_bw_{}_to_{}.log", "{}-{}.log"])
def test_loose_perftest_logs_belong_to_both_ends(tmp_path, name):
    for pair in RING:
        (tmp_path / name.format(*pair)).write_text(perftest(0.5 if "gpu04" in pair else 1))
    result = checked(tmp_path)
    assert (sorted(result.fleet.nodes), result.not_passing) == (NODES, {"gpu04": "fail"})


def test_a_gpu_s_number_in_a_file_s_name_is_no_partner(tmp_path):
    files = {node: {"host_to_gpu0.log": perftest(0.5 if node == "gpu04" else 1)} for node in NODES[:8]}
    result = checked_nodes(tmp_path, files)
    assert (sorted(result.fleet.nodes), result.not_passing) == (NODES[:8], {"gpu04": "fail"})
