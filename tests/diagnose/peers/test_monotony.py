"""Seeded properties of any fleet in which one device gets slower. All figures are synthetic."""

import os

import numpy as np
import pytest
from engine import checked

STOPPED = ("fail", "unknown")
SEEDS = int(os.environ.get("MONOTONY_SEEDS", "24"))
SIZES = [2, 3, 4, 5, 6, 8, 13, 40]


def random_fleet(random, nodes):
    """[node, GPU, metric]. It may have bad nodes, two levels and heavy tails already."""
    shape = nodes, random.choice([1, 2, 4, 8]), random.choice([1, 2, 5])
    logs = random.normal(0, random.uniform(0, 0.015), (*shape[:2], 1))
    logs = logs + random.uniform(0.001, 0.01) * random.standard_t(random.choice([3, 100]), shape)
    speeds = np.exp(logs)
    # Some other node must be sound; and two from five nodes on, where a lone fast node is taken for a newer model.
    others = speeds[2 if nodes < 5 else 3 :]
    others[random.random(len(others)) < random.choice([0, 0.1, 0.5, 1])] *= random.uniform(0.4, 0.97)
    return speeds


def verdict_of_first(folder, speeds):
    lines = [
        {"node": f"n{node}"} | {f"gemm/m{metric}_flops:{gpu}": 1e3 * one for (gpu, metric), one in np.ndenumerate(own)}
        for node, own in enumerate(speeds)
    ]
    return checked(folder, lines).verdicts.verdict["n0"]


@pytest.mark.parametrize("seed", range(SEEDS))
def test_a_slower_device_never_frees_its_node_and_half_speed_never_passes(tmp_path, seed):
    random = np.random.default_rng(seed)
    speeds = random_fleet(random, SIZES[seed % len(SIZES)])
    gpu, was_stopped = random.integers(speeds.shape[1]), False
    for left in sorted([*random.uniform(0.5, 1, 4), random.uniform(0.9, 1), 0.5, 0.1, 0], reverse=True):
        slower = speeds.copy()
        slower[0, gpu] *= left
        verdict = verdict_of_first(tmp_path, slower)
        assert verdict in STOPPED or not was_stopped, left
        assert verdict != "pass" or left > 0.5, left
        was_stopped = verdict in STOPPED
