"""A device's own past, a second night, and a second test in one run. All figures are synthetic."""

import pytest
from engine import not_passing, open_on, stored
from hard_fleets import Kind, records, speeds
from nights import NODES, planned, result_of
from simple_fleets import GEMM, fleet_of

from fleetvet.nodes.jobs import Busy
from fleetvet.pipeline import execute

UNLIKE_GPUS = Kind(metrics=1, lasting=0.012)


def tonight(folder, night, loss=0.0, bad=None):
    figures = speeds(UNLIKE_GPUS, 20, 1, night)
    for place in (bad := bad or {0: 2}).items():  # good GPUs, which stay within the fleet's range after their step
        figures[place] *= 1.03 / speeds(UNLIKE_GPUS, 20, 1, 0)[place]
    return stored(folder, records(figures, bad, loss), night)


def test_a_step_within_the_fleets_range_is_flagged_on_its_first_night(tmp_path):
    for night in range(3):
        assert not_passing(tonight(tmp_path, night)) == {}
    results = tonight(tmp_path, 3, loss=0.035)
    assert not_passing(results) == {"n0": "warn"}
    [finding] = results.verdicts.findings["n0"]
    assert (finding.device, "for its own past" in finding.message) == (2, True)


def test_a_large_step_fails_on_its_second_night_and_never_becomes_the_usual(tmp_path):
    for night in range(3):
        tonight(tmp_path, night)
    verdicts = [tonight(tmp_path, night, loss=0.07).verdicts.verdict["n0"] for night in range(3, 9)]
    assert verdicts == ["warn", *["fail"] * 5]
    assert (not_passing(tonight(tmp_path, 9)), open_on(tmp_path)) == ({}, [])


def test_a_step_on_many_nodes_drains_none(tmp_path):
    for night in range(5):
        results = tonight(tmp_path, night, loss=0.06 * (night > 2), bad={n: n % 4 for n in range(8)})
    assert results.verdicts.nodes_with("fail", "unknown") == []
    assert results.verdicts.verdict["n0"] == "warn"


def odd_reading(folder, night, key="gemm/a_flops:1", seed=None):
    lines = fleet_of(30, GEMM, odd={key: 0.5}, seed=night if seed is None else seed)
    return stored(folder, lines, night).verdicts.verdict["n0"]


def test_a_second_night_confirms_one_odd_reading(tmp_path):
    assert [odd_reading(tmp_path, night) for night in range(2)] == ["warn", "fail"]


def test_neither_another_metric_nor_a_copy_of_the_file_confirms_it(tmp_path):
    assert [odd_reading(tmp_path, night, seed=0) for night in range(2)] == ["warn", "warn"]
    assert odd_reading(tmp_path, 2, "gemm/b_flops:1") == "warn"


def run_with_tests(folder, readings):
    """`readings` are those of n1's tests, one after the other, in one metric of which its peers read 100."""
    run, tested = planned(folder, 0), []
    run.past_time, answers = None, iter(readings)

    def on_worker(job, _deadline):
        tested.append(job.node)
        if (reading := next(answers) if job.node == "n1" else 100 + int(job.node[1:]) / 7) is None:
            raise Busy
        figures = {"verify-transfer/h2d_bw:0": reading, "verify-transfer/d2h_bw:0": 100 + len(tested) / 30}
        return result_of(job, len(tested), more=figures).to_json()

    run.on_worker = on_worker
    results = execute(run)
    assert len(tested) == len(NODES) - 1 + len(readings)
    return results


@pytest.mark.parametrize(
    ("readings", "verdict", "words"),
    [
        ([100.1], "pass", ""),
        ([50.123, 100.1], "pass", "sound when it was tested again"),
        ([50.123, 51.456], "fail", "its last 2 tests show it"),
        ([50.123, None], "warn", "verify-transfer"),
    ],
)
def test_a_doubtful_node_is_tested_again_in_the_same_run(tmp_path, readings, verdict, words):
    verdicts = run_with_tests(tmp_path, readings).verdicts
    assert verdicts.verdict == dict.fromkeys(NODES, "pass") | {"n1": verdict}
    assert words in " ".join(finding.message for finding in verdicts.findings["n1"])
