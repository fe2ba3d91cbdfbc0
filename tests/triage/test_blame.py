"""Who is blamed in synthetic logs of NCCL jobs."""

import random

import pytest
from job_logs import BROKE_OFF, ECC, TIME_LIMIT, Job

from fleetvet.model import catalogue
from fleetvet.triage.slurm_job import SlurmJob

JOB, DEBUG = Job(), Job(debug=True)
NODES = [f"gpu{number:03}" for number in range(1, 5)]
ILLEGAL = "RuntimeError: CUDA error: an illegal memory access was encountered"
NODE_FAILURE = TIME_LIMIT.replace("TIME LIMIT", "NODE FAILURE, SEE SLURMCTLD LOG FOR DETAILS")


def test_the_culprit_is_found_in_any_job_and_any_order_of_its_nodes_output(triaged):
    chance = random.Random(11)
    for _ in range(60):
        job = Job(chance.randint(1, 9), chance.choice([2, 4, 8]), chance.random() < 0.5, chance.random() < 0.5)
        rank = chance.choice(job.ranks[: -1 if job.nodes == 1 else None])
        cause, endings = chance.choice(
            [
                ("hardware", job.dies_of(rank, ECC)),
                ("program", job.dies_of(rank, "KeyError: 'labels'")),
                ("unclear", job.dies_of(rank, BROKE_OFF)),
                ("unclear", [job.torchrun_report(rank, -9), *job.others_time_out(rank)]),
                ("unclear", job.hangs(rank)),
            ]
        )
        chance.shuffle(endings)
        uses_gpus = job.debug or "CUDA" in str(endings) or "NCCL" in str(endings)
        gpu = rank % job.per_node if uses_gpus else None
        assert triaged(job.log(*endings))["who"] == (cause, job.host(rank), gpu, rank), job


def test_a_job_on_256_nodes(triaged):
    job = Job(256, debug=True, label=True)
    found = triaged(job.log(*reversed(job.dies_of(1301, ECC))))
    assert found["headline"] == (
        "A fault of the hardware: gpu163, GPU 5 (rank 1301, PCI 0000:1d:00) had an uncorrectable ECC error."
    )
    assert (len(found["waiting"]["ranks"]), len(found["waiting"]["nodes"])) == (2040, 255)


@pytest.mark.parametrize(
    ("error", "cause"),
    [
        ("RuntimeError: CUDA error: uncorrectable NVLink error detected during the execution", "hardware"),
        ("torch.OutOfMemoryError: CUDA out of memory. Tried to allocate 2 GiB. GPU 3 has a total capacity", "program"),
        (ILLEGAL, "program"),
        ("AssertionError", "program"),
        ("RuntimeError: Error 802: system not yet initialized", "set-up"),
    ],
)
def test_the_catalogue_gives_the_cause(triaged, error, cause):
    assert triaged(JOB.log(*JOB.dies_of(19, error)))["who"] == (cause, "gpu003", 3, 19)


def test_a_sites_own_entry_counts(triaged):
    entry = {"name": "psu", "sign": "rail sagged", "means": "a weak supply", "part": "gpu", "severity": "fail"}
    with catalogue.extended({"job": [entry | {"remedy": "replace"}]}):
        assert triaged(JOB.log(*JOB.dies_of(19, "the rail sagged")))["who"] == ("hardware", "gpu003", 3, 19)


def test_one_error_on_many_nodes_is_the_programs(triaged):
    found = triaged(JOB.log(*(JOB.raises(rank, BROKE_OFF) + JOB.torchrun_report(rank, 1) for rank in (9, 1, 17, 25))))
    assert (found["cause"], "3 other ranks on 4 nodes" in found["headline"]) == ("program", True)


def test_an_error_that_the_job_survived_is_not_its_first(triaged):
    survived = [*JOB.raises(0, "ConnectionError: the dashboard is down"), *JOB.progress(300)]
    assert triaged(JOB.log(survived, *JOB.hangs(19)))["who"] == ("unclear", "gpu003", 3, 19)
    assert triaged(JOB.log(survived, *JOB.dies_of(19, BROKE_OFF)))["who"] == ("unclear", "gpu003", 3, 19)
    assert triaged(JOB.log(survived, [TIME_LIMIT]))["who"] == ("stopped", None, None, None)
    assert triaged(JOB.log(survived))["who"] == ("none", None, None, None)


def test_buffered_progress_after_the_error_does_not_hide_it(triaged):
    first, *rest = JOB.dies_of(19, BROKE_OFF)
    assert triaged(JOB.log(first, JOB.progress(300), *rest, JOB.progress(300)))["who"] == ("unclear", "gpu003", 3, 19)


def test_the_lines_own_times_come_before_their_order(triaged):
    def failure(rank, stamp):
        return [f"[rank{rank}]:[E{stamp}.1 ProcessGroupNCCL.cpp:1515] terminated with exception: {ECC}"]

    assert triaged(DEBUG.log(failure(3, "101 00:00:02"), failure(19, "1231 23:59:59")))["rank"] == 19


def test_a_gpu_has_nvidia_smis_number(triaged):
    log = DEBUG.log(*DEBUG.dies_of(19, ECC)).replace("cudaDev 3 nvmlDev 3", "cudaDev 0 nvmlDev 7")
    assert triaged(log)["gpu"] == 7


def test_a_restarted_job_blames_the_node_that_had_the_rank_then(triaged):
    again = DEBUG.log().replace("gpu003", "gpu009")
    assert triaged(DEBUG.log(*DEBUG.dies_of(19, ECC)) + again)["node"] == "gpu003"
    assert triaged(again + DEBUG.log(*DEBUG.dies_of(19, ECC)))["node"] == "gpu003"


def test_a_rank_without_a_host_is_placed_by_the_jobs_nodes(triaged):
    log = JOB.log(JOB.raises(19, ECC), *(JOB.times_out(rank) for rank in JOB.ranks if rank != 19))
    assert (triaged(log)["who"], "--nodes" in triaged(log)["notes"][0]) == (("hardware", None, None, 19), True)
    assert triaged(log, NODES)["who"] == ("hardware", "gpu003", 3, 19)
    assert "order of the job's nodes" in triaged(log, NODES)["notes"][0]
    assert triaged(JOB.log(JOB.raises(19, ECC)), NODES, per_node=8)["who"] == ("hardware", "gpu003", 3, 19)


def test_a_node_that_is_silent_as_a_whole(triaged):
    assert triaged(DEBUG.log(*DEBUG.others_time_out(31)))["who"] == ("unclear", "gpu004", None, None)
    assert triaged(JOB.log(*JOB.others_time_out(31)), NODES)["who"] == ("unclear", "gpu004", None, None)


def test_the_dump_signal_of_a_rank_with_no_work_is_no_wait(triaged):
    signal = (
        "[rank19]:[E301 03:10:01.1 ProcessGroupNCCL.cpp:1] Received a dump signal due to a collective timeout from  "
        "rank 7. Last enqueued NCCL work: 7752, last completed NCCL work: 7752."
    )
    lost_store = "[rank19]:[W301 03:10:09.1 TCPStore.cpp:125] [c10d] recvValue failed: Connection reset by peer"
    assert triaged(JOB.log(*JOB.hangs(19), [signal, lost_store]))["rank"] == 19


def test_when_all_wait_no_node_is_named_unless_one_is_in_another_collective(triaged):
    assert triaged(JOB.log(*JOB.others_time_out()))["who"] == ("unclear", None, None, None)
    odd = (DEBUG.times_out(rank, "BROADCAST" if rank == 19 else "ALLREDUCE") for rank in DEBUG.ranks)
    assert triaged(DEBUG.log(*odd))["who"] == ("program", "gpu003", 3, 19)


def test_failed_transfers_point_to_their_common_end(triaged):
    def failed(rank, peer):
        words = f"Got completion from peer {DEBUG.address(peer)}<54862> with status=12 opcode=0 len=0 vendor err 129"
        return DEBUG.nccl(rank, f"transport/net_ib.cc:1295 NCCL WARN NET/IB : {words}")

    found = triaged(DEBUG.log(failed(8, 16), failed(16, 24), failed(0, 16), *DEBUG.others_time_out()))
    assert found["who"] == ("unclear", "gpu003", None, None)
    found = triaged(DEBUG.log(failed(8, 16), *DEBUG.others_time_out()))
    assert {one["node"] for one in found["suspects"]} == {"gpu002", "gpu003"}


@pytest.mark.parametrize(
    ("lines", "who"),
    [
        ([NODE_FAILURE, "srun: error: Node failure on gpu003"], ("hardware", "gpu003", None, None)),
        ([NODE_FAILURE], ("hardware", None, None, None)),
        ([TIME_LIMIT, "srun: error: gpu002: tasks 2-3: Killed"], ("stopped", None, None, None)),
        (["srun: error: gpu002: task 3: Out Of Memory"], ("program", "gpu002", None, 3)),
        (["srun: error: gpu002: task 3: Segmentation fault (core dumped)"], ("unclear", "gpu002", None, 3)),
        (
            [f" 3: {ECC}", "srun: error: gpu001: tasks 0-1: Terminated", "srun: error: gpu002: tasks 2-3: Terminated"],
            ("hardware", "gpu002", 1, 3),
        ),
        ([ECC, "srun: error: gpu002: task 3: Exited with exit code 1"], ("hardware", "gpu002", None, 3)),
        ([f"gpu002: [rank11]: {ECC}"], ("hardware", "gpu002", None, 11)),
        (["rank 11 of 16 on host gpu002, local rank 3", f"[rank11]: {ECC}"], ("hardware", "gpu002", None, 11)),
        (["gpu002: NVRM: Xid (PCI:0000:1b:00): 79, pid=1, fell off"], ("hardware", "gpu002", None, None)),
        (
            ["mpirun noticed that process rank 5 with PID 0 on node gpu002 exited on signal 11 (Segmentation fault)."],
            ("unclear", "gpu002", None, 5),
        ),
        (
            ["[rank0]: RuntimeError: [Rank 0]: Ranks 5 failed to pass monitoredBarrier in 2000 ms"],
            ("unclear", None, None, 5),
        ),
        (["UserWarning: no kernel: ImportError: x", "    except torch.OutOfMemoryError:"], ("none", None, None, None)),
    ],
)
def test_other_launchers_and_slurms_own_words(triaged, lines, who):
    assert triaged(JOB.log(lines))["who"] == who


def test_a_log_for_each_node_or_rank(triaged, tmp_path):
    logs = {f"{node}.log": "\n".join(JOB.times_out(number * 8)) for number, node in enumerate(NODES)}
    assert triaged(logs | {"gpu003.log": ECC}, NODES)["who"][:2] == ("hardware", "gpu003")
    assert triaged({"gpu003.log": "", "rank_19.err": ECC}, NODES, 8)["who"] == ("hardware", "gpu003", 3, 19)


@pytest.mark.parametrize(
    "saved",
    [
        lambda text: text.replace("\n", "\r\n"),
        lambda text: "".join(f"\x1b[31m{line}\x1b[0m\n" for line in text.splitlines()),
        lambda text: "".join(f"2026-03-01T03:10:00.123Z {line}\n" for line in text.splitlines()),
        lambda text: text.replace("[rank19]: Runtime", " 45%|###  | 9/20\r\0\0[rank19]: Runtime"),
    ],
)
def test_as_it_is_saved(triaged, saved):
    job = Job(label=True)
    assert triaged(saved(job.log(*job.dies_of(19, "RuntimeError: bad batch"))))["who"] == ("program", "gpu003", 3, 19)


def test_lines_of_all_nodes_mixed_with_buffered_progress(triaged):
    chance = random.Random(5)
    for _ in range(80):
        job = Job(chance.randint(2, 6), chance.choice([2, 4, 8]), chance.random() < 0.5, label=True)
        rank = chance.choice(job.ranks)
        cause, streams = chance.choice(
            [
                ("hardware", job.dies_of(rank, ECC)),
                ("program", job.dies_of(rank, "KeyError: 'labels'")),
                ("unclear", job.dies_of(rank, BROKE_OFF)),
                ("unclear", [job.torchrun_report(rank, -9), *job.others_time_out(rank)]),
                ("unclear", job.hangs(rank)),
            ]
        )
        streams += [["\n".join(job.progress(30))] for _ in range(chance.randint(0, 3))]
        turns = [lines for lines in streams for _ in lines]
        chance.shuffle(turns)
        found = triaged(job.log([lines.pop(0) for lines in turns]))
        assert (found["cause"], found["node"], found["rank"]) == (cause, job.host(rank), rank), job


@pytest.mark.parametrize(("state", "cause"), [("OUT_OF_MEMORY", "program"), ("FAILED", "unclear")])
def test_slurms_state_explains_a_killed_rank(triaged, state, cause):
    job = SlurmJob("7", state, NODES, None, [], "", 8)
    assert triaged(JOB.log(JOB.torchrun_report(19, -9)), job=job)["cause"] == cause
