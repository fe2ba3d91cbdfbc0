"""Synthetic logs in the forms of other launchers and versions, and with lines that mislead."""

import re

import pytest
from job_logs import BROKE_OFF, ECC, TIME_LIMIT, Job

JOB, DEBUG, PAIR = Job(), Job(debug=True), Job(2)
CLOSED = "RuntimeError: [gloo/transport/tcp/pair.cc:534] Connection closed by peer [10.0.0.2]:4838"
SYSTEM = "ncclSystemError: System call (e.g. socket, malloc) or external library call failed or device error."
NOBODY = (None, None, None)


def without_ranks(log):
    """As PyTorch printed it before it put the rank in front of each line."""
    return re.sub(r"\[rank[0-9]+\]: ?", "", log)


@pytest.mark.parametrize(("error", "cause"), [(ECC, "hardware"), ("KeyError: 'labels'", "program")])
@pytest.mark.parametrize("job", [JOB, Job(label=True)])
@pytest.mark.parametrize("position", range(4))
def test_a_bare_traceback_belongs_to_the_next_exit(triaged, job, error, cause, position):
    first, *rest = job.dies_of(19, error)
    rest.insert(position, first)
    assert triaged(without_ranks(job.log(*rest)))["who"] == (cause, "gpu003", 3, 19)


@pytest.mark.parametrize(
    ("endings", "cause"), [(JOB.hangs(19), "unclear"), (JOB.dies_of(19, "KeyError: 1"), "program")]
)
def test_the_nodes_logs_joined_end_to_end(triaged, endings, cause):
    found = triaged("".join(map(JOB.log, endings)))
    assert (found["who"], len(found["waiting"]["ranks"]) >= 24) == ((cause, "gpu003", 3, 19), True)


def test_only_the_last_attempt_shows_who_hung(triaged):
    assert triaged(JOB.log(*JOB.hangs(3)) + JOB.log(*JOB.hangs(19)))["who"] == ("unclear", "gpu003", 3, 19)


@pytest.mark.parametrize(
    "prefix",
    [
        "{host}: ",
        "[{host}] ",
        "2026-03-01 03:10:00,123 {host}: ",
        "[pod/{host}/pytorch] ",
        "\x1b[36m(Worker pid=77, ip={host})\x1b[0m ",
    ],
)
def test_a_prefix_names_the_host(triaged, prefix):
    def lines(rank):
        own = JOB.raises(rank, ECC) if rank == 19 else JOB.times_out(rank)
        return [prefix.format(host=JOB.host(rank)) + line for line in own]

    assert triaged(JOB.log(*map(lines, JOB.ranks)))["who"] == ("hardware", "gpu003", 3, 19)
    assert triaged(JOB.log(*(lines(rank) for rank in JOB.ranks if rank != 19)))["who"] == ("unclear", "gpu003", 3, 19)


@pytest.mark.parametrize(
    "hint",
    [
        ["SLURM_JOB_NODELIST=gpu[001-004]"],
        ["[INFO] [launch.py:145:main] WORLD INFO DICT: " + str({JOB.host(8 * node): [0, 1] for node in range(4)})],
        [f"srun: error: {JOB.host(8 * node)}: task {node}: Exited with exit code 1" for node in range(4)],
        [f"srun: error: {JOB.host(8 * node)}: tasks {8 * node}-{8 * node + 7}: Terminated" for node in range(4)],
        [f"Rank {rank} | Host: {JOB.host(rank)}" for rank in JOB.ranks],
    ],
)
def test_other_lines_place_the_ranks(triaged, hint):
    log = JOB.log(JOB.raises(19, ECC), *(JOB.times_out(rank) for rank in JOB.ranks if rank != 19), hint)
    assert triaged(log)["who"] == ("hardware", "gpu003", 3, 19)


def test_a_node_has_one_name_with_and_without_its_domain(triaged):
    log = re.sub(r"(host +: \w+)", r"\1.cluster.example", DEBUG.log(*DEBUG.hangs(19)))
    found = triaged(log)
    assert (found["who"], len(found["waiting"]["nodes"])) == (("unclear", "gpu003", 3, 19), 4)


@pytest.mark.parametrize(
    "noise",
    [
        "Volatile uncorrectable ECC errors: 0",
        "+ grep -c 'GPU is lost' smi.txt",
        '[rank3]:     if "uncorrectable ECC error" in str(error):',
        "[rank3]:W0301 03:00:00.1 77 convert_frame.py:1] torch._dynamo.exc.UserError: no graph",
        "2026-03-01 03:00:00 INFO ran out of memory, skipping the batch",
        "Exception ignored in: <function Loader.__del__>\nTraceback (most recent call last):\n  File\nOSError: closed",
        "[rank3]: ConnectionError: the dashboard is down",
    ],
)
def test_noise_hides_no_culprit(triaged, noise):
    assert triaged(JOB.log([noise], *JOB.hangs(19)))["who"] == ("unclear", "gpu003", 3, 19)
    assert triaged(JOB.log([noise], *JOB.dies_of(19, "KeyError: 1")))["who"] == ("program", "gpu003", 3, 19)


@pytest.mark.parametrize("status", [-9, -11, -15])
@pytest.mark.parametrize("answer", [CLOSED, SYSTEM, "MyError: the step failed"])
def test_a_killed_rank_comes_before_the_errors_of_its_peers(triaged, status, answer):
    peers = [line for rank in (0, 1, 2) for line in PAIR.raises(rank, answer)]
    found = triaged(PAIR.log(peers, PAIR.torchrun_report(11, status)))
    assert (found["cause"], found["node"], found["rank"]) == ("unclear", "gpu002", 11)


def test_torchruns_root_cause_may_be_a_rank_that_only_lost_its_peer(triaged):
    other = ["  host      : gpu001", "  rank      : 3 (local_rank: 3)", "  exitcode  : -9 (pid: 9003)"]
    report = JOB.torchrun_report(0, 1)
    assert triaged(JOB.log(JOB.raises(0, CLOSED), report[:2], other, report[2:]))["rank"] == 3
    closed = ["W0301 03:10:00.1 77 api.py:897] Sending process 9003 closing signal SIGTERM"]
    assert "SIGKILL" not in triaged(JOB.log(JOB.raises(0, CLOSED), closed, report[:2], other, report[2:]))["headline"]


def test_ranks_that_torchrun_ended_before_their_time_out_are_named_together(triaged):
    log = JOB.log(*JOB.hangs(19)).replace("\n".join(JOB.times_out(20)), "")
    found = triaged(log)
    assert (found["who"], [one["rank"] for one in found["suspects"]]) == (("unclear", "gpu003", None, None), [19, 20])


def test_silence_on_many_nodes_names_none(triaged):
    waits = (DEBUG.times_out(rank) for rank in DEBUG.ranks if rank % 8 != 5)
    assert triaged(DEBUG.log(*waits))["who"] == ("unclear", *NOBODY)


def test_a_rank_that_is_one_collective_behind(triaged):
    behind = [line.replace("7753", "7752") for line in DEBUG.times_out(19)]
    log = DEBUG.log(*(behind if rank == 19 else DEBUG.times_out(rank) for rank in DEBUG.ranks))
    assert triaged(log)["who"] == ("unclear", "gpu003", 3, 19)


def test_a_rank_that_raises_and_then_waits_in_its_clean_up(triaged):
    found = triaged(JOB.log(JOB.raises(19, "KeyError: 1"), *JOB.others_time_out()))
    assert found["who"] == ("program", "gpu003", 3, 19)


def test_what_follows_the_time_limit_blames_no_node(triaged):
    lost = [line for rank in range(24) for line in DEBUG.raises(rank, CLOSED)]
    killed = DEBUG.raises(30, "RuntimeError: DataLoader worker (pid 7) exited unexpectedly")
    assert triaged(DEBUG.log([TIME_LIMIT], lost, killed))["who"] == ("stopped", *NOBODY)
    assert triaged(DEBUG.log([TIME_LIMIT], *DEBUG.dies_of(19, BROKE_OFF)))["rank"] == 19  # it was requeued


@pytest.mark.parametrize(
    "endings",
    [
        JOB.dies_of(19, "ZeroDivisionError: division by zero"),
        JOB.dies_of(19, "ConnectionResetError: [Errno 104] Connection reset by peer"),
        JOB.dies_of(19, "data.BadShard: a class that is not named as errors are"),
        [JOB.torchrun_report(rank, -11) for rank in (0, 8, 16, 24)],
        [JOB.torchrun_report(rank, -9) for rank in (0, 8, 16, 24)],
        [JOB.torchrun_report(19, -9), ["slurmstepd: error: Detected 1 oom_kill event in StepId=7.0."]],
    ],
)
def test_the_programs_fault_has_no_suspect(triaged, endings):
    found = triaged(JOB.log(*endings))
    assert (found["cause"], found["suspects"], "GPU" in found["headline"]) == ("program", [], False)


@pytest.mark.parametrize(
    ("error", "cause"),
    [("RuntimeError: No CUDA GPUs are available", "set-up"), ("OSError: [Errno 5] Input/output error", "unclear")],
)
def test_an_error_is_a_nodes_only_if_the_others_lack_it(triaged, error, cause):
    found = triaged(JOB.log(*JOB.dies_of(19, error)))
    assert (found["cause"], [one["node"] for one in found["suspects"]]) == (cause, ["gpu003"])
    found = triaged(DEBUG.log(*(DEBUG.raises(rank, error) for rank in DEBUG.ranks)))
    assert (found["cause"], found["suspects"]) == (cause, [])


def test_a_second_bad_node_is_not_lost(triaged):
    found = triaged(DEBUG.log(DEBUG.raises(19, ECC), DEBUG.raises(3, ECC)))
    assert (found["node"], "gpu001" in found["notes"][0]) == ("gpu003", True)


def test_an_xid_names_its_gpu_by_the_address(triaged):
    line = "Mar  1 03:00:00 gpu002 kernel: NVRM: Xid (PCI:0000:1b:00): 79, pid=1, GPU has fallen off the bus."
    assert triaged(DEBUG.log([line]))["who"] == ("hardware", "gpu002", 3, None)


@pytest.mark.parametrize(
    ("lines", "who"),
    [
        (["[2]<stderr>:KeyError: 'x'", "[0]<stderr>:UnknownError: Horovod has been shut down."], ("program", None, 2)),
        (["[1,0]<stderr>:W operations.cc:588] Allreduce_0 [missing ranks: 5]"], ("unclear", None, 5)),
        (["KeyError: 'x'", "  Process name: [[29973,1],6]"], ("program", None, 6)),
        (["[gpu002:1234 :0:1234] Caught signal 11 (Segmentation fault)"], ("unclear", "gpu002", None)),
        (["gpu002: run.sh: line 12:  4711 Killed     python train.py"], ("unclear", "gpu002", None)),
        (["(raylet) Worker IP address: 10.4.1.7 Worker exit type: SYSTEM_ERROR"], ("unclear", "10.4.1.7", None)),
        (
            ["ray.exceptions.RayTaskError(RuntimeError): ray::W.f() (pid=5, ip=10.4.1.7)", ECC],
            ("hardware", "10.4.1.7", None),
        ),
        ([f"prod: [rank9]: {ECC}", "dev: [rank1]: " + CLOSED], ("hardware", "prod", 9)),
        (["RuntimeError: Rank 2, node gpu001, device 2, iteration 7: found NaN"], ("program", "gpu001", 2)),
        (["[rank: 3] Child process with PID 7 terminated with code -9. Forcefully"], ("unclear", None, 3)),
        (["gpu002: ProcessExitedException: process 3 terminated with signal SIGKILL"], ("unclear", "gpu002", None)),
        ([f"rank3: {ECC}"], ("hardware", None, None)),
        (["api.SignalException: Process 7 got signal: 15"], ("stopped", None, None)),
    ],
)
def test_other_launchers(triaged, lines, who):
    found = triaged(JOB.log(lines))
    assert (found["cause"], found["node"], found["rank"]) == who


def test_a_class_that_is_not_named_as_errors_are(triaged):
    lines = ["[rank19]:     raise data.BadShard(path)", "[rank19]: data.BadShard: 7.tar"]
    found = triaged(DEBUG.log(lines, *(DEBUG.times_out(rank) for rank in DEBUG.ranks if rank != 19)))
    assert found["headline"] == "The fault looks like the program's: rank 19 (on gpu003) raised BadShard."


def test_an_old_error_of_the_rank_that_hung_is_not_the_cause(triaged):
    survived = [*JOB.raises(19, "OSError: cannot read 7.jpg"), *JOB.progress(300)]
    assert triaged(JOB.log(survived, *JOB.hangs(19)))["who"] == ("unclear", "gpu003", 3, 19)


def test_time_outs_in_other_groups_do_not_give_the_rank_of_the_world(triaged):
    log = JOB.log(*JOB.dies_of(19, "SystemExit")).replace("PG ID 0 PG GUID 0(default_pg)", "PG ID 2 PG GUID 7")
    log = re.sub(r"(what.*)\[Rank [0-9]+\]", r"\1", log)
    assert triaged(log)["who"] == ("program", "gpu003", 3, 19)


def test_a_traceback_that_spawn_repeats(triaged):
    assert triaged(JOB.log(["-- Process 3 terminated with the following error:", ECC]))["gpu"] == 3
