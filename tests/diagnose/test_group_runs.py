import itertools
import os
import random
import time

import pytest
from checked import checked, checked_nodes
from tool_output import nccl, write_nodes

from fleetvet.diagnose.group_runs import assign_blame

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


def test_a_lone_log_with_wrong_values_fails_its_node_and_adds_none(tmp_path):
    result = checked_nodes(tmp_path, {"head": {"log": nccl(("a", "b"), wrong=1)}})
    assert result.verdicts.verdict == {"head": "fail"}


def test_a_culprit_without_a_folder_is_a_fleet_finding(tmp_path):
    files = logs(list(itertools.combinations(NODES[:8], 2)), slow={"gpu07"})
    result = checked_nodes(tmp_path, {node: own for node, own in files.items() if own})
    assert (result.not_passing, result.verdicts.exit_status) == ({}, 1)
    assert "gpu07" in result.said_of(None)
    assert "gpu07" not in result.fleet.nodes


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
