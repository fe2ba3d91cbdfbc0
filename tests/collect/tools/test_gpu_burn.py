"""gpu-burn, on logs from a simulation of its loop."""

import random

import pytest
import tool_output as made
from checked import checked_nodes

from fleetvet.collect.tools.formats import parse

BATCH = 280  # products


def burn(speed_of_gpu_1=lambda _share: 1.0, seconds=600, batch_seconds=6.0, seed=0, only_summaries=False):
    """A line whenever one of four workers ends a batch, and every five seconds. `_share` is of the run's length."""
    chance, ends = random.Random(seed), [(float(time), None, 0) for time in range(5, seconds + 5, 5)]
    for gpu in range(4):
        last, now = 0.0, chance.uniform(1, 3)
        while now <= seconds + 1:
            done = 0.0
            while done < batch_seconds and now <= seconds + 1:
                done += (step := batch_seconds / 10) * (speed_of_gpu_1(now / seconds) if gpu == 1 else 1)
                now += step * chance.gauss(1, 0.003)
            ends += [(now, gpu, 50000 * done / (now - last))] * (now <= seconds + 1)
            last = now
    lines, counts, speeds, summary = [], [0] * 4, [0.0] * 4, 0
    for time, gpu, speed in sorted(ends, key=lambda end: end[0]):
        if gpu is not None:
            counts[gpu], speeds[gpu] = counts[gpu] + BATCH, speed
        percent = min(100 * int(time) / seconds, 100)
        if any(counts) and (percent >= summary + 10 or not only_summaries):
            work = " - ".join(f"{count} ({speed:.0f} Gflop/s)" for count, speed in zip(counts, speeds, strict=True))
            lines.append(f"\r{percent:.1f}%  proc'd: {work}   errors: 0 - 0 - 0 - 0   temps: 61 C - 62 C - -- - 64 C ")
            summary = percent // 10 * 10
    verdicts = "".join(f"\tGPU {gpu}: OK\n" for gpu in range(4))
    return f"Burning for {seconds} seconds.\n{''.join(lines)}\nKilling processes.. done\n\nTested 4 GPUs:\n{verdicts}"


def said(text):
    return [(one.severity, one.device, one.message) for run in parse(text) for one in run.findings]


def progress(*gpus):
    """Each GPU is its products, and its errors with their note."""
    work = " - ".join(f"{count} (900 Gflop/s)" for count, _ in gpus)
    return f"\r50.0%  proc'd: {work}   errors: {'- '.join(errors for _, errors in gpus)}  temps: 31 C "


def test_no_healthy_burn_is_flagged_whatever_its_length_and_batch():
    chance = random.Random(5)
    for seed in range(60):
        seconds = chance.choice([10, 30, 60, 300])
        batch = seconds / chance.choice([2.5, 4, 7, 19, 21, 60])
        assert said(burn(lambda share: 1 - 0.08 * share, seconds, batch, seed, seed % 3 == 0)) == [], (seconds, batch)


@pytest.mark.parametrize("only_summaries", [False, True])
@pytest.mark.parametrize("start", [0.1, 0.3, 0.6, 0.85])
def test_a_gpu_that_stalls_fails(start, only_summaries):
    [(severity, gpu, message)] = said(burn(lambda share: share < start, only_summaries=only_summaries))
    assert (severity, gpu, "finished nothing after" in message) == ("fail", 1, True)


def test_a_gpu_that_pauses_warns():
    found = said(burn(lambda share: not 0.55 < share < 0.75))
    assert [(severity, gpu, "finished nothing from" in message) for severity, gpu, message in found] == [
        ("warn", 1, True)
    ]


@pytest.mark.parametrize(("start", "left"), [(0.4, 0.6), (0.6, 0.5), (0.85, 0.45), (0.85, 0.85)])
def test_a_gpu_that_collapses_warns(start, left):
    [(severity, gpu, message)] = said(burn(lambda share: left if share > start else 1))
    assert (severity, gpu, f"slowed by {1 - left:.0%}" in message) == ("warn", 1, True)


def test_its_samples_are_repeats_that_confirm_a_small_loss(tmp_path):
    files = {f"n{seed}": {"burn": burn(seed=seed, seconds=120, batch_seconds=3)} for seed in range(1, 8)}
    files["slow"] = {"burn": burn(lambda _: 0.94, seconds=120, batch_seconds=3)}
    result = checked_nodes(tmp_path, files)
    assert result.not_passing == {"slow": "fail"}
    assert "its repeats agree" in result.said_of("slow")
    assert result.figures("n1")["gpu-burn:fp32/flops:1"] == pytest.approx(50000, rel=0.01)
    assert result.figures("n1")["inventory/burn_fp32_seconds"] == 120


def test_each_gpu_with_errors_is_named_in_a_run_that_was_cut():
    found = said(progress((9, "0 "), (9, "412  (WARNING!)"), (9, "0 "), (9, "-524288000  (WARNING!)"), (9, "0 ")))
    assert [(severity, gpu) for severity, gpu, _ in found] == [("fail", 1), ("fail", 3), ("unknown", None)]


DEAD, NOT_STARTED, WORKING = (-1, "90417152  (DIED!)"), (0, "0 "), (9, "0 ")
END = "\nTested 2 GPUs:\n\tGPU 0: OK\n\tGPU 1: FAULTY\n"


@pytest.mark.parametrize(
    ("before", "line", "severity"),
    [
        (NOT_STARTED, 'Couldn\'t init a GPU test: Error in "load module": ', "unknown"),
        (NOT_STARTED, "Couldn't init a GPU test: Error (gpu_burn-drv.cpp:113): out of memory", "unknown"),
        (NOT_STARTED, "Couldn't init a GPU test: Error (gpu_burn-drv.cpp:113): uncorrectable ECC error", "fail"),
        (NOT_STARTED, 'Failure during compute: Error in "SGEMM": CUBLAS_STATUS_EXECUTION_FAILED', "unknown"),
        (WORKING, 'Failure during compute: Error in "Read faultyelemdata": CUDA_ERROR_UNKNOWN', "fail"),
        (WORKING, "read[1] error 0", "fail"),
    ],
)
def test_a_dead_worker_drains_only_with_a_sign_of_bad_hardware(before, line, severity):
    found = said(f"{progress(WORKING, before)}\n{line}\n{progress((18, '0 '), DEAD)}{END}")
    assert [(severity, gpu) for severity, gpu, _ in found] == [(severity, 1)]


def test_workers_that_are_all_killed_show_no_fault():
    found = said(progress(WORKING, WORKING) + progress(DEAD, DEAD) + "\n\nNo clients are alive!  Aborting\n")
    assert {severity for severity, _, _ in found} == {"unknown"}


def test_a_burn_on_seven_of_eight_gpus_fails(tmp_path):
    files = {f"n{number}": {"burn": made.gpu_burn(gpus=8 if number else 7)} for number in range(6)}
    assert checked_nodes(tmp_path, files).not_passing == {"n0": "fail"}
