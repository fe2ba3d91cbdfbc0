import random
from dataclasses import replace

import pytest

from fleetvet.trace.breakdown import Breakdown
from fleetvet.trace.straggler import find_jobs

MS = 10**6


def member(rank, compute, comm=None, span=200, **fields):
    comm = span - compute if comm is None else comm
    times = {"span": span, "busy": compute + comm, "idle": span - compute - comm, "compute": compute, "comm": comm}
    times |= {"memory": 0, "overlap": 0, "exposed_comm": comm}
    identity = {"file": f"job/{rank}.json", "rank": rank, "world_size": 16, "device": 0, "start_ns": 0}
    return Breakdown(**identity | fields, **{f"{name}_ns": round(time * MS) for name, time in times.items()})


def job(computes, folder="job", **fields):
    return [member(rank, compute, file=f"{folder}/{rank}.json", **fields) for rank, compute in enumerate(computes)]


def stragglers(members):
    return [[straggler.breakdown.rank for straggler in found.stragglers] for found in find_jobs(members)]


@pytest.mark.parametrize("seed", range(25))
def test_a_planted_straggler_is_named_and_noise_is_not(seed):
    rng = random.Random(seed)
    computes = [100 * rng.uniform(0.97, 1.03) for _ in range(rng.randrange(2, 17))]
    (even,) = find_jobs(job(computes))
    assert (even.stragglers, even.undecided) == ((), "")
    slow = rng.randrange(len(computes))
    computes[slow] *= rng.uniform(1.2, 1.9)
    assert stragglers(job(computes)) == [[slow]]


def test_every_rank_of_a_slow_node_is_named_the_longest_first():
    assert stragglers(job([100, 101, 130, 140])) == [[3, 2]]


def test_computing_longer_while_nobody_waits_is_no_straggling():
    assert stragglers([member(0, 100, comm=20), member(1, 100, comm=20), member(2, 150, comm=20)]) == [[]]


def test_an_excess_that_is_nothing_beside_the_span_is_none():
    assert stragglers(job([1, 1, 1.5])) == [[]]


@pytest.mark.parametrize(
    ("members", "reason"),
    [
        (job([100]), "two ranks"),
        (job([100, 150], comm=0), "no collective"),
        (job([0, 0, 50]), "no compute"),
        ([member(0, 100), member(1, 300, span=600)], "not the same steps"),
        ([*job([100, 150]), member(1, 101, file="job/other.json")], "comes twice"),
    ],
)
def test_ranks_that_cannot_be_compared_are_not_called_even(members, reason):
    (found,) = find_jobs(members)
    assert reason in found.undecided
    assert not found.stragglers


@pytest.mark.parametrize("other", [{"world_size": 8}, {"start_ns": 86_400_000 * MS}])
def test_ranks_of_different_jobs_are_not_compared(other):
    assert stragglers([member(0, 100), member(1, 150, **other)]) == [[], []]


def test_clocks_may_differ_between_nodes():
    assert stragglers([member(0, 100), member(1, 150, start_ns=30_000 * MS)]) == [[1]]


def test_recordings_of_one_job_and_jobs_at_one_time_are_kept_apart():
    later = [replace(rank, file=f"{rank.file}.2") for rank in job([100, 150], start_ns=5000 * MS)]
    assert stragglers([*job([100, 101]), *later]) == [[], [1]]
    assert stragglers([*job([100, 101], "a"), *job([150, 102], "b")]) == [[], [0]]


def test_a_ranks_second_device_and_a_copy_of_its_trace_change_nothing():
    members = job([100, 150], device=1)
    touched = member(1, 1, comm=0, device=0)
    assert stragglers([touched, *members, replace(members[0], file="job/0.json.gz")]) == [[1]]
